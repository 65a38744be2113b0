/* The SIMD inner loops that a back end may lend to host functions, which cannot include kernels/.
 * They follow the rules of kernels/simd.h. */
#ifndef GRAPH_OPS_HOST_LOOPS_H
#define GRAPH_OPS_HOST_LOOPS_H

#include <stdint.h>

/* A sweep takes many rows through a decision tree with no gather: it applies every test of the
 * tree, parents first, to a vector of rows. A row's position is the leaf that it would reach if no
 * further test held, and it moves if it is at `from` and (int32_t)(key - low) < bound. */
typedef struct sweep_test {
    uint32_t keys; /* Where its column starts among the keys. */
    uint32_t low;
    int32_t bound;
    uint32_t from;
    uint32_t to;
} sweep_test;

typedef struct sweep_tree {
    uint32_t start; /* Every row's first position. */
    uint32_t first_test;
    uint32_t test_count;
} sweep_tree;

typedef struct sweep_job {
    const uint32_t *keys; /* As [column][sweep_rows]. */
    const sweep_test *tests;
    const sweep_tree *trees;
    int64_t tree_count;
    uint32_t *leaves; /* The result, as [tree][sweep_rows]. */
} sweep_job;

enum {
    SWEEP_VECTORS = 8
};

typedef struct host_loops {
    int64_t sweep_rows; /* They fill SWEEP_VECTORS vectors. */
    void (*sweep_trees)(const sweep_job *job);
} host_loops;

#endif
