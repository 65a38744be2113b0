/* What the forward and backward passes of a recurrent layer share. Directions and blocks of
 * sequences are independent, so a thread runs one through all its time steps without synchronizing.
 * If there are too few of them, the threads split the columns of each time step's matmul instead.
 */
#ifndef KERNELS_NN_RECURRENT_H
#define KERNELS_NN_RECURRENT_H

#include "kernels/lowerings.h"

enum {
    MAX_BLOCK_ROWS = 8 * TILE_ROWS
};

typedef struct recurrence {
    int64_t steps;
    int64_t directions;
    int64_t batch;
    int64_t hidden;
    /* Of a time step's matmul. One is the hidden size, and the other that of all the gates. */
    int64_t depth;
    int64_t columns;

    /* recurrence_partition() sets these. */
    int64_t blocks; /* Of a direction. */
    int64_t column_parts;
} recurrence;

/* Some sequences in one direction. */
typedef struct sequence_block {
    const kernel_call *call;
    const recurrence *whole;
    int64_t direction;
    int64_t first_row;
    int64_t rows;
    const int64_t *lengths; /* Of its sequences, or NULL. */
    microkernel_job matmul;
    int64_t first_panel; /* Those that the matmul is for. */
    int64_t panels;
} sequence_block;

/* A call's state starts with its recurrence. */
void recurrence_partition(const kernel_call *call, bool keeps_batch_whole);

/* Calls `task` with the call and the index of each block. */
void recurrence_run(const kernel_call *call, pool_task *task);

/* `lengths` may be NULL. The block borrows `row_offsets`, which has room for its rows. */
sequence_block recurrence_open_block(const kernel_call *call, int64_t index, const view *weights,
                                     const view *lengths, int64_t *row_offsets);

/* Sets at least these columns of the sums to the dense `rows` times the weights. */
void recurrence_multiply(sequence_block *b, const float *rows, int64_t first, int64_t end,
                         float *sums);

/* The block's first row at this index of [index, directions, batch, hidden]. */
static inline float *block_state(const sequence_block *b, const view *all, int64_t index)
{
    const recurrence *r = b->whole;
    return (float *)all->data +
           ((index * r->directions + b->direction) * r->batch + b->first_row) * r->hidden;
}

/* The number of the block's first row at this step of [directions, steps, batch]. */
static inline int64_t block_row(const sequence_block *b, int64_t step)
{
    return (b->direction * b->whole->steps + step) * b->whole->batch + b->first_row;
}

static inline int64_t slot_stride(const recurrence *r)
{
    return r->directions * r->steps * r->batch * r->hidden;
}

#endif
