/* What both floating types have of kernels/conv/planar/loops.h. */
#ifndef KERNELS_SIMD_VISION_FLOATING_H
#define KERNELS_SIMD_VISION_FLOATING_H

#define LOWEST_ELEMENT (-INFINITY)

#include "kernels/simd/vision/pooling.h"

INLINE void pool_floats(const pool_job *job)
{
    if (job->kind == POOL_SUM) {
        pool_as(*job, POOL_SUM);
    } else if (job->kind == POOL_MAXIMUM) {
        pool_as(*job, POOL_MAXIMUM);
    } else {
        pool_as(*job, POOL_PLACE);
    }
}

/* A vector's worth of columns in each of the innermost rows. */
INLINE void add_columns(const block_job *job, element *target, const element *source, int64_t count)
{
    for (int64_t row = 0; row < job->counts[2]; row++) {
        element *to = target + row * job->target_strides[2];
        const element *from = source + row * job->source_strides[2];
        if (job->step == 1) {
            store_up_to(to, load_up_to(to, count) + load_up_to(from, count), count);
            continue;
        }
        for (int64_t i = 0; i < smaller(count, WIDTH); i++) {
            to[i * job->step] += from[i];
        }
    }
}

/* The job is a copy, which no store can change. */
INLINE void add_block(block_job job)
{
    for (int64_t i = 0; i < job.counts[0]; i++) {
        for (int64_t j = 0; j < job.counts[1]; j++) {
            const int64_t from = i * job.source_strides[0] + j * job.source_strides[1];
            const int64_t to = i * job.target_strides[0] + j * job.target_strides[1];
            for (int64_t column = 0; column < job.columns; column += WIDTH) {
                add_columns(&job, (element *)job.target + to + column * job.step,
                            (const element *)job.source + from + column, job.columns - column);
            }
        }
    }
}

#endif
