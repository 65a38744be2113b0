/* Convolution and pooling. */
#include "onnx/ops/nn/windows.h"

#include <inttypes.h>

typedef enum auto_pad {
    PADS_AS_GIVEN,
    PADS_NONE,
    PADS_SAME_UPPER,
    PADS_SAME_LOWER
} auto_pad;

/* Reads a list of `count` numbers of at least `lowest`, which is also their default. */
static void read_numbers(const call *c, const char *name, int count, int64_t lowest,
                         int64_t *numbers)
{
    const attribute *given = nonempty_attribute(c, name);
    if (given && given->count != count) {
        graph_fail(c->graph, "%s has %d entries, but the input %s needs %d", name, given->count,
                   shape_text(&input(c, 0)->shape).characters, count);
        given = NULL;
    }
    for (int i = 0; i < count; i++) {
        numbers[i] = given ? given->integers[i] : lowest;
        if (numbers[i] < lowest || numbers[i] > INT32_MAX) {
            graph_fail(c->graph, "%s has the entry %" PRId64 ", outside %" PRId64 " to 2^31", name,
                       numbers[i], lowest);
            numbers[i] = lowest;
        }
    }
}

/* From the window's first element to just past its last. */
static dim reach(graph *g, const window *w, int axis)
{
    return dim_plus(dim_times(dim_constant(g->dims, w->kernel[axis] - 1), w->dilations[axis]), 1);
}

/* The padding, on both sides together, that `count` windows need. */
static dim padding_for(graph *g, const window *w, int axis, dim size, dim count)
{
    dim covered = dim_add(dim_times(dim_plus(count, -1), w->strides[axis]), reach(g, w, axis));
    return dim_maximum(dim_subtract(covered, size), dim_constant(g->dims, 0));
}

static auto_pad padding_mode(const call *c)
{
    if (!nonempty_attribute(c, "auto_pad")) {
        return PADS_AS_GIVEN;
    }
    return choice_attribute(c, "auto_pad", CHOICES("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"));
}

static void read_pads(const call *c, window *w)
{
    auto_pad mode = padding_mode(c);
    int64_t pads[2 * MAX_SPATIAL_RANK] = {0};
    if (mode == PADS_AS_GIVEN) {
        read_numbers(c, "pads", 2 * w->rank, 0, pads);
    }
    for (int axis = 0; axis < w->rank; axis++) {
        w->pads_before[axis] = constant_size(c, pads[axis]);
        w->pads_after[axis] = constant_size(c, pads[w->rank + axis]);
        if (mode == PADS_SAME_UPPER || mode == PADS_SAME_LOWER) {
            dim size = input(c, 0)->shape.sizes[2 + axis];
            dim count = dim_divide_up(size, constant_size(c, w->strides[axis]));
            dim total = padding_for(c->graph, w, axis, size, count);
            dim half = dim_divide_down(total, constant_size(c, 2));
            w->pads_before[axis] = mode == PADS_SAME_UPPER ? half : dim_subtract(total, half);
            w->pads_after[axis] = dim_subtract(total, w->pads_before[axis]);
        }
    }
}

static window without_pads(const call *c, int rank)
{
    window w = {.rank = rank, .groups = positive_attribute(c, "group", 1)};
    read_numbers(c, "kernel_shape", w.rank, 1, w.kernel);
    read_numbers(c, "strides", w.rank, 1, w.strides);
    read_numbers(c, "dilations", w.rank, 1, w.dilations);
    return w;
}

window read_window(const call *c, value weight)
{
    value x = input(c, 0);
    window w = without_pads(c, require_rank(x, "the input", 3, MAX_RANK) ? x->shape.rank - 2 : 0);
    if (!weight && !nonempty_attribute(c, "kernel_shape")) {
        graph_fail(c->graph, "kernel_shape is empty");
    }
    for (int axis = 0; weight && axis < w.rank; axis++) {
        int64_t size = dim_value(weight->shape.sizes[2 + axis]);
        if (nonempty_attribute(c, "kernel_shape") && w.kernel[axis] != size) {
            graph_fail(c->graph, "kernel_shape does not match the weight %s",
                       shape_text(&weight->shape).characters);
        }
        w.kernel[axis] = size;
    }
    read_pads(c, &w);
    return w;
}

window read_window_of_rank(const call *c, int rank)
{
    window w = without_pads(c, rank);
    read_pads(c, &w);
    return w;
}

/* A vector of each element's position along one axis of a shape, times `step`. */
static value flat_positions(graph *g, const shape *s, int axis, int64_t step)
{
    value along = ir_multiply(positions_along(g, s->sizes[axis], axis, s->rank),
                              ir_integer(g, ONR_TYPE_INT64, step));
    return reshaped(ir_broadcast(along, s), shape_product(g, s, 0, s->rank));
}

value window_coordinates(graph *g, const window *w, const dim *counts, int axis)
{
    shape windows = shape_from_dims(g, w->rank, counts);
    shape kernel = shape_from_sizes(g, w->rank, w->kernel);
    value starts = ir_subtract(flat_positions(g, &windows, axis, w->strides[axis]),
                               ir_size(g, w->pads_before[axis]));
    return ir_add(ir_unsqueeze(starts, axis_bit(1)),
                  flat_positions(g, &kernel, axis, w->dilations[axis]));
}

static value with_bias(const call *c, value y)
{
    return input(c, 2) ? ir_add(y, per_channel(input(c, 2), "the bias", y)) : y;
}

static value convolution(const call *c)
{
    value x = input(c, 0);
    value weight = input(c, 1);
    require_rank(weight, "the weight", x->shape.rank, x->shape.rank);
    window w = read_window(c, weight);
    return with_bias(c, ir_convolution(x, weight, &w));
}

/* The size along an axis that a transposed convolution is told to give, or NULL if the pads decide.
 * Some writers put the batch and the channels in output_shape too. */
static dim requested_size(const call *c, const window *w, int axis)
{
    const attribute *given = nonempty_attribute(c, "output_shape");
    if (given) {
        int skipped = given->count == w->rank + 2 ? 2 : 0;
        int64_t sizes[MAX_RANK] = {0};
        read_numbers(c, "output_shape", skipped + w->rank, 0, sizes);
        return constant_size(c, sizes[skipped + axis]);
    }
    bool is_same = padding_mode(c) == PADS_SAME_UPPER || padding_mode(c) == PADS_SAME_LOWER;
    return is_same ? dim_times(input(c, 0)->shape.sizes[2 + axis], w->strides[axis]) : NULL;
}

/* Here the pads crop the result. What reaches past the last window is zeros, added at the end. */
static value transposed_convolution(const call *c)
{
    value x = input(c, 0);
    value weight = input(c, 1);
    require_rank(weight, "the weight", x->shape.rank, x->shape.rank);
    window w = read_window(c, weight);
    int64_t output_padding[MAX_SPATIAL_RANK] = {0};
    read_numbers(c, "output_padding", w.rank, 0, output_padding);
    dim zero = constant_size(c, 0);
    dim sizes[MAX_SPATIAL_RANK] = {0};
    dim none[MAX_RANK] = {zero, zero};
    dim excess[MAX_RANK] = {zero, zero};
    for (int axis = 0; axis < w.rank; axis++) {
        dim whole = dim_add(dim_times(dim_plus(x->shape.sizes[2 + axis], -1), w.strides[axis]),
                            reach(c->graph, &w, axis));
        dim wanted = requested_size(c, &w, axis);
        dim after = dim_plus(w.pads_after[axis], -output_padding[axis]);
        if (wanted) {
            dim total =
                dim_maximum(dim_subtract(dim_plus(whole, output_padding[axis]), wanted), zero);
            dim half = dim_divide_down(total, constant_size(c, 2));
            w.pads_before[axis] =
                padding_mode(c) == PADS_SAME_UPPER ? half : dim_subtract(total, half);
            after = dim_subtract(dim_subtract(whole, w.pads_before[axis]), wanted);
        }
        w.pads_after[axis] = dim_maximum(after, zero);
        sizes[axis] = dim_subtract(whole, dim_add(w.pads_before[axis], w.pads_after[axis]));
        none[2 + axis] = zero;
        excess[2 + axis] = dim_subtract(w.pads_after[axis], after);
        if (dim_is_negative(sizes[axis])) {
            return graph_fail(c->graph, "the pads are larger than the result along axis %d",
                              2 + axis);
        }
    }
    if (graph_has_failed(c->graph)) {
        return &c->graph->invalid;
    }
    value y = ir_convolution_input_gradient(x, weight, &w, sizes);
    return with_bias(c, ir_pad(y, none, excess, ir_scalar(y, 0)));
}

/* ---- Pools ---- */

/* ceil_mode adds a last window that overhangs the pads, unless it would begin in them. So does an
 * input that is shorter than the window, since ONNX Runtime and ONNX's shape inference round toward
 * zero. One that is shorter by a whole stride has no window. */
static window with_overhang(const call *c, window w)
{
    for (int axis = 0; axis < w.rank; axis++) {
        dim stride = constant_size(c, w.strides[axis]);
        dim lead = dim_add(input(c, 0)->shape.sizes[2 + axis], w.pads_before[axis]);
        dim room = dim_subtract(dim_add(lead, w.pads_after[axis]), reach(c->graph, &w, axis));
        if (flag_attribute(c, "ceil_mode", false) || dim_is_negative(room)) {
            dim count =
                dim_minimum(dim_plus(dim_divide_up(room, stride), 1), dim_divide_up(lead, stride));
            w.pads_after[axis] = padding_for(c->graph, &w, axis, lead, count);
        }
    }
    return w;
}

/* For each window and each of its elements, where that lies in a channel, or else a negative
 * number. Both are flattened in row-major order. */
static value window_positions(value x, value y, const window *w)
{
    graph *g = x->graph;
    dim one = g->dims->one;
    value outside = ir_integer(g, ONR_TYPE_INT64, -1);
    value positions = reshaped(ir_scalar(outside, 0), one, one);
    for (int axis = 0; axis < w->rank; axis++) {
        value starts = ir_multiply(positions_along(g, y->shape.sizes[2 + axis], 1, 4),
                                   ir_integer(g, ONR_TYPE_INT64, w->strides[axis]));
        value offsets = ir_multiply(ir_iota(g, dim_constant(g->dims, w->kernel[axis])),
                                    ir_integer(g, ONR_TYPE_INT64, w->dilations[axis]));
        value along = ir_subtract(ir_add(starts, offsets), ir_size(g, w->pads_before[axis]));
        value size = ir_size(g, x->shape.sizes[2 + axis]);
        value is_inside =
            ir_binary(OP_AND, ir_binary(OP_LESS, outside, along), ir_binary(OP_LESS, along, size));
        value outer = ir_unsqueeze(positions, axis_bit(1) | axis_bit(3));
        positions =
            flatten(ir_where(is_inside, ir_add(ir_multiply(outer, size), along), outside), 2);
    }
    return positions;
}

static value to_column_major(value positions, const shape *s)
{
    value reversed = ir_scalar(positions, 0);
    for (int axis = s->rank - 1; axis >= 2; axis--) {
        value size = ir_size(positions->graph, s->sizes[axis]);
        reversed = ir_add(ir_multiply(reversed, size), ir_binary(OP_REMAINDER, positions, size));
        positions = ir_divide(positions, size);
    }
    return reversed;
}

/* Where in the flattened input each maximum y is first found. */
static value maximum_indices(const call *c, value y, const window *w)
{
    graph *g = c->graph;
    value channels = flatten(input(c, 0), 2);
    value positions = window_positions(input(c, 0), y, w);
    value zero = ir_scalar(positions, 0);
    value sources = ir_binary(OP_MAXIMUM, positions, zero);
    value seen = ir_gather(channels, 1, 1, &sources);
    value is_best =
        ir_binary(OP_OR, ir_binary(OP_EQUAL, seen, ir_unsqueeze(flatten(y, 2), axis_bit(2))),
                  ir_unary(OP_IS_NAN, seen));
    is_best = ir_binary(OP_AND, is_best, ir_binary(OP_LESS_OR_EQUAL, zero, positions));
    value area = ir_size(g, channels->shape.sizes[1]);
    value first = ir_reduce(OP_REDUCE_MINIMUM, ir_where(is_best, positions, area), axis_bit(2));
    if (flag_attribute(c, "storage_order", false)) {
        first = to_column_major(first, &input(c, 0)->shape);
    }
    value bases = ir_multiply(positions_along(g, channels->shape.sizes[0], 0, 3), area);
    return ir_reshape(ir_add(bases, first), &y->shape);
}

static value max_pool(const call *c)
{
    window w = with_overhang(c, read_window(c, NULL));
    value y = ir_max_pool(input(c, 0), &w);
    if (wants_output(c, 1)) {
        set_output(c, 1, maximum_indices(c, y, &w));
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

const operator_row window_operators[] = {
    {OPERATOR("Conv", 1, FLOATING, 2, 3, convolution), .parameters = INPUT(1) | INPUT(2),
     ATTRIBUTES(CONVOLUTION_ATTRIBUTES)},
    {OPERATOR("ConvTranspose", 1, FLOATING, 2, 3, transposed_convolution),
     .parameters = INPUT(1) | INPUT(2),
     ATTRIBUTES(CONVOLUTION_ATTRIBUTES, INTS("output_padding"), INTS("output_shape"))},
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
