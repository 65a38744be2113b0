/* Gaussian elimination with partial pivoting. For an inverse it is Gauss-Jordan elimination beside
 * an identity, whose columns come in one at a time, in the order of the pivots' rows. Until then
 * they would not change, so each step works on `size` columns.
 *
 * A pivot of zero eliminates with factors of zero, so a NaN anywhere still reaches the result. */
#include "base/stop.h"
#include "kernels/simd/math/math.h"

enum {
    /* Up to this size, vectors cost more than they save. */
    LARGEST_SMALL_SIZE = 6
};

/* Each array has rows of one stride. */
typedef struct workspace {
    int64_t size;
    int64_t stride;
    bool inverts;
    double *matrix;
    /* The updates that the matrix has yet to get: for each, a column of factors times a row. */
    double *factors;
    double *rows;
    double *pivots;
    double *origins; /* Each row's first position. */
    double sign;     /* Of the permutation. */
} workspace;

INLINE void exchange(double *a, double *b)
{
    const double kept = *a;
    *a = *b;
    *b = kept;
}

INLINE int64_t end_column(const workspace *w, int64_t k)
{
    return w->inverts ? w->size + k + 1 : w->size;
}

/* Moves the row whose element of `column` is largest up to k. Returns where it was. */
INLINE int64_t choose_pivot(workspace *w, int64_t k, const double *column, int64_t step)
{
    int64_t best = k;
    double largest = fabs(column[k * step]);
    for (int64_t i = k + 1; i < w->size; i++) {
        const double size = fabs(column[i * step]);
        best = size > largest ? i : best;
        largest = size > largest ? size : largest;
    }
    w->pivots[k] = column[best * step];
    w->sign = best == k ? w->sign : -w->sign;
    exchange(&w->origins[k], &w->origins[best]);
    return best;
}

INLINE double divisor_of(double pivot)
{
    return pivot == 0 ? 1 : pivot;
}

/* ---- Small matrices get each update at once ---- */

INLINE void eliminate_at_once(workspace *w, int64_t k)
{
    double *own = w->matrix + k * w->stride;
    double *other = w->matrix + choose_pivot(w, k, w->matrix + k, w->stride) * w->stride;
    for (int64_t j = k; j < end_column(w, k) - w->inverts; j++) {
        exchange(&own[j], &other[j]);
    }
    for (int64_t i = w->inverts ? 0 : k + 1; i < w->size; i++) {
        double *row = w->matrix + i * w->stride;
        const double factor = row[k] / divisor_of(w->pivots[k]);
        for (int64_t j = k + 1; i != k && j < end_column(w, k) - w->inverts; j++) {
            row[j] -= factor * own[j];
        }
        if (w->inverts) {
            row[w->size + k] = i == k ? 1 : -factor;
        }
    }
}

/* ---- Large ones ---- */

/* Subtracts from a row `count` other rows, each times its factor, over the whole vectors that cover
 * the range. The factors lie a row apart. */
INLINE void subtract_rows(const workspace *w, double *target, const double *rows,
                          const double *factors, int64_t count, int64_t first, int64_t end)
{
    const int64_t stride = w->stride;
    double weights[PENDING_PIVOTS];
    for (int64_t j = 0; j < count; j++) {
        weights[j] = factors[j * stride];
    }
    for (int64_t at = first / DOUBLE_LANES * DOUBLE_LANES; at < end; at += DOUBLE_LANES) {
        double_vector sum = *(double_vector *)(target + at);
        for (int64_t j = 0; j < count; j++) {
            sum -= weights[j] * *(const double_vector *)(rows + j * stride + at);
        }
        *(double_vector *)(target + at) = sum;
    }
}

/* Brings only the pivot's column and row up to date, and adds them to the pending updates. */
static void add_pivot(workspace *w, int64_t k, int64_t pending)
{
    const int64_t top = w->inverts ? 0 : k;
    const int64_t end = end_column(w, k);
    double *column = w->factors + pending * w->stride;
    for (int64_t i = top; i < w->size; i++) {
        column[i] = w->matrix[i * w->stride + k];
    }
    subtract_rows(w, column, w->factors, w->rows + k, pending, top, w->size);
    const int64_t best = choose_pivot(w, k, column, 1);
    for (int64_t j = 0; j <= pending; j++) {
        exchange(&w->factors[j * w->stride + k], &w->factors[j * w->stride + best]);
    }
    double *own = w->matrix + k * w->stride;
    double *other = w->matrix + best * w->stride;
    double *row = w->rows + pending * w->stride;
    if (w->inverts) {
        other[w->size + k] = 1;
    }
    for (int64_t at = k / DOUBLE_LANES * DOUBLE_LANES; at < end; at += DOUBLE_LANES) {
        const double_vector chosen = *(double_vector *)(other + at);
        *(double_vector *)(other + at) = *(double_vector *)(own + at);
        *(double_vector *)(own + at) = *(double_vector *)(row + at) = chosen;
    }
    subtract_rows(w, row, w->rows, w->factors + k, pending, k + 1, end);
    for (int64_t at = top / DOUBLE_LANES * DOUBLE_LANES; at < w->size; at += DOUBLE_LANES) {
        *(double_vector *)(column + at) /= divisor_of(w->pivots[k]);
    }
    column[k] = 0;
}

static void eliminate_in_panels(workspace *w)
{
    memset(w->factors, 0, (size_t)(2 * PENDING_PIVOTS * w->stride) * sizeof(double));
    for (int64_t done = 0; done < w->size;) {
        const int64_t count = smaller(PENDING_PIVOTS, w->size - done);
        for (int64_t j = 0; j < count; j++) {
            add_pivot(w, done++, j);
        }
        const int64_t end = end_column(w, done - 1);
        for (int64_t i = w->inverts ? 0 : done; i < w->size; i++) {
            double *row = w->matrix + i * w->stride;
            if (count == PENDING_PIVOTS) {
                subtract_rows(w, row, w->rows, w->factors + i, PENDING_PIVOTS, done, end);
            } else {
                subtract_rows(w, row, w->rows, w->factors + i, count, done, end);
            }
        }
        if (done < w->size && stop_gives_up()) {
            return;
        }
    }
}

/* ---- Whole matrices ---- */

INLINE void finish_matrix(const workspace *w, double *result)
{
    if (!w->inverts) {
        *result = w->sign;
        for (int64_t k = 0; k < w->size; k++) {
            *result *= w->pivots[k];
        }
        return;
    }
    for (int64_t i = 0; i < w->size; i++) {
        for (int64_t k = 0; k < w->size; k++) {
            result[i * w->size + (int64_t)w->origins[k]] =
                w->matrix[i * w->stride + w->size + k] / w->pivots[i];
        }
    }
}

void FOR_ISA(eliminate)(const elimination_job *job)
{
    const int64_t size = job->size;
    const bool inverts = job->inverts;
    const int64_t stride = elimination_stride(size, inverts);
    double *factors = job->scratch + size * stride;
    double *pivots = factors + 2 * PENDING_PIVOTS * stride;
    for (int64_t index = 0; index < job->count; index++) {
        workspace w = {size,         stride,          inverts,
                       job->scratch, factors,         factors + PENDING_PIVOTS * stride,
                       pivots,       pivots + stride, .sign = 1};
        double *given = job->matrices + index * size * size;
        for (int64_t i = 0; i < size; i++) {
            memcpy(w.matrix + i * stride, given + i * size, (size_t)size * sizeof(double));
            w.origins[i] = (double)i;
        }
        if (size > LARGEST_SMALL_SIZE) {
            for (int64_t i = 0; i < size; i++) {
                memset(w.matrix + i * stride + size, 0, (size_t)(stride - size) * sizeof(double));
                w.pivots[i] = 1;
            }
            eliminate_in_panels(&w);
        } else {
            for (int64_t k = 0; k < size; k++) {
                eliminate_at_once(&w, k);
            }
        }
        finish_matrix(&w, inverts ? given : job->matrices + index);
    }
}
