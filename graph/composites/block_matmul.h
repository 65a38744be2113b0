/* A matmul with a block-quantized weight (int4, int2 or int8), stored as *codes*. Each column of
 * the weight is cut into blocks, and an element is (code - zero point) * scale, with its block's
 * zero point and scale.
 *
 * The node's operands are, in order:
 * - a, floating, [..., depth];
 * - the codes, uint8 [columns, bytes], for whole blocks, with the low bits of a byte first;
 * - the scales, floating, [columns, blocks];
 * - unless each is the middle code, the zero points: like the scales, or packed like the codes.
 * Its integers are a block_format. */
#ifndef GRAPH_COMPOSITES_BLOCK_MATMUL_H
#define GRAPH_COMPOSITES_BLOCK_MATMUL_H

#include "graph/graph.h"

enum {
    BLOCK_CODES = 1,
    BLOCK_SCALES,
    BLOCK_ZERO_POINTS
};

typedef struct block_format {
    int bits;         /* 2, 4 or 8. */
    int64_t size;     /* Of a block: a power of two, 16 or more. */
    bool allows_int8; /* A kernel may quantize each block of a to int8. */
} block_format;

/* `zero_points` may be NULL. The caller has checked the shapes. */
value ir_block_matmul(value a, value codes, value scales, value zero_points, block_format format);

block_format block_format_of(value block_matmul);

/* The first `count` codes in the bytes of the last axis. */
value ir_unpack_codes(value bytes, int bits, dim count);

/* In the type of the scales. */
value ir_dequantize_codes(value codes, value zero_points, value scales);

#endif
