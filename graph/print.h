/* The IR as text. Nodes are numbered in the order of a walk, the same in each form. */
#ifndef GRAPH_PRINT_H
#define GRAPH_PRINT_H

#include "graph/computation.h"

/* A line for each node, then the outputs and the guards. `order` is the computation's walk. */
void print_computation(text *out, const computation *c, const value_list *order);

/* Graphviz statements, without the enclosing braces. `part` keeps their names apart from those of
 * other computations in the same drawing. */
void print_dot(text *out, const value_list *order, size_t part);

#endif
