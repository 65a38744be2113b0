/* Recomputation, or activation checkpointing. The backward pass reads copies of the forward pass's
 * nodes, so that the originals need not be kept until then. A copy is built when it is first
 * needed, on barriers over the nodes that are kept. Nodes run in the order in which they are built,
 * so that is when it is computed too. */
#ifndef GRAPH_AUTODIFF_RECOMPUTATION_H
#define GRAPH_AUTODIFF_RECOMPUTATION_H

#include "graph/autodiff/autodiff.h"

typedef struct recomputation recomputation;

/* `order` is a sorted walk, which is borrowed. `is_active` says of each of its nodes whether it
 * depends on a variable. NULL if the graph has failed. */
recomputation *recomputation_plan(const value_list *order, const bool *is_active,
                                  recomputed_nodes wanted);
void recomputation_free(recomputation *r);

/* The node at this position, as its VJP is to see it. */
value recomputation_node(recomputation *r, size_t position);

#endif
