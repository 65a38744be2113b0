/* Sums, minima and maxima, for pools and reductions. */
#include "kernels/simd/loops.h"

typedef vector combiner(vector, vector);

/* A mask's ones are a NaN. */
INLINE vector lesser(vector x, vector y)
{
    return (vector)((vector_mask)at_most(x, y) | is_nan(y));
}

INLINE vector greater(vector x, vector y)
{
    return (vector)((vector_mask)at_least(x, y) | is_nan(y));
}

INLINE int64_t box_offset(const box *rows, int64_t plane, int64_t line, int64_t row)
{
    return plane * rows->strides[0] + line * rows->strides[1] + row * rows->strides[2];
}

/* Without a combiner it sums products. */
INLINE void fold_box(const fold_job *job, combiner *combine, vector *folded, int64_t column,
                     int vectors, int64_t count)
{
    for (int64_t plane = 0; plane < job->counts[0]; plane++) {
        for (int64_t line = 0; line < job->counts[1]; line++) {
            for (int64_t row = 0; row < job->counts[2]; row++) {
                const int64_t place = box_offset(&job->input, plane, line, row) + column;
                const int64_t other = box_offset(&job->factors, plane, line, row) + column;
                UNROLLED
                for (int i = 0; i < vectors; i++) {
                    const vector x = load_some(job->input.data + place + i * LANES, count);
                    folded[i] =
                        combine
                            ? combine(folded[i], x)
                            : multiply_add(x,
                                           load_some(job->factors.data + other + i * LANES, count),
                                           folded[i]);
                }
            }
        }
    }
}

INLINE void fold_columns(const fold_job *job, combiner *combine, float identity, int64_t column,
                         int vectors, int64_t count)
{
    float *output = job->output + column;
    vector folded[CHAINS];
    UNROLLED
    for (int i = 0; i < vectors; i++) {
        folded[i] = job->accumulates ? load_some(output + i * LANES, count) : splat(identity);
    }
    fold_box(job, combine, folded, column, vectors, count);
    UNROLLED
    for (int i = 0; i < vectors; i++) {
        store_some(output + i * LANES, folded[i], count);
    }
}

INLINE void fold_rows_with(const fold_job *job, combiner *combine, float identity)
{
    int64_t column = 0;
    UNROLLED
    for (int vectors = CHAINS; vectors > 0; vectors /= 2) {
        for (; column + vectors * LANES <= job->columns; column += vectors * LANES) {
            fold_columns(job, combine, identity, column, vectors, LANES);
        }
    }
    if (column < job->columns) {
        fold_columns(job, combine, identity, column, 1, job->columns - column);
    }
}

void FOR_ISA(fold_rows)(const fold_job *job)
{
    if (job->kind == FOLD_SUM) {
        fold_rows_with(job, plus, 0);
    } else if (job->kind == FOLD_PRODUCTS) {
        fold_rows_with(job, NULL, 0);
    } else if (job->kind == FOLD_MINIMUM) {
        fold_rows_with(job, lesser, INFINITY);
    } else {
        fold_rows_with(job, greater, -INFINITY);
    }
}

INLINE void route_columns(const fold_job *job, const float *gradient, int64_t column, int64_t count)
{
    vector highest = splat(-INFINITY);
    fold_box(job, greater, &highest, column, 1, count);
    /* A lane becomes zero once it has been handed over. */
    vector left = load_some(gradient + column, count);
    for (int64_t plane = 0; plane < job->counts[0]; plane++) {
        for (int64_t line = 0; line < job->counts[1]; line++) {
            for (int64_t row = 0; row < job->counts[2]; row++) {
                const int64_t place = box_offset(&job->input, plane, line, row) + column;
                const vector x = load_some(job->input.data + place, count);
                const vector_mask taken = ((x == highest) | is_nan(x)) & (vector_mask)left;
                float *sum = job->output + place;
                store_some(sum, load_some(sum, count) + (vector)taken, count);
                left = (vector)((vector_mask)left ^ taken);
            }
        }
    }
}

void FOR_ISA(route_to_maxima)(const fold_job *job, const float *gradient)
{
    int64_t column = 0;
    for (; column + LANES <= job->columns; column += LANES) {
        route_columns(job, gradient, column, LANES);
    }
    if (column < job->columns) {
        route_columns(job, gradient, column, job->columns - column);
    }
}

INLINE float fold_row_with(const float *input, int64_t count, combiner *combine, float identity)
{
    const vector start = splat(identity);
    vector folded[CHAINS] = {start, start, start, start};
    int64_t i = 0;
    for (; i + CHAINS * LANES <= count; i += CHAINS * LANES) {
        UNROLLED
        for (int chain = 0; chain < CHAINS; chain++) {
            folded[chain] = combine(folded[chain], load(input + i + chain * LANES));
        }
    }
    vector all = combine(combine(folded[0], folded[1]), combine(folded[2], folded[3]));
    for (; i < count; i += LANES) {
        all = combine(all, keep_some(load_some(input + i, count - i), count - i, identity));
    }
    return across_lanes(combine, all);
}

float FOR_ISA(fold_row)(fold_kind kind, const float *input, int64_t count)
{
    if (kind == FOLD_SUM) {
        return fold_row_with(input, count, plus, 0);
    }
    if (kind == FOLD_MINIMUM) {
        return fold_row_with(input, count, lesser, INFINITY);
    }
    return fold_row_with(input, count, greater, -INFINITY);
}
