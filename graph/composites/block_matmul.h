/* Block-quantized weights, and the two composites that read them: a matmul, and dequantization.
 *
 * A weight is stored as *codes* of 2, 4 or 8 bits, in rows that are cut into blocks. An element is
 * (code - zero point) * scale, with its block's zero point and scale.
 *
 * The operands of OP_BLOCK_DEQUANTIZE are the values of a block_weight, and its size is the depth.
 * OP_BLOCK_MATMUL has `a` before those. The integers of both are a block_format.
 * OP_BLOCK_MATMUL_GRADIENT has the same operands and the depth, and multiplies by the weight
 * without transposing it. */
#ifndef GRAPH_COMPOSITES_BLOCK_MATMUL_H
#define GRAPH_COMPOSITES_BLOCK_MATMUL_H

#include "graph/graph.h"

enum {
    CODEBOOK_LEVELS = 16
};

/* With one of bitsandbytes' codebooks, an element is the level that its 4-bit code picks, times the
 * scale. There are no zero points, and the high half of a byte comes first. */
typedef enum codebook {
    CODEBOOK_NONE,
    CODEBOOK_FP4,
    CODEBOOK_NF4
} codebook;

typedef struct block_format {
    int bits;
    int64_t size;     /* Of a block. The last of a row may be short. */
    bool allows_int8; /* A kernel may quantize each block of a to int8. */
    codebook codebook;
} block_format;

typedef struct block_weight {
    block_format format;
    /* [..., depth] of int8 or a compact type. Or uint8 [..., bytes], packed with the low bits of a
     * byte first, which may go on to the end of the last block. */
    value codes;
    value scales; /* Floating, [..., blocks]. */
    /* For each block: stored like the codes or, if those are unsigned, floating. NULL stands for
     * the middle code, which in a signed type is zero. */
    value zero_points;
    /* NULL, or int64 [depth]: the block of each position, counted from 0, where blocks are not
     * runs. It needs zero points. */
    value groups;
} block_weight;

/* For these two, the caller has checked the shapes. */

/* [..., depth], in the type of the scales. */
value ir_block_dequantize(const block_weight *weight, dim depth);

/* a [..., depth] times the transpose of a weight of rank 2. */
value ir_block_matmul(value a, const block_weight *weight);

/* The node of either, or OP_EXPERT_BLOCK_MATMUL. What it does not have is NULL. */
value block_weight_node(opcode op, value a, const block_weight *w, value experts, dim depth);

/* Of such a node. */
block_weight block_weight_of(value x);

/* Of a weight that has no zero points. */
int block_default_zero_point(const block_weight *w);

/* NULL for none. */
const float *codebook_levels(codebook which);

/* The first `count` codes along the last axis of these bytes, one in each element. */
value ir_unpack_codes(value bytes, int bits, dim count);

/* In the type of the scales. */
value ir_dequantize_codes(value codes, value zero_points, value scales);

#endif
