/* The precision bf16: matmuls, convolutions and attention round their operands to bfloat16 and sum
 * in float32. Tensors between steps stay float32, so nothing else changes.
 *
 * A word holds two neighbouring steps of the depth, as kernels/gemm/microkernel.h describes. An odd
 * depth ends with a zero. */
#ifndef KERNELS_GEMM_BF16_BF16_H
#define KERNELS_GEMM_BF16_BF16_H

#include "kernels/lowerings.h"

static inline int64_t words_for(int64_t depth)
{
    return (depth + 1) / 2;
}

typedef struct bf16_loops {
    microkernel_function *product;

    /* Rounds the job's rows of A into its output, from element b_row of each on, and adds a zero if
     * that leaves a word half full. */
    void (*narrow_rows)(const microkernel_job *job);

    /* Rounds the rows of a panel, of whole vectors, and makes one of each two. The words may start
     * where the floats do, or before. */
    void (*pair_rows)(float *words, const float *floats, int64_t rows, int64_t width);
} bf16_loops;

/* AVX-512 has instructions for these. Plain C imitates them, so that any machine can show what the
 * precision does to a model. */
extern const bf16_loops bf16_plain;
extern const bf16_loops bf16_avx512;

/* AVX-512's, but for a product on AMX. Its A must be one run of evenly spaced rows. */
extern const bf16_loops bf16_amx;
microkernel_function bf16_amx_gemm;

/* NULL if bfloat16 would only be slower on this processor. */
const bf16_loops *bf16_loops_for(const simd *isa);

/* In place of tuned_lower(). */
void bf16_lower(const backend *self, lowering *l, const group *fused);

group_lowering lower_bf16_matmul;
group_lowering lower_bf16_convolution;
group_lowering lower_bf16_attention;

#endif
