/* A parallel for loop over ranges of items, on the thread pool. */
#ifndef BASE_RANGES_H
#define BASE_RANGES_H

#include "base/pool.h"

typedef void range_task(void *argument, int64_t first, int64_t end, int worker);

/* Splits `count` items among the threads, or runs them on this one if they are
 * little work. `item_cost` is roughly the number of floats that an item reads. */
void run_ranges(pool *workers, int64_t count, int64_t item_cost, range_task *task, void *argument);

/* The cost of an item that only moves runs of bytes, which is faster than reading floats to compute
 * with them. */
static inline int64_t cost_of_moving(int64_t bytes)
{
    return bytes / 6 + 1;
}

#endif
