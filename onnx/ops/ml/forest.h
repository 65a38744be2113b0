/* Ensembles of decision trees, laid out for traversal.
 *
 *     trees.c          the operators, which pass their lists to a host call
 *     forest_read.c    checks those lists, and links their nodes
 *     forest_layout.c  makes a forest of the linked nodes
 *     forest_walk.c    scores rows of features
 */
#ifndef ONNX_OPS_ML_FOREST_H
#define ONNX_OPS_ML_FOREST_H

#include <string.h>

#include "graph/ops/host/call.h"

/* ---- The host call ---- */

/* Its operands: the samples as a matrix of float32 or float64, and then vectors, whose lengths the
 * caller has checked. Identifiers and flags are int64. The result has a column for each target. */
enum {
    FOREST_SAMPLES,
    /* For each node. */
    FOREST_FEATURES,
    FOREST_THRESHOLDS,
    FOREST_MODES,        /* Their names before version 5, and then their numbers. */
    FOREST_MISSING_TRUE, /* May be empty. */
    FOREST_TRUE_CHILDREN,
    FOREST_FALSE_CHILDREN,
    /* For each vote. */
    FOREST_TARGETS,
    FOREST_WEIGHTS,
    FOREST_SHARED_OPERANDS
};

/* What follows those before version 5, where a tree's id and a node's id name a node. */
enum {
    FOREST_TREE_IDS = FOREST_SHARED_OPERANDS,
    FOREST_NODE_IDS,
    FOREST_VOTE_TREE_IDS,
    FOREST_VOTE_NODE_IDS,
    FOREST_NAMED_OPERANDS
};

/* And in TreeEnsemble, where a position names a node, and each leaf is one vote. */
enum {
    FOREST_TRUE_IS_LEAF = FOREST_SHARED_OPERANDS,
    FOREST_FALSE_IS_LEAF,
    FOREST_ROOTS,
    FOREST_MEMBERS,
    FOREST_NUMBERED_OPERANDS
};

/* Both are numbered as in TreeEnsemble, which has no mode for a leaf. */
typedef enum forest_mode {
    MODE_LESS_OR_EQUAL,
    MODE_LESS,
    MODE_GREATER_OR_EQUAL,
    MODE_GREATER,
    MODE_EQUAL,
    MODE_UNEQUAL,
    MODE_MEMBER,
    MODE_LEAF
} forest_mode;

/* The call's one integer. */
typedef enum forest_aggregate {
    AGGREGATE_AVERAGE,
    AGGREGATE_SUM,
    AGGREGATE_MINIMUM,
    AGGREGATE_MAXIMUM,
    AGGREGATE_COUNT
} forest_aggregate;

onr_status forest_read_named(const host_call *job, void **prepared);
onr_status forest_read_numbered(const host_call *job, void **prepared);
void forest_free(void *prepared);
onr_status forest_score(const host_call *job);

/* ---- Linked nodes, as a model describes them. They may be shared, but form no cycle. ---- */

typedef struct forest_span {
    uint32_t first;
    uint32_t count;
} forest_span;

typedef struct forest_vote {
    double weight;
    uint32_t target;
    bool is_last; /* Of its leaf, once it is laid out. */
} forest_vote;

typedef struct linked_node {
    union {
        double threshold;
        forest_span members; /* Sorted. */
        forest_span votes;
    };
    uint32_t feature;
    uint32_t children[2]; /* The false one, and the true one. */
    uint32_t parent_count;
    forest_mode mode;
    bool is_branch;
    bool is_true_if_missing;
} linked_node;

typedef struct linked_forest {
    arena memory;
    int64_t node_count;
    int64_t tree_count;
    linked_node *nodes;
    uint32_t *order; /* Of the nodes, with parents before their children. */
    uint32_t *roots;
    forest_vote *votes;
    double *members;
} linked_forest;

/* ---- The layout ----
 *
 * A feature's key is an integer that is ordered as the feature is, with NaN beyond the infinities.
 * Every mode then comes down to one test with no branch, key - low < width in unsigned arithmetic,
 * which leads to the second child. NaN always fails it. A mode with several ranges of keys, such as
 * set membership, becomes a search tree of such tests. */

static inline int32_t float_key(float x)
{
    int32_t bits = 0;
    memcpy(&bits, &x, sizeof bits);
    return bits < 0 ? bits ^ INT32_MAX : bits;
}

static inline int64_t double_key(double x)
{
    int64_t bits = 0;
    memcpy(&bits, &x, sizeof bits);
    return bits < 0 ? bits ^ INT64_MAX : bits;
}

/* A leaf has no width and is its own first child, so a walk stays there. It goes by the position of
 * its first vote, which is its `low`. */
#define FOREST_NODE(key)                                      \
    struct {                                                  \
        uint32_t feature;                                     \
        uint32_t child; /* The second child is next to it. */ \
        key low;                                              \
        key width;                                            \
    }

typedef FOREST_NODE(uint32_t) float_node;
typedef FOREST_NODE(uint64_t) double_node;

typedef struct forest {
    arena memory;
    int64_t tree_count;
    int64_t feature_count; /* One past the highest that a branch reads. */
    int64_t node_count;
    void *nodes;         /* Of the samples' type. The roots come first. */
    int64_t usual_depth; /* Most walks should have ended after this many steps. */
    bool has_deeper_leaves;
    forest_vote *votes;  /* Each leaf has at least one. */
    bool has_lone_votes; /* None has more. */

    /* The same trees for sweeps, or NULL if they do not suit them. */
    sweep_tree *swept_trees;
    sweep_test *tests;
    int64_t test_count;
    uint32_t *column_features;
    int64_t column_count;
} forest;

/* It takes its own work space from the linked forest's arena. */
onr_status forest_lay_out(const host_call *job, linked_forest *linked, forest *made);

/* Whether this many rows, which fit one sweep, are found sooner so than by walks. */
bool forest_prefers_sweep(const forest *trees, const host_loops *loops, int64_t rows);

#endif
