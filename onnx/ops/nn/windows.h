/* Reads the sliding window of a convolution or a pool from a node's attributes. */
#ifndef ONNX_OPS_NN_WINDOWS_H
#define ONNX_OPS_NN_WINDOWS_H

#include "graph/ops/window.h"
#include "onnx/trace/call.h"

#define PADS_AND_STRIDES STRING("auto_pad"), INTS("pads"), INTS("strides")
#define CONVOLUTION_ATTRIBUTES \
    PADS_AND_STRIDES, INTS("kernel_shape"), INTS("dilations"), INT("group")

typedef enum auto_pad {
    PADS_AS_GIVEN,
    PADS_NONE,
    PADS_SAME_UPPER,
    PADS_SAME_LOWER
} auto_pad;

/* Reads a list of `count` numbers of at least `lowest`, which is also their default. */
void read_window_list(const call *c, const char *name, int count, int64_t lowest, int64_t *numbers);

/* From the window's first element to just past its last. */
dim window_reach(graph *g, const window *w, int axis);

/* The padding, on both sides together, that `count` windows need. */
dim window_padding(graph *g, const window *w, int axis, dim size, dim count);

auto_pad padding_mode(const call *c);

/* The window over input 0. A convolution's kernel is that of its weight; a pool passes NULL. */
window read_window(const call *c, value weight);

/* The same over `rank` axes, for a node whose input 0 is not the image and that has no auto_pad. */
window read_window_of_rank(const call *c, int rank);

#endif
