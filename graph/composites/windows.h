/* The windows of an image as columns of elements (im2col), and the composites that are built on
 * those. A window's elements, and the windows, are numbered in row-major order. */
#ifndef GRAPH_COMPOSITES_WINDOWS_H
#define GRAPH_COMPOSITES_WINDOWS_H

#include "graph/ops/window.h"

/* Where along `axis` each element of each window lies, as int64 [elements, windows]. `counts` has
 * the number of windows along each axis. */
value window_coordinates(graph *g, const window *over, const dim *counts, int axis);

/* From x [batch, channels, space...] to [batch, channels, elements, windows]. The scalar `filler`
 * stands in the pads. */
value ir_im2col(value x, const window *over, value filler);

/* Its transpose, to an image of these spatial sizes: each element is added where it lies, and those
 * in the pads are dropped. The operand is [batch, channels * elements, windows...], with an axis of
 * windows for each spatial axis. */
value ir_col2im(value columns, const window *over, const dim *spatial_sizes);

/* For each element of a max pool, the int64 position in its channel of the window's first maximum,
 * or first NaN. For a window that is all padding, it is the count of a channel's elements. */
value ir_max_pool_indices(value x, const window *over);

/* x [batch, channels, space...] as [batch, channels, area + 1], with the scalar `filler` at the end
 * of each channel. */
value with_spare_element(value x, value filler);

/* The reverse, to this shape. */
value without_spare_element(value x, const shape *image);

#endif
