#include "runtime/compile/narrowing.h"

#include <string.h>

#include "base/arithmetic.h"

enum {
    SAMPLES = 4,
    SAMPLE_FLOATS = 64,
    PIECE_FLOATS = 1 << 16, /* What a thread reads at once, which stays in its cache. */
    LANES = 4
};

typedef float lane_floats __attribute__((vector_size(LANES * sizeof(float))));
typedef int32_t lane_bits __attribute__((vector_size(LANES * sizeof(int32_t))));
typedef int16_t lane_halves __attribute__((vector_size(LANES * sizeof(int16_t))));

/* ---- Conversion. Each sets bits of `lost` where it is inexact. ---- */

static inline lane_bits as_bfloat16(lane_bits x, lane_bits *lost)
{
    *lost |= (x & 0xffff) | ((x & INT32_MAX) > 0x7f800000);
    return x >> 16;
}

static inline lane_bits as_float16(lane_bits x, lane_bits *lost)
{
    const lane_bits size = x & INT32_MAX;
    const lane_bits is_subnormal = size < 0x38800000; /* 2^-14 */
    const lane_bits is_infinite = size == 0x7f800000;
    const lane_bits is_normal = ~(is_subnormal | is_infinite);
    /* The last place of 0.5 is worth the least subnormal. */
    const lane_floats shifted = (lane_floats)(size & is_subnormal) + 0.5F;
    *lost |= is_subnormal & (((lane_bits)(shifted - 0.5F) & INT32_MAX) ^ size);
    *lost |= is_normal & ((size & 0x1fff) | (size > 0x477fe000)); /* 65504 */
    return (x >> 31 & INT16_MIN) | ((lane_bits)shifted & 0x7ff) | (is_infinite & 0x7c00) |
           (is_normal & (size - 0x38000000) >> 13);
}

/* Both arrays have room for whole vectors. Returns whether it was exact. */
static bool narrow_run(onr_type type, float *floats, int64_t count, int16_t *halves)
{
    memset(floats + count, 0, (size_t)(round_up(count, LANES) - count) * sizeof *floats);
    lane_bits lost = {0};
    for (int64_t i = 0; i < count; i += LANES) {
        lane_bits x;
        memcpy(&x, floats + i, sizeof x);
        x = type == ONR_TYPE_BFLOAT16 ? as_bfloat16(x, &lost) : as_float16(x, &lost);
        const lane_halves narrow = __builtin_convertvector(x, lane_halves);
        memcpy(halves + i, &narrow, sizeof narrow);
    }
    return (lost[0] | lost[1] | lost[2] | lost[3]) == 0;
}

/* ---- Weights ---- */

static const onr_type half_types[] = {ONR_TYPE_BFLOAT16, ONR_TYPE_FLOAT16};

static int64_t float_count(view_extent floats)
{
    return (int64_t)(floats.size / sizeof(float));
}

static bool read_and_narrow(const storage *file, view_extent floats, int64_t first, int64_t most,
                            onr_type type, float *buffer, int16_t *halves)
{
    const int64_t count = smaller(most, float_count(floats) - first);
    return storage_read(file, floats.start + (size_t)first * sizeof(float),
                        (size_t)count * sizeof(float), buffer) == ONR_OK &&
           narrow_run(type, buffer, count, halves);
}

/* They are spread out, since a weight may begin with zeros. */
static bool are_samples_exact(const storage *file, view_extent floats, onr_type type)
{
    float buffer[SAMPLE_FLOATS];
    int16_t halves[SAMPLE_FLOATS];
    bool is_exact = true;
    for (int64_t i = 0; is_exact && i < SAMPLES; i++) {
        is_exact = read_and_narrow(file, floats, float_count(floats) / SAMPLES * i, SAMPLE_FLOATS,
                                   type, buffer, halves);
    }
    return is_exact;
}

bool narrowing_is_likely(const storage *file, view_extent floats)
{
    return are_samples_exact(file, floats, half_types[0]) ||
           are_samples_exact(file, floats, half_types[1]);
}

typedef struct narrowing {
    const storage *file;
    view_extent floats;
    int64_t piece;  /* In floats. */
    float *buffers; /* A piece for each worker. */
    int16_t *halves;
    onr_type type;
    atomic_bool is_exact;
} narrowing;

static void narrow_piece(void *argument, int64_t index, int worker)
{
    narrowing *job = argument;
    const int64_t first = index * job->piece;
    if (atomic_load(&job->is_exact) &&
        !read_and_narrow(job->file, job->floats, first, job->piece, job->type,
                         job->buffers + worker * job->piece, job->halves + first)) {
        atomic_store(&job->is_exact, false);
    }
}

onr_status narrow_exactly(const storage *file, view_extent floats, pool *workers, void **halves,
                          onr_type *type)
{
    const int64_t count = round_up(float_count(floats), LANES);
    narrowing job = {file, floats, .piece = smaller(count, PIECE_FLOATS)};
    job.buffers = memory_allocate_aligned((size_t)(pool_size(workers) * job.piece) * sizeof(float));
    job.halves = memory_allocate_aligned((size_t)count * sizeof *job.halves);
    const bool has_memory = job.buffers && job.halves;
    for (size_t i = 0; has_memory && !job.is_exact && i < COUNT_OF(half_types); i++) {
        job.type = half_types[i];
        job.is_exact = are_samples_exact(file, floats, job.type);
        pool_run(workers, job.is_exact ? divide_up(count, job.piece) : 0, narrow_piece, &job);
    }
    memory_free(job.buffers);
    memory_free(job.is_exact ? NULL : job.halves);
    *halves = job.is_exact ? job.halves : NULL;
    *type = job.type;
    return has_memory ? ONR_OK : fail_memory();
}
