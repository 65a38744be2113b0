/* Block-quantized matmul with 24-bit activations. Three int8 dot products take less time than four
 * multiply-adds, and the codes need not be converted. */
#define DIGITS INT24_DIGITS
#include "kernels/simd/block_quantized/dot_microkernel.h"

const block_method FOR_ISA(block_int24_dot) = DOT_METHOD(FOR_ISA(split_row));

END_OF_DOTS
