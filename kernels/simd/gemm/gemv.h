/* The loops of a gemv_job. A file includes this after the microkernel, whose add_step() it uses,
 * and after it has defined `one`, a constant of its type. */
#ifndef KERNELS_SIMD_GEMM_GEMV_H
#define KERNELS_SIMD_GEMM_GEMV_H

#include "kernels/gemm/loops.h"

enum {
    WORDS = sizeof one / 4, /* In an element. */
    /* Rows of the matrix that are read together, each as a stream of its own. */
    DOT_ROWS = 4,
    SCALED_ROWS = 8
};

INLINE vector sum_of_lanes(vector x)
{
    UNROLLED
    for (int distance = LANES / 2; distance >= WORDS; distance /= 2) {
        x = add_step(splat_word((const float *)&one), swap_lanes(x, distance), x);
    }
    return x;
}

INLINE void dot_rows(const gemv_job *job, int64_t first, int rows)
{
    const int64_t stride = job->matrix_stride * WORDS;
    const float *matrix = (const float *)job->matrix + first * stride;
    const float *factors = job->vector;
    const int64_t depth = job->depth * WORDS;
    vector sums[DOT_ROWS] = {0};
    for (int64_t k = 0; k < depth; k += LANES) {
        const vector factor = load_some(factors + k, depth - k);
        UNROLLED
        for (int row = 0; row < rows; row++) {
            sums[row] =
                add_step(factor, load_some(matrix + row * stride + k, depth - k), sums[row]);
        }
    }
    UNROLLED
    for (int row = 0; row < rows; row++) {
        const vector total = sum_of_lanes(sums[row]);
        memcpy((float *)job->output + (first + row) * job->output_stride * WORDS, &total,
               sizeof one);
    }
}

static void dot_products(const gemv_job *given)
{
    const gemv_job job = *given;
    int64_t first = 0;
    for (; first + DOT_ROWS <= job.count; first += DOT_ROWS) {
        dot_rows(&job, first, DOT_ROWS);
    }
    for (; first < job.count; first++) {
        dot_rows(&job, first, 1);
    }
}

INLINE void add_scaled_rows(const gemv_job *job, int64_t first, int64_t rows)
{
    const int64_t stride = job->matrix_stride * WORDS;
    const int64_t step = job->vector_stride * WORDS;
    const float *matrix = (const float *)job->matrix + first * stride;
    const float *factors = (const float *)job->vector + first * step;
    const int64_t count = job->count * WORDS;
    float *restrict output = job->output;
    for (int64_t column = 0; column < count; column += LANES) {
        const int64_t left = count - column;
        vector sum = first > 0 ? load_some(output + column, left) : (vector){0};
        for (int64_t k = 0; k < rows; k++) {
            sum = add_step(splat_word(factors + k * step),
                           load_some(matrix + k * stride + column, left), sum);
        }
        store_some(output + column, sum, left);
    }
}

/* It adds in the order of k, as the microkernel does. */
static void scaled_rows(const gemv_job *given)
{
    const gemv_job job = *given;
    int64_t k = 0;
    for (; k + SCALED_ROWS < job.depth; k += SCALED_ROWS) {
        add_scaled_rows(&job, k, SCALED_ROWS);
    }
    add_scaled_rows(&job, k, job.depth - k);
}

#endif
