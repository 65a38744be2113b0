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

/* Sets each operand's data from its view. */
void loops_set_pointers(const view *views, int count, strided *operands);

/* The thread group for each of `rows` rows of this length. Reads are coalesced: neighbouring
 * threads read neighbouring elements, whether those lie along a row or across the rows. */
thread_group loops_thread_group(int64_t rows, int64_t row_stride, int64_t length,
                                int64_t element_stride);

int64_t power_of_two_above(int64_t count);

#endif
