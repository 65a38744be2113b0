/* The loops of kernels/vision/loops.h, for the floating type of kernels/simd/vision/elements.h. */
#ifndef KERNELS_SIMD_VISION_INTERPOLATION_H
#define KERNELS_SIMD_VISION_INTERPOLATION_H

#include "base/arithmetic.h"
#include "kernels/simd/vision/elements.h"
#include "kernels/vision/loops.h"

typedef int32_t place_lanes __attribute__((vector_size(WIDTH * sizeof(int32_t))));

INLINE lane_integers load_places(const int32_t *source)
{
    place_lanes places;
    memcpy(&places, source, sizeof places);
    return __builtin_convertvector(places, lane_integers);
}

INLINE any_element *row_of(strided_rows rows, int64_t row)
{
    return (any_element *)rows.data + row * rows.stride;
}

/* ---- Sums of rows ---- */

INLINE void sum_columns(const row_sum_job *job, const tap_table *at, int64_t point, int64_t column,
                        int vectors, int64_t count)
{
    const element *weights = at->weights;
    elements sums[CHAINS] = {0};
    for (int64_t entry = point; entry < at->taps * at->stride; entry += at->stride) {
        const int64_t place = at->places[entry];
        UNROLLED
        for (int i = 0; i < vectors; i++) {
            const elements seen =
                place < 0 ? repeated(0)
                          : load_up_to(row_of(job->input, place) + column + i * WIDTH, count);
            sums[i] = weights ? sums[i] + seen * weights[entry] : seen;
        }
    }
    UNROLLED
    for (int i = 0; i < vectors; i++) {
        store_up_to(row_of(job->output, point) + column + i * WIDTH, sums[i], count);
    }
}

static void sum_rows(const row_sum_job *given)
{
    /* Copies, which a store of any_element cannot change. */
    const row_sum_job job = *given;
    const tap_table at = *job.at;
    for (int64_t point = 0; point < at.points; point++) {
        int64_t column = 0;
        for (; column + CHAINS * WIDTH <= job.columns; column += CHAINS * WIDTH) {
            sum_columns(&job, &at, point, column, CHAINS, WIDTH);
        }
        for (; column < job.columns; column += WIDTH) {
            sum_columns(&job, &at, point, column, 1, job.columns - column);
        }
    }
}

/* ---- Sums of elements ---- */

INLINE elements gathered(const any_element *input, const int32_t *places)
{
#if defined(ISA_AVX512) && ELEMENT_BYTES == 4
    const __m512i lanes = (__m512i)load_places(places);
    return _mm512_mask_i32gather_ps(splat(0), _mm512_cmpgt_epi32_mask(lanes, _mm512_set1_epi32(-1)),
                                    lanes, input, sizeof(element));
#elif defined(ISA_AVX2) && ELEMENT_BYTES == 4
    const lane_integers lanes = load_places(places);
    return _mm256_mask_i32gather_ps(splat(0), (const void *)input, (__m256i)lanes, (vector)~lanes,
                                    sizeof(element));
#elif defined(ISA_AVX512)
    const __m512i lanes = (__m512i)load_places(places);
    return _mm512_mask_i64gather_pd(repeated(0),
                                    _mm512_cmpgt_epi64_mask(lanes, _mm512_set1_epi64(-1)), lanes,
                                    input, sizeof(element));
#else
    elements seen = {0};
    UNROLLED
    for (int lane = 0; lane < WIDTH; lane++) {
        seen[lane] = places[lane] < 0 ? 0 : input[places[lane]];
    }
    return seen;
#endif
}

INLINE void read_spans(const element_sum_job *job, const tap_table *at, int64_t entry,
                       const any_element *const *inputs, elements *seen)
{
    const lane_integers places = load_places(at->places + entry);
    const int64_t start = job->span_starts[(uint64_t)entry / WIDTH];
    const lane_integers lanes = places - (lane_integer)start;
    int64_t column = start;
    do {
        UNROLLED
        for (int i = 0; i < CHAINS; i++) {
            const elements near = load_up_to(inputs[i] + column, job->input_length - column);
            seen[i] = PICK(places >= (lane_integer)column, shuffled(near, lanes), seen[i]);
        }
        column += WIDTH;
    } while (column < start + job->span_vectors * WIDTH);
}

/* With spans, several rows share each vector of the table. If too few are left, the last repeats.
 */
INLINE void sum_points(const element_sum_job *job, const tap_table *at, int64_t row, bool has_spans)
{
    const element *weights = at->weights;
    const int rows = has_spans ? CHAINS : 1;
    const any_element *inputs[CHAINS];
    any_element *outputs[CHAINS];
    UNROLLED
    for (int i = 0; i < rows; i++) {
        const int64_t own = smaller(row + i, job->rows - 1);
        inputs[i] = row_of(job->input, job->input_rows ? job->input_rows[own] : own);
        outputs[i] = row_of(job->output, own);
    }
    for (int64_t point = 0; point < at->points; point += WIDTH) {
        elements sums[CHAINS] = {0};
        for (int64_t entry = point; entry < at->taps * at->stride; entry += at->stride) {
            elements seen[CHAINS] = {0};
            if (has_spans) {
                read_spans(job, at, entry, inputs, seen);
            } else {
                seen[0] = gathered(inputs[0], at->places + entry);
            }
            UNROLLED
            for (int i = 0; i < rows; i++) {
                sums[i] =
                    weights ? sums[i] + seen[i] * load_up_to(weights + entry, WIDTH) : seen[i];
            }
        }
        UNROLLED
        for (int i = 0; i < rows; i++) {
            store_up_to(outputs[i] + point, sums[i], at->points - point);
        }
    }
}

/* Enlarging by the nearest element, which is so little work that any inner loop would double it. */
INLINE void repeat_elements(const element_sum_job *job, const tap_table *at)
{
    for (int64_t row = 0; row < job->rows; row++) {
        const any_element *input = row_of(job->input, job->input_rows[row]);
        any_element *output = row_of(job->output, row);
        for (int64_t point = 0; point < at->points; point += WIDTH) {
            const int32_t start = job->span_starts[(uint64_t)point / WIDTH];
            const elements near = load_up_to(input + start, job->input_length);
            store_up_to(output + point, shuffled(near, load_places(at->places + point) - start),
                        at->points - point);
        }
    }
}

static void sum_elements(const element_sum_job *given)
{
    const element_sum_job job = *given;
    const tap_table at = *job.at;
    const bool has_spans = (int)WIDTH >= FEWEST_SPAN_LANES && job.span_starts;
    if (has_spans && !at.weights && job.span_vectors == 1) {
        repeat_elements(&job, &at);
        return;
    }
    for (int64_t row = 0; has_spans && row < job.rows; row += CHAINS) {
        sum_points(&job, &at, row, true);
    }
    for (int64_t row = 0; !has_spans && row < job.rows; row++) {
        sum_points(&job, &at, row, false);
    }
}

/* ---- Rounding ---- */

INLINE elements magnitude(elements x)
{
    return (elements)((lane_integers)x & ~(lane_integers)repeated(-(element)0));
}

/* Halves go to even. Adding the least number that has no fraction does that on any processor. */
INLINE elements nearest_whole(elements x)
{
    const elements limit = repeated(ELEMENT_BYTES == 4 ? 0x1p23 : 0x1p52);
    const elements shift = PICK(x < 0, -limit, limit);
    return PICK(magnitude(x) < limit, x + shift - shift, x);
}

INLINE elements whole_below(elements x)
{
    const elements nearest = nearest_whole(x);
    return PICK(nearest > x, nearest - 1, nearest);
}

/* A NaN stays. */
INLINE elements held_between(elements x, element low, element high)
{
    return PICK(x <= low, repeated(low), PICK(x >= high, repeated(high), x));
}

static void round_into(void *data, int64_t count, integer_range range)
{
    for (int64_t i = 0; i < count; i += WIDTH) {
        element *next = (element *)data + i;
        const elements x = nearest_whole(load_up_to(next, count - i));
        store_up_to(next, held_between(x, (element)range.lowest, (element)range.highest),
                    count - i);
    }
}

/* ---- The taps of points, as graph/composites/resampling.c defines them ---- */

static elements padded(const sampler *how, elements positions, element size)
{
    if (how->padding == PAD_BY_REFLECTION) {
        const element margin = how->aligns_corners ? 0 : (element)0.5;
        const element between = how->aligns_corners ? size - 1 : size;
        const element span = between > 1 ? between : 1;
        const elements distance = magnitude(positions + margin);
        const elements periods = nearest_whole(distance / (2 * span));
        positions = magnitude(distance - periods * (2 * span)) - margin;
    }
    return how->padding == PAD_WITH_ZEROS ? positions : held_between(positions, 0, size - 1);
}

/* Keys's kernel at a distance of at most 1, or else from 1 to 2. */
INLINE elements cubic_weight(elements d, bool is_near)
{
    const element a = (element)SAMPLE_CUBIC_COEFFICIENT;
    const elements weight =
        is_near ? (d * (a + 2) - (a + 3)) * d * d + 1 : (((d - 5) * d + 8) * d - 4) * a;
    return PICK(d < 2, weight, repeated(0));
}

/* Sets the whole positions and the weights of the taps along one axis, and returns their count. */
INLINE int taps_around(const sampler *how, elements positions, element size, elements *wholes,
                       elements *weights)
{
    if (how->mode != SAMPLE_CUBIC) {
        positions = padded(how, positions, size);
    }
    if (how->mode == SAMPLE_NEAREST) {
        wholes[0] = nearest_whole(positions);
        weights[0] = repeated(1);
        return 1;
    }
    if (how->padding != PAD_BY_REFLECTION) {
        positions = held_between(positions, -3, size + 2);
    }
    const elements below = whole_below(positions);
    const elements fraction = positions - below;
    if (how->mode == SAMPLE_LINEAR) {
        wholes[0] = below;
        wholes[1] = below + 1;
        weights[0] = 1 - fraction;
        weights[1] = fraction;
        return 2;
    }
    for (int tap = 0; tap < 4; tap++) {
        const element step = (element)(tap - 1);
        wholes[tap] = padded(how, below + step, size);
        weights[tap] = cubic_weight(magnitude(step - fraction), tap == 1 || tap == 2);
    }
    return 4;
}

/* Replaces each of the first `taps` in the table by its pairs with those along one more axis. */
INLINE int64_t cross_axis(const sampling_job *job, const tap_table *at, int64_t point, int axis,
                          int64_t taps)
{
    const element size = (element)job->sizes[axis];
    const elements positions =
        load_up_to((const element *)job->positions[axis] + point, at->points - point);
    elements wholes[4];
    elements weights[4];
    const int count = taps_around(&job->how, positions, size, wholes, weights);
    for (int64_t outer = taps - 1; outer >= 0; outer--) {
        place_lanes starts;
        memcpy(&starts, at->places + outer * at->stride + point, sizeof starts);
        element *listed = at->weights;
        const elements factors =
            listed ? load_up_to(listed + outer * at->stride + point, WIDTH) : repeated(1);
#pragma GCC unroll 1
        for (int tap = 0; tap < count; tap++) {
            const int64_t entry = (outer * count + tap) * at->stride + point;
            const elements inner =
                PICK((wholes[tap] > -1) & (wholes[tap] < size), wholes[tap], repeated(-1));
            const place_lanes along = __builtin_convertvector(inner, place_lanes);
            const place_lanes places =
                (starts * (int32_t)job->sizes[axis] + along) | (starts | along) >> 31;
            memcpy(at->places + entry, &places, sizeof places);
            if (listed) {
                store_up_to(listed + entry, factors * weights[tap], WIDTH);
            }
        }
    }
    return taps * count;
}

static void list_taps(const sampling_job *job, const tap_table *at)
{
    const element *factors = job->factors;
    for (int64_t point = 0; point < at->points; point += WIDTH) {
        memset(at->places + point, 0, sizeof(place_lanes));
        if (at->weights) {
            store_up_to((element *)at->weights + point,
                        factors ? load_up_to(factors + point, at->points - point) : repeated(1),
                        WIDTH);
        }
        int64_t taps = 1;
        for (int axis = 0; axis < job->rank; axis++) {
            taps = cross_axis(job, at, point, axis, taps);
        }
    }
}

/* ---- Regions ---- */

/* Some channels that are pooled together: vectors of them if they are contiguous, and otherwise one
 * in each vector. */
typedef struct channel_block {
    int64_t first;
    int vectors;
    int64_t count; /* In a vector. */
    bool is_strided;
} channel_block;

INLINE void pool_bin(const region_job *job, const bin_taps *down, const bin_taps *across,
                     channel_block block, element *output)
{
    const element *input = (const element *)job->input + block.first * job->channel_stride;
    const bool has_zero = !job->takes_maximum || down->reads_zero || across->reads_zero;
    const elements start = repeated(has_zero ? 0 : -INFINITY);
    elements all[CHAINS] = {start, start, start, start};
    for (const bin_tap *y = down->taps; y < down->taps + down->count; y++) {
        for (const bin_tap *x = across->taps; x < across->taps + across->count; x++) {
            const element *pixel = input + y->offset + x->offset;
            const element weight = (element)(y->weight * x->weight);
            UNROLLED
            for (int i = 0; i < block.vectors; i++) {
                const elements seen = block.is_strided ? repeated(pixel[i * job->channel_stride])
                                                       : load_up_to(pixel + i * WIDTH, block.count);
                all[i] =
                    job->takes_maximum ? greater(all[i], seen * weight) : all[i] + seen * weight;
            }
        }
    }
    UNROLLED
    for (int i = 0; i < block.vectors; i++) {
        if (block.is_strided) {
            output[i] = all[i][0];
        } else {
            store_up_to(output + i * WIDTH, all[i], block.count);
        }
    }
}

INLINE void pool_block(const region_job *job, channel_block block)
{
    int64_t place = block.first;
    for (int64_t row = 0; row < job->bin_counts[0]; row++) {
        for (int64_t column = 0; column < job->bin_counts[1]; column++, place += job->channels) {
            pool_bin(job, &job->bins[0][row], &job->bins[1][column], block,
                     (element *)job->output + place);
        }
    }
}

INLINE void pool_channels(const region_job *job, bool is_strided)
{
    const int64_t width = is_strided ? 1 : WIDTH;
    int64_t first = 0;
    for (; first + CHAINS * width <= job->channels; first += CHAINS * width) {
        pool_block(job, (channel_block){first, CHAINS, WIDTH, is_strided});
    }
    for (; first < job->channels; first += width) {
        pool_block(job, (channel_block){first, 1, job->channels - first, is_strided});
    }
}

static void pool_bins(const region_job *given)
{
    const region_job job = *given;
    if (job.channel_stride == 1 && job.channels > 1) {
        pool_channels(&job, false);
    } else {
        pool_channels(&job, true);
    }
}

#define INTERPOLATION_LOOPS                                             \
    {                                                                   \
        WIDTH, sum_rows, sum_elements, round_into, list_taps, pool_bins \
    }

#endif
