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

INLINE void fold_columns(const fold_job *job, combiner *combine, float identity, int64_t column,
                         int vectors, int64_t count)
{
    vector folded[CHAINS];
    UNROLLED
    for (int i = 0; i < vectors; i++) {
        folded[i] = splat(identity);
    }
    for (int64_t plane = 0; plane < job->counts[0]; plane++) {
        for (int64_t line = 0; line < job->counts[1]; line++) {
            const float *input = job->input + plane * job->strides[0] + line * job->strides[1];
            for (int64_t row = 0; row < job->counts[2]; row++) {
                const float *from = input + row * job->strides[2] + column;
                UNROLLED
                for (int i = 0; i < vectors; i++) {
                    folded[i] = combine(folded[i], load_some(from + i * LANES, count));
                }
            }
        }
    }
    UNROLLED
    for (int i = 0; i < vectors; i++) {
        store_some(job->output + column + i * LANES, folded[i], count);
    }
}

INLINE void fold_rows_with(const fold_job *job, combiner *combine, float identity)
{
    int64_t column = 0;
    for (; column + CHAINS * LANES <= job->columns; column += CHAINS * LANES) {
        fold_columns(job, combine, identity, column, CHAINS, LANES);
    }
    for (; column < job->columns; column += LANES) {
        fold_columns(job, combine, identity, column, 1, job->columns - column);
    }
}

void FOR_ISA(fold_rows)(const fold_job *job)
{
    if (job->kind == FOLD_SUM) {
        fold_rows_with(job, plus, 0);
    } else if (job->kind == FOLD_MINIMUM) {
        fold_rows_with(job, lesser, INFINITY);
    } else {
        fold_rows_with(job, greater, -INFINITY);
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
