/* A stable partial sort of keys with their positions, in linear time. */
#ifndef KERNELS_DATA_SORT_H
#define KERNELS_DATA_SORT_H

#include "kernels/data/loops.h"

/* Writes the `wanted` least of the entries, in order, to the start of `sorted`, which has room for
 * them all. The rest of it, and the entries, are then undefined. */
void sort_entries(const data_loops *loops, entry *sorted, entry *entries, int64_t count,
                  int64_t wanted);

#endif
