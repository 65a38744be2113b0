/* The two factors of an integer product, as words. */
#ifndef KERNELS_GEMM_INT8_OPERANDS_H
#define KERNELS_GEMM_INT8_OPERANDS_H

#include "kernels/gemm/int8/loops.h"
#include "runtime/backend.h"

/* A's elements with the summed axis innermost, in whole words for each group, amid a convolution's
 * border. What is added holds the zero point. It is A itself, if that is so already. */
placement lower_staged(const simd *isa, const word_loops *words, lowering *l, value x);

typedef enum weight_kind {
    WEIGHT_MATRICES, /* [..., depth, columns]. */
    WEIGHT_FILTERS,  /* A matrix for each group, whose rows are the taps by the channels. */
    WEIGHT_DEPTHWISE /* One matrix in panels of a vector, as a word_strip_job wants it. */
} weight_kind;

/* B as signed elements in panels, as kernels/gemm/panels.h describes. After the panels of all its
 * matrices come the sums of their columns, each matrix's padded to whole vectors. Its view has
 * B's shape, and strides that mean nothing. */
placement lower_word_panels(const simd *isa, const word_loops *words, lowering *l, value x,
                            weight_kind kind);

/* What packing takes from each element of a B of this type. */
static inline int32_t weight_shift(onr_type type)
{
    return type == ONR_TYPE_UINT8 ? SIGN_FLIP : 0;
}

#endif
