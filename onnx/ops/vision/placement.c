/* Operators that lay their input out on an image of another size: CenterCropPad, Col2Im and
 * MaxUnpool. */
#include <inttypes.h>

#include "base/tensor/types.h"
#include "graph/composites/windows.h"
#include "graph/ops/host/complex.h"
#include "onnx/ops/nn/windows.h"

/* Of an odd difference, the larger part is cropped or padded at the end. */
static value center_crop_pad(const call *c)
{
    value x = input(c, 0);
    axis_list axes = axes_argument(c, "axes", NO_INPUT, x->shape.rank);
    axes = axes.is_given ? axes : leading_axes(x->shape.rank);
    shape wanted = shape_argument(c, 1);
    if (wanted.rank != axes.count) {
        return graph_fail(c->graph, "shape needs %d entries, but has %d", axes.count, wanted.rank);
    }
    dim zero = constant_size(c, 0);
    dim two = constant_size(c, 2);
    dim before[MAX_RANK];
    dim after[MAX_RANK];
    for (int axis = 0; axis < MAX_RANK; axis++) {
        before[axis] = after[axis] = zero;
    }
    for (int i = 0; i < axes.count; i++) {
        int axis = axes.items[i];
        dim size = x->shape.sizes[axis];
        dim kept = dim_minimum(size, wanted.sizes[i]);
        dim added = dim_subtract(wanted.sizes[i], kept);
        x = ir_slice(x, axis, dim_divide_down(dim_subtract(size, kept), two), kept, 1);
        if (graph_has_failed(c->graph)) {
            return x;
        }
        before[axis] = dim_divide_down(added, two);
        after[axis] = dim_subtract(added, before[axis]);
    }
    return ir_pad(x, before, after, ir_scalar(x, 0));
}

/* Sets the shape of the result of Col2Im, and returns the window whose elements it adds up. */
static window read_blocks(const call *c, shape *image)
{
    value x = input(c, 0);
    shape space = shape_argument(c, 1);
    *image = shape_from_dims(c->graph, 2, x->shape.sizes);
    for (int axis = 0; axis < space.rank; axis++) {
        shape_append(c->graph, image, space.sizes[axis]);
    }
    window w = read_window_of_rank(c, image->rank - 2);
    dim block[MAX_RANK];
    if (exact_sizes_argument(c, "block_shape", 2, w.rank, block)) {
        for (int axis = 0; axis < w.rank; axis++) {
            w.kernel[axis] = dim_value(block[axis]);
        }
    }
    return w;
}

static value sum_blocks(const call *c, value x)
{
    graph *g = c->graph;
    if (!require_rank(x, "the input", 3, 3)) {
        return &g->invalid;
    }
    shape image;
    window w = read_blocks(c, &image);
    shape blocks = ir_sum_pool(ir_broadcast(ir_scalar(x, 0), &image), &w)->shape;
    if (graph_has_failed(g)) {
        return &g->invalid;
    }
    const shape block = shape_from_sizes(g, w.rank, w.kernel);
    dim count = shape_product(g, &blocks, 2, blocks.rank);
    dim elements = shape_product(g, &block, 0, block.rank);
    image.sizes[1] = dim_divide_down(x->shape.sizes[1], elements);
    if (!dim_equal(x->shape.sizes[2], count) ||
        !dim_equal(x->shape.sizes[1], dim_multiply(image.sizes[1], elements))) {
        return graph_fail(g,
                          "the input %s does not hold %" PRId64 " blocks of %" PRId64
                          " elements for each channel",
                          shape_text(&x->shape).characters, count->present, elements->present);
    }
    blocks.sizes[1] = x->shape.sizes[1];
    return ir_cast(ir_col2im(ir_reshape(ir_widen(x), &blocks), &w, image.sizes + 2), x->type);
}

static value columns_to_image(const call *c)
{
    value x = input(c, 0);
    if (x->type == ONR_TYPE_STRING) {
        return graph_fail(c->graph, "a sum of blocks has no meaning for strings");
    }
    if (is_complex(x)) {
        complex_parts parts = ir_split_complex(x);
        return ir_join_complex(sum_blocks(c, parts.real), sum_blocks(c, parts.imaginary));
    }
    return ir_cast(sum_blocks(c, type_is_numeric(x->type) ? x : ir_cast(x, ONR_TYPE_FLOAT32)),
                   x->type);
}

/* The smallest shape that the window pools to that of the input. */
static shape unpooled_shape(const call *c, const window *w)
{
    shape result = input(c, 0)->shape;
    for (int axis = 0; axis < w->rank; axis++) {
        dim last = dim_times(dim_plus(result.sizes[2 + axis], -1), w->strides[axis]);
        dim pads = dim_add(w->pads_before[axis], w->pads_after[axis]);
        result.sizes[2 + axis] = dim_subtract(dim_plus(last, w->kernel[axis]), pads);
        if (dim_is_negative(result.sizes[2 + axis])) {
            graph_fail(c->graph, "the pads are larger than the result along axis %d", 2 + axis);
        }
    }
    return result;
}

/* The indices number the elements of the result, as those of MaxPool do its input's. That holds
 * with output_shape too, as in ONNX Runtime. ONNX's reference numbers the smallest shape instead,
 * and so does not undo a pool whose windows leave a remainder. */
static value max_unpool(const call *c)
{
    value x = input(c, 0);
    value indices = as_indices(input(c, 1));
    window w = read_window(c, NULL);
    shape result = input(c, 2) ? shape_argument(c, 2) : unpooled_shape(c, &w);
    if (!shapes_equal(&indices->shape, &x->shape)) {
        return graph_fail(c->graph, "the indices are %s, but the input is %s",
                          shape_text(&indices->shape).characters, shape_text(&x->shape).characters);
    }
    if (result.rank != x->shape.rank) {
        return graph_fail(c->graph, "output_shape needs %d entries, but has %d", x->shape.rank,
                          result.rank);
    }
    dim count = shape_product(c->graph, &result, 0, result.rank);
    value zeros = reshaped(ir_broadcast(ir_scalar(x, 0), &result), count);
    indices = without_wraparound(indices, count);
    return ir_reshape(ir_scatter(OP_SCATTER_REPLACE, zeros, x, 0, 1, &indices), &result);
}

const operator_row placement_operators[] = {
    {OPERATOR("CenterCropPad", 18, ANY_TYPE, 2, 2, center_crop_pad), ATTRIBUTES(INTS("axes"))},
    {OPERATOR("Col2Im", 18, ANY_TYPE, 3, 3, columns_to_image),
     ATTRIBUTES(INTS("dilations"), INTS("pads"), INTS("strides"))},
    {OPERATOR("MaxUnpool", 9, FLOATING, 2, 3, max_unpool),
     ATTRIBUTES(INTS("kernel_shape", REQUIRED), INTS("pads"), INTS("strides"))},
    {0},
};
