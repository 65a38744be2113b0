/* The sliding window of a convolution or a pool, and how a node keeps one in its attributes. */
#ifndef GRAPH_OPS_WINDOW_H
#define GRAPH_OPS_WINDOW_H

#include "graph/graph.h"

enum {
    MAX_SPATIAL_RANK = MAX_RANK - 2
};

/* Along an axis the output has (size + pads - (kernel - 1) * dilation - 1) / stride + 1 elements.
 * That may be zero for a pool, but not for a convolution.
 * A node's sizes are the pads before each axis and then those after, so a kernel finds the former
 * first among its call's sizes. */
typedef struct window {
    int rank;
    int64_t groups; /* 1 for a pool. */
    int64_t kernel[MAX_SPATIAL_RANK];
    int64_t strides[MAX_SPATIAL_RANK];
    int64_t dilations[MAX_SPATIAL_RANK];
    dim pads_before[MAX_SPATIAL_RANK];
    dim pads_after[MAX_SPATIAL_RANK];
} window;

window window_of(value x);

/* For the builders of windowed nodes. `other` is a second operand, and may be NULL, as may
 * `spatial_sizes`. */
value window_node(opcode op, value x, value other, const window *over, const dim *spatial_sizes);

/* The shape of a pool's result. It fails the graph if the window does not suit the input. */
shape window_pooled_shape(graph *g, const shape *input, const window *over);

value ir_convolution(value x, value weight, const window *over);
value ir_max_pool(value x, const window *over);
value ir_sum_pool(value x, const window *over);

/* Also the transposed convolution. `spatial_sizes` are the result's, which a convolution over this
 * window must take to those of g. */
value ir_convolution_input_gradient(value g, value weight, const window *over,
                                    const dim *spatial_sizes);
value ir_convolution_weight_gradient(value x, value g, const window *over);

#endif
