/* Interpolation, for Resize and GridSample: each output row is a weighted sum of a few input
 * rows. */
#include "kernels/simd/loops.h"
#include "kernels/vision/loops.h"

INLINE vector read_tap(const interpolation_job *job, int64_t tap, int64_t column, int64_t count)
{
    const int64_t row = job->places[tap];
    const bool is_inside = row >= 0 && row < job->input_rows;
    return is_inside ? load_some(job->input + row * job->columns + column, count) : splat(0);
}

INLINE void interpolate_columns(const interpolation_job *job, int64_t point, int64_t taps,
                                int64_t column, int vectors, int64_t count)
{
    const int64_t first = point * taps;
    vector sums[CHAINS];
    UNROLLED
    for (int i = 0; i < vectors; i++) {
        sums[i] = read_tap(job, first, column + i * LANES, count);
        if (job->weights) {
            sums[i] *= job->weights[first];
        }
    }
    for (int64_t tap = first + 1; job->weights && tap < first + taps; tap++) {
        UNROLLED
        for (int i = 0; i < vectors; i++) {
            const vector seen = read_tap(job, tap, column + i * LANES, count);
            sums[i] = multiply_add(seen, splat(job->weights[tap]), sums[i]);
        }
    }
    UNROLLED
    for (int i = 0; i < vectors; i++) {
        store_some(job->output + point * job->columns + column + i * LANES, sums[i], count);
    }
}

INLINE void interpolate_points(interpolation_job job, int64_t taps)
{
    for (int64_t point = 0; point < job.points; point++) {
        int64_t column = 0;
        for (; column + CHAINS * LANES <= job.columns; column += CHAINS * LANES) {
            interpolate_columns(&job, point, taps, column, CHAINS, LANES);
        }
        for (; column < job.columns; column += LANES) {
            interpolate_columns(&job, point, taps, column, 1, job.columns - column);
        }
    }
}

static void interpolate_rows(const interpolation_job *job)
{
    if (job->taps == 2 && job->columns == 1) {
        /* The innermost axis of a linear resize, where the loops would cost more than the sums. */
        interpolation_job narrow = *job;
        narrow.columns = 1;
        interpolate_points(narrow, 2);
    } else {
        interpolate_points(*job, job->taps);
    }
}

const vision_loops FOR_ISA(vision_loops) = {interpolate_rows};
