/* The lowerings of the precisions that round their operands to 16 bits. */
#ifndef KERNELS_GEMM_ROUNDED_ROUNDED_H
#define KERNELS_GEMM_ROUNDED_ROUNDED_H

#include "kernels/gemm/rounded/formats.h"
#include "kernels/lowerings.h"

/* In place of tuned_lower(). Here and below, the instruction set must have the format. */
void bf16_lower(const backend *self, lowering *l, const group *fused);
void i16_lower(const backend *self, lowering *l, const group *fused);

typedef void rounded_lowering(const simd *isa, cpu_precision precision, lowering *l,
                              const group *fused);

rounded_lowering lower_rounded_matmul;
rounded_lowering lower_rounded_convolution;
rounded_lowering lower_rounded_attention;

#endif
