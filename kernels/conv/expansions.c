/* Windowed nodes of the types, ranks and pads that have no kernel, by way of im2col. That takes
 * memory for each element of each window, and none for the pads. */
#include <math.h>

#include "base/tensor/types.h"
#include "graph/build.h"
#include "graph/composites/quantized.h"
#include "graph/composites/resampling.h"
#include "graph/composites/taps.h"
#include "graph/composites/windows.h"
#include "kernels/conv/geometry.h"

/* ---- Convolution ---- */

/* From [batch, channels, more..., pixels...] to [batch, groups, rows, pixels], where the pixels
 * start at this axis. */
static value as_matrices(value x, int64_t groups, int first_pixel_axis)
{
    graph *g = x->graph;
    dim count = dim_constant(g->dims, groups);
    dim rows = dim_multiply(dim_divide_down(x->shape.sizes[1], count),
                            shape_product(g, &x->shape, 2, first_pixel_axis));
    dim pixels = shape_product(g, &x->shape, first_pixel_axis, x->shape.rank);
    return ir_reshape(x, &(shape){4, {x->shape.sizes[0], count, rows, pixels}});
}

/* As [1, groups, outputs, channels * elements]. */
static value weight_matrices(value weight, int64_t groups)
{
    return as_matrices(ir_unsqueeze(merge_axes_from(weight, 1), axis_bit(0)), groups, 2);
}

static value column_matrices(value x, const window *over)
{
    return as_matrices(ir_im2col(x, over, ir_scalar(x, 0)), over->groups, 3);
}

value expand_convolution(value x)
{
    const window over = window_of(x);
    return ir_reshape(ir_matmul(weight_matrices(operand(x, 1), over.groups),
                                column_matrices(operand(x, 0), &over)),
                      &x->shape);
}

value expand_input_gradient(value x)
{
    const window over = window_of(x);
    value weights = weight_matrices(operand(x, 1), over.groups);
    value gradients = as_matrices(operand(x, 0), over.groups, 2);
    /* Either the taps or the windows are innermost in memory, and col2im then adds along those. */
    value columns = suits_overlap_add(x) ? ir_transpose(ir_matmul(ir_transpose(gradients), weights))
                                         : ir_matmul(ir_transpose(weights), gradients);
    shape split = operand(x, 0)->shape;
    split.sizes[1] = shape_product(x->graph, &columns->shape, 1, 3);
    return ir_col2im(ir_reshape(columns, &split), &over, x->shape.sizes + 2);
}

/* From [batch, groups, rows, pixels] to [groups, rows, batch * pixels]. */
static value with_batch_last(value x)
{
    return merge_axes_from(ir_move_axis(x, 0, 2), 2);
}

value expand_weight_gradient(value x)
{
    const window over = window_of(x);
    value gradients = with_batch_last(as_matrices(operand(x, 1), over.groups, 2));
    value columns = with_batch_last(column_matrices(operand(x, 0), &over));
    return ir_reshape(ir_matmul(gradients, ir_transpose(columns)), &x->shape);
}

/* ---- Pools ---- */

bool is_global_pool(value x)
{
    const window over = window_of(x);
    bool is_global = true;
    for (int axis = 0; axis < over.rank; axis++) {
        is_global &= dim_is_always(operand(x, 0)->shape.sizes[2 + axis], over.kernel[axis]) &&
                     dim_is_always(x->shape.sizes[2 + axis], 1) && over.dilations[axis] == 1 &&
                     dim_is_always(over.pads_before[axis], 0);
    }
    return is_global;
}

value expand_global_pool(value x)
{
    return ir_reduce(x->is.op == OP_SUM_POOL ? OP_REDUCE_SUM : OP_REDUCE_MAXIMUM, operand(x, 0),
                     axes_between(2, x->shape.rank));
}

value expand_pool(value x)
{
    const window over = window_of(x);
    const bool sums = x->is.op == OP_SUM_POOL;
    if (!sums && x->type == ONR_TYPE_INT8) {
        return ir_flip_sign(ir_max_pool(ir_flip_sign(operand(x, 0)), &over));
    }
    const double lowest = type_is_integer(x->type) ? range_of_integers(x->type).lowest : -INFINITY;
    value seen = ir_im2col(operand(x, 0), &over, ir_scalar(x, sums ? 0 : lowest));
    return ir_reshape(ir_reduce(sums ? OP_REDUCE_SUM : OP_REDUCE_MAXIMUM, seen, axis_bit(2)),
                      &x->shape);
}

/* float32 holds a small integer exactly. */
value expand_max_pool_indices(value x)
{
    const window over = window_of(x);
    value input = operand(x, 0);
    if (type_is_integer(input->type) && type_bits(input->type) <= 16) {
        return window_node(x->is.op, ir_cast(input, ONR_TYPE_FLOAT32), NULL, &over, NULL);
    }
    return ir_decompose(x);
}

/* The batch, channel and position of each window's first maximum. */
static void find_maxima(value x, value indices[3])
{
    const window over = window_of(x);
    for (int axis = 0; axis < 2; axis++) {
        indices[axis] =
            ir_unsqueeze(ir_iota(x->graph, x->shape.sizes[axis]), axes_between(1, 3 - axis));
    }
    indices[2] =
        merge_axes_from(window_node(OP_MAX_POOL_INDICES, operand(x, 0), NULL, &over, NULL), 2);
}

value expand_max_pool_gradient(value x)
{
    value indices[3];
    find_maxima(x, indices);
    value zeros = with_spare_element(ir_full_like(x, 0), ir_scalar(x, 0));
    value sums =
        ir_scatter(OP_SCATTER_ADD, zeros, merge_axes_from(operand(x, 1), 2), 0, 3, indices);
    return without_spare_element(sums, &x->shape);
}

value expand_max_pool_tangent(value x)
{
    value indices[3];
    find_maxima(x, indices);
    value tangents = with_spare_element(operand(x, 1), ir_scalar(x, 0));
    return ir_reshape(ir_gather(tangents, 0, 3, indices), &x->shape);
}
