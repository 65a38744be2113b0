/* Softmax and log-softmax, and flash attention's online softmax. A maximum passes over a NaN, which
 * then spoils its line through the sum. */
#include "kernels/simd/nn/lines.h"
#include "kernels/simd/transcendental.h"

/* ---- Rows ---- */

INLINE vector highest_in_row(const float *input, int64_t count)
{
    vector highest[CHAINS];
    UNROLLED
    for (int chain = 0; chain < CHAINS; chain++) {
        highest[chain] = splat(-INFINITY);
    }
    int64_t i = 0;
    for (; i + CHAINS * LANES <= count; i += CHAINS * LANES) {
        UNROLLED
        for (int chain = 0; chain < CHAINS; chain++) {
            highest[chain] = at_least(highest[chain], load(input + i + chain * LANES));
        }
    }
    vector all = at_least(at_least(highest[0], highest[1]), at_least(highest[2], highest[3]));
    for (; i < count; i += LANES) {
        all = at_least(all, keep_some(load_some(input + i, count - i), count - i, -INFINITY));
    }
    return all;
}

/* Returns the sum of some whole vectors of terms, which it stores unless the output is NULL. */
INLINE vector exponentiate(float *output, const float *input, int64_t first, int vectors,
                           float highest)
{
    vector terms[CHAINS];
    UNROLLED
    for (int i = 0; i < vectors; i++) {
        terms[i] = vector_exp_negative(load(input + first + i * LANES) - highest);
    }
    vector sum = terms[0];
    UNROLLED
    for (int i = 0; i < vectors; i++) {
        sum = i > 0 ? sum + terms[i] : sum;
        if (output) {
            store(output + first + i * LANES, terms[i]);
        }
    }
    return sum;
}

/* Sums exp(input - highest) in each lane, and stores the whole vectors of terms unless the output
 * is NULL. The rest are left in `tail`, since loading what a masked store wrote would stall. */
INLINE vector sum_exponentials(float *output, const float *input, int64_t count, float highest,
                               vector *tail)
{
    vector total = splat(0);
    int64_t i = 0;
    while (i + CHAINS * LANES <= count) {
        const int64_t end = smaller(count, i + PIECE_TERMS * LANES);
        vector sum = splat(0);
        for (; i + CHAINS * LANES <= end; i += CHAINS * LANES) {
            sum += exponentiate(output, input, i, CHAINS, highest);
        }
        total += sum;
    }
    for (; i + LANES <= count; i += LANES) {
        total += exponentiate(output, input, i, 1, highest);
    }
    *tail = splat(0);
    if (i < count) {
        *tail =
            keep_some(vector_exp_negative(load_some(input + i, count - i) - highest), count - i, 0);
    }
    return total + *tail;
}

INLINE void store_tail(float *row, int64_t count, vector tail)
{
    const int64_t left = count & (LANES - 1);
    if (left > 0) {
        store_some(row + count - left, tail, left);
    }
}

/* (input - first - second) * factor */
INLINE void shift_and_scale(float *output, const float *input, int64_t count, float first,
                            float second, float factor)
{
    int64_t i = 0;
    for (; i + LANES <= count; i += LANES) {
        store(output + i, (load(input + i) - first - second) * factor);
    }
    if (i < count) {
        store_some(output + i, (load_some(input + i, count - i) - first - second) * factor,
                   count - i);
    }
}

void FOR_ISA(scale_row)(float *output, const float *input, int64_t count, float factor)
{
    shift_and_scale(output, input, count, 0, 0, factor);
}

INLINE void softmax_batch(const lines_job *job, int64_t first, int64_t rows, bool takes_log)
{
    const float *input = job->input + first * job->stride;
    float *output = job->output + first * job->stride;
    vector partial[LANES];
    vector tails[LANES];
    for (int64_t row = 0; row < rows; row++) {
        partial[row] = highest_in_row(input + row * job->stride, job->length);
    }
    const vector highest = FOR_ISA(highest_each)(partial, rows);
    for (int64_t row = 0; row < rows; row++) {
        const int64_t place = row * job->stride;
        partial[row] = sum_exponentials(takes_log ? NULL : output + place, input + place,
                                        job->length, highest[row], &tails[row]);
    }
    const vector totals = FOR_ISA(sum_each)(partial, rows);
    const vector last = takes_log ? vector_log(totals) : 1 / totals;
    /* Backward, since a row's masked store spans the start of the next, and would stall its load.
     */
    for (int64_t row = rows - 1; row >= 0; row--) {
        const int64_t place = row * job->stride;
        if (takes_log) {
            shift_and_scale(output + place, input + place, job->length, highest[row], last[row], 1);
        } else {
            shift_and_scale(output + place, output + place, job->length & -LANES, 0, 0, last[row]);
            store_tail(output + place, job->length, tails[row] * last[row]);
        }
    }
}

INTERLEAVED void FOR_ISA(softmax_rows)(const lines_job *given)
{
    const lines_job job = *given;
    const int64_t batch = rows_in_batch(job.length);
    for (int64_t first = 0; first < job.count; first += batch) {
        const int64_t rows = smaller(batch, job.count - first);
        if (job.op == OP_LOG_SOFTMAX) {
            softmax_batch(&job, first, rows, true);
        } else {
            softmax_batch(&job, first, rows, false);
        }
    }
}

/* ---- Columns ---- */

INLINE void sum_strip(const lines_job *job, strip part, const vector *highest, vector *totals)
{
    for (int64_t start = 0; start < job->length; start += PIECE_TERMS) {
        vector sums[CHAINS] = {0};
        for (int64_t k = start; k < smaller(start + PIECE_TERMS, job->length); k++) {
            vector terms[CHAINS];
            UNROLLED
            for (int i = 0; i < part.vectors; i++) {
                terms[i] = vector_exp_negative(load_strip(job->input + k * job->stride, part, i) -
                                               highest[i]);
                sums[i] += terms[i];
            }
            UNROLLED
            for (int i = 0; i < part.vectors; i++) {
                if (job->op == OP_SOFTMAX) {
                    store_strip(job->output + k * job->stride, part, i, terms[i]);
                }
            }
        }
        UNROLLED
        for (int i = 0; i < part.vectors; i++) {
            totals[i] += sums[i];
        }
    }
}

INLINE void softmax_strip(const lines_job *job, strip part)
{
    const bool takes_log = job->op == OP_LOG_SOFTMAX;
    vector highest[CHAINS];
    vector totals[CHAINS] = {0};
    UNROLLED
    for (int i = 0; i < part.vectors; i++) {
        highest[i] = splat(-INFINITY);
    }
    for (int64_t k = 0; k < job->length; k++) {
        UNROLLED
        for (int i = 0; i < part.vectors; i++) {
            highest[i] = at_least(highest[i], load_strip(job->input + k * job->stride, part, i));
        }
    }
    sum_strip(job, part, highest, totals);
    UNROLLED
    for (int i = 0; i < part.vectors; i++) {
        totals[i] = takes_log ? vector_log(totals[i]) : 1 / totals[i];
    }
    const float *source = takes_log ? job->input : job->output;
    for (int64_t k = 0; k < job->length; k++) {
        UNROLLED
        for (int i = 0; i < part.vectors; i++) {
            const vector x = load_strip(source + k * job->stride, part, i);
            store_strip(job->output + k * job->stride, part, i,
                        takes_log ? x - highest[i] - totals[i] : x * totals[i]);
        }
    }
}

INTERLEAVED void FOR_ISA(softmax_columns)(const lines_job *job)
{
    walk_columns(job, softmax_strip);
}

/* ---- Online softmax ---- */

INLINE vector mask_some(float *scores, const float *mask, float uniform_mask, float scale,
                        int64_t i, int64_t count)
{
    const vector added = mask ? load_some(mask + i, count) : splat(uniform_mask);
    const vector score = multiply_add(load_some(scores + i, count), splat(scale), added);
    store_some(scores + i, score, count);
    return keep_some(score, count, -INFINITY);
}

/* Scales and masks a row of scores, and returns the highest in each lane. */
INLINE vector mask_scores(float *scores, int64_t count, float scale, const float *mask,
                          float uniform_mask)
{
    vector even = splat(-INFINITY);
    vector odd = even;
    int64_t i = 0;
    for (; i + 2 * LANES <= count; i += 2 * LANES) {
        even = at_least(even, mask_some(scores, mask, uniform_mask, scale, i, LANES));
        odd = at_least(odd, mask_some(scores, mask, uniform_mask, scale, i + LANES, LANES));
    }
    for (; i < count; i += LANES) {
        even = at_least(even, mask_some(scores, mask, uniform_mask, scale, i, count - i));
    }
    return at_least(even, odd);
}

static void cap_scores(float *scores, int64_t count, float scale, float softcap)
{
    for (int64_t i = 0; i < count; i += LANES) {
        const vector score = load_some(scores + i, count - i) * scale;
        store_some(scores + i, vector_tanh(score / softcap) * softcap, count - i);
    }
}

INLINE void hide_scores(float *scores, int64_t start, int64_t end)
{
    for (int64_t i = start; i < end; i += LANES) {
        store_some(scores + i, splat(-INFINITY), end - i);
    }
}

/* Makes a row of scores final, and returns the highest in each lane. */
INLINE vector finish_scores(const online_softmax_job *job, const query_row *row, float *scores)
{
    int64_t start = job->keys.start;
    int64_t end = job->keys.end;
    if (row->keys.start > start || row->keys.end < end) {
        start = smaller(larger(row->keys.start, start), end);
        end = larger(smaller(row->keys.end, end), start);
        hide_scores(scores, 0, start - job->keys.start);
        hide_scores(scores, end - job->keys.start, job->keys.end - job->keys.start);
        scores += start - job->keys.start;
    }
    if (job->softcap != 0) {
        cap_scores(scores, end - start, job->scale, job->softcap);
    }
    const float scale = job->softcap != 0 ? 1 : job->scale;
    return row->mask && !job->has_uniform_mask
               ? mask_scores(scores, end - start, scale, row->mask + start, 0)
               : mask_scores(scores, end - start, scale, NULL, row->mask ? *row->mask : 0);
}

INLINE void update_batch(const online_softmax_job *job, int64_t first, int64_t rows)
{
    const int64_t count = job->keys.end - job->keys.start;
    float *scores = job->scores + first * job->stride;
    vector partial[LANES];
    for (int64_t row = 0; row < rows; row++) {
        partial[row] = finish_scores(job, &job->rows[first + row], scores + row * job->stride);
    }
    const vector earlier = load_some(job->highest + first, rows);
    const vector highest = at_least(earlier, FOR_ISA(highest_each)(partial, rows));
    /* While every score is masked, the weights must be zeros and not NaNs. */
    const vector shifts = select_lanes(highest == splat(-INFINITY), splat(0), highest);
    for (int64_t row = 0; row < rows; row++) {
        float *own = scores + row * job->stride;
        vector tail;
        partial[row] = sum_exponentials(own, own, count, shifts[row], &tail);
        store_tail(own, count, tail);
    }
    const vector factors = vector_exp_negative(earlier - shifts);
    const vector totals = multiply_add(load_some(job->totals + first, rows), factors,
                                       FOR_ISA(sum_each)(partial, rows));
    store_some(job->highest + first, highest, rows);
    store_some(job->totals + first, totals, rows);
    store_some(job->factors + first, factors, rows);
}

INTERLEAVED void FOR_ISA(online_softmax)(const online_softmax_job *given)
{
    const online_softmax_job job = *given;
    for (int64_t first = 0; first < job.row_count; first += LANES) {
        update_batch(&job, first, smaller(LANES, job.row_count - first));
    }
}

/* ---- Attention's backward pass ---- */

typedef struct weight_row {
    float *scores;
    float *gradients;
    float highest;
    float factor;
    float mean;
} weight_row;

/* The forward pass may have rounded its scores, so these can pass its highest. */
INLINE void weigh_some(void *state, int64_t i, int64_t count)
{
    const weight_row *row = state;
    const vector below = at_most(load_some(row->scores + i, count) - row->highest, splat(0));
    const vector weights = vector_exp_negative(below) * row->factor;
    store_some(row->scores + i, weights, count);
    store_some(row->gradients + i, weights * (load_some(row->gradients + i, count) - row->mean),
               count);
}

INTERLEAVED void FOR_ISA(score_gradients)(const online_softmax_job *job, float *gradients,
                                          const float *means)
{
    const int64_t count = job->keys.end - job->keys.start;
    for (int64_t i = 0; i < job->row_count; i++) {
        weight_row row = {job->scores + i * job->stride, gradients + i * job->stride,
                          job->highest[i], job->factors[i], means[i]};
        if (row.factor == 0) {
            memset(row.scores, 0, (size_t)count * sizeof(float));
            memset(row.gradients, 0, (size_t)count * sizeof(float));
        } else {
            (void)finish_scores(job, &job->rows[i], row.scores);
            walk_row(&row, count, weigh_some);
        }
    }
}
