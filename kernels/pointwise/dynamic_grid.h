/* Dynamic quantization, as ir_quantize_dynamically() defines it, for use inside another kernel. */
#ifndef KERNELS_POINTWISE_DYNAMIC_GRID_H
#define KERNELS_POINTWISE_DYNAMIC_GRID_H

#include "kernels/simd.h"

/* Quantizes x to the codes, and dequantizes those to `rounded`. */
void round_to_dynamic_grid(const simd *isa, float *rounded, uint8_t *codes, const float *x,
                           int64_t count);

#endif
