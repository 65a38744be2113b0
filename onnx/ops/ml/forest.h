/* Ensembles of decision trees, laid out for traversal.
 *
 *     trees.c        the operators, which pass their lists to a host call
 *     forest_read.c  checks those lists, and makes a forest of them
 *     forest_walk.c  scores rows of features
 */
#ifndef ONNX_OPS_ML_FOREST_H
#define ONNX_OPS_ML_FOREST_H

#include "graph/ops/host/call.h"

/* ---- The host call ---- */

/* Its operands: the samples as a matrix, and then vectors, whose lengths the caller has checked.
 * Identifiers and flags are int64. The result has a column for each target. */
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

/* ---- The layout ---- */

/* How a feature compares with a threshold. A node has a bit for each outcome that leads to its true
 * child, so that every mode takes the same instructions, with no branch. */
enum {
    WHEN_LESS = 1 << 0,
    WHEN_EQUAL = 1 << 1,
    WHEN_GREATER = 1 << 2,
    WHEN_MISSING = 1 << 3,
    WHEN_MEMBER = 1 << 4,
    FEATURE_BITS = 27
};

typedef struct forest_span {
    uint32_t first;
    uint32_t count;
} forest_span;

/* Sixteen bytes. A leaf has no outcomes and is its own false child, so a walk stays there. */
typedef struct forest_node {
    union {
        double threshold;
        forest_span members; /* Sorted. */
        forest_span votes;
    };
    uint32_t outcomes : 32 - FEATURE_BITS;
    uint32_t feature : FEATURE_BITS;
    uint32_t false_child; /* The true child is next to it. */
} forest_node;

typedef struct forest_vote {
    int64_t target;
    double weight;
} forest_vote;

typedef struct forest {
    arena memory;
    int64_t tree_count;
    int64_t feature_count; /* One past the highest that a branch reads. */
    forest_node *nodes;    /* The roots come first. */
    forest_vote *votes;
    double *members;
} forest;

#endif
