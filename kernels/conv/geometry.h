/* The geometry of the sliding window of a convolution or pool, and the channels-last (NHWC)
 * placements that their kernels use: [batch, space..., channel]. A tap is one position of the
 * window. Every window has three axes here: one of lower rank gets leading axes of size 1. */
#ifndef KERNELS_CONV_GEOMETRY_H
#define KERNELS_CONV_GEOMETRY_H

#include "graph/ops/window.h"
#include "kernels/conv/lowerings.h"
#include "kernels/loop_nest.h"

enum {
    /* Storing wider padding would cost more memory than the convolution has work. */
    MAX_PAD = 1024
};

typedef struct geometry_axis {
    int64_t taps;
    int64_t stride;
    int64_t dilation;
    int64_t pad; /* Before the first element. */
    int64_t input_size;
    int64_t input_stride;
    int64_t output_size;
} geometry_axis;

typedef struct window_geometry {
    int64_t groups;
    geometry_axis axes[WINDOW_AXES];
} window_geometry;

/* The window of a call's node, between views shaped as its output and its input. */
window_geometry geometry_between(const kernel_call *call, const view *output, const view *input);

/* The same for views whose axes are [batch, channel, space...]. */
window_geometry geometry_of_planes(const kernel_call *call, const view *output, const view *input);

/* Whether x is an input gradient that is itself a convolution: of the output's gradient, with the
 * weight flipped. */
bool is_flipped_convolution(value x);

/* For a call whose first two views are its output and its input. A flipped convolution gets the
 * pads that it has as a forward convolution. */
window_geometry geometry_of(const kernel_call *call);

/* The receptive field of this many consecutive outputs. */
static inline int64_t span_of(const geometry_axis *along, int64_t outputs)
{
    return (outputs - 1) * along->stride + (along->taps - 1) * along->dilation + 1;
}

/* For a convolution or either of its gradients. */
static inline const shape *weight_shape(value x)
{
    return x->is.op == OP_CONVOLUTION_WEIGHT_GRADIENT ? &x->shape : &operand(x, 1)->shape;
}

/* The taps of one output position that fall inside the input. */
typedef struct tap_range {
    int64_t first;
    int64_t count;
    int64_t offset; /* Of the first, in the input. */
} tap_range;

tap_range geometry_taps(const geometry_axis *along, int64_t position);

/* The reverse: the windows that cover one input position, and the tap with which each does. */
typedef struct covering_windows {
    int64_t count;
    int64_t first_tap;
    int64_t tap_step;
    int64_t first_output;
    int64_t output_step;
} covering_windows;

covering_windows geometry_covering(const geometry_axis *along, int64_t position);

/* Whether the operand now lies with its channels innermost, or has only one. */
bool lies_channels_last(lowering *l, value x);

/* The operand dense with its channels innermost, and arranged so. */
placement lower_channels_last(lowering *l, value x);

/* The same, but its pixels may have any strides, as those of a slice do. */
placement lower_channels_inside(lowering *l, value x);

/* A result that is dense and channels-last. */
placement lower_result_channels_last(lowering *l, value x);

/* Lowers x to one step whose result and operands are all dense and channels-last. */
void lower_channels_last_step(const simd *isa, lowering *l, value x, const kernel *k);

/* The same for a node of one operand, which is dense in this order. The result is row-major. */
void lower_planar_step(const simd *isa, lowering *l, value x, const axis_order *order,
                       const kernel *k);

/* A [batch, channel, space...] shape with the window's pads added. */
shape padded_shape(const shape *input, const window *over);

/* The first operand of x, channels-last, and copied into zero padding if x's window has pads. */
placement lower_padded_input(lowering *l, value x);

/* The same, but an operand that needs no padding may have any stride between its pixels. */
placement lower_windows(lowering *l, value x);

/* The A matrix of the implicit GEMM: its rows are the windows of the padded input. */
typedef struct windows {
    lattice starts;
    lattice runs; /* Each tap is a run of channels, and taps that touch make one longer run. */
    int64_t run_length;
} windows;

windows windows_of(const window_geometry *over, const view *padded);

#endif
