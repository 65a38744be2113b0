/* The groups of equal rows of a matrix, of any element type. As in NumPy, NaNs are equal and
 * come last. */
#ifndef GRAPH_OPS_HOST_UNIQUE_H
#define GRAPH_OPS_HOST_UNIQUE_H

#include "graph/graph.h"

typedef enum group_list {
    GROUP_FIRST_ROWS, /* For each group. */
    GROUP_SIZES,      /* For each group. */
    GROUP_OF_EACH_ROW,
    GROUP_LIST_COUNT
} group_list;

/* An int64 vector: the count of groups, and then the lists, each with room for every row. Groups
 * are in the order of their elements if sorted, and otherwise in that of their first rows. */
value ir_group_rows(value rows, bool is_sorted);

/* One list of that vector, given the count that it starts with. */
value ir_group_list(value groups, group_list which, dim row_count, dim group_count);

#endif
