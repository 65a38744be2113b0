/* Dynamic loss scaling, for a GPU that computes gradients in float16, where small ones would
 * vanish. The backward pass starts from a power of two times the loss, which the update divides out
 * again. If a gradient overflows, the batch has changed nothing, and is run again at half the
 * scale. So no batch is skipped. */
#ifndef TRAIN_LOSS_SCALE_H
#define TRAIN_LOSS_SCALE_H

#include <math.h>
#include <stdbool.h>
#include <stdint.h>

enum {
    FIRST_SCALE_EXPONENT = 16,
    MOST_SCALE_HALVINGS = 32, /* Past this, no scale is to blame. */
    MOST_SCALE_DOUBLINGS = 16,
    BATCHES_PER_DOUBLING = 100 /* A try that fails costs one batch. */
};

/* `halvings` is negative once it has grown. */
static inline double loss_scale(int64_t halvings)
{
    return ldexp(1, FIRST_SCALE_EXPONENT - (int)halvings);
}

/* What a batch starts with, given what the one before ended with. */
static inline int64_t loss_scale_to_try(int64_t halvings, int64_t batch)
{
    const bool grows = batch % BATCHES_PER_DOUBLING == BATCHES_PER_DOUBLING - 1;
    return halvings - (grows && halvings > -MOST_SCALE_DOUBLINGS);
}

#endif
