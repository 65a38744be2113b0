/* The lowerings of the int8 nodes in graph/composites/quantized.h, and of uint8 max pooling. */
#ifndef KERNELS_GEMM_INT8_INT8_H
#define KERNELS_GEMM_INT8_INT8_H

#include "kernels/lowerings.h"

group_lowering lower_integer_matmul;
group_lowering lower_integer_convolution;
group_lowering lower_int8_depthwise;
group_lowering lower_int8_narrow_groups;
group_lowering lower_int8_winograd;
group_lowering lower_int8_pool;

bool accepts_int8_matmul(value x);
bool accepts_integer_convolution(value x);
bool suits_int8_narrow_groups(const simd *isa, value x);
bool suits_int8_winograd(const simd *isa, lowering *l, value x);

#endif
