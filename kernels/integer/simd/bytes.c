/* The loops on bytes that are no products. */
#include "kernels/integer/simd/bytes.h"

/* The parameters of some elements. Signed bytes are handled as unsigned ones, flipped. */
typedef struct lane_grid {
    vector scales;
    vector_bits zeros;
} lane_grid;

INLINE lane_grid grid_at(const conversion_job *job, int64_t index, int64_t count, uint32_t flip)
{
    lane_grid at = {splat(*job->scales), *job->zeros | (vector_bits){0}};
    if (job->scale_step) {
        at.scales = keep_some(load_some(job->scales + index, count), count, 1);
    }
    if (job->zero_step) {
        at.zeros = load_bytes(job->zeros + index, count);
    }
    at.zeros ^= flip;
    return at;
}

INLINE void quantize_some(const conversion_job *job, int64_t index, int64_t count, lane_grid at,
                          uint32_t flip)
{
    const vector steps = load_some((const float *)job->input + index, count) / at.scales;
    const vector low = -as_reals(at.zeros);
    const vector_bits whole = nearest_bits(clamp_between(steps, low, low + splat(UINT8_MAX)));
    store_lane_bytes((uint8_t *)job->output + index, lowest_bytes(whole + (at.zeros ^ flip)),
                     count);
}

INLINE void dequantize_some(const conversion_job *job, int64_t index, int64_t count, lane_grid at,
                            uint32_t flip)
{
    const vector_bits bytes = load_bytes((const uint8_t *)job->input + index, count) ^ flip;
    store_some((float *)job->output + index, as_reals(bytes - at.zeros) * at.scales, count);
}

typedef void some_converter(const conversion_job *job, int64_t index, int64_t count, lane_grid at,
                            uint32_t flip);

INLINE void convert(const conversion_job *given, some_converter *convert_some)
{
    /* A store of bytes could change the caller's job, for all that the compiler knows. */
    const conversion_job job = *given;
    const uint32_t flip = job.is_signed ? SIGN_FLIP : 0;
    int64_t index = 0;
    if (!job.scale_step && !job.zero_step) {
        const lane_grid everywhere = grid_at(&job, 0, LANES, flip);
        for (; index + LANES <= job.count; index += LANES) {
            convert_some(&job, index, LANES, everywhere, flip);
        }
    }
    for (; index < job.count; index += LANES) {
        const int64_t left = job.count - index;
        convert_some(&job, index, left, grid_at(&job, index, left, flip), flip);
    }
}

static void quantize(const conversion_job *job)
{
    convert(job, quantize_some);
}

static void dequantize(const conversion_job *job)
{
    convert(job, dequantize_some);
}

static void flip_signs(uint8_t *restrict output, const uint8_t *restrict input, int64_t count)
{
    for (int64_t i = 0; i < count; i++) {
        output[i] = input[i] ^ SIGN_FLIP;
    }
}

static void widen(uint16_t *restrict output, const uint8_t *restrict input, int64_t count)
{
    for (int64_t i = 0; i < count; i++) {
        output[i] = input[i];
    }
}

INLINE void pool_columns(const byte_pool_job *job, int64_t column, int64_t count)
{
    uint8_t best[sizeof(vector)] = {0};
    for (int64_t deep = 0; deep < job->counts[0]; deep++) {
        for (int64_t down = 0; down < job->counts[1]; down++) {
            const uint8_t *seen = job->input + deep * job->strides[0] + down * job->strides[1];
            for (int64_t across = 0; across < job->counts[2]; across++) {
#pragma GCC unroll 1
                for (int64_t i = 0; i < count; i++) {
                    const uint8_t other = seen[across * job->strides[2] + column + i];
                    best[i] = other > best[i] ? other : best[i];
                }
            }
        }
    }
    memcpy(job->output + column, best, (size_t)count);
}

static void pool(const byte_pool_job *job)
{
    const int64_t width = sizeof(vector);
    int64_t column = 0;
    for (; column + width <= job->columns; column += width) {
        pool_columns(job, column, width);
    }
    if (column < job->columns) {
        pool_columns(job, column, job->columns & (width - 1));
    }
}

const byte_loops FOR_ISA(byte_loops) = {
    .quantize = quantize,
    .dequantize = dequantize,
    .flip_signs = flip_signs,
    .widen = widen,
    .pool = pool,
    .pairs = &FOR_ISA(pair_loops),
#ifndef ISA_PLAIN
    .quads = &FOR_ISA(quad_loops),
#endif
};
