/* Sequences, maps and optionals, as a trace sees them: a node whose operands are the items, as
 * base/tensor/container.h has them. No other node takes one, and none is ever compiled. So its
 * items have derivatives as any tensors do. */
#ifndef GRAPH_OPS_CONTAINER_H
#define GRAPH_OPS_CONTAINER_H

#include "base/tensor/container.h"
#include "graph/graph.h"

value ir_container(graph *g, onr_type kind, int count, const value *items);

/* A sequence with a map for each row of a matrix, all with one vector of keys. Those two are its
 * operands, so that one trace serves any number of rows. */
value ir_maps_of_rows(value keys, value matrix);

/* A sequence of x[0], x[1] and so on. Its one operand is x, so its length may be a symbol. */
value ir_sequence_of_rows(value x);

/* The same container with an operand for each item, which for a sequence of rows fixes their count.
 * Any other value is returned as it is. */
value ir_expand_sequence(value x);

typedef enum container_form {
    FORM_ITEMS,
    FORM_ROWS,
    FORM_MAPS_OF_ROWS
} container_form;

enum {
    /* Each item of an expanded sequence is a node. */
    MOST_EXPANDED_ITEMS = 1 << 20
};

static inline bool is_container(value x)
{
    return x->is.op == OP_CONTAINER;
}

static inline bool is_sequence_of_rows(value x)
{
    return is_container(x) && x->is.integers[1] == FORM_ROWS;
}

static inline bool is_maps_of_rows(value x)
{
    return is_container(x) && x->is.integers[1] == FORM_MAPS_OF_ROWS;
}

/* Fails the graph, and returns false, if x is a container. */
bool require_tensor(value x);

/* The count, specialised to its present value, or 0 with the graph failed if it is past that
 * limit. */
int expanded_item_count(graph *g, dim count);

#endif
