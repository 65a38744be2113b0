/* What the steps of integer products share: their views, and the ending that those describe. */
#ifndef KERNELS_GEMM_INT8_STEP_H
#define KERNELS_GEMM_INT8_STEP_H

#include "kernels/gemm/epilogue.h"
#include "kernels/gemm/int8/loops.h"

/* The parameters of such a step. Its first views are the result, with the columns innermost, and
 * the two factors. */
typedef struct integer_step {
    epilogue after; /* First, for the functions of kernels/gemm/epilogue.h. */
    const word_loops *words;
    integer_ending ending;           /* Without its pointers. */
    int views[PRODUCT_RESIDUAL + 1]; /* Of each later operand, or 0 if it changes nothing. */
} integer_step;

void lower_integer_step(const simd *isa, const word_loops *words, lowering *l, const group *fused,
                        const kernel *k, const placement *factors);

static inline const word_loops *words_of(const kernel_call *call)
{
    return ((const integer_step *)call->parameters)->words;
}

/* For the part of the result from this row and column on. The caller adds the sums of columns. */
integer_ending ending_at(const kernel_call *call, int64_t row, int64_t column);

#endif
