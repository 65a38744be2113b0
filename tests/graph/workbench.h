/* A graph to build in, for tests. One exists at a time, and opening the next frees it. */
#ifndef TESTS_GRAPH_WORKBENCH_H
#define TESTS_GRAPH_WORKBENCH_H

#include "graph/build.h"
#include "tests/harness.h"

graph *workbench_open(void);

dim size_symbol(graph *g, const char *name, int64_t present);

/* The next input, of float32. */
value input_of_dims(graph *g, int rank, const dim *sizes);
value input_of_sizes(graph *g, int rank, const int64_t *sizes);

#define INPUT(g, ...) \
    input_of_sizes(g, COUNT_OF(((int64_t[]){__VA_ARGS__})), (int64_t[]){__VA_ARGS__})
#define SYMBOLIC_INPUT(g, ...) \
    input_of_dims(g, COUNT_OF(((dim[]){__VA_ARGS__})), (dim[]){__VA_ARGS__})

/* A float32 tensor of smooth, distinct values, for the caller to release. */
onr_tensor *patterned_tensor(int rank, const int64_t *sizes, double phase);

/* The same as a constant. */
value patterned_weight(graph *g, int rank, const int64_t *sizes, double phase);

#endif
