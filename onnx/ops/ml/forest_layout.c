/* Lays linked nodes out for walks and, if the trees are small, for sweeps. Both take memory in
 * proportion to the model's lists, however the nodes are shared. */
#include <math.h>

#include "base/arithmetic.h"
#include "onnx/ops/ml/forest.h"

enum {
    /* Each takes a row of scratch memory for every thread. */
    MOST_COLUMNS = 2048
};

/* The keys from `low` up to, but not including, `end`. */
typedef struct key_range {
    int64_t low;
    int64_t end;
} key_range;

/* What is worked out for each linked node. */
typedef struct node_facts {
    double_node head;   /* Its own place, or a search tree's root, in the wider form. */
    forest_span ranges; /* Sorted. A branch has at least one. */
    uint32_t position;  /* As a sweep knows it: the leaf that it leads to if no test holds. */
    uint32_t height;
    float mean_depth; /* If each test were the toss of a coin. */
    bool is_swept;
} node_facts;

typedef struct layout {
    const host_call *job;
    linked_forest *linked;
    forest *made;
    bool is_double;
    node_facts *facts;
    key_range *ranges;
    uint32_t range_count;
} layout;

/* NaN is in no range, so the ranges lead to the child that a missing value does not go to. */
static uint32_t child_of(const linked_node *branch, bool is_in_range)
{
    return branch->children[is_in_range != branch->is_true_if_missing];
}

/* ---- Ranges of keys ---- */

static int64_t key_of(const layout *l, double x)
{
    return l->is_double ? double_key(x) : float_key((float)x);
}

/* Both zeros equal zero. For a number that the samples' type cannot hold, the range is empty, but
 * still parts the lesser keys from the greater. */
static key_range keys_equal_to(const layout *l, double x)
{
    const double nearest = l->is_double ? x : (float)x;
    const int64_t low = key_of(l, nearest == 0 ? -0.0 : nearest);
    const int64_t end = key_of(l, nearest == 0 ? 0.0 : nearest) + 1;
    return (key_range){nearest >= x ? low : end, nearest > x ? low : end};
}

static void add_range(layout *l, int64_t low, int64_t end)
{
    if (low < end) {
        l->ranges[l->range_count++] = (key_range){low, end};
    }
}

/* The keys for which a comparison holds, except that MODE_UNEQUAL gets those of MODE_EQUAL. */
static key_range keys_compared(const layout *l, forest_mode mode, double threshold, key_range all)
{
    if (isnan(threshold)) {
        return (key_range){all.low, all.low};
    }
    const key_range equal = keys_equal_to(l, threshold);
    switch (mode) {
    case MODE_LESS_OR_EQUAL:
        return (key_range){all.low, equal.end};
    case MODE_LESS:
        return (key_range){all.low, equal.low};
    case MODE_GREATER_OR_EQUAL:
        return (key_range){equal.low, all.end};
    case MODE_GREATER:
        return (key_range){equal.end, all.end};
    default:
        return equal;
    }
}

static forest_span list_ranges(layout *l, const linked_node *branch)
{
    const key_range all = {key_of(l, -INFINITY), key_of(l, INFINITY) + 1};
    const bool is_set = branch->mode == MODE_MEMBER;
    const bool takes_gaps = branch->is_true_if_missing != (branch->mode == MODE_UNEQUAL);
    const double *numbers =
        is_set ? l->linked->members + branch->members.first : &branch->threshold;
    const uint32_t first = l->range_count;
    int64_t covered = all.low;
    for (uint32_t i = 0; i < (is_set ? branch->members.count : 1); i++) {
        const key_range next = keys_compared(l, branch->mode, numbers[i], all);
        add_range(l, takes_gaps ? covered : next.low, takes_gaps ? next.low : next.end);
        covered = next.end;
    }
    if (takes_gaps) {
        add_range(l, covered, all.end);
    }
    if (l->range_count == first) {
        l->ranges[l->range_count++] = (key_range){0};
    }
    return (forest_span){first, l->range_count - first};
}

/* ---- Leaves ---- */

/* The vote that changes no score. */
static double neutral_weight(const layout *l)
{
    return l->job->integers[0] >= AGGREGATE_MINIMUM ? NAN : 0;
}

/* A classifier's leaf often lists every class, with zeros for all but one. This drops those. */
static void drop_neutral_votes(const layout *l, forest_span *span)
{
    forest_vote *votes = l->linked->votes + span->first;
    uint32_t count = 0;
    for (uint32_t i = 0; i < span->count; i++) {
        votes[count] = votes[i];
        count += votes[i].weight != neutral_weight(l);
    }
    span->count = count;
}

static onr_status place_votes(const layout *l)
{
    uint32_t count = 0;
    l->made->has_lone_votes = true;
    for (int64_t i = 0; i < l->linked->node_count; i++) {
        linked_node *n = &l->linked->nodes[i];
        if (!n->is_branch) {
            drop_neutral_votes(l, &n->votes);
            l->facts[i].head.low = l->facts[i].position = count;
            l->made->has_lone_votes &= n->votes.count <= 1;
            count += (uint32_t)larger(n->votes.count, 1);
        }
    }
    l->made->votes = arena_allocate(&l->made->memory, count, sizeof(forest_vote));
    for (int64_t i = 0; l->made->votes && i < l->linked->node_count; i++) {
        const linked_node *n = &l->linked->nodes[i];
        if (!n->is_branch) {
            forest_vote *votes = l->made->votes + l->facts[i].position;
            votes->weight = neutral_weight(l);
            memcpy(votes, l->linked->votes + n->votes.first, n->votes.count * sizeof *votes);
            votes[larger(n->votes.count, 1) - 1].is_last = true;
        }
    }
    return l->made->votes ? ONR_OK : fail_memory();
}

/* ---- For walks ---- */

static void store_node(const layout *l, uint32_t place, double_node n, bool is_leaf)
{
    n.child = is_leaf ? place : n.child;
    if (l->is_double) {
        ((double_node *)l->made->nodes)[place] = n;
    } else {
        ((float_node *)l->made->nodes)[place] =
            (float_node){n.feature, n.child, (uint32_t)n.low, (uint32_t)n.width};
    }
}

/* A node with several parents is copied to each, but the copies lead to the same places. */
static void place_node(const layout *l, uint32_t place, uint32_t position)
{
    store_node(l, place, l->facts[position].head, !l->linked->nodes[position].is_branch);
}

/* A search tree has 2 * count - 1 tests, and each has two places for its children. */
static uint32_t places_below(uint32_t range_count)
{
    return 4 * range_count - 2;
}

/* Fills the places from `first` on with a search among some of a branch's ranges, and returns the
 * test that leads to them. */
static double_node place_search(const layout *l, const linked_node *branch, forest_span ranges,
                                uint32_t first)
{
    const forest_span lower = {ranges.first, ranges.count / 2};
    const forest_span upper = {ranges.first + lower.count, ranges.count - lower.count};
    if (ranges.count == 1) {
        place_node(l, first, child_of(branch, false));
        place_node(l, first + 1, child_of(branch, true));
    } else {
        const uint32_t next = first + 2 + places_below(lower.count);
        store_node(l, first, place_search(l, branch, lower, first + 2), false);
        store_node(l, first + 1, place_search(l, branch, upper, next), false);
    }
    const uint64_t low = (uint64_t)l->ranges[upper.first].low;
    const uint64_t end = (uint64_t)l->ranges[upper.first + upper.count - 1].end;
    return (double_node){branch->feature, first, low, end - low};
}

static void place_branch(const layout *l, uint32_t position)
{
    const linked_node *branch = &l->linked->nodes[position];
    const node_facts *first = &l->facts[child_of(branch, false)];
    const node_facts *second = &l->facts[child_of(branch, true)];
    node_facts *own = &l->facts[position];
    uint32_t steps = 1;
    for (uint32_t left = own->ranges.count - 1; left > 0; left /= 2) {
        steps++;
    }
    own->head = place_search(l, branch, own->ranges, own->head.child);
    own->position = first->position;
    own->height = steps + (uint32_t)larger(first->height, second->height);
    own->mean_depth = (float)steps + (first->mean_depth + second->mean_depth) / 2;
}

/* Real rows favour the larger side of a branch, and so go deeper than a coin would. */
static void place_roots(const layout *l)
{
    int64_t height = 0;
    double depths = 0;
    for (uint32_t tree = 0; tree < l->made->tree_count; tree++) {
        const uint32_t root = l->linked->roots[tree];
        place_node(l, tree, root);
        height = larger(height, l->facts[root].height);
        depths += l->facts[root].mean_depth;
    }
    const double mean_depth = depths / (double)larger(l->made->tree_count, 1);
    l->made->usual_depth = smaller(height, (int64_t)ceil(1.5 * mean_depth));
    l->made->has_deeper_leaves = height > l->made->usual_depth;
}

/* Places follow the model's own order, which keeps a subtree together. */
static onr_status place_nodes(layout *l)
{
    forest *made = l->made;
    made->node_count = made->tree_count;
    for (int64_t i = 0; i < l->linked->node_count; i++) {
        const linked_node *n = &l->linked->nodes[i];
        if (n->is_branch) {
            l->facts[i].ranges = list_ranges(l, n);
            l->facts[i].head.child = (uint32_t)made->node_count;
            made->node_count += places_below(l->facts[i].ranges.count);
            made->feature_count = larger(made->feature_count, n->feature + 1);
        }
    }
    made->nodes = arena_allocate(&made->memory, (size_t)made->node_count,
                                 l->is_double ? sizeof(double_node) : sizeof(float_node));
    if (!made->nodes) {
        return fail_memory();
    }
    for (int64_t i = l->linked->node_count - 1; i >= 0; i--) {
        if (l->linked->nodes[l->linked->order[i]].is_branch) {
            place_branch(l, l->linked->order[i]);
        }
    }
    place_roots(l);
    return ONR_OK;
}

/* ---- For sweeps ---- */

/* Of features in rising order. */
static int64_t count_below(const uint32_t *features, int64_t count, uint32_t feature)
{
    int64_t low = 0;
    while (low < count) {
        const int64_t middle = (low + count) / 2;
        if (features[middle] < feature) {
            low = middle + 1;
        } else {
            count = middle;
        }
    }
    return low;
}

/* Gives each feature that a branch reads a column. False if there are too many. */
static bool list_columns(const layout *l, uint32_t *features)
{
    int64_t count = 0;
    for (int64_t i = 0; i < l->linked->node_count; i++) {
        const linked_node *n = &l->linked->nodes[i];
        const int64_t column = n->is_branch ? count_below(features, count, n->feature) : 0;
        if (!n->is_branch || (column < count && features[column] == n->feature)) {
            continue;
        }
        if (count == MOST_COLUMNS) {
            return false;
        }
        memmove(features + column + 1, features + column,
                (size_t)(count++ - column) * sizeof *features);
        features[column] = n->feature;
    }
    l->made->column_count = count;
    return true;
}

/* The sweep compares signed numbers, as every instruction set can, so the top bits are flipped. */
static sweep_test *list_tests(const layout *l, uint32_t position, sweep_test *tests)
{
    const linked_node *branch = &l->linked->nodes[position];
    const node_facts *own = &l->facts[position];
    const int64_t column =
        count_below(l->made->column_features, l->made->column_count, branch->feature);
    for (uint32_t i = 0; i < own->ranges.count; i++) {
        const key_range range = l->ranges[own->ranges.first + i];
        *tests++ = (sweep_test){.keys = (uint32_t)(column * l->job->loops->sweep_rows),
                                .low = (uint32_t)(range.low + INT32_MIN),
                                .bound = (int32_t)(range.end - range.low + INT32_MIN),
                                .from = own->position,
                                .to = l->facts[child_of(branch, true)].position};
    }
    return tests;
}

/* The order of the nodes has served its purpose, and its room holds the queue. */
static bool enqueue(const layout *l, uint32_t position, int64_t *count)
{
    if (l->facts[position].is_swept) {
        return false;
    }
    l->facts[position].is_swept = true;
    l->linked->order[(*count)++] = position;
    return true;
}

/* Returns the end of the tests, or NULL if a node is shared: a position would then not say where a
 * row is. */
static sweep_test *list_tree(const layout *l, uint32_t root, sweep_test *tests)
{
    const uint32_t *queue = l->linked->order;
    int64_t count = 0;
    if (!enqueue(l, root, &count)) {
        return NULL;
    }
    for (int64_t i = 0; i < count; i++) {
        const linked_node *n = &l->linked->nodes[queue[i]];
        if (!n->is_branch) {
            continue;
        }
        if (!enqueue(l, n->children[0], &count) || !enqueue(l, n->children[1], &count)) {
            return NULL;
        }
        tests = list_tests(l, queue[i], tests);
    }
    return tests;
}

static onr_status prepare_sweeps(const layout *l)
{
    forest *made = l->made;
    const host_loops *loops = l->job->loops;
    uint32_t features[MOST_COLUMNS];
    made->test_count = l->range_count;
    if (!loops || l->is_double || !forest_prefers_sweep(made, loops, loops->sweep_rows) ||
        !list_columns(l, features) || !forest_prefers_sweep(made, loops, loops->sweep_rows)) {
        return ONR_OK;
    }
    sweep_tree *trees = arena_allocate(&made->memory, (size_t)made->tree_count, sizeof *trees);
    made->tests = arena_allocate(&made->memory, l->range_count, sizeof *made->tests);
    made->column_features =
        arena_copy(&made->memory, features, (size_t)made->column_count, sizeof *features);
    if (!trees || !made->tests || !made->column_features) {
        return fail_memory();
    }
    sweep_test *next = made->tests;
    for (int64_t tree = 0; tree < made->tree_count; tree++) {
        const uint32_t root = l->linked->roots[tree];
        sweep_test *end = list_tree(l, root, next);
        if (!end) {
            return ONR_OK;
        }
        trees[tree] = (sweep_tree){l->facts[root].position, (uint32_t)(next - made->tests),
                                   (uint32_t)(end - next)};
        next = end;
    }
    made->swept_trees = trees;
    return ONR_OK;
}

onr_status forest_lay_out(const host_call *job, linked_forest *linked, forest *made)
{
    /* A comparison has at most two ranges, and a set one more than its members. */
    size_t most_ranges = 0;
    for (int64_t i = 0; i < linked->node_count; i++) {
        const linked_node *n = &linked->nodes[i];
        most_ranges += n->is_branch ? 1 + (n->mode == MODE_MEMBER ? n->members.count : 1) : 0;
    }
    layout l = {.job = job,
                .linked = linked,
                .made = made,
                .is_double = job->operands[FOREST_SAMPLES].type == ONR_TYPE_FLOAT64,
                .facts =
                    arena_allocate(&linked->memory, (size_t)linked->node_count, sizeof *l.facts),
                .ranges = arena_allocate(&linked->memory, most_ranges, sizeof *l.ranges)};
    made->tree_count = linked->tree_count;
    onr_status status = l.facts && l.ranges ? place_votes(&l) : fail_memory();
    if (status == ONR_OK) {
        status = place_nodes(&l);
    }
    return status == ONR_OK ? prepare_sweeps(&l) : status;
}
