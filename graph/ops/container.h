/* Sequences, maps and optionals, as a trace sees them: a node whose operands are the items, as
 * base/tensor/container.h has them. No other node takes one, and none is ever compiled. So its
 * items have derivatives as any tensors do. */
#ifndef GRAPH_OPS_CONTAINER_H
#define GRAPH_OPS_CONTAINER_H

#include "base/tensor/container.h"
#include "graph/graph.h"

/* How a container's operands hold its items. */
typedef enum container_form {
    FORM_ITEMS,       /* An operand for each. */
    FORM_ROWS,        /* See graph/ops/sequence.h. */
    FORM_RAGGED,      /* Likewise. */
    FORM_MAPS_OF_ROWS /* See ir_maps_of_rows(). */
} container_form;

value ir_container(graph *g, onr_type kind, int count, const value *items);
value ir_container_in_form(graph *g, onr_type kind, container_form form, int count,
                           const value *operands);

/* A sequence with a map for each row of a matrix, all with one vector of keys. Those two are its
 * operands, so that one trace serves any number of rows. */
value ir_maps_of_rows(value keys, value matrix);

enum {
    /* Each item of an expanded sequence is a node. */
    MOST_EXPANDED_ITEMS = 1 << 20
};

static inline bool is_container(value x)
{
    return x->is.op == OP_CONTAINER;
}

static inline container_form form_of(value container)
{
    return (container_form)container->is.integers[1];
}

static inline bool is_maps_of_rows(value x)
{
    return is_container(x) && form_of(x) == FORM_MAPS_OF_ROWS;
}

/* Fails the graph, and returns false, if x is a container. */
bool require_tensor(value x);

/* The count, specialised to its present value, or 0 with the graph failed if it is past that
 * limit. */
int expanded_item_count(graph *g, dim count);

#endif
