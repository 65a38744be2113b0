/* Matmul with block-quantized weights of 2, 4 or 8 bits, as in MatMulNBits. */
#ifndef KERNELS_GEMM_BLOCK_QUANTIZED_BLOCK_QUANTIZED_H
#define KERNELS_GEMM_BLOCK_QUANTIZED_BLOCK_QUANTIZED_H

#include "kernels/lowerings.h"

group_lowering lower_block_matmul;
bool accepts_block_matmul(value x);

#endif
