/* Composites of matrices in float32 or float64. The caller checks the types and shapes. */
#ifndef GRAPH_COMPOSITES_LINEAR_ALGEBRA_H
#define GRAPH_COMPOSITES_LINEAR_ALGEBRA_H

#include "graph/graph.h"

/* Of [matrices, n, n], as [matrices]. n is at least 1. */
value ir_determinant(value x);

/* Of the same. A singular matrix gives infinities and NaN. */
value ir_inverse(value x);

/* The squared Euclidean distance from each row of x [m, k] to each of y [n, k], as [m, n]. */
value ir_squared_distances(value x, value y);

#endif
