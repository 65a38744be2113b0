/* Max, average and Lp pooling, over a window or over each whole channel. */
#include "graph/composites/windows.h"
#include "onnx/ops/nn/windows.h"

/* ceil_mode adds a last window that overhangs the pads, unless it would begin in them. So does an
 * input that is shorter than the window, since ONNX Runtime and ONNX's shape inference round toward
 * zero. One that is shorter by a whole stride has no window. */
static window with_overhang(const call *c, window w)
{
    for (int axis = 0; axis < w.rank; axis++) {
        dim stride = constant_size(c, w.strides[axis]);
        dim lead = dim_add(input(c, 0)->shape.sizes[2 + axis], w.pads_before[axis]);
        dim room =
            dim_subtract(dim_add(lead, w.pads_after[axis]), window_reach(c->graph, &w, axis));
        if (flag_attribute(c, "ceil_mode", false) || dim_is_negative(room)) {
            dim count =
                dim_minimum(dim_plus(dim_divide_up(room, stride), 1), dim_divide_up(lead, stride));
            w.pads_after[axis] = window_padding(c->graph, &w, axis, lead, count);
        }
    }
    return w;
}

/* Positions in a channel of x, counted with its first spatial axis innermost. */
static value to_column_major(value positions, value x)
{
    graph *g = x->graph;
    shape reversed = x->shape;
    int64_t order[MAX_RANK] = {0, 1};
    reversed.sizes[0] = reversed.sizes[1] = g->dims->one;
    for (int axis = 2; axis < x->shape.rank; axis++) {
        order[axis] = x->shape.rank + 1 - axis;
        reversed.sizes[axis] = x->shape.sizes[order[axis]];
    }
    dim area = shape_product(g, &reversed, 2, reversed.rank);
    value numbers = ir_permute(ir_reshape(ir_iota(g, area), &reversed), order);
    value by_position = with_spare_element(numbers, ir_scalar(numbers, 0));
    return ir_gather(ir_squeeze(by_position, axes_between(0, 2)), 0, 1, &positions);
}

/* Where in the flattened input each maximum is first found. */
static value maximum_indices(const call *c, const window *w)
{
    graph *g = c->graph;
    value x = input(c, 0);
    value first = ir_max_pool_indices(x, w);
    if (flag_attribute(c, "storage_order", false) && !graph_has_failed(g)) {
        first = to_column_major(first, x);
    }
    value channels = reshaped(ir_iota(g, shape_product(g, &x->shape, 0, 2)), x->shape.sizes[0],
                              x->shape.sizes[1]);
    value bases = ir_multiply(channels, ir_size(g, shape_product(g, &x->shape, 2, x->shape.rank)));
    return ir_add(first, align_at_axis(bases, 0, x->shape.rank));
}

static value max_pool(const call *c)
{
    window w = with_overhang(c, read_window(c, NULL));
    value y = ir_max_pool(input(c, 0), &w);
    if (wants_output(c, 1)) {
        set_output(c, 1, maximum_indices(c, &w));
    }
    return y;
}

/* How many elements each window covers. The pads of `counted` count too, if it is not NULL. */
static value window_counts(value x, window w, const window *counted)
{
    shape ones = x->shape;
    ones.sizes[0] = ones.sizes[1] = x->graph->dims->one;
    bool is_uniform = true;
    double whole = 1;
    for (int axis = 0; axis < w.rank; axis++) {
        if (counted) {
            dim pads = dim_add(counted->pads_before[axis], counted->pads_after[axis]);
            dim zero = dim_constant(x->graph->dims, 0);
            ones.sizes[2 + axis] = dim_add(ones.sizes[2 + axis], pads);
            w.pads_before[axis] = zero;
            w.pads_after[axis] =
                dim_maximum(dim_subtract(w.pads_after[axis], counted->pads_after[axis]), zero);
        }
        is_uniform &= dim_is_always(w.pads_before[axis], 0) && dim_is_always(w.pads_after[axis], 0);
        whole *= (double)w.kernel[axis];
    }
    return is_uniform ? ir_scalar(x, whole) : ir_sum_pool(ir_broadcast(ir_scalar(x, 1), &ones), &w);
}

static value average_pool(const call *c)
{
    value x = widened(input(c, 0));
    window given = read_window(c, NULL);
    window w = with_overhang(c, given);
    value sums = ir_sum_pool(x, &w);
    value counts =
        window_counts(x, w, flag_attribute(c, "count_include_pad", false) ? &given : NULL);
    return ir_cast(ir_divide(sums, counts), input(c, 0)->type);
}

/* Without a window it pools each channel whole. p was a float in opset 1. */
static value lp_pool(const call *c)
{
    value x = widened(input(c, 0));
    double p = c->opset < 2 ? floating_attribute(c, "p", 2) : (double)positive_attribute(c, "p", 2);
    value powers = ir_binary(OP_POWER, ir_unary(OP_ABS, x), ir_scalar(x, p));
    value sums = NULL;
    if (find_attribute(c, "kernel_shape")) {
        window w = with_overhang(c, read_window(c, NULL));
        sums = ir_sum_pool(powers, &w);
    } else {
        sums = ir_reduce(OP_REDUCE_SUM, powers, axes_between(2, x->shape.rank));
    }
    return ir_cast(root_of_sum(sums, p), input(c, 0)->type);
}

static value global_pool(const call *c)
{
    value x = input(c, 0);
    require_rank(x, "the input", 2, MAX_RANK);
    return ir_reduce(c->row->op, x, axes_between(2, x->shape.rank));
}

#define EXPONENT FLOAT("p", .before = 2), INT("p", .since = 2)

const operator_row pooling_operators[] = {
    {OPERATOR("AveragePool", 1, FLOATING, 1, 1, average_pool),
     ATTRIBUTES(PADS_AND_STRIDES, INTS("kernel_shape", REQUIRED), INTS("dilations", .since = 19),
                INT("ceil_mode", .since = 10), INT("count_include_pad", .since = 7))},
    {OPERATOR("LpPool", 1, FLOATING, 1, 1, lp_pool),
     ATTRIBUTES(PADS_AND_STRIDES, INTS("kernel_shape", .before = 2),
                INTS("kernel_shape", .since = 2, REQUIRED), INTS("dilations", .since = 18),
                INT("ceil_mode", .since = 18), EXPONENT)},
    {OPERATOR("MaxPool", 1, NUMERIC, 1, 1, max_pool), .extra_outputs = 1,
     ATTRIBUTES(PADS_AND_STRIDES, INTS("kernel_shape", REQUIRED), INTS("dilations", .since = 10),
                INT("ceil_mode", .since = 10), INT("storage_order", .since = 8))},
    {OPERATOR("GlobalAveragePool", 1, FLOATING, 1, 1, global_pool), .op = OP_REDUCE_MEAN},
    {OPERATOR("GlobalLpPool", 1, FLOATING, 1, 1, lp_pool), ATTRIBUTES(EXPONENT)},
    {OPERATOR("GlobalMaxPool", 1, FLOATING, 1, 1, global_pool), .op = OP_REDUCE_MAXIMUM},
    {0},
};
