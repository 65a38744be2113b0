/* Block-quantized weights of 2, 4 or 8 bits, as in MatMulNBits: the matmul, and dequantization. */
#ifndef KERNELS_GEMM_BLOCK_QUANTIZED_BLOCK_QUANTIZED_H
#define KERNELS_GEMM_BLOCK_QUANTIZED_BLOCK_QUANTIZED_H

#include "kernels/lowerings.h"

group_lowering lower_block_matmul;
group_lowering lower_block_matmul_gradient;
group_lowering lower_block_dequantize;
bool accepts_block_matmul(value x);
bool accepts_block_dequantize(value x);

/* Also says whether the processor has the int8 dot product. */
const struct block_loops *block_loops_for(const simd *isa, bool *has_dot);

#endif
