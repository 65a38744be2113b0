/* What the steps of integer products share: their views, and the ending that those describe. */
#ifndef KERNELS_GEMM_INT8_STEP_H
#define KERNELS_GEMM_INT8_STEP_H

#include "kernels/gemm/epilogue.h"
#include "kernels/gemm/int8/loops.h"

/* The parameters of such a step. Its first views are the result, with the columns innermost, and
 * the two factors. */
typedef struct int8_step {
    epilogue after; /* First, for the functions of kernels/gemm/epilogue.h. */
    const word_loops *words;
    int8_epilogue ending;         /* Without its pointers. */
    int views[INT8_RESIDUAL + 1]; /* Of each later operand, or 0 if it changes nothing. */
} int8_step;

void lower_int8_step(const simd *isa, const word_loops *words, lowering *l, const group *fused,
                     const kernel *k, const placement *factors);

static inline const word_loops *words_of(const kernel_call *call)
{
    return ((const int8_step *)call->parameters)->words;
}

/* For the part of the result from this row and column on. The caller adds the sums of columns. */
int8_epilogue ending_at(const kernel_call *call, int64_t row, int64_t column);

#endif
