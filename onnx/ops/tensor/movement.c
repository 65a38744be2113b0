/* Operators that rearrange, cut, join and pad. */
#include <inttypes.h>

#include "base/arithmetic.h"
#include "graph/ops/padding.h"
#include "onnx/trace/call.h"

static value transpose(const call *c)
{
    value x = input(c, 0);
    int rank = x->shape.rank;
    axis_list given = axes_argument(c, "perm", NO_INPUT, rank);
    if (given.is_given && given.count != rank) {
        return graph_fail(c->graph, "perm has %d axes, but the input %s has %d", given.count,
                          shape_text(&x->shape).characters, rank);
    }
    int64_t order[MAX_RANK] = {0};
    for (int axis = 0; axis < rank; axis++) {
        order[axis] = given.is_given ? given.items[axis] : rank - 1 - axis;
    }
    return ir_permute(x, order);
}

static value concat(const call *c)
{
    return concat_any_empty(c, c->input_count, c->inputs, integer_attribute(c, "axis", 1));
}

/* ---- Slice and Split ---- */

/* Where an index that may count from the end lies, clamped between `lowest` and `highest`. */
static dim slice_bound(dim index, dim size, dim lowest, dim highest)
{
    /* Exporters write "to the end" as the largest integer, on which arithmetic would overflow. */
    if (dim_less(dim_constant(size->table, MAX_ELEMENTS), index)) {
        return highest;
    }
    if (dim_less(index, dim_constant(size->table, -MAX_ELEMENTS))) {
        return dim_minimum(lowest, highest);
    }
    dim position = dim_is_negative(index) ? dim_maximum(dim_add(index, size), lowest) : index;
    return dim_minimum(position, highest);
}

/* A view's step is a number. One that comes from data would need a plan for each value, so unless
 * it is 1 or -1 it makes the indices of a gather. */
static value take_steps(value x, int axis, dim first, dim count, dim step)
{
    graph *g = x->graph;
    if (dim_is_constant(step) || dim_is(step, 1) || dim_is(step, -1)) {
        return ir_slice(x, axis, first, count, dim_value(step));
    }
    value places = ir_add(ir_multiply(ir_iota(g, count), ir_size(g, step)), ir_size(g, first));
    return ir_gather(x, axis, 1, &places);
}

static value slice_axis(value x, int axis, dim start, dim end, dim step)
{
    dim size = x->shape.sizes[axis];
    dim zero = dim_constant(size->table, 0);
    const bool ascends = !dim_is_negative(step);
    step = ascends ? dim_minimum(step, dim_plus(zero, MAX_ELEMENTS))
                   : dim_maximum(step, dim_plus(zero, -MAX_ELEMENTS));
    dim highest = ascends ? size : dim_plus(size, -1);
    dim first = slice_bound(start, size, zero, highest);
    dim stop = slice_bound(end, size, ascends ? zero : dim_plus(zero, -1), highest);
    dim span = dim_maximum(ascends ? dim_subtract(stop, first) : dim_subtract(first, stop), zero);
    dim count =
        dim_divide_up(span, dim_maximum(dim_times(step, ascends ? 1 : -1), size->table->one));
    return take_steps(x, axis, dim_maximum(first, zero), count, step);
}

static value slice(const call *c)
{
    value x = input(c, 0);
    size_list starts = sizes_argument(c, "starts", 1);
    size_list ends = sizes_argument(c, "ends", 2);
    axis_list axes = axes_argument(c, "axes", 3, x->shape.rank);
    size_list steps = sizes_argument(c, "steps", 4);
    axes = axes.is_given ? axes : leading_axes((int)smaller(starts.count, x->shape.rank));
    if (starts.count != axes.count || ends.count != axes.count ||
        (steps.is_given && steps.count != axes.count)) {
        return graph_fail(c->graph,
                          "starts, ends and steps must each have an entry for each of the "
                          "%d axes",
                          axes.count);
    }
    for (int i = 0; i < axes.count; i++) {
        dim step = steps.is_given ? steps.items[i] : constant_size(c, 1);
        if (dim_is(step, 0)) {
            return graph_fail(c->graph, "a step is zero");
        }
        x = slice_axis(x, axes.items[i], starts.items[i], ends.items[i], step);
    }
    return x;
}

/* Since opset 18 the last part may be smaller than the others. */
static void split_evenly(const call *c, dim size, dim *parts)
{
    dim count = constant_size(c, c->output_count);
    dim part = c->opset >= 18 ? dim_divide_up(size, count) : dim_divide_down(size, count);
    for (int i = 0; i < c->output_count; i++) {
        dim rest = dim_maximum(dim_subtract(size, dim_times(part, i)), constant_size(c, 0));
        parts[i] = c->opset >= 18 ? dim_minimum(part, rest) : part;
    }
    if (integer_attribute(c, "num_outputs", c->output_count) != c->output_count) {
        graph_fail(c->graph, "num_outputs differs from the %d outputs", c->output_count);
    }
}

static value split(const call *c)
{
    value x = input(c, 0);
    int axis = axis_attribute(c, "axis", 0, x->shape.rank);
    dim size = x->shape.sizes[axis];
    dim *parts = call_allocate(c, (size_t)c->output_count, sizeof *parts);
    if (!parts) {
        return &c->graph->invalid;
    }
    if (!nonempty_attribute(c, "split") && !nonempty_input(c, 1)) {
        split_evenly(c, size, parts);
    } else if (!exact_sizes_argument(c, "split", 1, c->output_count, parts)) {
        return &c->graph->invalid;
    }
    dim total = constant_size(c, 0);
    for (int i = 0; i < c->output_count; i++) {
        if (dim_is_negative(parts[i])) {
            return graph_fail(c->graph, "part %d has a negative size", i);
        }
        total = dim_add(total, parts[i]);
    }
    if (!dim_equal(total, size)) {
        return graph_fail(c->graph,
                          "the %d parts add up to %" PRId64 ", but axis %d of %s does not",
                          c->output_count, total->present, axis, shape_text(&x->shape).characters);
    }
    dim start = constant_size(c, 0);
    for (int i = 0; i < c->output_count; i++) {
        set_output(c, i, ir_slice(x, axis, start, parts[i], 1));
        start = dim_add(start, parts[i]);
    }
    return c->outputs[0];
}

/* ---- Pad ---- */

static value pad(const call *c)
{
    value x = input(c, 0);
    int rank = x->shape.rank;
    pad_mode mode = choice_attribute(c, "mode", CHOICES("constant", "edge", "reflect", "wrap"));
    axis_list axes = input(c, 3) ? axes_argument(c, "axes", 3, rank) : leading_axes(rank);
    dim pads[2 * MAX_RANK];
    if (!exact_sizes_argument(c, c->opset < 2 ? "paddings" : "pads", 1, 2 * axes.count, pads)) {
        return &c->graph->invalid;
    }
    dim before[MAX_RANK];
    dim after[MAX_RANK];
    for (int axis = 0; axis < MAX_RANK; axis++) {
        before[axis] = after[axis] = constant_size(c, 0);
    }
    for (int i = 0; i < axes.count; i++) {
        before[axes.items[i]] = pads[i];
        after[axes.items[i]] = pads[axes.count + i];
    }
    if (mode != PAD_CONSTANT) {
        return ir_pad_from_inside(x, mode, before, after);
    }
    value filler =
        input(c, 2) ? as_scalar(input(c, 2)) : ir_scalar(x, floating_attribute(c, "value", 0));
    return ir_pad(x, before, after, filler);
}

/* ---- Tile and blocks ---- */

static value repeat_axis(value x, int axis, dim times)
{
    if (dim_is_negative(times)) {
        return graph_fail(x->graph, "axis %d is repeated a negative number of times", axis);
    }
    if (dim_is_always(times, 1)) {
        return x;
    }
    value rows = ir_unsqueeze(flatten(x, axis), axis_bit(1));
    shape repeated = rows->shape;
    repeated.sizes[1] = times;
    shape result = x->shape;
    result.sizes[axis] = dim_multiply(result.sizes[axis], times);
    return ir_reshape(ir_broadcast(rows, &repeated), &result);
}

/* One broadcast, with an axis for each repeat, is one copy. Past the highest rank it is one each.
 */
static value repeat_axes(value x, const dim *repeats)
{
    const int rank = x->shape.rank;
    shape repeated = {0};
    shape result = x->shape;
    axis_set added = 0;
    for (int axis = 0; axis < rank; axis++) {
        dim times = repeats[axis];
        if (dim_is_negative(times) || repeated.rank + rank - axis >= MAX_RANK) {
            x = repeat_axis(x, axis, times);
        } else if (!dim_is_always(times, 1)) {
            added |= axis_bit(repeated.rank);
            shape_append(x->graph, &repeated, times);
        }
        shape_append(x->graph, &repeated, x->shape.sizes[axis]);
        result.sizes[axis] = dim_multiply(result.sizes[axis], times);
    }
    return ir_reshape(ir_broadcast(ir_unsqueeze(x, added), &repeated), &result);
}

/* Before opset 6 it took one count and its axis, in the input's own type. */
static value tile(const call *c)
{
    value x = input(c, 0);
    int rank = x->shape.rank;
    if ((c->opset < 6) != (input(c, 2) != NULL)) {
        return graph_fail(c->graph, "it takes 3 inputs before opset 6, and 2 since");
    }
    if (c->opset < 6) {
        dim times = size_of_scalar(c, ir_cast(input(c, 1), ONR_TYPE_INT64));
        dim axis = size_of_scalar(c, ir_cast(input(c, 2), ONR_TYPE_INT64));
        return repeat_axis(x, ir_axis(c->graph, dim_value(axis), rank), times);
    }
    dim repeats[MAX_RANK];
    if (!exact_sizes_argument(c, "repeats", 1, rank, repeats)) {
        return &c->graph->invalid;
    }
    return repeat_axes(x, repeats);
}

static bool has_channels_outermost(const call *c)
{
    return choice_attribute(c, "mode", CHOICES("DCR", "CRD"));
}

static value depth_to_space(const call *c)
{
    value x = c->inputs[0];
    require_rank(x, "the input", 4, 4);
    const dim *size = x->shape.sizes;
    dim block = constant_size(c, positive_attribute(c, "blocksize", 1));
    dim channels = dim_divide_down(size[1], dim_multiply(block, block));
    value blocks = has_channels_outermost(c)
                       ? ir_permute(reshaped(x, size[0], channels, block, block, size[2], size[3]),
                                    (int64_t[]){0, 1, 4, 2, 5, 3})
                       : ir_permute(reshaped(x, size[0], block, block, channels, size[2], size[3]),
                                    (int64_t[]){0, 3, 4, 1, 5, 2});
    return reshaped(blocks, size[0], channels, dim_multiply(size[2], block),
                    dim_multiply(size[3], block));
}

static value space_to_depth(const call *c)
{
    value x = c->inputs[0];
    require_rank(x, "the input", 4, 4);
    const dim *size = x->shape.sizes;
    dim block = constant_size(c, positive_attribute(c, "blocksize", 1));
    dim height = dim_divide_down(size[2], block);
    dim width = dim_divide_down(size[3], block);
    value blocks = ir_permute(reshaped(x, size[0], size[1], height, block, width, block),
                              has_channels_outermost(c) ? (int64_t[]){0, 1, 3, 5, 2, 4}
                                                        : (int64_t[]){0, 3, 5, 1, 2, 4});
    return reshaped(blocks, size[0], dim_multiply(size[1], dim_multiply(block, block)), height,
                    width);
}

const operator_row movement_operators[] = {
    {OPERATOR("Concat", 1, ANY_TYPE, 1, MANY, concat),
     ATTRIBUTES(INT("axis", .before = 4), INT("axis", .since = 4, REQUIRED))},
    {OPERATOR("DepthToSpace", 1, ANY_TYPE, 1, 1, depth_to_space),
     ATTRIBUTES(INT("blocksize", REQUIRED), STRING("mode", .since = 11))},
    {OPERATOR("Pad", 1, ANY_TYPE, 2, 4, pad), .settings = INPUT(2), .inputs_since = 11,
     ATTRIBUTES(STRING("mode"), INTS("paddings", .before = 2, REQUIRED),
                INTS("pads", .since = 2, .before = 11, REQUIRED), FLOAT("value", .before = 11))},
    {OPERATOR("Slice", 1, ANY_TYPE, 3, 5, slice), .inputs_since = 10,
     ATTRIBUTES(INTS("starts", .before = 10, REQUIRED), INTS("ends", .before = 10, REQUIRED),
                INTS("axes", .before = 10))},
    {OPERATOR("SpaceToDepth", 1, ANY_TYPE, 1, 1, space_to_depth),
     ATTRIBUTES(INT("blocksize", REQUIRED), STRING("mode", .since = 28))},
    {OPERATOR("Split", 1, ANY_TYPE, 1, 2, split), .extra_outputs = MANY,
     ATTRIBUTES(INT("axis"), INTS("split", .before = 13), INT("num_outputs", .since = 18))},
    {OPERATOR("Tile", 1, ANY_TYPE, 2, 3, tile)},
    {OPERATOR("Transpose", 1, ANY_TYPE, 1, 1, transpose), ATTRIBUTES(INTS("perm"))},
    {0},
};
