/* The numbers of a sliding window, for kernels that see their tensors as [batch, space...,
 * channel]. Every window has three axes here: one of lower rank gets leading axes of size 1. */
#ifndef KERNELS_CONV_GEOMETRY_H
#define KERNELS_CONV_GEOMETRY_H

#include "graph/ops/window.h"
#include "kernels/loop_nest.h"
#include "kernels/lowerings.h"

enum {
    /* Wider borders would cost more memory than the convolution has work. */
    WIDEST_PAD = 1024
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

/* The window of a call's node, between a view shaped as its outputs and one shaped as its inputs.
 */
window_geometry geometry_between(const kernel_call *call, const view *output, const view *input);

/* Whether x is an input gradient that is itself a convolution: of the gradient, with the weight
 * turned round. */
bool is_mirrored_convolution(value x);

/* For a call whose first two views are its output and its input. A mirrored convolution gets the
 * pads that it has as a convolution. */
window_geometry geometry_of(const kernel_call *call);

/* The places of the input that this many outputs see. */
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

/* The reverse: the windows that see one input position, as the taps with which they do. */
typedef struct contact_range {
    int64_t count;
    int64_t first_tap;
    int64_t tap_step;
    int64_t first_output;
    int64_t output_step;
} contact_range;

contact_range geometry_contacts(const geometry_axis *along, int64_t position);

/* The operand dense with its channels innermost, and arranged so. */
placement lower_channels_last(lowering *l, value x);

/* The same, but its pixels may lie anywhere, as those of a slice do. */
placement lower_channels_inside(lowering *l, value x);

/* A result that is dense and so arranged. */
placement lower_result_channels_last(lowering *l, value x);

/* Lowers x to one step whose result and operands are all so. */
void lower_channels_last_step(const simd *isa, lowering *l, value x, const kernel *k);

/* The first operand of x like that, amid real zeros where x's window has pads. */
placement lower_bordered_input(lowering *l, value x);

/* A convolution's input as a matrix, whose rows are the windows in a bordered input. */
typedef struct windows {
    lattice starts;
    lattice runs; /* Each tap is a run of channels, and taps that touch make one longer run. */
    int64_t run_length;
} windows;

windows windows_of(const window_geometry *over, const view *bordered);

#endif
