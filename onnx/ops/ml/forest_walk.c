/* Scores rows of features with a forest, a block of rows by a group of trees at a time. The leaves
 * are found either by walks, whose cost grows with a tree's depth, or by a sweep, whose cost grows
 * with its size but is shared by a vector of rows.
 *
 * A row's votes are combined in the order of the trees, by one thread, so the scores depend neither
 * on that choice nor on how the rows are shared out. */
#include <inttypes.h>
#include <math.h>

#include "base/arithmetic.h"
#include "base/tensor/types.h"
#include "onnx/ops/ml/forest.h"

/* So that each type of sample gets a loop of its own. */
#define SPECIALISED static inline __attribute__((always_inline))

enum {
    /* Walks that advance together, to hide the latency of their loads. */
    LANES = 16,
    /* After the usual depth, the walks that have ended are weeded out this often. */
    LATER_STEPS = 3,
    /* A group has about this many pairs of a row and a tree. */
    GROUP_WALKS = 512,
    GROUP_SWEPT_TREES = 8,
    /* A larger tree takes more rows to pay for its way into the cache, where they must stay too. */
    LEAST_BLOCK_ROWS = 64,
    MOST_BLOCK_ROWS = 2048,
    NODES_FOR_A_ROW = 4,
    BLOCK_ELEMENTS = 1 << 16,
    /* Keys are worked out beforehand unless a row has more features than this for each step. */
    FEATURES_FOR_A_STEP = 4,
    /* Fewer do not pay for waking a thread. */
    LEAST_BLOCK_WALKS = 1024
};

typedef struct walk {
    const void *row;
    uint32_t place;
    uint32_t slot; /* Among the group's leaves. */
} walk;

/* What a walk reads: the samples themselves, or their keys. */
typedef struct row_form {
    bool is_double;
    bool has_keys;
} row_form;

/* Offsets into a worker's scratch memory, which starts with the keys. */
typedef struct scratch_layout {
    size_t leaves;
    size_t scores;
    size_t walks;
    size_t end;
} scratch_layout;

typedef struct scoring {
    const forest *trees;
    const host_loops *loops;
    forest_aggregate aggregate;
    const onr_tensor *samples;
    const onr_tensor *result;
    int64_t targets;
    int64_t block_rows;
    row_form form;
    bool may_sweep;
    int64_t most_leaves; /* Of a group. */
    char *scratch;
    scratch_layout offsets;
} scoring;

typedef struct block {
    const scoring *all;
    int64_t rows;
    const char *samples;
    size_t row_bytes;
    int64_t stride; /* From tree to tree, among the leaves. */
    void *keys;     /* In rows for walks, and in columns for a sweep. */
    double *scores;
    walk *walks;
    uint32_t *leaves;
} block;

/* ---- Walks ---- */

SPECIALISED size_t next_place(const void *nodes, row_form form, const void *row, size_t place)
{
    if (form.is_double) {
        const double_node *n = (const double_node *)nodes + place;
        const int64_t key = form.has_keys ? ((const int64_t *)row)[n->feature]
                                          : double_key(((const double *)row)[n->feature]);
        return (size_t)n->child + ((uint64_t)key - n->low < n->width);
    }
    const float_node *n = (const float_node *)nodes + place;
    const int32_t key = form.has_keys ? ((const int32_t *)row)[n->feature]
                                      : float_key(((const float *)row)[n->feature]);
    return (size_t)n->child + ((uint32_t)key - n->low < n->width);
}

/* Whether it is a leaf. If not, what it sets means nothing. */
SPECIALISED bool read_leaf(const void *nodes, bool is_double, size_t place, uint32_t *leaf)
{
    if (is_double) {
        *leaf = (uint32_t)((const double_node *)nodes)[place].low;
        return ((const double_node *)nodes)[place].child == place;
    }
    *leaf = ((const float_node *)nodes)[place].low;
    return ((const float_node *)nodes)[place].child == place;
}

/* Takes each walk some steps further, and returns how many have yet to end. Those move to the
 * front. Copies of the last walk fill the spare lanes, and end when it does. */
SPECIALISED int64_t advance_walks(const block *b, row_form form, int64_t count, int64_t steps)
{
    const void *nodes = b->all->trees->nodes;
    uint32_t *leaves = b->leaves;
    for (int64_t i = count; i % LANES != 0; i++) {
        b->walks[i] = b->walks[count - 1];
    }
    walk *kept = b->walks;
    for (const walk *walks = b->walks, *end = walks + count; walks < end; walks += LANES) {
        size_t places[LANES];
#pragma GCC unroll 16
        for (int i = 0; i < LANES; i++) {
            places[i] = walks[i].place;
        }
        for (int64_t step = 0; step < steps; step++) {
#pragma GCC unroll 16
            for (int i = 0; i < LANES; i++) {
                places[i] = next_place(nodes, form, walks[i].row, places[i]);
            }
        }
        if (!b->all->trees->has_deeper_leaves) {
#pragma GCC unroll 16
            for (int i = 0; i < LANES; i++) {
                (void)read_leaf(nodes, form.is_double, places[i], &leaves[walks[i].slot]);
            }
            continue;
        }
#pragma GCC unroll 16
        for (int i = 0; i < LANES; i++) {
            const bool has_ended =
                read_leaf(nodes, form.is_double, places[i], &leaves[walks[i].slot]);
            *kept = walks[i];
            kept->place = (uint32_t)places[i];
            kept += !has_ended;
        }
    }
    return kept - b->walks;
}

/* The lanes run across trees and on into the next row, so that one of either fills them. */
static void walk_trees(const block *b, int64_t first, int64_t tree_count)
{
    const row_form form = b->all->form;
    const char *rows = form.has_keys ? b->keys : b->samples;
    const size_t row_bytes = b->row_bytes;
    int64_t count = 0;
    for (int64_t row = 0, row_count = b->rows; row < row_count; row++) {
        for (int64_t tree = 0; tree < tree_count; tree++) {
            b->walks[count++] = (walk){rows + (size_t)row * row_bytes, (uint32_t)(first + tree),
                                       (uint32_t)(tree * row_count + row)};
        }
    }
    for (int64_t steps = b->all->trees->usual_depth; count > 0; steps = LATER_STEPS) {
        if (form.is_double) {
            count = form.has_keys ? advance_walks(b, (row_form){true, true}, count, steps)
                                  : advance_walks(b, (row_form){true, false}, count, steps);
        } else {
            count = form.has_keys ? advance_walks(b, (row_form){false, true}, count, steps)
                                  : advance_walks(b, (row_form){false, false}, count, steps);
        }
    }
}

/* The inner loop has a fixed count, so that the compiler makes vectors of it. */
static void convert_floats(int32_t *restrict keys, const float *restrict x, int64_t count)
{
    int64_t done = 0;
    for (; done + LANES <= count; done += LANES) {
        for (int i = 0; i < LANES; i++) {
            keys[done + i] = float_key(x[done + i]);
        }
    }
    for (; done < count; done++) {
        keys[done] = float_key(x[done]);
    }
}

static void load_key_rows(const block *b)
{
    const int64_t count = b->rows * b->all->samples->shape[1];
    if (!b->all->form.is_double) {
        convert_floats(b->keys, (const float *)b->samples, count);
        return;
    }
    for (int64_t i = 0; i < count; i++) {
        ((int64_t *)b->keys)[i] = double_key(((const double *)b->samples)[i]);
    }
}

/* ---- Sweeps ---- */

/* The costs are roughly in cycles. */
bool forest_prefers_sweep(const forest *trees, const host_loops *loops, int64_t rows)
{
    const int64_t walks = rows * trees->tree_count * (3 * trees->usual_depth + 5);
    return trees->test_count * (SWEEP_VECTORS + 3) + 2 * loops->sweep_rows * trees->column_count <
           walks;
}

static void load_key_columns(const block *b)
{
    const uint32_t *features = b->all->trees->column_features;
    for (int64_t column = 0; column < b->all->trees->column_count; column++) {
        uint32_t *keys = (uint32_t *)b->keys + column * b->stride;
        const float *x = (const float *)b->samples + features[column];
        for (int64_t row = 0; row < b->rows; row++) {
            keys[row] = (uint32_t)float_key(x[row * (int64_t)(b->row_bytes / sizeof *x)]);
        }
        memset(keys + b->rows, 0, (size_t)(b->stride - b->rows) * sizeof *keys);
    }
}

static void sweep_trees(const block *b, int64_t first, int64_t tree_count)
{
    const forest *trees = b->all->trees;
    b->all->loops->sweep_trees(
        &(sweep_job){b->keys, trees->tests, trees->swept_trees + first, tree_count, b->leaves});
}

/* ---- Votes ---- */

/* For one target, with a vote at each leaf. */
static void add_lone_votes(const block *b, int64_t tree_count)
{
    const forest_vote *votes = b->all->trees->votes;
    for (int64_t row = 0; row < b->rows; row++) {
        double score = b->scores[row];
#pragma GCC unroll 4
        for (int64_t tree = 0; tree < tree_count; tree++) {
            score += votes[b->leaves[tree * b->stride + row]].weight;
        }
        b->scores[row] = score;
    }
}

/* A minimum or maximum is NaN until its first vote. */
SPECIALISED void combine_votes(const block *b, int64_t tree_count, forest_aggregate aggregate)
{
    const forest_vote *votes = b->all->trees->votes;
    for (int64_t tree = 0; tree < tree_count; tree++) {
        for (int64_t row = 0; row < b->rows; row++) {
            const forest_vote *vote = &votes[b->leaves[tree * b->stride + row]];
            do {
                double *score = &b->scores[row * b->all->targets + vote->target];
                const double weight = vote->weight;
                if (aggregate == AGGREGATE_SUM) {
                    *score += weight;
                } else if (!isnan(weight)) {
                    *score = aggregate == AGGREGATE_MINIMUM ? (*score < weight ? *score : weight)
                                                            : (*score > weight ? *score : weight);
                }
            } while (!vote++->is_last);
        }
    }
}

static void cast_votes(const block *b, int64_t tree_count)
{
    if (b->all->aggregate >= AGGREGATE_MINIMUM) {
        combine_votes(b, tree_count, b->all->aggregate);
    } else if (b->all->targets == 1 && b->all->trees->has_lone_votes) {
        add_lone_votes(b, tree_count);
    } else {
        combine_votes(b, tree_count, AGGREGATE_SUM);
    }
}

/* ---- Blocks ---- */

static scratch_layout lay_out_scratch(const scoring *s)
{
    const int64_t in_columns = s->may_sweep ? s->trees->column_count * s->loops->sweep_rows : 0;
    const int64_t in_rows = s->form.has_keys ? s->block_rows * s->samples->shape[1] : 0;
    scratch_layout at;
    at.leaves = memory_align((size_t)larger(in_columns, in_rows) * onr_type_size(s->samples->type));
    at.scores = at.leaves + memory_align((size_t)s->most_leaves * sizeof(uint32_t));
    at.walks = at.scores + (size_t)(s->block_rows * s->targets) * sizeof(double);
    at.end = memory_align(at.walks + (size_t)(s->most_leaves + LANES) * sizeof(walk));
    return at;
}

static void finish_scores(const block *b, void *results)
{
    const scoring *s = b->all;
    const int64_t count = b->rows * s->targets;
    for (int64_t i = 0; s->aggregate != AGGREGATE_SUM && i < count; i++) {
        if (s->aggregate == AGGREGATE_AVERAGE) {
            b->scores[i] /= (double)larger(s->trees->tree_count, 1);
        } else if (isnan(b->scores[i])) {
            b->scores[i] = 0;
        }
    }
    store_doubles(s->result->type, results, 1, count, b->scores);
}

static void score_block(void *argument, int64_t index, int worker)
{
    const scoring *s = argument;
    const int64_t first = index * s->block_rows;
    char *scratch = s->scratch + (size_t)worker * s->offsets.end;
    block b = {.all = s,
               .rows = smaller(s->block_rows, s->result->shape[0] - first),
               .samples = element_address(s->samples, first * s->samples->shape[1]),
               .row_bytes = (size_t)s->samples->shape[1] * onr_type_size(s->samples->type),
               .keys = scratch,
               .scores = (double *)(scratch + s->offsets.scores),
               .walks = (walk *)(scratch + s->offsets.walks),
               .leaves = (uint32_t *)(scratch + s->offsets.leaves)};
    const bool sweeps = s->may_sweep && forest_prefers_sweep(s->trees, s->loops, b.rows);
    b.stride = sweeps ? s->loops->sweep_rows : b.rows;
    if (sweeps) {
        load_key_columns(&b);
    } else if (s->form.has_keys) {
        load_key_rows(&b);
    }
    const double start = s->aggregate >= AGGREGATE_MINIMUM ? NAN : 0;
    for (int64_t i = 0; i < b.rows * s->targets; i++) {
        b.scores[i] = start;
    }
    const int64_t group = s->most_leaves / b.stride;
    for (int64_t tree = 0; tree < s->trees->tree_count; tree += group) {
        const int64_t count = smaller(group, s->trees->tree_count - tree);
        (sweeps ? sweep_trees : walk_trees)(&b, tree, count);
        cast_votes(&b, count);
    }
    finish_scores(&b, element_address(s->result, first * s->targets));
}

static void choose_blocks(scoring *s, int workers)
{
    const forest *trees = s->trees;
    const int64_t rows = s->result->shape[0];
    const int64_t tree_count = larger(trees->tree_count, 1);
    const int64_t share = larger(divide_up(rows, workers), LEAST_BLOCK_WALKS / tree_count);
    const int64_t most = smaller(smaller(rows, share), larger(BLOCK_ELEMENTS / s->targets, 1));
    s->may_sweep = trees->swept_trees &&
                   forest_prefers_sweep(trees, s->loops, smaller(most, s->loops->sweep_rows));
    if (s->may_sweep) {
        s->block_rows = smaller(most, s->loops->sweep_rows);
        s->most_leaves = GROUP_SWEPT_TREES * s->loops->sweep_rows;
        return;
    }
    const int64_t wanted =
        larger(trees->node_count / tree_count / NODES_FOR_A_ROW, LEAST_BLOCK_ROWS);
    const int64_t fitting = larger(BLOCK_ELEMENTS / larger(s->samples->shape[1], 1), LANES);
    const int64_t blocks = divide_up(most, smaller(smaller(wanted, fitting), MOST_BLOCK_ROWS));
    s->block_rows = divide_up(most, blocks);
    s->most_leaves = larger(GROUP_WALKS, s->block_rows);
}

onr_status forest_score(const host_call *job)
{
    const forest *trees = job->prepared;
    scoring s = {.trees = trees,
                 .loops = job->loops,
                 .aggregate = (forest_aggregate)job->integers[0],
                 .samples = &job->operands[FOREST_SAMPLES],
                 .result = job->result,
                 .targets = job->result->shape[1]};
    if (s.samples->shape[1] < trees->feature_count) {
        return fail(ONR_ERROR_ARGUMENT,
                    "the input has %" PRId64 " features, but a tree reads feature %" PRId64,
                    s.samples->shape[1], trees->feature_count - 1);
    }
    const int workers = pool_size(job->workers);
    s.form.is_double = s.samples->type == ONR_TYPE_FLOAT64;
    s.form.has_keys = s.samples->shape[1] * (s.form.is_double ? 4 : 1) / FEATURES_FOR_A_STEP <
                      trees->tree_count * trees->usual_depth;
    choose_blocks(&s, workers);
    s.offsets = lay_out_scratch(&s);
    s.scratch = host_allocate_aligned(job, (size_t)workers * s.offsets.end);
    if (!s.scratch) {
        return fail_memory();
    }
    pool_run(job->workers, divide_up(s.result->shape[0], s.block_rows), score_block, &s);
    return ONR_OK;
}
