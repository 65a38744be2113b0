/* What onnx/ops/nn/windows.c shares with the other operators that have a window. */
#ifndef ONNX_OPS_NN_WINDOWS_H
#define ONNX_OPS_NN_WINDOWS_H

#include "graph/ops/window.h"
#include "onnx/trace/call.h"

#define PADS_AND_STRIDES STRING("auto_pad"), INTS("pads"), INTS("strides")
#define CONVOLUTION_ATTRIBUTES \
    PADS_AND_STRIDES, INTS("kernel_shape"), INTS("dilations"), INT("group")

/* The window over input 0. A convolution's kernel is that of its weight; a pool passes NULL. */
window read_window(const call *c, value weight);

/* The same over `rank` axes, for a node whose input 0 is not the image and that has no auto_pad. */
window read_window_of_rank(const call *c, int rank);

/* Where along `axis` each element of each window lies, as int64 [windows, elements], both in
 * row-major order. `counts` has the number of windows along each axis. */
value window_coordinates(graph *g, const window *w, const dim *counts, int axis);

#endif
