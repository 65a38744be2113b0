/* The SIMD inner loops that move, reduce and order data, under the rules of kernels/simd.h. */
#ifndef KERNELS_DATA_LOOPS_H
#define KERNELS_DATA_LOOPS_H

#include <stdint.h>

typedef struct data_loops {
    /* Elements from `first` on of OP_RANDOM. */
    void (*random)(float *output, uint64_t key, int64_t first, int64_t count);
} data_loops;

#endif
