/* Sequences, maps and optionals, as a trace sees them: a node whose operands are the items, as
 * base/container.h has them. No other node takes one, and none is ever compiled. So a container's
 * length is fixed in a trace, and its items have derivatives as any tensors do. */
#ifndef GRAPH_CONTAINER_H
#define GRAPH_CONTAINER_H

#include "base/container.h"
#include "graph/graph.h"

value ir_container(graph *g, onr_type kind, int count, const value *items);

/* A sequence with a map for each row of a matrix, all with one vector of keys. Those two are its
 * operands, so that one trace serves any number of rows. */
value ir_maps_of_rows(value keys, value matrix);

static inline bool is_container(value x)
{
    return x->is.op == OP_CONTAINER;
}

static inline bool is_maps_of_rows(value x)
{
    return is_container(x) && x->is.integers[1];
}

#endif
