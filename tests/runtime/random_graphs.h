/* Seeded random graphs, for any back end. */
#ifndef TESTS_RUNTIME_RANDOM_GRAPHS_H
#define TESTS_RUNTIME_RANDOM_GRAPHS_H

#include "runtime/backend.h"

/* Runs each at many sizes through one cache, against the reference kernels with no passes.
 * $ONNXRUN_RANDOM_GRAPHS replaces the count. */
void check_random_graphs(const backend *tested, uint64_t usual_count);

#endif
