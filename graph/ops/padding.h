/* Shifts, triangles, and padding with a tensor's own elements. */
#ifndef GRAPH_OPS_PADDING_H
#define GRAPH_OPS_PADDING_H

#include "graph/graph.h"

/* As in NumPy. */
typedef enum pad_mode {
    PAD_CONSTANT,
    PAD_EDGE,
    PAD_REFLECT,
    PAD_WRAP
} pad_mode;

/* As ir_pad(), in any mode but the first. Negative pads crop first. */
value ir_pad_from_inside(value x, pad_mode mode, const dim *before, const dim *after);

/* Moves the elements up an axis, or down it. Some drop out, and the filler comes in. */
value ir_shift(value x, int axis, int64_t distance, double filler);

/* Each matrix of x, with zeros below its `diagonal`th diagonal, or above it. That is an int64
 * scalar, and counts up from the main one. */
value ir_triangle(value x, value diagonal, bool is_upper);

#endif
