/* Softmax, layer norm, RMS norm, and flash attention's online softmax and decode loops, one
 * contiguous row at a time. */
#include "base/arithmetic.h"
#include "kernels/simd/loops.h"
#include "kernels/simd/transcendental.h"

enum {
    /* A long row is summed in pieces, so that rounding does not pile up in one float. */
    PIECE = 64 * LANES,
    ROWS_AHEAD = 16
};

/* Of `vectors` vectors, or of `count` floats if those are fewer. */
INLINE vector exponentiate(float *output, const float *input, int64_t first, int vectors,
                           int64_t count, float highest)
{
    vector terms[CHAINS];
    UNROLLED
    for (int i = 0; i < vectors; i++) {
        terms[i] = vector_exp_negative(load_some(input + first + i * LANES, count) - highest);
    }
    vector sum = keep_some(terms[0], count, 0);
    UNROLLED
    for (int i = 0; i < vectors; i++) {
        sum = i > 0 ? sum + terms[i] : sum;
        if (output) {
            store_some(output + first + i * LANES, terms[i], count);
        }
    }
    return sum;
}

/* Sums exp(input - highest), and stores the terms unless the output is NULL. */
INLINE float sum_exponentials(float *output, const float *input, int64_t count, float highest)
{
    vector total = splat(0);
    int64_t i = 0;
    while (i + CHAINS * LANES <= count) {
        const int64_t end = smaller(count, i + PIECE);
        vector sum = splat(0);
        for (; i + CHAINS * LANES <= end; i += CHAINS * LANES) {
            sum += exponentiate(output, input, i, CHAINS, LANES, highest);
        }
        total += sum;
    }
    for (; i < count; i += LANES) {
        total += exponentiate(output, input, i, 1, count - i, highest);
    }
    return across_lanes(plus, total);
}

void FOR_ISA(scale_row)(float *output, const float *input, int64_t count, float factor)
{
    for (int64_t i = 0; i < count; i += LANES) {
        store_some(output + i, load_some(input + i, count - i) * factor, count - i);
    }
}

INTERLEAVED void FOR_ISA(softmax)(float *output, const float *input, int64_t count)
{
    float highest = FOR_ISA(reduce_row)(REDUCE_MAXIMUM, input, count);
    float total = sum_exponentials(output, input, count, highest);
    FOR_ISA(scale_row)(output, output, count, 1 / total);
}

INTERLEAVED void FOR_ISA(log_softmax)(float *output, const float *input, int64_t count)
{
    float highest = FOR_ISA(reduce_row)(REDUCE_MAXIMUM, input, count);
    float logarithm = logf(sum_exponentials(NULL, input, count, highest));
    for (int64_t i = 0; i < count; i += LANES) {
        store_some(output + i, load_some(input + i, count - i) - highest - logarithm, count - i);
    }
}

/* Scales and masks the scores, and returns the highest that is not a NaN. */
INLINE float mask_scores(const online_softmax_job *job, const float *mask, float uniform_mask)
{
    float *scores = job->scores;
    const int64_t count = job->count;
    const vector scale = splat(job->scale);
    vector highest = splat(*job->highest);
    for (int64_t i = 0; i < count; i += LANES) {
        vector added = mask ? load_some(mask + i, count - i) : splat(uniform_mask);
        vector score = multiply_add(load_some(scores + i, count - i), scale, added);
        store_some(scores + i, score, count - i);
        highest = at_least(highest, keep_some(score, count - i, -INFINITY));
    }
    return across_lanes(at_least, highest);
}

INTERLEAVED float FOR_ISA(online_softmax)(const online_softmax_job *job)
{
    const float *mask = job->mask.data;
    float highest = mask && !job->mask.is_splat ? mask_scores(job, mask, 0)
                                                : mask_scores(job, NULL, mask ? *mask : 0);
    /* While every score is masked, the weights must be zeros and not NaNs. */
    float shift = highest == -INFINITY ? 0 : highest;
    float factor = vector_exp_negative(splat(*job->highest - shift))[0];
    float sum = sum_exponentials(job->scores, job->scores, job->count, shift);
    *job->highest = highest;
    *job->total = *job->total * factor + sum;
    return factor;
}

/* A KV cache streams from memory, and without this prefetch too few loads are in flight. */
INLINE vector load_prefetching(const kv_rows *rows, int64_t row, int64_t column, int64_t count)
{
    const float *place = rows->data + row * rows->stride + column;
    __builtin_prefetch(place + ROWS_AHEAD * rows->stride);
    return load_some(place, count);
}

void FOR_ISA(score_keys)(float *scores, const float *query, const kv_rows *keys)
{
    const kv_rows rows = *keys;
    for (int64_t key = 0; key < rows.count; key++) {
        vector sum = splat(0);
        for (int64_t i = 0; i < rows.width; i += LANES) {
            const int64_t left = rows.width - i;
            sum = multiply_add(load_some(query + i, left), load_prefetching(&rows, key, i, left),
                               sum);
        }
        scores[key] = across_lanes(plus, sum);
    }
}

INLINE void add_columns(float *sums, const float *weights, const kv_rows *values, int64_t first,
                        int vectors, int64_t count)
{
    vector totals[CHAINS];
    UNROLLED
    for (int i = 0; i < vectors; i++) {
        totals[i] = load_some(sums + first + i * LANES, count);
    }
    for (int64_t key = 0; key < values->count; key++) {
        UNROLLED
        for (int i = 0; i < vectors; i++) {
            const vector seen = load_prefetching(values, key, first + i * LANES, count);
            totals[i] = multiply_add(splat(weights[key]), seen, totals[i]);
        }
    }
    UNROLLED
    for (int i = 0; i < vectors; i++) {
        store_some(sums + first + i * LANES, totals[i], count);
    }
}

void FOR_ISA(add_values)(float *sums, const float *weights, const kv_rows *values)
{
    int64_t i = 0;
    for (; i + CHAINS * LANES <= values->width; i += CHAINS * LANES) {
        add_columns(sums, weights, values, i, CHAINS, LANES);
    }
    for (; i < values->width; i += LANES) {
        add_columns(sums, weights, values, i, 1, values->width - i);
    }
}

typedef struct moments {
    float mean;
    float mean_square;
} moments;

/* Of the input less `centre`. */
static moments measure(const float *input, int64_t count, float centre)
{
    vector total = splat(0);
    vector total_squares = splat(0);
    for (int64_t first = 0; first < count; first += PIECE) {
        const int64_t end = smaller(count, first + PIECE);
        vector sum = splat(0);
        vector squares = splat(0);
        for (int64_t i = first; i < end; i += LANES) {
            vector x = keep_some(load_some(input + i, end - i) - centre, end - i, 0);
            sum += x;
            squares = multiply_add(x, x, squares);
        }
        total += sum;
        total_squares += squares;
    }
    return (moments){across_lanes(plus, total) / (float)count,
                     across_lanes(plus, total_squares) / (float)count};
}

void FOR_ISA(normalize)(float *output, const float *input, int64_t count, const float *scale,
                        const float *bias, float epsilon)
{
    /* The mean of what is left after a rough centring restores the bits that a large mean loses. */
    const float centre = bias ? FOR_ISA(reduce_row)(REDUCE_SUM, input, count) / (float)count : 0;
    const moments about = measure(input, count, centre);
    const float drift = bias ? about.mean : 0;
    const float variance = about.mean_square - drift * drift;
    const float factor = 1 / sqrtf((variance < 0 ? 0 : variance) + epsilon);
    for (int64_t i = 0; i < count; i += LANES) {
        vector x = (load_some(input + i, count - i) - centre - drift) * factor;
        vector shift = bias ? load_some(bias + i, count - i) : splat(0);
        store_some(output + i, multiply_add(x, load_some(scale + i, count - i), shift), count - i);
    }
}
