/* The loops that this folder's files give to its table.c. */
#ifndef KERNELS_SIMD_DATA_LOOPS_H
#define KERNELS_SIMD_DATA_LOOPS_H

#include "kernels/data/loops.h"
#include "kernels/simd/loops.h"

extern const combine_loops *const FOR_ISA(combiners)[LANE_TYPE_COUNT][COMBINE_KIND_COUNT];
void FOR_ISA(divide_elements)(onr_type type, void *elements, int64_t count, int64_t divisor);
extern scan_loop *const FOR_ISA(scans)[SCAN_TYPE_COUNT][SCAN_KIND_COUNT];
extern const key_loops FOR_ISA(keys)[2];
void FOR_ISA(sort_few)(entry *sorted, const entry *entries, int64_t count);
int64_t FOR_ISA(list_bools)(int64_t *positions, int64_t room, const char *bools, int64_t count,
                            bool wanted);
bool FOR_ISA(add_offsets)(const offset_job *job);
void FOR_ISA(fill_random)(float *output, uint64_t key, int bits, int64_t first, int64_t count);

#endif
