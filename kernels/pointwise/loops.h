/* The SIMD inner loops over elements of any type, under the rules of kernels/simd.h. */
#ifndef KERNELS_POINTWISE_LOOPS_H
#define KERNELS_POINTWISE_LOOPS_H

#include "base/tensor/types.h"
#include "kernels/simd.h"

enum {
    REPEAT_OVERRUN = 64
};

/* OP_CAST of `count` elements, as by convert_elements(), though a NaN may keep its payload. Neither
 * side need be aligned. They may coincide if their elements have one size. Elements of any one type
 * are copied. */
typedef void element_conversion(onr_type source_type, const void *source, int64_t source_stride,
                                onr_type target_type, void *target, int64_t target_stride,
                                int64_t count);

typedef struct element_loops {
    element_conversion *convert;
    /* A row of the table, or OP_QUANTIZE, OP_DEQUANTIZE or OP_FLIP_SIGN, whose last operand has
     * this type. Conditions and the results of comparisons are bools. NULL for BitCast, and for
     * arithmetic on 16-bit floats, which are only storage, other than their sign. */
    pointwise_loop *(*loop_for)(opcode op, onr_type type);
    /* x * y + z in float32, rounded twice, as the two rows would be. */
    pointwise_loop *multiply_then_add;
    pointwise_loop *scale_and_shift; /* The same, where y and z are the job's scalars. */
    /* In int64, or else in int32, which wraps. */
    void (*count_from)(onr_type type, void *target, int64_t first, int64_t count);
    /* Writes each of `count` elements, of up to 8 bytes, `repeats` times in a row. It may write up
     * to REPEAT_OVERRUN bytes more. */
    void (*repeat)(int size, void *target, const void *source, int64_t source_stride, int64_t count,
                   int64_t repeats);
} element_loops;

#endif
