/* The register tile under every matrix product and convolution. Each sum is one chain of
 * multiply-adds in the order of k, so its bits do not depend on the tile that it falls in. */
#include "base/arithmetic.h"
#include "kernels/simd/loops.h"

/* Spreads the fetching of the next job's operand evenly over this job's steps. */
typedef struct lookahead {
    const char *next;
    int64_t step;
} lookahead;

INLINE int64_t lanes_of(const product_job *job, int column, int vectors)
{
    return column + 1 < vectors ? LANES : job->columns - column * LANES;
}

INLINE void tile(const product_job *job, int64_t first_row, lookahead *ahead, int rows, int vectors)
{
    const int64_t stride = job->output_stride;
    const int64_t place = first_row * stride;
    vector sums[PANEL_VECTORS][TILE_ROWS];
    const float *a[TILE_ROWS];
    UNROLLED
    for (int row = 0; row < rows; row++) {
        a[row] = job->a + job->rows[first_row + row];
        UNROLLED
        for (int column = 0; column < vectors; column++) {
            const float *sum = job->output + place + row * stride + column * LANES;
            sums[column][row] =
                job->accumulates ? load_some(sum, lanes_of(job, column, vectors)) : splat(0);
        }
    }
    const float *panel = job->panel;
    for (int64_t run = 0; run < job->run_count; run++) {
        const int64_t end = job->runs[run] + job->run_length;
#pragma GCC unroll 2
        for (int64_t k = job->runs[run]; k < end; k++) {
            vector b[PANEL_VECTORS];
            UNROLLED
            for (int column = 0; column < vectors; column++) {
                b[column] = load(panel + column * LANES);
            }
            panel += vectors * LANES;
            __builtin_prefetch(ahead->next, 0, 2);
            ahead->next += ahead->step;
            UNROLLED
            for (int row = 0; row < rows; row++) {
                vector factor = splat(a[row][k]);
                UNROLLED
                for (int column = 0; column < vectors; column++) {
                    sums[column][row] = multiply_add(factor, b[column], sums[column][row]);
                }
            }
        }
    }
    UNROLLED
    for (int column = 0; column < vectors; column++) {
        finish_sums(&job->finish, sums[column], rows, job->output, place + column * LANES, stride,
                    column * LANES, lanes_of(job, column, vectors));
    }
}

typedef void tile_loop(const product_job *job, int64_t first_row, int64_t end_row,
                       lookahead *ahead);

#define DEFINE_TILES(rows, vectors)                                                 \
    static void tiles_##rows##x##vectors(const product_job *job, int64_t first_row, \
                                         int64_t end_row, lookahead *ahead)         \
    {                                                                               \
        lookahead local = *ahead;                                                   \
        for (int64_t row = first_row; row < end_row; row += (rows)) {               \
            tile(job, row, &local, rows, vectors);                                  \
        }                                                                           \
        *ahead = local;                                                             \
    }
#define LIST_TILES(rows, vectors) [(vectors)-1][(rows)-1] = tiles_##rows##x##vectors,

#define EACH_HEIGHT(X, vectors) \
    X(1, vectors) X(2, vectors) X(3, vectors) X(4, vectors) X(5, vectors) X(6, vectors)
#if PANEL_VECTORS == 4
#define EACH_TILE(X) EACH_HEIGHT(X, 1) EACH_HEIGHT(X, 2) EACH_HEIGHT(X, 3) EACH_HEIGHT(X, 4)
#else
#define EACH_TILE(X) EACH_HEIGHT(X, 1) EACH_HEIGHT(X, 2)
#endif

EACH_TILE(DEFINE_TILES)

static tile_loop *const tile_loops[PANEL_VECTORS][TILE_ROWS] = {EACH_TILE(LIST_TILES)};

void FOR_ISA(product)(const product_job *job)
{
    /* Tiles of two neighbouring heights, since a low one has too few sums to hide their latency. */
    const int64_t rows = job->row_count;
    const int64_t tiles = divide_up(rows, TILE_ROWS);
    const int64_t height = divide_up(rows, tiles);
    const int64_t tall_rows = (rows - tiles * (height - 1)) * height;
    tile_loop *const *loops = tile_loops[divide_up(job->columns, LANES) - 1];

    const int64_t steps = larger(1, tiles * job->run_count * job->run_length);
    const int64_t cache_line = 64;
    lookahead ahead = {(const char *)job->upcoming,
                       smaller(cache_line, divide_up(job->upcoming_count * sizeof(float), steps))};
    loops[height - 1](job, 0, tall_rows, &ahead);
    if (tall_rows < rows) {
        loops[height - 2](job, tall_rows, rows, &ahead);
    }
}
