/* The bf16 precision: matmul, convolution and attention round their operands to bfloat16 and
 * accumulate in float32. Tensors between steps stay float32, so no other kernel changes.
 *
 * A 32-bit word holds two consecutive elements along K, as kernels/gemm/microkernel.h describes. An
 * odd K is padded with a zero. */
#ifndef KERNELS_GEMM_BF16_BF16_H
#define KERNELS_GEMM_BF16_BF16_H

#include "kernels/lowerings.h"

static inline int64_t words_for(int64_t depth)
{
    return (depth + 1) / 2;
}

typedef struct bf16_loops {
    microkernel_function *microkernel;

    /* Converts the job's rows of A to bf16 in its output, from element b_row of each row on, and
     * appends a zero if the last word is half full. */
    void (*convert_rows)(const microkernel_job *job);

    /* Converts a panel whose rows are whole vectors to bf16, and interleaves each pair of rows into
     * one row of words. `words` may overlap `floats` if it starts there or earlier. */
    void (*convert_panel)(float *words, const float *floats, int64_t rows, int64_t width);
} bf16_loops;

/* AVX512-BF16 has instructions for these. Plain C emulates them, so that any machine can show what
 * the precision does to a model. */
extern const bf16_loops bf16_plain;
extern const bf16_loops bf16_avx512;

/* The AVX-512 loops with an AMX microkernel, whose A must be one run of evenly spaced rows. */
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
