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

INLINE void take_next_vector(gemv_job *job)
{
    job->vector = (const float *)job->vector + job->vector_step * WORDS;
    job->output = (float *)job->output + job->output_step * WORDS;
    job->vectors--;
}

static void dot_products(const gemv_job *given)
{
    for (gemv_job job = *given; job.vectors > 0; take_next_vector(&job)) {
        int64_t first = 0;
        for (; first + DOT_ROWS <= job.count; first += DOT_ROWS) {
            dot_rows(&job, first, DOT_ROWS);
        }
        for (; first < job.count; first++) {
            dot_rows(&job, first, 1);
        }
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
    for (gemv_job job = *given; job.vectors > 0; take_next_vector(&job)) {
        int64_t k = 0;
        /* One vector of sums stays in its register throughout. */
        for (; job.count * WORDS > LANES && k + SCALED_ROWS < job.depth; k += SCALED_ROWS) {
            add_scaled_rows(&job, k, SCALED_ROWS);
        }
        add_scaled_rows(&job, k, job.depth - k);
    }
}

/* A vector holds several whole rows, as of points or pixels. Each step of k spreads one element of
 * every row over that row's outputs. */
static void short_rows(const gemv_job *given)
{
    const gemv_job job = *given;
    const int64_t depth = job.depth * WORDS;
    const int64_t width = job.vectors * WORDS;
    const int64_t rows = LANES / larger(depth, width);
    vector_mask starts = {0};
    vector factors[LANES / 2] = {0};
    for (int lane = 0; lane < rows * width; lane++) {
        const int64_t place = lane % width / WORDS * job.vector_step * WORDS + lane % WORDS;
        starts[lane] = (int32_t)(lane / width * depth + lane % WORDS);
        for (int64_t k = 0; k < job.depth; k++) {
            memcpy((float *)&factors[k] + lane,
                   (const float *)job.vector + place + k * job.vector_stride * WORDS,
                   sizeof(float));
        }
    }
    for (int64_t row = 0; row < job.count; row += rows) {
        const int64_t left = job.count - row;
        const vector elements = load_some((const float *)job.matrix + row * depth, left * depth);
        vector sums = {0};
        for (int k = 0; k < job.depth; k++) {
            sums = add_step(permute_lanes(elements, starts + k * WORDS), factors[k], sums);
        }
        /* The next step overwrites the lanes past these rows. */
        store_some((float *)job.output + row * width, sums, left * width);
    }
}

#endif
