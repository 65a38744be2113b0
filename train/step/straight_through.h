/* The straight-through estimator, by which gradients cross 8-bit quantization. Integers have no
 * derivatives, so what is computed from a quantized tensor is computed again in floats. The
 * rounding keeps its value and has the derivative 1, or 0 where it saturates. */
#ifndef TRAIN_STEP_STRAIGHT_THROUGH_H
#define TRAIN_STEP_STRAIGHT_THROUGH_H

#include "graph/graph.h"

/* Replaces each value. The request's inputs from `first_weight` on are what trains, and whatever
 * does not depend on them stays in integers. Errors stick to the graph. */
void pass_straight_through(size_t first_weight, size_t count, value *values);

#endif
