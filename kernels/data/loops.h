/* The SIMD inner loops that move, reduce and order data, under the rules of kernels/simd.h. */
#ifndef KERNELS_DATA_LOOPS_H
#define KERNELS_DATA_LOOPS_H

#include "base/tensor/types.h"

enum {
    /* The tables below have rows for the integers, float32, float64 and bool, at most. */
    LANE_TYPE_COUNT = ONR_TYPE_UINT64 + 1
};

/* ---- Reductions ---- */

/* Minimum and maximum propagate NaN, and integers wrap. */
typedef enum combination {
    COMBINE_SUM,
    COMBINE_PRODUCT,
    COMBINE_MINIMUM,
    COMBINE_MAXIMUM,
    COMBINE_MAGNITUDES, /* Their sum. */
    COMBINE_SQUARES,
    COMBINATION_COUNT
} combination;

/* One row or more, to be combined into one. */
typedef struct strip {
    void *output;
    const void *input;
    int64_t rows;
    int64_t columns;
    int64_t row_stride;
    bool accumulates; /* It starts from the output. */
} strip;

typedef struct combine_loops {
    /* One result for each of `count` adjacent lines, which may be empty. */
    void (*lines)(void *output, const void *input, int64_t count, int64_t length);
    void (*columns)(const strip *rows);
} combine_loops;

typedef struct data_loops {
    /* By type. Narrow and rare types have gaps, which are the same in each instruction set. */
    const combine_loops *const (*combine)[COMBINATION_COUNT];
    /* In place, for float32 and float64. */
    void (*divide)(onr_type type, void *elements, int64_t count, int64_t divisor);

    /* Elements from `first` on of OP_RANDOM, each of so many bits. */
    void (*random)(float *output, uint64_t key, int bits, int64_t first, int64_t count);
} data_loops;

#endif
