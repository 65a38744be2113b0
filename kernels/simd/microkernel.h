/* The GEMM microkernel, multiply_rows(), written once for every type and instruction set. Each sum
 * accumulates in the order of k, so its bits do not depend on the tile that it falls in.
 *
 * A file includes this once, after it has defined the multiply-accumulate and the epilogue:
 *     INLINE vector add_step(vector a, vector b, vector sums);
 *     INLINE void store_tile(const microkernel_job *job, const sum_block *block);
 * It may also define the macros below. kernels/simd/gemm/compact.h defines COMPACT_TILES. */
#ifndef KERNELS_SIMD_MICROKERNEL_H
#define KERNELS_SIMD_MICROKERNEL_H

#include "base/arithmetic.h"
#include "kernels/simd/loops.h"
#include "kernels/simd/pointwise/narrow_floats.h"

/* B's elements: any words, as float32, or 16-bit floats, which are widened as they are loaded. */
#ifdef PANEL_TYPE
#define PANEL_ELEMENT_BYTES 2
#else
#define PANEL_TYPE ONR_TYPE_FLOAT32
#define PANEL_ELEMENT_BYTES 4
#endif

/* What is broadcast of A at each step of k. */
#ifndef FACTOR_TYPE
#define FACTOR_TYPE uint32_t
#endif

/* The words from one element of A to the next. A variable one doubles the code of the loop. */
#ifndef A_STEP
#define A_STEP(job) ((int64_t)(sizeof(FACTOR_TYPE) / sizeof(float)))
#endif

/* Whether whole tiles share their code with those whose last vector is partial. That halves it, and
 * costs a few percent where K is short. */
#ifndef SHARES_TILE_CODE
#if defined(COMPACT_TILES) || defined(ISA_PLAIN)
#define SHARES_TILE_CODE true
#else
#define SHARES_TILE_CODE false
#endif
#endif

/* Whether store_tile() adds the output of a job that accumulates, so the sums start from zero. */
#ifndef ADDS_EARLIER_SUMS_LAST
#define ADDS_EARLIER_SUMS_LAST false
#endif

enum {
    CACHE_LINE = 64,
    PANEL_VECTOR_BYTES = LANES * PANEL_ELEMENT_BYTES,
    /* A job with tiles this low has at most two, so it is bound by streaming B from memory. */
    STREAMING_ROWS = 3,
    STREAMING_DISTANCE = 6144
};

/* The current panel. The next one is prefetched a little with each step of k. */
typedef struct panel_pass {
    const char *panel;
    int64_t column;
    const char *next;
    int64_t next_step;
} panel_pass;

/* A word may hold any bits, so it is broadcast as an integer. */
INLINE vector splat_word(const float *source)
{
    FACTOR_TYPE word = 0;
    memcpy(&word, source, sizeof word);
    const FACTOR_TYPE zeros __attribute__((vector_size(sizeof(vector)))) = {0};
    return (vector)(word | zeros);
}

INLINE void prefetch_panel(const sum_block *block, const char *panel, panel_pass *pass)
{
    if (block->rows > STREAMING_ROWS) {
        __builtin_prefetch(pass->next, 0, 2);
        pass->next += pass->next_step;
        return;
    }
    UNROLLED
    for (int byte = 0; byte < block->vectors * PANEL_VECTOR_BYTES; byte += CACHE_LINE) {
        __builtin_prefetch(panel + STREAMING_DISTANCE + byte);
    }
}

INLINE void accumulate_tile(const microkernel_job *job, const int64_t *offsets,
                            const sum_block *block, panel_pass *pass)
{
    const float *a[TILE_ROWS];
    UNROLLED
    for (int row = 0; row < block->rows; row++) {
        a[row] = job->a + offsets[row];
    }
    const char *panel = pass->panel;
    const int64_t *run = job->runs;
    const int64_t step = A_STEP(job);
    do {
        const int64_t end = *run + job->run_length * step;
#pragma GCC unroll 2
        for (int64_t k = *run; k < end; k += step) {
            vector b[PANEL_VECTORS];
            UNROLLED
            for (int i = 0; i < block->vectors; i++, panel += PANEL_VECTOR_BYTES) {
                b[i] = load_stored(PANEL_TYPE, panel, 0);
            }
            prefetch_panel(block, panel, pass);
            UNROLLED
            for (int row = 0; row < block->rows; row++) {
                vector factor = splat_word(a[row] + k);
                vector *sums = block->sums + row * block->vectors;
                UNROLLED
                for (int i = 0; i < block->vectors; i++) {
                    sums[i] = add_step(factor, b[i], sums[i]);
                }
            }
        }
    } while (++run < job->runs + job->run_count);
}

#ifndef COMPACT_TILES
INLINE void load_tile(const microkernel_job *job, const sum_block *block)
{
    read_sums(block, job->output + block->place, block->stride, false);
}
#endif

INLINE void multiply_tiles(const microkernel_job *job, int64_t row, int64_t end_row,
                           panel_pass *pass, int rows, int vectors, int64_t last_lanes)
{
    panel_pass local = *pass;
    for (; row < end_row; row += rows) {
        vector sums[TILE_ROWS * PANEL_VECTORS] = {0};
        const sum_block block = {sums,
                                 rows,
                                 vectors,
                                 last_lanes,
                                 row * job->output_stride + local.column,
                                 job->output_stride,
                                 local.column,
                                 row};
        if (job->accumulates && !ADDS_EARLIER_SUMS_LAST) {
            load_tile(job, &block);
        }
        accumulate_tile(job, job->rows + row, &block, &local);
        store_tile(job, &block);
    }
    pass->next = local.next;
}

typedef void tile_loop(const microkernel_job *job, int64_t row, int64_t end_row, panel_pass *pass);

#define DEFINE_TILES(rows, vectors)                                                                \
    static void tiles_##rows##x##vectors(const microkernel_job *job, int64_t row, int64_t end_row, \
                                         panel_pass *pass)                                         \
    {                                                                                              \
        const int64_t last_lanes = job->columns - pass->column - ((vectors)-1) * LANES;            \
        if (SHARES_TILE_CODE) {                                                                    \
            multiply_tiles(job, row, end_row, pass, rows, vectors, last_lanes);                    \
        } else if (last_lanes >= LANES) {                                                          \
            multiply_tiles(job, row, end_row, pass, rows, vectors, LANES);                         \
        } else {                                                                                   \
            multiply_tiles(job, row, end_row, pass, rows, vectors, job->columns &(LANES - 1));     \
        }                                                                                          \
    }
#define LIST_TILES(rows, vectors) [(vectors)-1][(rows)-1] = tiles_##rows##x##vectors,

/* Few processors run the plain kernels, so those have half of the heights, and of the code. */
#ifdef ISA_PLAIN
#define EACH_HEIGHT(X, vectors) X(1, vectors) X(3, vectors) X(6, vectors)
#else
#define EACH_HEIGHT(X, vectors) \
    X(1, vectors) X(2, vectors) X(3, vectors) X(4, vectors) X(5, vectors) X(6, vectors)
#endif
#if PANEL_VECTORS == 4
#define EACH_TILE(X) EACH_HEIGHT(X, 1) EACH_HEIGHT(X, 2) EACH_HEIGHT(X, 3) EACH_HEIGHT(X, 4)
#else
#define EACH_TILE(X) EACH_HEIGHT(X, 1) EACH_HEIGHT(X, 2)
#endif

EACH_TILE(DEFINE_TILES)

static tile_loop *const tile_loops[PANEL_VECTORS][TILE_ROWS] = {EACH_TILE(LIST_TILES)};

static int vectors_from(const microkernel_job *job, int64_t column)
{
    return (int)smaller(PANEL_VECTORS, divide_up(job->columns - column, LANES));
}

static const char *panel_from(const microkernel_job *job, int64_t column)
{
    const int64_t offset = column * job->b_depth + job->b_row * vectors_from(job, column) * LANES;
    return (const char *)job->b + offset * PANEL_ELEMENT_BYTES;
}

/* The rows are a multiple of the height. */
INLINE void multiply_some(tile_loop *const *loops, int64_t height, const microkernel_job *job,
                          int64_t row, int64_t end_row, panel_pass *pass)
{
#ifdef ISA_PLAIN
    for (height = TILE_ROWS; row < end_row; height /= 2) {
        const int64_t end = end_row - (end_row - row) % height;
        loops[height - 1](job, row, end, pass);
        row = end;
    }
#else
    loops[height - 1](job, row, end_row, pass);
#endif
}

static void multiply_rows(const microkernel_job *job)
{
    /* Tiles of two neighbouring heights, since a low tile has too few sums to hide their
     * latency. */
    const int64_t rows = job->row_count;
    const int64_t tiles = divide_up(rows, TILE_ROWS);
    const int64_t height = divide_up(rows, tiles);
    const int64_t tall_rows = (rows - tiles * (height - 1)) * height;

    const int64_t steps = larger(1, tiles * job->run_count * job->run_length);
    const int64_t inner_step = divide_up(PANEL_VECTORS * PANEL_VECTOR_BYTES, tiles);
    const int64_t last_step = divide_up(job->prefetch_count * (int64_t)sizeof(float), steps);
    for (int64_t column = 0; column < job->columns; column += PANEL_COLUMNS) {
        const bool is_last = column + PANEL_COLUMNS >= job->columns;
        const char *next =
            is_last ? (const char *)job->prefetch : panel_from(job, column + PANEL_COLUMNS);
        panel_pass pass = {panel_from(job, column), column, next,
                           smaller(CACHE_LINE, is_last ? last_step : inner_step)};
        tile_loop *const *loops = tile_loops[vectors_from(job, column) - 1];
        multiply_some(loops, height, job, 0, tall_rows, &pass);
        if (tall_rows < rows) {
            multiply_some(loops, height - 1, job, tall_rows, rows, &pass);
        }
    }
}

#endif
