/* Products whose weight is stored in blocks of a few bits. */
#ifndef KERNELS_GEMM_BLOCK_QUANTIZED_BLOCK_QUANTIZED_H
#define KERNELS_GEMM_BLOCK_QUANTIZED_BLOCK_QUANTIZED_H

#include "kernels/lowerings.h"

group_lowering lower_block_matmul;
bool accepts_block_matmul(value x);

#endif
