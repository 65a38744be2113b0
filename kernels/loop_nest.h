/* Loops over strided views, with neighbouring axes merged wherever the strides allow. */
#ifndef KERNELS_LOOP_NEST_H
#define KERNELS_LOOP_NEST_H

#include "base/ranges.h"
#include "runtime/kernel.h"

int64_t product_of(const int64_t *sizes, int count);

/* One set of loops for several views. There is always at least one loop. */
typedef struct loop_nest {
    int rank;
    int axes[MAX_RANK]; /* In each view, a loop steps by the stride of this axis. */
    int64_t sizes[MAX_RANK];
} loop_nest;

/* Over the axes of `sizes` below `end`, the last of them innermost. */
loop_nest loop_nest_over(const int64_t *sizes, int end, const view *views, int view_count);

/* Takes out the innermost loop, and returns its size. */
int64_t loop_nest_pop(loop_nest *loops, int *axis);

/* Takes out as many inner loops as have at most so many steps together, but never the outermost.
 * They are returned, with rank 0 if there are none. */
loop_nest loop_nest_pop_short(loop_nest *loops, int64_t most_steps);

int64_t loop_nest_count(const loop_nest *loops);

/* Where the loops' step `index` lies in the view. */
int64_t loop_nest_offset(const loop_nest *loops, const view *v, int64_t index);

/* A grid of offsets into one array, given by sizes and strides and listed in row-major order. A
 * zeroed lattice has the one offset 0. */
typedef struct lattice {
    int rank;
    int64_t sizes[MAX_RANK];
    int64_t strides[MAX_RANK];
} lattice;

/* Adds an axis inside the others. */
void lattice_append(lattice *points, int64_t size, int64_t stride);

int64_t lattice_count(const lattice *points);
int64_t lattice_offset(const lattice *points, int64_t index);
void lattice_offsets(const lattice *points, int64_t first, int64_t count, int64_t *offsets);

#endif
