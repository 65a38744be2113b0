/* Operator fusion: divides a computation into the groups that a back end lowers. */
#ifndef RUNTIME_COMPILE_FUSE_H
#define RUNTIME_COMPILE_FUSE_H

#include "graph/computation.h"
#include "runtime/backend.h"

/* For each node by id, the group that it is the result of or is kept by, or else NULL. The
 * groups are in `memory`, and the array is for memory_free(). NULL fails the graph. */
group **fuse(const computation *c, const value_list *order, const compiler *how, arena *memory);

#endif
