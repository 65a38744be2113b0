/* Interning of dims, for the files that implement graph/dims/dim.h. */
#ifndef GRAPH_DIMS_TABLE_H
#define GRAPH_DIMS_TABLE_H

#include "graph/dims/dim.h"

/* The dim with this kind, number and terms, which must be in canonical form already. */
dim dim_intern(dim_table *dims, dim_kind kind, int64_t number, int term_count,
               const dim_term *terms);

/* Fails the table, and returns the dim 1. */
dim dim_fail_overflow(dim_table *dims);

/* Bounds on number + the sum of the terms. */
void dim_bound_sum(int64_t number, int term_count, const dim_term *terms, int64_t *lowest,
                   int64_t *highest);

/* Bounds on a - b, after their common terms cancel. */
void dim_bound_difference(dim a, dim b, int64_t *lowest, int64_t *highest);

/* Records a guard that holds for the present values. */
void dim_add_guard(guard_kind kind, dim left, dim right);

#endif
