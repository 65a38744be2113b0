/* Planar convolution: a tile of output channels by strips of pixels, in registers. */
#include "base/arithmetic.h"
#include "kernels/simd/vision/types.h"

typedef float element;
typedef int32_t lane_integer;
#define ELEMENT_BYTES 4

#include "kernels/simd/vision/elements.h"

enum {
    MOST_SUMS = TILE_ROWS * PANEL_VECTORS
};

/* ---- Staging ---- */

/* `count` is a vector's at most. */
INLINE void stage_some(float *target, const float *source, int64_t count, int64_t step,
                       const strided_lanes *kept)
{
    const int64_t length = (count - 1) * step + 1;
    vector all = load_some(source, length);
    all = step == 1 ? all : shuffled(all, kept->lanes);
    for (int32_t piece = 1; piece < step && piece * LANES < length; piece++) {
        const vector more = load_some(source + piece * LANES, length - piece * LANES);
        all = select_lanes(kept->pieces == piece, shuffled(more, kept->lanes), all);
    }
    store_some(target, all, count);
}

/* Rows are often a vector or two long, so their ends go together, under the same masks. */
INLINE void stage_rows(const block_job *job, float *target, const float *source, int64_t step,
                       const strided_lanes *kept)
{
    const int64_t rest = job->columns & (LANES - 1);
    const int64_t whole = job->columns - rest;
    for (int64_t row = 0; whole > 0 && row < job->counts[2]; row++) {
        for (int64_t i = 0; i < whole; i += LANES) {
            stage_some(target + row * job->target_strides[2] + i,
                       source + row * job->source_strides[2] + i * step, LANES, step, kept);
        }
    }
    for (int64_t row = 0; rest > 0 && row < job->counts[2]; row++) {
        stage_some(target + row * job->target_strides[2] + whole,
                   source + row * job->source_strides[2] + whole * step, rest, step, kept);
    }
}

INLINE void stage_with_step(block_job job, int64_t step)
{
    const strided_lanes kept = lanes_at_stride(step);
    for (int64_t i = 0; i < job.counts[0]; i++) {
        for (int64_t j = 0; j < job.counts[1]; j++) {
            const int64_t from = i * job.source_strides[0] + j * job.source_strides[1];
            const int64_t to = i * job.target_strides[0] + j * job.target_strides[1];
            stage_rows(&job, (float *)job.target + to, (const float *)job.source + from, step,
                       &kept);
        }
    }
}

void FOR_ISA(stage_block)(const block_job *job)
{
    if (job->step == 1) {
        stage_with_step(*job, 1);
    } else if (job->step == 2) {
        stage_with_step(*job, 2);
    } else {
        stage_with_step(*job, job->step);
    }
}

/* ---- Storing ---- */

INLINE void store_apart(float *target, const vector *x, int64_t count, int64_t step)
{
#if defined(ISA_AVX512)
    /* Only here is a masked store cheap. */
    if (step == 2) {
        const uint32_t wanted = (uint32_t)((UINT64_C(0x55555555) << 2 * count) >> 32);
        _mm512_mask_storeu_ps(target, (__mmask16)wanted, shuffled(*x, lane_numbers() >> 1));
        if (count > LANES / 2) {
            _mm512_mask_storeu_ps(target + LANES, (__mmask16)(wanted >> LANES),
                                  shuffled(*x, (lane_numbers() + LANES) >> 1));
        }
        return;
    }
#endif
#pragma GCC unroll 4
    for (int64_t lane = 0; lane < count; lane++) {
        target[lane * step] = (*x)[lane];
    }
}

/* For a transposed convolution, whose strips interleave. It is kept out of line for its size. */
static __attribute__((noinline)) void interleave_tile(const planar_job *job, float *output,
                                                      const planar_strip *strips, int height,
                                                      int width, const vector *sums)
{
    const int64_t stride = job->channel_stride;
    const int64_t step = job->output_step;
    for (int i = 0; i < width; i++) {
        const planar_strip strip = strips[i];
        for (int row = 0; row < height; row++) {
            store_apart(output + row * stride + strip.output, &sums[row * width + i], strip.count,
                        step);
        }
    }
}

INLINE void store_tile(const planar_job *job, const planar_strip *strips, int64_t channel,
                       int height, int width, vector *sums)
{
    const int64_t stride = job->channel_stride;
    float *output = job->output + channel * stride;
    if (job->finish.clamps) {
        UNROLLED
        for (int i = 0; i < height * width; i++) {
            sums[i] = at_most(at_least(sums[i], splat(job->finish.low)), splat(job->finish.high));
        }
    }
    if (job->output_step > 1) {
        vector finished[MOST_SUMS]; /* A copy, so that the sums themselves have no address. */
        UNROLLED
        for (int i = 0; i < height * width; i++) {
            finished[i] = sums[i];
        }
        interleave_tile(job, output, strips, height, width, finished);
        return;
    }
    UNROLLED
    for (int i = 0; i < width; i++) {
        const planar_strip strip = strips[i];
        float *target = output + strip.output;
        UNROLLED
        for (int row = 0; row < height; row++, target += row < height ? stride : 0) {
            OPAQUE(target);
            store_some(target, sums[row * width + i], strip.count);
        }
    }
}

/* ---- Tiles ---- */

INLINE void start_sums(const planar_job *job, int64_t channel, int height, int width, vector *sums)
{
    UNROLLED
    for (int row = 0; row < height; row++) {
        const vector bias = splat(job->finish.bias ? job->finish.bias[channel + row] : 0);
        UNROLLED
        for (int i = 0; i < width; i++) {
            sums[row * width + i] = bias;
        }
    }
}

INLINE void convolve_tiles(const planar_job *job, int64_t channel, int height, int width)
{
    const float *weights[TILE_ROWS];
    UNROLLED
    for (int row = 0; row < height; row++) {
        weights[row] = job->weights + (channel + row) * job->weight_stride;
    }
    const planar_tap *end = job->taps + job->tap_count;
    for (int64_t first = 0; first < job->strip_count; first += width) {
        const float *inputs[STRIP_MULTIPLE];
        UNROLLED
        for (int i = 0; i < width; i++) {
            inputs[i] = job->input + job->strips[first + i].input;
        }
        vector sums[MOST_SUMS];
        start_sums(job, channel, height, width, sums);
        for (const planar_tap *tap = job->taps; tap < end; tap++) {
            vector seen[STRIP_MULTIPLE];
            UNROLLED
            for (int i = 0; i < width; i++) {
                seen[i] = load(inputs[i] + tap->input);
                KEEP_IN_REGISTER(seen[i]);
            }
            UNROLLED
            for (int row = 0; row < height; row++) {
                const vector weight = splat(weights[row][tap->weight]);
                UNROLLED
                for (int i = 0; i < width; i++) {
                    sums[row * width + i] = multiply_add(seen[i], weight, sums[row * width + i]);
                }
            }
        }
        store_tile(job, job->strips + first, channel, height, width, sums);
    }
}

INLINE void add_run(const planar_job *job, const float *input, const float *first_weight, int run,
                    vector *sums)
{
    vector weights[LONGEST_RUN];
    UNROLLED
    for (int tap = 0; tap < run; tap++) {
        weights[tap] = splat(first_weight[tap * job->weight_step]);
    }
    const int64_t step = job->row_step;
    UNROLLED
    for (int row = 0; row < STRIP_MULTIPLE + run - 1; row++) {
        input += row > 0 ? step : 0;
        OPAQUE(input);
        vector seen = load(input);
        KEEP_IN_REGISTER(seen);
        UNROLLED
        for (int tap = 0; tap < run; tap++) {
            if (row >= tap && row - tap < STRIP_MULTIPLE) {
                sums[row - tap] = multiply_add(seen, weights[tap], sums[row - tap]);
            }
        }
    }
}

static void slide_tiles(const planar_job *job)
{
    const planar_tap *end = job->taps + job->tap_count;
    for (int64_t first = 0; first < job->strip_count; first += STRIP_MULTIPLE) {
        const float *input = job->input + job->strips[first].input;
        vector sums[STRIP_MULTIPLE];
        start_sums(job, 0, 1, STRIP_MULTIPLE, sums);
        for (const planar_tap *tap = job->taps; tap < end; tap++) {
            UNROLLED
            for (int run = 1; run <= LONGEST_RUN; run++) {
                if (tap->run == run) {
                    add_run(job, input + tap->input, job->weights + tap->weight, run, sums);
                }
            }
        }
        store_tile(job, job->strips + first, 0, 1, STRIP_MULTIPLE, sums);
    }
}

/* A lone channel has too few sums to hide their latency, unless it takes more strips. */
#define DEFINE_TILES(height)                                                                 \
    static void tiles_of_##height(const planar_job *job, int64_t channel)                    \
    {                                                                                        \
        convolve_tiles(job, channel, height, (height) > 1 ? PANEL_VECTORS : STRIP_MULTIPLE); \
    }
#define LIST_TILES(height) [height] = tiles_of_##height,
#define EACH_HEIGHT(X) X(1) X(2) X(3) X(4) X(6)

EACH_HEIGHT(DEFINE_TILES)

void FOR_ISA(convolve_planes)(const planar_job *job)
{
    static void (*const loops[])(const planar_job *, int64_t) = {EACH_HEIGHT(LIST_TILES)};
    if (job->slides) {
        slide_tiles(job);
        return;
    }
    /* The last few channels are split evenly, since a low tile is bound by its loads. */
    static const int64_t heights[] = {0, 1, 2, 3, 4, 3, 6, 4, 4};
    for (int64_t channel = 0, height = 0; channel < job->channels; channel += height) {
        const int64_t left = job->channels - channel;
        height = left < (int64_t)COUNT_OF(heights) ? heights[left] : TILE_ROWS;
        loops[height](job, channel);
    }
}
