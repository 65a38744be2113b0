/* The SIMD inner loops over elements of any type, under the rules of kernels/simd.h. */
#ifndef KERNELS_POINTWISE_LOOPS_H
#define KERNELS_POINTWISE_LOOPS_H

#include "base/tensor/types.h"

typedef struct element_loops {
    /* OP_CAST of `count` elements. Neither side need be aligned. */
    void (*convert)(onr_type source_type, const void *source, int64_t source_stride,
                    onr_type target_type, void *target, int64_t target_stride, int64_t count);
} element_loops;

#endif
