#include "graph/composites/windows.h"

#include "graph/composites/taps.h"
#include "graph/rules.h"

/* A vector of each element's position along one axis of a shape, times `step`. */
static value flat_positions(graph *g, const shape *s, int axis, int64_t step)
{
    value along = ir_multiply(ir_iota(g, s->sizes[axis]), ir_integer(g, ONR_TYPE_INT64, step));
    along = ir_unsqueeze(along, axes_between(1, s->rank - axis));
    return merge_axes_from(ir_broadcast(along, s), 0);
}

value window_coordinates(graph *g, const window *over, const dim *counts, int axis)
{
    shape windows = shape_from_dims(g, over->rank, counts);
    shape kernel = shape_from_sizes(g, over->rank, over->kernel);
    value starts = ir_subtract(flat_positions(g, &windows, axis, over->strides[axis]),
                               ir_size(g, over->pads_before[axis]));
    value offsets = flat_positions(g, &kernel, axis, over->dilations[axis]);
    return ir_add(ir_unsqueeze(offsets, axis_bit(1)), starts);
}

/* As int64 [elements, windows], within a channel. In the pads it is -1, the spare element. */
static value window_places(graph *g, const window *over, const shape *image)
{
    const shape pooled = window_pooled_shape(g, image, over);
    value places = NULL;
    for (int axis = 0; axis < over->rank; axis++) {
        dim size = image->sizes[2 + axis];
        value along = places_along(window_coordinates(g, over, pooled.sizes + 2, axis), size);
        places = places ? nested_places(places, along, size) : along;
    }
    return places;
}

value with_spare_element(value x, value filler)
{
    dim zero = dim_constant(x->graph->dims, 0);
    const dim before[] = {zero, zero, zero};
    const dim after[] = {zero, zero, x->graph->dims->one};
    return ir_pad(merge_axes_from(x, 2), before, after, filler);
}

value without_spare_element(value x, const shape *image)
{
    dim area = shape_product(x->graph, image, 2, image->rank);
    return ir_reshape(ir_slice(x, 2, dim_constant(x->graph->dims, 0), area, 1), image);
}

value ir_im2col(value x, const window *over, value filler)
{
    value places = window_places(x->graph, over, &x->shape);
    return ir_gather(with_spare_element(x, filler), 2, 1, &places);
}

/* ---- col2im ---- */

value ir_col2im(value columns, const window *over, const dim *spatial_sizes)
{
    return window_node(OP_COL2IM, columns, NULL, over, spatial_sizes);
}

static void infer_col2im(node *n)
{
    const window over = window_of(n);
    for (int axis = 0; axis < over.rank; axis++) {
        n->shape.sizes[1] =
            dim_divide_down(n->shape.sizes[1], dim_constant(n->graph->dims, over.kernel[axis]));
        n->shape.sizes[2 + axis] = n->is.sizes[2 * over.rank + axis];
    }
    (void)require_numeric(n);
}

static value decompose_col2im(value n)
{
    const window over = window_of(n);
    value places = window_places(n->graph, &over, &n->shape);
    const shape split = {
        4, {n->shape.sizes[0], n->shape.sizes[1], places->shape.sizes[0], places->shape.sizes[1]}};
    value zeros = with_spare_element(ir_full_like(n, 0), ir_scalar(n, 0));
    value sums =
        ir_scatter(OP_SCATTER_ADD, zeros, ir_reshape(operand(n, 0), &split), 2, 1, &places);
    return without_spare_element(sums, &n->shape);
}

static value col2im_vjp(value n, int index, value g)
{
    const window over = window_of(n);
    return ir_reshape(ir_im2col(g, &over, ir_scalar(g, 0)), &operand(n, index)->shape);
}

const rules col2im_rules = {"col2im", infer_col2im, linear_jvp, .vjp = col2im_vjp,
                            .decompose = decompose_col2im};

/* ---- The indices of a max pool ---- */

static void infer_max_pool_indices(node *n)
{
    const window over = window_of(n);
    (void)require_numeric(n);
    n->shape = window_pooled_shape(n->graph, &n->shape, &over);
    n->type = ONR_TYPE_INT64;
}

static value decompose_max_pool_indices(value n)
{
    graph *g = n->graph;
    value x = operand(n, 0);
    const window over = window_of(n);
    value places = window_places(g, &over, &x->shape);
    value seen = ir_im2col(x, &over, ir_scalar(x, 0));
    value maxima = ir_unsqueeze(merge_axes_from(ir_max_pool(x, &over), 2), axis_bit(2));
    value is_best = ir_binary(OP_OR, ir_binary(OP_EQUAL, seen, maxima), ir_unary(OP_IS_NAN, seen));
    is_best = ir_binary(OP_AND, is_best, ir_binary(OP_LESS_OR_EQUAL, ir_scalar(places, 0), places));
    value area = ir_size(g, shape_product(g, &x->shape, 2, x->shape.rank));
    return ir_reshape(ir_reduce(OP_REDUCE_MINIMUM, ir_where(is_best, places, area), axis_bit(2)),
                      &n->shape);
}

const rules max_pool_indices_rules = {"max_pool_indices", infer_max_pool_indices,
                                      .has_no_derivative = true,
                                      .decompose = decompose_max_pool_indices};

value ir_max_pool_indices(value x, const window *over)
{
    graph *g = x->graph;
    value y = window_node(OP_MAX_POOL_INDICES, x, NULL, over, NULL);
    const bool is_too_large = exceeds_most_places(shape_product(g, &x->shape, 2, x->shape.rank));
    return is_too_large && !graph_has_failed(g) ? decompose_max_pool_indices(y) : y;
}
