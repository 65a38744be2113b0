/* The register tile under every matrix product and convolution. Each sum is one chain of
 * multiply-adds in the order of k, so its bits do not depend on the tile that it falls in. */
#include "base/arithmetic.h"
#include "kernels/simd/loops.h"

/* Spreads the fetching of the next job's operand evenly over this job's steps. */
typedef struct lookahead {
    const char *next;
    int64_t step;
} lookahead;

INLINE void add_products(const product_job *job, const int64_t *offsets, const sum_block *block,
                         lookahead *ahead)
{
    const float *a[TILE_ROWS];
    UNROLLED
    for (int row = 0; row < block->rows; row++) {
        a[row] = job->a + offsets[row];
    }
    const float *panel = job->panel;
    const int64_t *run = job->runs;
    do {
        const int64_t end = *run + job->run_length;
#pragma GCC unroll 2
        for (int64_t k = *run; k < end; k++) {
            vector b[PANEL_VECTORS];
            UNROLLED
            for (int i = 0; i < block->vectors; i++, panel += LANES) {
                b[i] = load(panel);
            }
            __builtin_prefetch(ahead->next, 0, 2);
            ahead->next += ahead->step;
            UNROLLED
            for (int row = 0; row < block->rows; row++) {
                vector factor = splat(a[row][k]);
                vector *sums = block->sums + row * block->vectors;
                UNROLLED
                for (int i = 0; i < block->vectors; i++) {
                    sums[i] = multiply_add(factor, b[i], sums[i]);
                }
            }
        }
    } while (++run < job->runs + job->run_count);
}

INLINE void multiply_tiles(const product_job *job, int64_t row, int64_t end_row, lookahead *ahead,
                           int rows, int vectors, int64_t last_lanes)
{
    lookahead local = *ahead;
    for (; row < end_row; row += rows) {
        vector sums[TILE_ROWS * PANEL_VECTORS] = {0};
        const sum_block block = {
            sums, rows, vectors, last_lanes, row * job->output_stride, job->output_stride, 0};
        if (job->accumulates) {
            read_sums(&block, job->output + block.place, block.stride, false);
        }
        add_products(job, job->rows + row, &block, &local);
        finish_sums(&job->finish, &block, job->output);
    }
    *ahead = local;
}

typedef void tile_loop(const product_job *job, int64_t row, int64_t end_row, lookahead *ahead);

#define DEFINE_TILES(rows, vectors)                                                             \
    static void tiles_##rows##x##vectors(const product_job *job, int64_t row, int64_t end_row,  \
                                         lookahead *ahead)                                      \
    {                                                                                           \
        if (job->columns == (vectors)*LANES) {                                                  \
            multiply_tiles(job, row, end_row, ahead, rows, vectors, LANES);                     \
        } else {                                                                                \
            multiply_tiles(job, row, end_row, ahead, rows, vectors, job->columns &(LANES - 1)); \
        }                                                                                       \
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
