/* The loops that this folder's files give to its table.c. */
#ifndef KERNELS_SIMD_DATA_LOOPS_H
#define KERNELS_SIMD_DATA_LOOPS_H

#include "kernels/data/loops.h"
#include "kernels/simd/loops.h"

extern const combine_loops *const FOR_ISA(combiners)[LANE_TYPE_COUNT][COMBINATION_COUNT];
void FOR_ISA(divide_elements)(onr_type type, void *elements, int64_t count, int64_t divisor);
void FOR_ISA(fill_random)(float *output, uint64_t key, int bits, int64_t first, int64_t count);

#endif
