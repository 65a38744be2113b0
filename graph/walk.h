/* Topological order: the nodes that some values depend on, in the order in which they were
 * built. */
#ifndef GRAPH_WALK_H
#define GRAPH_WALK_H

#include "graph/graph.h"

typedef ARRAY(value) value_list;

/* If memory runs out, these fail the values' graph. */
void value_list_append(value_list *list, value x);
void value_list_extend(value_list *list, const value *values, size_t count);

/* Whether a walk includes this node but stops before its operands. */
typedef bool walk_boundary(void *argument, value x);

/* Stops at the nodes before an id, to which the argument points. */
walk_boundary is_built_before;

/* `is_boundary` may be NULL. If the graph has failed, or memory runs out, which fails it, the list
 * is empty. The caller frees the list. */
value_list walk(graph *g, const value *outputs, size_t count, walk_boundary *is_boundary,
                void *argument);

/* The same into an empty list, without touching the graph. False if memory runs out. */
bool walk_from(const value *outputs, size_t count, walk_boundary *is_boundary, void *argument,
               value_list *found);

/* Sorts by id, which is a topological order. */
void value_list_sort(value_list *values);

/* Where a node is in a sorted list, or the count if it is not there. */
size_t walk_position(const value_list *order, value x);

/* The same among the first `end`, and fastest near there, as operands usually are. */
size_t walk_position_before(const value_list *order, size_t end, value x);

/* A zeroed array with an item for each of the graph's nodes, by id, for memory_free(). NULL if the
 * graph has failed, or fails now. */
void *allocate_per_node(graph *g, size_t item_size);

#endif
