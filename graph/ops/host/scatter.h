/* Scatters that combine strings or complex numbers, which no kernel does. Strings are added by
 * joining them, and are ordered by their bytes. */
#ifndef GRAPH_OPS_HOST_SCATTER_H
#define GRAPH_OPS_HOST_SCATTER_H

#include "graph/graph.h"

/* As ir_scatter() from axis 0, for any `op` but OP_SCATTER_REPLACE. The updates must have exactly
 * the shape that the indices would gather. */
value ir_host_scatter(opcode op, value x, value updates, int count, const value *indices);

#endif
