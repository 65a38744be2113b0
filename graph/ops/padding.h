/* Padding with a tensor's own elements. */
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

#endif
