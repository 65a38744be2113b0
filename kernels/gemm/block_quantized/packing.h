/* Packing of a block-quantized weight's codes, scales and zero points. Each source is a matrix with
 * a row for each column of the matmul, or one such matrix for each expert. It is transposed, as
 * 32-bit words, into panels. Codes keep their bit width, with the first in a word's lowest bits,
 * and signed ones are offset to become unsigned. Floating-point elements become float32, but
 * constant scales that fit 16 bits take those, as the type of their view tells. Rows and the last
 * panel are padded. */
#ifndef KERNELS_GEMM_BLOCK_QUANTIZED_PACKING_H
#define KERNELS_GEMM_BLOCK_QUANTIZED_PACKING_H

#include "graph/composites/block_matmul.h"
#include "kernels/lowerings.h"

/* The words in a row of `count` codes, or of as many floats. */
int64_t packed_words(onr_type type, int bits, int64_t count);

enum {
    MAX_PACKED_PARTS = 3
};

/* Sets the packed codes, scales and any zero points of x's weight, and returns their count. Each is
 * packed once if it is constant, and otherwise by a step in each run. */
int lower_block_weight(const simd *isa, lowering *l, value x, placement parts[MAX_PACKED_PARTS]);

/* The bits to flip in a code of this type, to make it unsigned. */
uint8_t code_sign_bit(onr_type type);

#endif
