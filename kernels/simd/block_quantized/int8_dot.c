/* Block-quantized matmul with int8 activations, on the dot-product instruction. */
#define DIGITS 1
#include "kernels/simd/block_quantized/dot_microkernel.h"

const block_method FOR_ISA(block_int8_dot) = DOT_METHOD(FOR_ISA(quantize_row));

END_OF_DOTS
