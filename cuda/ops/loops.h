/* Turns views into the loops and strides that kernels take, when a step is bound. */
#ifndef CUDA_OPS_LOOPS_H
#define CUDA_OPS_LOOPS_H

#include "cuda/kernels/arguments.h"
#include "runtime/kernel.h"

/* For a size of 1 or more. */
fixed_divisor loops_divisor(int64_t size);

/* Makes as few loops as will visit these axes of views[0], in the order in which it lies in memory,
 * and sets each operand's strides for them. The other views broadcast to the first. */
void loops_merge(const view *views, int count, axis_set axes, loops *over, strided *operands);

/* Of a view that broadcasts to this rank. */
int64_t stride_along(const view *v, int rank, int axis);

/* Whether the view's start, and each step along an axis other than `except`, is a multiple of so
 * many bytes. `offset` is from an aligned address, and `except` may be -1. */
bool view_is_aligned(const view *v, int64_t offset, int except, int64_t bytes);

/* The views of a nest. The others broadcast to the lead, whose order in memory the loops take. */
typedef struct nest_views {
    const view *lead;
    const view *views;
    const int64_t *offsets;
    int count;
    axis_set parts[PARTS];
    int pack;
    int packed_axis; /* The lead's innermost, even if its size is 1; or -1 for whichever is. */
} nest_views;

/* Also sets each operand's strides. */
void loops_nest(const nest_views *given, nest *over, strided *operands);

/* Sets each operand's data from its view. */
void loops_set_pointers(const view *views, int count, strided *operands);

/* The thread group for each of `rows` rows of this length. Reads are coalesced: neighbouring
 * threads read neighbouring elements, whether those lie along a row or across the rows. */
thread_group loops_thread_group(int64_t rows, int64_t row_stride, int64_t length,
                                int64_t element_stride);

/* The blocks that give each of so many rows a thread group. */
int64_t loops_blocks_for(int64_t rows, thread_group threads);

/* Into how many chunks to cut each row, so that those blocks fill a GPU. It is the same for every
 * GPU, so that the order of a sum depends only on the shape. */
int64_t loops_chunk_count(int64_t blocks, int64_t length, int64_t least_length);

int64_t power_of_two_above(int64_t count);

#endif
