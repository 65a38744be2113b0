/* Planar max pooling of bytes, and their nearest resampling. */
#include "kernels/simd/vision/types.h"

typedef uint8_t element;
typedef int8_t lane_integer;
#define ELEMENT_BYTES 1
#define LOWEST_ELEMENT 0

#include "kernels/simd/vision/pooling.h"

void FOR_ISA(pool_uint8)(const pool_job *job)
{
    pool_as(*job, POOL_MAXIMUM);
}

/* ---- Resampling ---- */

INLINE const uint8_t *input_row(const element_sum_job *job, int64_t row)
{
    return (const uint8_t *)job->input.data + job->input_rows[row] * job->input.stride;
}

INLINE uint8_t *output_row(const element_sum_job *job, int64_t row)
{
    return (uint8_t *)job->output.data + row * job->output.stride;
}

#if !defined(ISA_PLAIN)

/* No wider vector of bytes can be shuffled in one instruction. */
typedef uint8_t bytes __attribute__((vector_size(BYTE_LANES)));
typedef int32_t byte_places __attribute__((vector_size(BYTE_LANES * sizeof(int32_t))));

/* A lane past the vector gives zero. */
INLINE bytes shuffled_bytes(const uint8_t *source, bytes lanes)
{
    bytes x;
    memcpy(&x, source, sizeof x);
#if defined(ISA_AVX512) || defined(ISA_AVX2)
    return (bytes)_mm_shuffle_epi8((__m128i)x, (__m128i)(lanes | (bytes)(lanes >= BYTE_LANES)));
#else
    return vqtbl1q_u8(x, lanes);
#endif
}

INLINE void pick_vector(const element_sum_job *job, int64_t point, int64_t count, int64_t first_row,
                        int64_t end_row, int64_t pieces)
{
    const int32_t start = job->span_starts[point / BYTE_LANES];
    byte_places places;
    memcpy(&places, job->at->places + point, sizeof places);
    const bytes lanes = __builtin_convertvector(places - start, bytes);
    for (int64_t row = first_row; row < end_row; row++) {
        const uint8_t *input = input_row(job, row) + start;
        bytes all = shuffled_bytes(input, lanes);
        bytes later = lanes;
        for (int64_t piece = 1; piece < pieces; piece++) {
            later -= BYTE_LANES;
            all |= shuffled_bytes(input + piece * BYTE_LANES, later);
        }
        if (count >= BYTE_LANES) {
            memcpy(output_row(job, row) + point, &all, BYTE_LANES);
        } else {
            elements wide = {0};
            memcpy(&wide, &all, BYTE_LANES);
            store_up_to(output_row(job, row) + point, wide, count);
        }
    }
}

/* A vector of the table serves several rows, but few enough that long ones stay in the cache. */
INLINE void pick_from_spans(const element_sum_job *job)
{
    const int64_t points = job->at->points;
    const int64_t together = larger(4096 / points, 8);
    for (int64_t row = 0; row < job->rows; row += together) {
        const int64_t end = smaller(row + together, job->rows);
        for (int64_t point = 0; point < points; point += BYTE_LANES) {
            if (job->span_vectors == 1 && point + BYTE_LANES <= points) {
                pick_vector(job, point, BYTE_LANES, row, end, 1);
            } else {
                pick_vector(job, point, points - point, row, end, job->span_vectors);
            }
        }
    }
}

#endif

void FOR_ISA(pick_bytes)(const element_sum_job *given)
{
    const element_sum_job job = *given;
    const tap_table at = *job.at;
#if !defined(ISA_PLAIN)
    if (job.span_starts && job.input_length >= job.span_vectors * BYTE_LANES) {
        pick_from_spans(&job);
        return;
    }
#endif
    for (int64_t row = 0; row < job.rows; row++) {
        const uint8_t *input = input_row(&job, row);
        uint8_t *output = output_row(&job, row);
        for (int64_t point = 0; point < at.points; point++) {
            output[point] = input[at.places[point]];
        }
    }
}
