/* The int8 microkernel and depthwise loops, as the members of an int8_gemm_loops. A file includes
 * this once, after it has defined add_step(), WORD_STEPS (the elements in a word), and A_SHIFT
 * (what its add_step() subtracts from each element of A). */
#ifndef KERNELS_SIMD_INT8_MICROKERNEL_H
#define KERNELS_SIMD_INT8_MICROKERNEL_H

#include "kernels/simd/int8/epilogue.h"

enum {
    ELEMENT_BITS = 32 / WORD_STEPS,
    WORD_OF_ONES = UINT32_MAX / ((1U << ELEMENT_BITS) - 1),
    STRIP = 7,
    SLIDING_TAPS = 3
};

INLINE vector add_elements(vector a, vector sums)
{
    return add_step(a, (vector)((uint32_t)WORD_OF_ONES | (vector_bits){0}), sums);
}

/* ---- GEMM ---- */

INLINE void add_row_terms(const int8_epilogue *post_ops, const sum_block *block)
{
    UNROLLED
    for (int i = 0; i < block->vectors; i++) {
        const vector_bits factors = zero_point_factors(post_ops, block, i);
        UNROLLED
        for (int row = 0; row < block->rows; row++) {
            add_words(sum_at(block, row, i),
                      factors * (uint32_t)post_ops->row_sums[block->row + row]);
        }
    }
}

INLINE void store_tile(const microkernel_job *job, const sum_block *block)
{
    if (job->is_last) {
        const int8_epilogue *post_ops = job->post_ops;
        add_column_terms(post_ops, block, A_SHIFT);
        if (__builtin_expect(post_ops->b_zeros != NULL, 0)) {
            add_row_terms(post_ops, block);
        }
        if (requantize_sums(post_ops, block, block->row)) {
            return;
        }
    }
    finish_sums(&(finish){0}, block, job->output);
}

#include "kernels/simd/microkernel.h"

/* Adds each lane to the one at this distance. Of the two, the lower gets x's sum and the higher
 * gets y's. */
INLINE vector add_pairs(vector x, vector y, int distance)
{
    vector_mask is_higher = {0};
    UNROLLED
    for (int lane = 0; lane < LANES; lane++) {
        is_higher[lane] = lane & distance ? -1 : 0;
    }
    vector sums = select_lanes(is_higher, y, x);
    add_words(&sums, (vector_bits)swap_lanes(select_lanes(is_higher, x, y), distance));
    return sums;
}

/* The sums of four rows, in the first lanes. Short rows are mostly the masks of their runs' ends
 * and the sum across lanes, so they share those. */
INLINE vector sums_of_four_rows(const microkernel_job *job, const int64_t *offsets)
{
    vector sums[4] = {0};
    for (int64_t i = 0; i < job->run_length; i += LANES) {
        const int64_t count = smaller(job->run_length - i, LANES);
        for (int64_t run = 0; run < job->run_count; run++) {
            const float *words = job->a + job->runs[run] + i;
            UNROLLED
            for (int row = 0; row < 4; row++) {
                sums[row] = add_elements(load_some(words + offsets[row], count), sums[row]);
            }
        }
    }
    vector all = add_pairs(add_pairs(sums[0], sums[1], 1), add_pairs(sums[2], sums[3], 1), 2);
    UNROLLED
    for (int distance = 4; distance < LANES; distance *= 2) {
        all = add_pairs(all, all, distance);
    }
    return all;
}

static void sum_rows(const microkernel_job *given)
{
    const microkernel_job job = *given;
    /* add_step() shifts the zeros past the end of a run too. */
    const uint32_t shifts =
        (uint32_t)(job.run_count * round_up(job.run_length, LANES)) * WORD_STEPS * A_SHIFT;
    for (int64_t first = 0; first < job.row_count; first += 4) {
        const int64_t count = smaller(job.row_count - first, 4);
        int64_t offsets[4];
        UNROLLED
        for (int row = 0; row < 4; row++) {
            offsets[row] = job.rows[first + smaller(row, count - 1)];
        }
        const vector_bits sums = (vector_bits)sums_of_four_rows(&job, offsets) + shifts;
        for (int row = 0; row < count; row++) {
            ((uint32_t *)job.output)[first + row] += sums[row];
        }
    }
}

#if WORD_STEPS == 4
typedef uint8_t vector_elements __attribute__((vector_size(sizeof(vector))));
#else
typedef uint16_t vector_elements __attribute__((vector_size(sizeof(vector))));
#endif

static void finish_panel(uint32_t *panel, int64_t rows, int64_t width, uint8_t flip, uint32_t *sums)
{
    const vector ones = (vector)((uint32_t)(WORD_OF_ONES * (1U + A_SHIFT)) | (vector_bits){0});
    for (int64_t column = 0; column < width; column += LANES) {
        vector total = {0};
        for (int64_t row = 0; row < rows; row++) {
            float *words = (float *)panel + row * width + column;
            const vector_bits offset =
                (vector_bits)load(words) ^ (flip ^ SIGN_FLIP) * (uint32_t)WORD_OF_ONES;
            const vector weights = (vector)((vector_elements)offset - SIGN_FLIP);
            store(words, weights);
            total = (vector)((vector_bits)total + (vector_bits)add_step(ones, weights, splat(0)));
        }
        store((float *)sums + column, total);
    }
}

/* ---- Depthwise convolution ---- */

/* Adds a column of the kernel's taps in one plane. Without weights, it sums the windows themselves.
 */
INLINE void add_tap(const int8_depthwise_job *job, const uint32_t *seen, const uint32_t *weights,
                    bool has_weights, int pixels, vector *sums)
{
    const vector weight = has_weights ? (vector)load_words(weights, LANES) : splat(0);
    UNROLLED
    for (int pixel = 0; pixel < pixels; pixel++, seen += job->pixel_stride) {
        OPAQUE(seen);
        const vector a = (vector)load_words(seen, LANES);
        sums[pixel] = has_weights ? add_step(a, weight, sums[pixel]) : add_elements(a, sums[pixel]);
    }
}

INLINE void add_windows(const int8_depthwise_job *job, const uint32_t *words,
                        const uint32_t *weights, bool has_weights, int pixels, vector *sums)
{
    for (int64_t tap = 0; tap < job->taps; tap++, words += job->tap_stride) {
        const uint32_t *seen = words;
        for (int64_t plane = 0; plane < job->planes; plane++, seen += job->plane_stride) {
            add_tap(job, seen, weights, has_weights, pixels, sums);
            weights += LANES;
        }
    }
}

/* The commonest kernel, three taps wide with a stride of 1, loads each word once for the three
 * pixels that see it. */
INLINE void add_sliding_windows(const int8_depthwise_job *job, const uint32_t *words,
                                const uint32_t *weights, vector *sums)
{
    for (int64_t plane = 0; plane < job->planes; plane++, words += job->plane_stride) {
        vector taps[SLIDING_TAPS];
        UNROLLED
        for (int tap = 0; tap < SLIDING_TAPS; tap++) {
            taps[tap] = (vector)load_words(weights + (tap * job->planes + plane) * LANES, LANES);
        }
        const uint32_t *seen = words;
        UNROLLED
        for (int x = 0; x < STRIP + SLIDING_TAPS - 1; x++, seen += job->pixel_stride) {
            OPAQUE(seen);
            vector a = (vector)load_words(seen, LANES);
            KEEP_IN_REGISTER(a);
            UNROLLED
            for (int tap = 0; tap < SLIDING_TAPS; tap++) {
                if (x >= tap && x - tap < STRIP) {
                    sums[x - tap] = add_step(a, taps[tap], sums[x - tap]);
                }
            }
        }
    }
}

INLINE void convolve_strip(const int8_depthwise_job *job, int64_t first, int64_t channel,
                           int pixels, int64_t lanes)
{
    const int8_epilogue *post_ops = &job->post_ops;
    const uint32_t *words = job->words + first * job->pixel_stride + channel;
    const int64_t depth = job->taps * job->planes;
    const uint32_t *weights = job->weights + channel * depth;
    vector sums[STRIP] = {0};
    const sum_block block = {.sums = sums,
                             .rows = pixels,
                             .vectors = 1,
                             .last_lanes = lanes,
                             .place = first * post_ops->stride + channel,
                             .stride = post_ops->stride,
                             .column = channel};
    if (post_ops->b_zeros) {
        add_windows(job, words, weights, false, pixels, sums);
        const uint32_t centre = (uint32_t)(depth * WORD_STEPS * (post_ops->a_zero - A_SHIFT));
        const vector_bits factors = zero_point_factors(post_ops, &block, 0);
        UNROLLED
        for (int pixel = 0; pixel < pixels; pixel++) {
            sums[pixel] = (vector)(((vector_bits)sums[pixel] - centre) * factors);
        }
    }
    if (pixels == STRIP && job->taps == SLIDING_TAPS && job->tap_stride == job->pixel_stride) {
        add_sliding_windows(job, words, weights, sums);
    } else {
        add_windows(job, words, weights, true, pixels, sums);
    }
    add_column_terms(post_ops, &block, A_SHIFT);
    if (!requantize_sums(post_ops, &block, first)) {
        finish_sums(&(finish){0}, &block, post_ops->output);
    }
}

/* The last strip overlaps the one before, rather than being short. */
INLINE void convolve_strips(const int8_depthwise_job *job, int pixels)
{
    for (int64_t next = 0; next < job->pixels; next += pixels) {
        const int64_t first = smaller(next, job->pixels - pixels);
        int64_t channel = 0;
        for (; channel + LANES <= job->channels; channel += LANES) {
            convolve_strip(job, first, channel, pixels, LANES);
        }
        if (channel < job->channels) {
            convolve_strip(job, first, channel, pixels, job->channels & (LANES - 1));
        }
    }
}

static void depthwise(const int8_depthwise_job *given)
{
    /* A local copy, since the compiler must assume that a byte store may alias the job. */
    const int8_depthwise_job job = *given;
    if (job.pixels >= STRIP) {
        convolve_strips(&job, STRIP);
    } else {
        convolve_strips(&job, 1);
    }
}

/* ---- Interleaving ---- */

#if defined(ISA_AVX2)
/* Makes two vectors of words. */
INLINE void interleave_vectors(uint32_t *words, const uint8_t *const *rows, uint8_t filler,
                               int64_t index)
{
    __m128i bytes[WORD_STEPS];
    UNROLLED
    for (int row = 0; row < WORD_STEPS; row++) {
        bytes[row] = rows[row] ? _mm_loadu_si128((const void *)(rows[row] + index))
                               : _mm_set1_epi8((char)filler);
    }
    UNROLLED
    for (int half = 0; half < 2; half++, words += LANES) {
        __m128i pairs[WORD_STEPS / 2];
        UNROLLED
        for (int i = 0; i < WORD_STEPS / 2; i++) {
            pairs[i] = half ? _mm_unpackhi_epi8(bytes[2 * i], bytes[2 * i + 1])
                            : _mm_unpacklo_epi8(bytes[2 * i], bytes[2 * i + 1]);
        }
#if WORD_STEPS == 2
        _mm256_storeu_si256((void *)words, _mm256_cvtepu8_epi16(pairs[0]));
#else
        _mm_storeu_si128((void *)words, _mm_unpacklo_epi16(pairs[0], pairs[1]));
        _mm_storeu_si128((void *)(words + LANES / 2), _mm_unpackhi_epi16(pairs[0], pairs[1]));
#endif
    }
}
#define INTERLEAVED_VECTORS 2
#elif defined(ISA_AVX512) && WORD_STEPS == 4
#define INTERLEAVED_VECTORS 4
/* Makes four vectors of words. Unpacking works within 128-bit lanes, so the bytes are first
 * permuted across those. */
INLINE void interleave_vectors(uint32_t *words, const uint8_t *const *rows, uint8_t filler,
                               int64_t index)
{
    __m512i bytes[WORD_STEPS];
    UNROLLED
    for (int row = 0; row < WORD_STEPS; row++) {
        bytes[row] = rows[row] ? transpose_words(_mm512_loadu_si512(rows[row] + index))
                               : _mm512_set1_epi8((char)filler);
    }
    const __m512i halves[2][2] = {
        {_mm512_unpacklo_epi8(bytes[0], bytes[1]), _mm512_unpacklo_epi8(bytes[2], bytes[3])},
        {_mm512_unpackhi_epi8(bytes[0], bytes[1]), _mm512_unpackhi_epi8(bytes[2], bytes[3])}};
    UNROLLED
    for (int half = 0; half < 2; half++, words += 2 * LANES) {
        _mm512_storeu_si512(words, _mm512_unpacklo_epi16(halves[half][0], halves[half][1]));
        _mm512_storeu_si512(words + LANES, _mm512_unpackhi_epi16(halves[half][0], halves[half][1]));
    }
}
#endif

INLINE void interleave_some(uint32_t *words, const uint8_t *const *rows, uint8_t filler,
                            int64_t index, int64_t count)
{
    vector_bits joined = {0};
    UNROLLED
    for (int row = 0; row < WORD_STEPS; row++) {
        const vector_bits elements =
            rows[row] ? load_bytes(rows[row] + index, count) : filler | (vector_bits){0};
        joined |= elements << row * ELEMENT_BITS;
    }
    store_some((float *)words, (vector)joined, count);
}

static void interleave(uint32_t *words, const uint8_t *const *given, uint8_t filler, int64_t count)
{
    const uint8_t *rows[WORD_STEPS];
    memcpy((void *)rows, (const void *)given, sizeof rows);
    int64_t index = 0;
#ifdef INTERLEAVED_VECTORS
    for (; index + INTERLEAVED_VECTORS * LANES <= count; index += INTERLEAVED_VECTORS * LANES) {
        interleave_vectors(words + index, rows, filler, index);
    }
#endif
    for (; index + LANES <= count; index += LANES) {
        interleave_some(words + index, rows, filler, index, LANES);
    }
    if (index < count) {
        interleave_some(words + index, rows, filler, index, count - index);
    }
}

#define INT8_GEMM_LOOPS(winograd)                                                          \
    {                                                                                      \
        WORD_STEPS, multiply_rows, depthwise, interleave, sum_rows, finish_panel, winograd \
    }

#endif
