/* Scores rows of features with a forest. A row's votes are combined in the order of the trees, by
 * one thread, so the scores do not depend on how the rows are shared out. */
#include <inttypes.h>
#include <math.h>

#include "base/arithmetic.h"
#include "base/tensor/types.h"
#include "onnx/ops/ml/forest.h"

enum {
    /* Walks that advance together, to hide the latency of their loads. */
    LANES = 8,
    /* A tree is walked for a block of rows while it is in the cache, and so are their features. */
    MOST_BLOCK_ROWS = 128,
    BLOCK_ELEMENTS = 1 << 15,
    /* Fewer do not pay for waking a thread. */
    LEAST_BLOCK_WALKS = 512
};

typedef struct scoring {
    const forest *trees;
    forest_aggregate aggregate;
    const onr_tensor *samples;
    const onr_tensor *result;
    int64_t block_rows;
    int64_t width;   /* Of a row of features in scratch memory. */
    int64_t targets; /* The same for a row of scores. */
    double *scratch; /* For each worker, a block of features and a block of scores. */
} scoring;

typedef struct walk {
    const double *features;
    double *scores;
    uint32_t place;
} walk;

static bool is_member(const double *members, size_t count, double x)
{
    while (count > 1) {
        size_t half = count / 2;
        members += members[half] <= x ? half : 0;
        count -= half;
    }
    return count > 0 && *members == x;
}

static inline uint32_t next_place(const forest *trees, const walk *w)
{
    const forest_node *at = &trees->nodes[w->place];
    const double x = w->features[at->feature];
    if (__builtin_expect(at->outcomes & WHEN_MEMBER, 0) && !isnan(x)) {
        return at->false_child +
               is_member(trees->members + at->members.first, at->members.count, x);
    }
    /* The index of the WHEN_ bit. */
    int outcome = (x >= at->threshold) + (x > at->threshold) + 3 * (x != x);
    return at->false_child + ((at->outcomes >> outcome) & 1);
}

/* A minimum or maximum is NaN until its first vote. */
static inline void cast_votes(const scoring *s, const walk *w)
{
    const forest_span span = s->trees->nodes[w->place].votes;
    const forest_vote *votes = s->trees->votes + span.first;
    for (uint32_t i = 0; i < span.count; i++) {
        double *score = &w->scores[votes[i].target];
        if (s->aggregate == AGGREGATE_MINIMUM) {
            *score = fmin(*score, votes[i].weight);
        } else if (s->aggregate == AGGREGATE_MAXIMUM) {
            *score = fmax(*score, votes[i].weight);
        } else {
            *score += votes[i].weight;
        }
    }
}

static inline void finish_walks(const scoring *s, walk *walks, int count)
{
    for (uint32_t moved = 1; moved;) {
        moved = 0;
        for (int i = 0; i < count; i++) {
            uint32_t next = next_place(s->trees, &walks[i]);
            moved |= next ^ walks[i].place;
            walks[i].place = next;
        }
    }
    for (int i = 0; i < count; i++) {
        cast_votes(s, &walks[i]);
    }
}

/* The lanes run across rows and on into the next tree, so that one row fills them too. */
static void walk_block(const scoring *s, int64_t rows, const double *features, double *scores)
{
    walk walks[LANES];
    int count = 0;
    for (uint32_t tree = 0; tree < s->trees->tree_count; tree++) {
        for (int64_t row = 0; row < rows; row++) {
            walks[count++] = (walk){features + row * s->width, scores + row * s->targets, tree};
            if (count == LANES) {
                finish_walks(s, walks, LANES);
                count = 0;
            }
        }
    }
    finish_walks(s, walks, count);
}

static void *row_of(const onr_tensor *matrix, int64_t row)
{
    return (char *)matrix->data + (size_t)(row * matrix->shape[1]) * onr_type_size(matrix->type);
}

static void score_block(void *argument, int64_t block, int worker)
{
    const scoring *s = argument;
    const int64_t first = block * s->block_rows;
    const int64_t rows = smaller(s->block_rows, s->result->shape[0] - first);
    const int64_t count = rows * s->targets;
    const bool is_extreme = s->aggregate >= AGGREGATE_MINIMUM;
    double *features = s->scratch + worker * s->block_rows * (s->width + s->targets);
    double *scores = features + s->block_rows * s->width;
    for (int64_t row = 0; row < rows; row++) {
        features[row * s->width] = 0;
        load_doubles(s->samples->type, row_of(s->samples, first + row), 1, s->trees->feature_count,
                     features + row * s->width);
    }
    for (int64_t i = 0; i < count; i++) {
        scores[i] = is_extreme ? NAN : 0;
    }
    walk_block(s, rows, features, scores);
    for (int64_t i = 0; i < count; i++) {
        if (is_extreme && isnan(scores[i])) {
            scores[i] = 0;
        } else if (s->aggregate == AGGREGATE_AVERAGE) {
            scores[i] /= (double)larger(s->trees->tree_count, 1);
        }
    }
    store_doubles(s->result->type, row_of(s->result, first), 1, count, scores);
}

static int64_t choose_block_rows(const scoring *s, int workers)
{
    int64_t share = divide_up(s->result->shape[0], workers);
    int64_t worthwhile = LEAST_BLOCK_WALKS / larger(s->trees->tree_count, 1);
    int64_t most = smaller(MOST_BLOCK_ROWS, BLOCK_ELEMENTS / (s->width + s->targets));
    return larger(1, smaller(larger(share, worthwhile), most));
}

onr_status forest_score(const host_call *job)
{
    const forest *trees = job->prepared;
    scoring s = {.trees = trees,
                 .aggregate = (forest_aggregate)job->integers[0],
                 .samples = &job->operands[FOREST_SAMPLES],
                 .result = job->result,
                 /* Even a leaf reads the first feature. */
                 .width = larger(trees->feature_count, 1),
                 .targets = job->result->shape[1]};
    if (s.samples->shape[1] < trees->feature_count) {
        return fail(ONR_ERROR_ARGUMENT,
                    "the input has %" PRId64 " features, but a tree reads feature %" PRId64,
                    s.samples->shape[1], trees->feature_count - 1);
    }
    const int workers = pool_size(job->workers);
    s.block_rows = choose_block_rows(&s, workers);
    s.scratch = host_allocate(job, (size_t)(workers * s.block_rows * (s.width + s.targets)),
                              sizeof(double));
    if (!s.scratch) {
        return fail_memory();
    }
    pool_run(job->workers, divide_up(s.result->shape[0], s.block_rows), score_block, &s);
    return ONR_OK;
}
