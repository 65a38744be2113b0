/* Squared distances as sums of squared differences. That is twice the arithmetic of a matmul, but
 * nothing cancels, so float32 is accurate enough and equal rows are at a distance of zero. */
#include "kernels/simd/math/math.h"

enum {
    VECTOR_BYTES = sizeof(vector),
    TILE_BYTES = PANEL_VECTORS * VECTOR_BYTES
};

/* Vectors of doubles travel as vectors of floats. */
INLINE vector add_square(bool is_double, vector sum, const char *row, int64_t k, vector y)
{
    if (is_double) {
        const double_vector difference = ((const double *)row)[k] - (double_vector)y;
        return (vector)((double_vector)sum + difference * difference);
    }
    const vector difference = ((const float *)row)[k] - y;
    return multiply_add(difference, difference, sum);
}

/* A lone vector may hold fewer `floats` than it has lanes. */
INLINE void measure_tile(const distance_job *job, bool is_double, int rows, int vectors,
                         int64_t row, int64_t offset, int64_t floats)
{
    vector sums[DISTANCE_TILE_ROWS][PANEL_VECTORS] = {0};
    const char *x = job->x + row * job->x_stride;
    for (int64_t k = 0; k < job->depth; k++) {
        const float *y = (const float *)(job->y + k * job->y_stride + offset);
        UNROLLED
        for (int j = 0; j < vectors; j++) {
            vector column = load_some(y + j * LANES, floats);
            KEEP_IN_REGISTER(column);
            UNROLLED
            for (int i = 0; i < rows; i++) {
                sums[i][j] = add_square(is_double, sums[i][j], x + i * job->x_stride, k, column);
            }
        }
    }
    char *output = job->output + row * job->output_stride + offset;
    const int64_t stride = job->output_stride;
    UNROLLED
    for (int i = 0; i < rows; i++) {
        UNROLLED
        for (int j = 0; j < vectors; j++) {
            store_some((float *)(output + i * stride) + j * LANES, sums[i][j], floats);
        }
    }
}

INLINE void measure_rows(const distance_job *job, bool is_double, int rows, int64_t row)
{
    int64_t offset = 0;
    for (; offset + TILE_BYTES <= job->column_bytes; offset += TILE_BYTES) {
        measure_tile(job, is_double, rows, PANEL_VECTORS, row, offset, LANES);
    }
    for (; offset < job->column_bytes; offset += VECTOR_BYTES) {
        const int64_t floats = (job->column_bytes - offset) / (int64_t)sizeof(float);
        measure_tile(job, is_double, rows, 1, row, offset, floats);
    }
}

INLINE void measure_all(const distance_job *job, bool is_double)
{
    int64_t row = 0;
    for (; row + DISTANCE_TILE_ROWS <= job->rows; row += DISTANCE_TILE_ROWS) {
        measure_rows(job, is_double, DISTANCE_TILE_ROWS, row);
    }
    for (; row < job->rows; row++) {
        measure_rows(job, is_double, 1, row);
    }
}

static void measure_distances(const distance_job *job)
{
    if (job->is_double) {
        measure_all(job, true);
    } else {
        measure_all(job, false);
    }
}

const math_loops FOR_ISA(math_loops) = {DOUBLE_LANES, FOR_ISA(fourier_transform),
                                        FOR_ISA(eliminate), measure_distances};
