/* Detects norms, distances and standard deviations, which exporters write as a root of a sum of
 * squares.
 *
 * At zero the chain rule gives such a root the derivative infinity times zero. The operator that it
 * was exported from has the subgradient 0 there, so the derivative rules need to tell it from any
 * other root. */
#ifndef GRAPH_AUTODIFF_NORM_SUBGRADIENT_H
#define GRAPH_AUTODIFF_NORM_SUBGRADIENT_H

#include "graph/graph.h"

/* Whether x is made by summing and scaling squares, higher powers, absolute values, and values that
 * are clamped at zero. A variable never is, whatever it was computed from. */
bool is_magnitude(value x);

#endif
