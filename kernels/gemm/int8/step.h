/* What the steps of int8 matmul and convolution share: their views, and the int8_epilogue made from
 * them. */
#ifndef KERNELS_GEMM_INT8_STEP_H
#define KERNELS_GEMM_INT8_STEP_H

#include "kernels/gemm/epilogue.h"
#include "kernels/gemm/int8/loops.h"

/* The parameters of such a step. Its first views are the result, with the columns innermost, then A
 * and B. */
typedef struct int8_step {
    epilogue after; /* First, for the functions of kernels/gemm/epilogue.h. */
    const int8_gemm_loops *words;
    int8_epilogue post_ops;       /* Without its pointers. */
    int views[INT8_RESIDUAL + 1]; /* The view of each later operand, or 0 if it has no effect. */
} int8_step;

void lower_int8_step(const simd *isa, const int8_gemm_loops *words, lowering *l, const group *fused,
                     const kernel *k, const placement *operands);

static inline const int8_gemm_loops *gemm_loops_of(const kernel_call *call)
{
    return ((const int8_step *)call->parameters)->words;
}

/* For the part of the result from this row and column on. The caller sets `column_sums`. */
int8_epilogue int8_epilogue_at(const kernel_call *call, int64_t row, int64_t column);

#endif
