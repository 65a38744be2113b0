/* The two operands of an int8 GEMM, packed as 32-bit words. */
#ifndef KERNELS_GEMM_INT8_OPERANDS_H
#define KERNELS_GEMM_INT8_OPERANDS_H

#include "kernels/gemm/int8/loops.h"
#include "runtime/backend.h"

/* A, with its summed axis innermost and padded to whole words for each group, inside a
 * convolution's padding. All padding holds the zero point. If A already has this form, it is not
 * copied. Nor is it if it only needs widening, and the kernel `widens_itself`. */
placement lower_staged(const simd *isa, const int8_gemm_loops *words, lowering *l, value x,
                       bool widens_itself);

typedef enum weight_kind {
    WEIGHT_MATRICES,     /* [..., depth, columns]. */
    WEIGHT_FILTERS,      /* A matrix for each group, whose rows are the taps by the channels. */
    WEIGHT_DEPTHWISE,    /* One matrix in panels a vector wide, for an int8_depthwise_job. */
    WEIGHT_NARROW_GROUPS /* The same, but a word holds channels of a group, and not rows. */
} weight_kind;

/* B as signed elements in panels, as kernels/gemm/panels.h describes. After the panels of all its
 * matrices come their column sums, each matrix's padded to whole vectors. The view has B's shape,
 * and its strides are meaningless. */
placement lower_int8_panels(const simd *isa, const int8_gemm_loops *words, lowering *l, value x,
                            weight_kind kind);

/* What packing subtracts from each element of a B of this type. */
static inline int32_t weight_shift(onr_type type)
{
    return type == ONR_TYPE_UINT8 ? SIGN_FLIP : 0;
}

#endif
