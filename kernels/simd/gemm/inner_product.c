/* The loops of Winograd's inner product: see kernels/gemm/inner_product.h. K goes in groups of six:
 * a pair, a plain step, a pair of the other sign, and a plain step. What is left over is plain. */
#include "base/arithmetic.h"
#include "kernels/simd/gemm/types.h"
#include "kernels/simd/pointwise/narrow_floats.h"

#ifdef ISA_AVX512

/* Far enough inside float32's range that no square or product leaves it. */
#define LEAST_SIZE 1e-10F
#define GREATEST_SIZE 1e10F

/* In a dense row the magnitudes, each capped at a quarter of the row's size, have a mean of at
 * least a tenth of it: as when 40% of them reach the cap and the rest are zero. In a dense column
 * at most an eighth are below a sixteenth of its size. So the two overlap, wherever their small
 * elements lie. */
#define CAP 0.25F
#define LEAST_CAPPED_MEAN 0.1F
#define MOST_SMALL 0.125F
#define SMALL 0.0625F

enum {
    GROUP = 6,
    ROWS = 5, /* With two steps of B and two of A, such a tile takes every register. */
    CACHE_LINE = 64
};

_Static_assert((int)PANEL_COLUMNS == (int)PAIRED_COLUMNS, "the surveys are of whole panels");

/* ---- Surveys ---- */

static void survey_columns(const float *block, int64_t depth, int first, panel_survey *found)
{
    const float *b = block + first;
    vector squares = splat(0);
    vector terms = splat(0);
    for (int64_t k = 0; k < depth; k++) {
        squares = multiply_add(load(b + k * PANEL_COLUMNS), load(b + k * PANEL_COLUMNS), squares);
    }
    for (const float *pair = b; pair < b + depth / GROUP * GROUP * PANEL_COLUMNS;
         pair += GROUP * PANEL_COLUMNS) {
        terms += multiply_add(load(pair), load(pair + PANEL_COLUMNS),
                              -load(pair + 3 * PANEL_COLUMNS) * load(pair + 4 * PANEL_COLUMNS));
    }
    store(found->terms + first, terms);
    const vector sizes = square_root(squares / (float)depth);
    vector_mask small = {0};
    for (int64_t k = 0; k < depth; k++) {
        small -= absolute(load(b + k * PANEL_COLUMNS)) < sizes * SMALL;
    }
    for (int lane = 0; lane < LANES; lane++) {
        found->is_dense &= sizes[lane] > LEAST_SIZE && sizes[lane] < GREATEST_SIZE &&
                           (float)small[lane] <= MOST_SMALL * (float)depth;
    }
    found->least_size = across_lanes(at_most, at_most(sizes, splat(found->least_size)));
    found->greatest_size = across_lanes(at_least, at_least(sizes, splat(found->greatest_size)));
}

static void survey_panel(const float *block, int64_t depth, panel_survey *found)
{
    *found = (panel_survey){.least_size = INFINITY, .is_dense = true};
    for (int first = 0; first < PANEL_COLUMNS; first += LANES) {
        survey_columns(block, depth, first, found);
    }
}

typedef struct row_sums {
    vector squares;
    vector terms;
} row_sums;

/* A vector from k on. `phase` is k's place in a group, and the pairs stop at `paired`. */
INLINE void add_to_sums(row_sums *sums, const float *row, int64_t k, int phase, int64_t depth,
                        int64_t paired)
{
    static const float signs[GROUP - 1 + LANES] = {1, 0, 0, -1, 0,  0, 1, 0, 0, -1, 0,
                                                   0, 1, 0, 0,  -1, 0, 0, 1, 0, 0};
    const vector x = load_some(row + k, depth - k);
    sums->squares = multiply_add(x, x, sums->squares);
    if (k + 1 < paired) {
        sums->terms = multiply_add(x * load(signs + phase), load_some(row + k + 1, paired - k - 1),
                                   sums->terms);
    }
}

static row_survey scale_row(float *scaled, const float *row, int64_t depth, float wanted)
{
    /* Three vectors hold whole groups. */
    row_sums sums[3] = {0};
    for (int64_t k = 0; k < depth; k += 3 * LANES) {
        UNROLLED
        for (int i = 0; i < 3; i++) {
            if (k + i * LANES < depth) {
                add_to_sums(&sums[i], row, k + i * LANES, i * LANES % GROUP, depth,
                            depth / GROUP * GROUP);
            }
        }
    }
    const float squares = across_lanes(plus, sums[0].squares + sums[1].squares + sums[2].squares);
    const float term = across_lanes(plus, sums[0].terms + sums[1].terms + sums[2].terms);
    const float size = sqrtf(squares / (float)depth);
    if (!(size > LEAST_SIZE && size < GREATEST_SIZE)) {
        return (row_survey){0};
    }
    /* Clearing the mantissa leaves the nearest power of two, by which scaling is exact. */
    const vector scale = (vector)((vector_bits)splat(wanted / size * (float)M_SQRT2) & 0x7f800000U);
    vector capped = splat(0);
    for (int64_t k = 0; k < depth; k += LANES) {
        const vector x = load_some(row + k, depth - k);
        capped += at_most(absolute(x), splat(CAP * size));
        store_some(scaled + k, x * scale, depth - k);
    }
    const bool is_dense = across_lanes(plus, capped) >= LEAST_CAPPED_MEAN * size * (float)depth;
    return (row_survey){is_dense ? 1 / scale[0] : 0, term * scale[0] * scale[0]};
}

/* ---- The tile ---- */

typedef struct tile {
    int rows;
    onr_type type; /* Of the panel. The first tile widens a 16-bit one for the rest. */
    const void *panel;
    float *widened;
    const float *a[ROWS];
    vector sums[ROWS][PANEL_VECTORS];
} tile;

/* The next panel is prefetched a little with each pair. */
typedef struct prefetching {
    const char *next;
    int64_t step;
} prefetching;

INLINE void load_step(vector *b, const tile *t, int64_t k)
{
    UNROLLED
    for (int i = 0; i < PANEL_VECTORS; i++) {
        b[i] = load_stored(t->type, t->panel, k * PANEL_COLUMNS + i * LANES);
        if (t->type != ONR_TYPE_FLOAT32) {
            store(t->widened + k * PANEL_COLUMNS + i * LANES, b[i]);
        }
        KEEP_IN_REGISTER(b[i]);
    }
}

INLINE void add_pair(tile *t, int64_t k, bool is_negated)
{
    vector b0[PANEL_VECTORS];
    vector b1[PANEL_VECTORS];
    load_step(b0, t, k);
    load_step(b1, t, k + 1);
    UNROLLED
    for (int row = 0; row < t->rows; row++) {
        const vector a0 = splat(t->a[row][k]);
        const vector a1 = splat(t->a[row][k + 1]);
        vector *sums = t->sums[row];
        UNROLLED
        for (int i = 0; i < PANEL_VECTORS; i++) {
            sums[i] = is_negated ? multiply_add(a0 - b1[i], b0[i] - a1, sums[i])
                                 : multiply_add(a0 + b1[i], a1 + b0[i], sums[i]);
        }
    }
}

INLINE void add_plain(tile *t, int64_t k)
{
    vector b[PANEL_VECTORS];
    load_step(b, t, k);
    UNROLLED
    for (int row = 0; row < t->rows; row++) {
        const vector a = splat(t->a[row][k]);
        UNROLLED
        for (int i = 0; i < PANEL_VECTORS; i++) {
            t->sums[row][i] = multiply_add(a, b[i], t->sums[row][i]);
        }
    }
}

INLINE void accumulate(tile *t, int64_t depth, prefetching *ahead)
{
    const int64_t step = ahead->step;
    const char *next = ahead->next;
    int64_t k = 0;
    for (; k + GROUP <= depth; k += GROUP, next += 2 * step) {
        __builtin_prefetch(next, 0, 2);
        add_pair(t, k, false);
        add_plain(t, k + 2);
        __builtin_prefetch(next + step, 0, 2);
        add_pair(t, k + 3, true);
        add_plain(t, k + 5);
    }
    for (; k < depth; k++) {
        add_plain(t, k);
    }
    ahead->next = next;
}

INLINE void finish_row(const microkernel_job *job, const paired_row *row, const float *terms,
                       const vector *raw)
{
    vector sums[PANEL_VECTORS];
    UNROLLED
    for (int i = 0; i < PANEL_VECTORS; i++) {
        sums[i] = (raw[i] - (load(terms + i * LANES) + row->survey.term)) * row->survey.unscale;
        if (job->accumulates) {
            sums[i] += load(job->output + row->place + i * LANES);
        }
    }
    const sum_block block = {sums,  1,          PANEL_VECTORS,
                             LANES, row->place, .stride = job->output_stride};
    finish_sums(&job->finish, &block, job->output);
}

/* From row `first` on. A tile that passes the last row repeats that one. */
INLINE void multiply_tile(const paired_job *job, int64_t first, int rows, onr_type type,
                          const void *panel, prefetching *ahead)
{
    tile t = {rows, type, panel, .widened = job->widened};
    UNROLLED
    for (int row = 0; row < rows; row++) {
        t.a[row] = job->rows[smaller(first + row, job->row_count - 1)].scaled;
    }
    accumulate(&t, job->panel->run_length, ahead);
    UNROLLED
    for (int row = 0; row < rows; row++) {
        if (first + row < job->row_count) {
            finish_row(job->panel, &job->rows[first + row], job->column_terms, t.sums[row]);
        }
    }
}

static void multiply(const paired_job *job)
{
    const int64_t pairs = divide_up(job->row_count, ROWS) * larger(job->panel->run_length / 3, 1);
    const int64_t step = divide_up(job->panel->prefetch_count * (int64_t)sizeof(float), pairs);
    prefetching ahead = {(const char *)job->panel->prefetch, smaller(step, CACHE_LINE)};
    const float *panel = job->panel->b;
    int64_t row = 0;
    if (job->type != ONR_TYPE_FLOAT32) {
        if (job->type == ONR_TYPE_BFLOAT16) {
            multiply_tile(job, 0, ROWS - 1, ONR_TYPE_BFLOAT16, panel, &ahead);
        } else {
            multiply_tile(job, 0, ROWS - 1, ONR_TYPE_FLOAT16, panel, &ahead);
        }
        panel = job->widened;
        row = smaller(ROWS - 1, job->row_count);
    }
    /* Tiles of two heights share out the rest. */
    const int64_t left = job->row_count - row;
    for (int64_t tall = left - divide_up(left, ROWS) * (ROWS - 1); tall > 0; tall--, row += ROWS) {
        multiply_tile(job, row, ROWS, ONR_TYPE_FLOAT32, panel, &ahead);
    }
    for (; row < job->row_count; row += ROWS - 1) {
        multiply_tile(job, row, ROWS - 1, ONR_TYPE_FLOAT32, panel, &ahead);
    }
}

const inner_product_loops inner_product_avx512 = {survey_panel, scale_row, multiply};

#endif
