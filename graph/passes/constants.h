/* For passes whose rewrite depends on what a constant holds. */
#ifndef GRAPH_PASSES_CONSTANTS_H
#define GRAPH_PASSES_CONSTANTS_H

#include "graph/graph.h"

/* The tensor of x, if x is a constant or a reshape of one. Otherwise NULL. */
const onr_tensor *constant_behind(value x);

/* Whether x has such a tensor, all of whose elements pass. It reads a deferred one from its file.
 */
bool constant_passes(value x, bool (*test)(double element, int64_t index));

#endif
