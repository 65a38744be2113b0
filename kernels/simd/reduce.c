/* Sums, minima and maxima, for pools and reductions. */
#include "kernels/simd/loops.h"

typedef vector combiner(vector, vector);

/* An all-ones mask is a NaN, so the OR propagates a NaN in y. */
INLINE vector greater(vector x, vector y)
{
    return (vector)((vector_mask)at_least(x, y) | is_nan(y));
}

INLINE int64_t grid_offset(const row_grid *rows, int64_t plane, int64_t line, int64_t row)
{
    return plane * rows->strides[0] + line * rows->strides[1] + row * rows->strides[2];
}

/* Without a combiner it sums products. */
INLINE void reduce_grid(const reduce_job *job, combiner *combine, vector *reduced, int64_t column,
                        int vectors, int64_t count)
{
    for (int64_t plane = 0; plane < job->counts[0]; plane++) {
        for (int64_t line = 0; line < job->counts[1]; line++) {
            for (int64_t row = 0; row < job->counts[2]; row++) {
                const int64_t place = grid_offset(&job->input, plane, line, row) + column;
                const int64_t other = grid_offset(&job->factors, plane, line, row) + column;
                UNROLLED
                for (int i = 0; i < vectors; i++) {
                    const vector x = load_some(job->input.data + place + i * LANES, count);
                    reduced[i] =
                        combine
                            ? combine(reduced[i], x)
                            : multiply_add(x,
                                           load_some(job->factors.data + other + i * LANES, count),
                                           reduced[i]);
                }
            }
        }
    }
}

INLINE void reduce_columns(const reduce_job *job, combiner *combine, float identity, int64_t column,
                           int vectors, int64_t count)
{
    float *output = job->output + column;
    vector reduced[CHAINS];
    UNROLLED
    for (int i = 0; i < vectors; i++) {
        reduced[i] = job->accumulates ? load_some(output + i * LANES, count) : splat(identity);
    }
    reduce_grid(job, combine, reduced, column, vectors, count);
    UNROLLED
    for (int i = 0; i < vectors; i++) {
        store_some(output + i * LANES, reduced[i], count);
    }
}

INLINE void reduce_rows_with(const reduce_job *job, combiner *combine, float identity)
{
    int64_t column = 0;
    UNROLLED
    for (int vectors = CHAINS; vectors > 0; vectors /= 2) {
        for (; column + vectors * LANES <= job->columns; column += vectors * LANES) {
            reduce_columns(job, combine, identity, column, vectors, LANES);
        }
    }
    if (column < job->columns) {
        reduce_columns(job, combine, identity, column, 1, job->columns - column);
    }
}

void FOR_ISA(reduce_rows)(const reduce_job *job)
{
    if (job->kind == REDUCE_SUM) {
        reduce_rows_with(job, plus, 0);
    } else if (job->kind == REDUCE_DOT) {
        reduce_rows_with(job, NULL, 0);
    } else {
        reduce_rows_with(job, greater, -INFINITY);
    }
}

INLINE void backpropagate_columns(const reduce_job *job, const float *gradient, int64_t column,
                                  int64_t count)
{
    vector highest = splat(-INFINITY);
    reduce_grid(job, greater, &highest, column, 1, count);
    /* A lane becomes zero once its gradient has been added. */
    vector left = load_some(gradient + column, count);
    for (int64_t plane = 0; plane < job->counts[0]; plane++) {
        for (int64_t line = 0; line < job->counts[1]; line++) {
            for (int64_t row = 0; row < job->counts[2]; row++) {
                const int64_t place = grid_offset(&job->input, plane, line, row) + column;
                const vector x = load_some(job->input.data + place, count);
                const vector_mask taken = ((x == highest) | is_nan(x)) & (vector_mask)left;
                float *sum = job->output + place;
                store_some(sum, load_some(sum, count) + (vector)taken, count);
                left = (vector)((vector_mask)left ^ taken);
            }
        }
    }
}

void FOR_ISA(max_pool_backward)(const reduce_job *job, const float *gradient)
{
    int64_t column = 0;
    for (; column + LANES <= job->columns; column += LANES) {
        backpropagate_columns(job, gradient, column, LANES);
    }
    if (column < job->columns) {
        backpropagate_columns(job, gradient, column, job->columns - column);
    }
}

INLINE float reduce_row_with(const float *input, int64_t count, combiner *combine, float identity)
{
    const vector start = splat(identity);
    vector reduced[CHAINS] = {start, start, start, start};
    int64_t i = 0;
    for (; i + CHAINS * LANES <= count; i += CHAINS * LANES) {
        UNROLLED
        for (int chain = 0; chain < CHAINS; chain++) {
            reduced[chain] = combine(reduced[chain], load(input + i + chain * LANES));
        }
    }
    vector all = combine(combine(reduced[0], reduced[1]), combine(reduced[2], reduced[3]));
    for (; i < count; i += LANES) {
        all = combine(all, keep_some(load_some(input + i, count - i), count - i, identity));
    }
    return across_lanes(combine, all);
}

float FOR_ISA(reduce_row)(reduce_kind kind, const float *input, int64_t count)
{
    if (kind == REDUCE_SUM) {
        return reduce_row_with(input, count, plus, 0);
    }
    return reduce_row_with(input, count, greater, -INFINITY);
}

typedef struct bounds {
    vector low;
    vector high;
} bounds;

/* Only the high bound notes a NaN. */
INLINE bounds widened_by(bounds seen, vector low, vector high)
{
    return (bounds){at_most(seen.low, low), greater(seen.high, high)};
}

float_range FOR_ISA(widen_range)(float_range span, const float *input, int64_t count)
{
    bounds all = {splat(span.low), splat(span.high)};
    int64_t i = 0;
    if (count >= CHAINS * LANES) {
        bounds chains[CHAINS] = {all, all, all, all};
        for (; i + CHAINS * LANES <= count; i += CHAINS * LANES) {
            UNROLLED
            for (int chain = 0; chain < CHAINS; chain++) {
                const vector x = load(input + i + chain * LANES);
                chains[chain] = widened_by(chains[chain], x, x);
            }
        }
        UNROLLED
        for (int chain = 0; chain < CHAINS; chain++) {
            all = widened_by(all, chains[chain].low, chains[chain].high);
        }
    }
    for (; i < count; i += LANES) {
        const vector x = load_some(input + i, count - i);
        all = widened_by(all, x, x);
    }
    const float high = across_lanes(greater, all.high);
    return (float_range){isnan(high) ? high : across_lanes(at_most, all.low), high};
}
