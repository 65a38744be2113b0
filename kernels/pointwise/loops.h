/* The SIMD inner loops over elements of any type, under the rules of kernels/simd.h. */
#ifndef KERNELS_POINTWISE_LOOPS_H
#define KERNELS_POINTWISE_LOOPS_H

#include "base/tensor/types.h"

typedef struct element_loops {
    /* OP_CAST of `count` elements, as by convert_elements(), though a NaN may keep its payload.
     * Neither side need be aligned. They may coincide if their elements have one size. */
    void (*convert)(onr_type source_type, const void *source, int64_t source_stride,
                    onr_type target_type, void *target, int64_t target_stride, int64_t count);
} element_loops;

#endif
