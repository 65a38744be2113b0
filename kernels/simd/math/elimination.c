/* Gaussian elimination with partial pivoting. For an inverse it is Gauss-Jordan elimination beside
 * an identity. A pivot of zero eliminates with factors of zero, so that a NaN anywhere still
 * reaches the result. */
#include "base/stop.h"
#include "kernels/simd/math/math.h"

/* ---- Small matrices, one in each lane ---- */

typedef __typeof__((double_vector){0} < 0) lane_mask;

INLINE double_vector choose(lane_mask test, double_vector x, double_vector y)
{
    return (double_vector)((test & (lane_mask)x) | (~test & (lane_mask)y));
}

INLINE double_vector magnitude(double_vector x)
{
    return (double_vector)((lane_mask)x & INT64_MAX);
}

/* Row k changes places with each larger one that it meets, and so ends as the largest. Returns the
 * sign of that permutation. */
static double_vector pivot_lanes(double_vector *matrix, int64_t size, int64_t width, int64_t k)
{
    double_vector *own = matrix + k * width;
    double_vector sign = 1 + (double_vector){0};
    for (double_vector *row = own + width; row < matrix + size * width; row += width) {
        const lane_mask is_larger = magnitude(row[k]) > magnitude(own[k]);
        sign = choose(is_larger, -sign, sign);
        for (int64_t j = k; j < width; j++) {
            const double_vector kept = own[j];
            own[j] = choose(is_larger, row[j], kept);
            row[j] = choose(is_larger, kept, row[j]);
        }
    }
    return sign;
}

/* Returns the determinants. */
static double_vector eliminate_lanes(double_vector *matrix, int64_t size, int64_t width)
{
    const double_vector ones = 1 + (double_vector){0};
    double_vector product = ones;
    for (int64_t k = 0; k < size; k++) {
        const double_vector *own = matrix + k * width;
        product *= pivot_lanes(matrix, size, width, k);
        product *= own[k];
        const double_vector divisor = choose(own[k] == 0, ones, own[k]);
        for (int64_t i = width > size ? 0 : k + 1; i < size; i++) {
            double_vector *row = matrix + i * width;
            const double_vector factor = row[k] / divisor;
            for (int64_t j = k + 1; i != k && j < width; j++) {
                row[j] -= factor * own[j];
            }
        }
    }
    return product;
}

/* Spare lanes repeat the last matrix. */
static void eliminate_together(const elimination_job *job, int64_t first)
{
    const int64_t size = job->size;
    const int64_t width = job->inverts ? 2 * size : size;
    double_vector *matrix = (double_vector *)job->scratch;
    double *given[DOUBLE_LANES];
    for (int lane = 0; lane < DOUBLE_LANES; lane++) {
        given[lane] = job->matrices + smaller(first + lane, job->count - 1) * size * size;
    }
    for (int64_t i = 0; i < size; i++) {
        for (int64_t j = 0; j < width; j++) {
            double_vector elements = (j == size + i) + (double_vector){0};
            UNROLLED
            for (int lane = 0; lane < DOUBLE_LANES; lane++) {
                elements[lane] = j < size ? given[lane][i * size + j] : elements[lane];
            }
            matrix[i * width + j] = elements;
        }
    }
    const double_vector determinants = eliminate_lanes(matrix, size, width);
    for (int lane = 0; !job->inverts && lane < smaller(DOUBLE_LANES, job->count - first); lane++) {
        job->matrices[first + lane] = determinants[lane];
    }
    for (int64_t i = 0; job->inverts && i < size; i++) {
        for (int64_t j = 0; j < size; j++) {
            const double_vector elements = matrix[i * width + size + j] / matrix[i * width + i];
            UNROLLED
            for (int lane = 0; lane < DOUBLE_LANES; lane++) {
                given[lane][i * size + j] = elements[lane];
            }
        }
    }
}

/* ---- One matrix, along its rows ----
 *
 * The identity's columns come in one at a time, in the order of the pivots' rows. Until then they
 * would not change, so each step works on `size` columns. */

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
INLINE int64_t choose_pivot(workspace *w, int64_t k, const double *column)
{
    int64_t best = k;
    double largest = fabs(column[k]);
    for (int64_t i = k + 1; i < w->size; i++) {
        const double size = fabs(column[i]);
        best = size > largest ? i : best;
        largest = size > largest ? size : largest;
    }
    w->pivots[k] = column[best];
    w->sign = best == k ? w->sign : -w->sign;
    exchange(&w->origins[k], &w->origins[best]);
    return best;
}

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
    const int64_t best = choose_pivot(w, k, column);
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
        *(double_vector *)(column + at) /= w->pivots[k] == 0 ? 1 : w->pivots[k];
    }
    column[k] = 0;
}

/* False if the run is to stop. */
static bool eliminate_in_panels(workspace *w)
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
            return false;
        }
    }
    return true;
}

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

static void eliminate_alone(const elimination_job *job, int64_t index)
{
    const int64_t size = job->size;
    const int64_t stride = elimination_stride(size, job->inverts);
    workspace w = {size, stride, job->inverts, job->scratch, .sign = 1};
    w.factors = w.matrix + size * stride;
    w.rows = w.factors + PENDING_PIVOTS * stride;
    w.pivots = w.rows + PENDING_PIVOTS * stride;
    w.origins = w.pivots + stride;
    double *given = job->matrices + index * size * size;
    for (int64_t i = 0; i < size; i++) {
        memcpy(w.matrix + i * stride, given + i * size, (size_t)size * sizeof(double));
        memset(w.matrix + i * stride + size, 0, (size_t)(stride - size) * sizeof(double));
        w.origins[i] = (double)i;
    }
    if (eliminate_in_panels(&w)) {
        finish_matrix(&w, job->inverts ? given : job->matrices + index);
    }
}

void FOR_ISA(eliminate)(const elimination_job *job)
{
    for (int64_t index = 0; index < job->count; index += job->shares_lanes ? DOUBLE_LANES : 1) {
        (job->shares_lanes ? eliminate_together : eliminate_alone)(job, index);
    }
}
