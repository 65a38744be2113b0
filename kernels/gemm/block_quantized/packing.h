/* Packing of a block-quantized weight's codes, scales and zero points. Each source is a matrix with
 * a row for each column of the matmul. It is only transposed, as 32-bit words, into panels of
 * `variant` columns, so codes keep their bit width. Floating-point elements become float32. A row's
 * last word and the last panel are padded with zeros. */
#ifndef KERNELS_GEMM_BLOCK_QUANTIZED_PACKING_H
#define KERNELS_GEMM_BLOCK_QUANTIZED_PACKING_H

#include "runtime/backend.h"

extern const packer code_packer;

/* For a row of `count` elements. */
int64_t packed_words(onr_type type, int64_t count);

#endif
