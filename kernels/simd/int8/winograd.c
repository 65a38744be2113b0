/* The input and output transforms of kernels/conv/winograd_int8.c. The arithmetic wraps. */
#include "kernels/simd/int8/convert.h"

#ifdef X86

typedef uint16_t vector_halves __attribute__((vector_size(sizeof(vector))));

enum {
    SIDE = INT8_PATCH_INPUTS
};

INLINE void input_transform(vector_halves *points, int step, const vector_halves *x)
{
    points[0] = x[0] - x[2];
    points[step] = x[1] + x[2];
    points[2 * step] = x[2] - x[1];
    points[3 * step] = x[1] - x[3];
}

/* A missing pixel only reaches a missing output, so its neighbour stands in for it. */
INLINE void transform_patch(const int8_patches_job *job, int64_t patch, int64_t word, int64_t count)
{
    vector_halves halfway[INT8_PATCH_POINTS];
    UNROLLED
    for (int column = 0; column < SIDE; column++) {
        const int64_t pixel = smaller(patch * INT8_PATCH_OUTPUTS + column, job->pixels - 1);
        vector_halves x[SIDE];
        UNROLLED
        for (int row = 0; row < SIDE; row++) {
            x[row] =
                (vector_halves)load_words(job->rows[row] + pixel * job->pixel_stride + word, count);
        }
        input_transform(halfway + column, SIDE, x);
    }
    uint32_t *point = job->points + patch * job->words + word;
    UNROLLED
    for (int row = 0; row < SIDE; row++) {
        vector_halves y[SIDE];
        input_transform(y, 1, halfway + row * SIDE);
        UNROLLED
        for (int column = 0; column < SIDE; column++, point += job->point_stride) {
            store_some((float *)point, (vector)y[column], count);
        }
    }
}

static void transform_inputs(const int8_patches_job *given)
{
    const int8_patches_job job = *given;
    for (int64_t patch = 0; patch < job.patches; patch++) {
        int64_t word = 0;
        for (; word + LANES <= job.words; word += LANES) {
            transform_patch(&job, patch, word, LANES);
        }
        if (word < job.words) {
            transform_patch(&job, patch, word, job.words - word);
        }
    }
}

INLINE void output_transform(vector_bits *outputs, int step, const vector_bits *m)
{
    outputs[0] = m[0] + m[1] + m[2];
    outputs[step] = m[1] - m[2] - m[3];
}

INLINE void sum_patch(const int8_patches_job *job, int64_t patch, int64_t word)
{
    const uint32_t *points = job->points + patch * round_up(job->words, LANES) + word;
    vector_bits halfway[INT8_PATCH_OUTPUTS * SIDE];
    UNROLLED
    for (int column = 0; column < SIDE; column++) {
        vector_bits m[SIDE];
        UNROLLED
        for (int row = 0; row < SIDE; row++) {
            m[row] = load_words(points + (row * SIDE + column) * job->point_stride, LANES);
        }
        output_transform(halfway + column, SIDE, m);
    }
    const int64_t first = patch * INT8_PATCH_OUTPUTS;
    UNROLLED
    for (int row = 0; row < INT8_PATCH_OUTPUTS; row++) {
        vector_bits y[INT8_PATCH_OUTPUTS];
        output_transform(y, 1, halfway + row * SIDE);
        UNROLLED
        for (int column = 0; column < INT8_PATCH_OUTPUTS; column++) {
            if (job->rows[row] && first + column < job->pixels) {
                /* The filters were multiplied by 4, to keep them whole. */
                store_some((float *)job->rows[row] + (first + column) * job->pixel_stride + word,
                           (vector)((vector_mask)y[column] >> 2), job->words - word);
            }
        }
    }
}

static void transform_sums(const int8_patches_job *given)
{
    const int8_patches_job job = *given;
    for (int64_t patch = 0; patch < job.patches; patch++) {
        for (int64_t word = 0; word < job.words; word += LANES) {
            sum_patch(&job, patch, word);
        }
    }
}

const int8_winograd_loops FOR_ISA(int8_winograd_loops) = {transform_inputs, transform_sums};

#endif
