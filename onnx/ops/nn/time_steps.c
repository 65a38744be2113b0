/* Operators along the time axis of a batch: ReverseSequence, and the updates of a decoder's state,
 * TensorScatter (for a KV cache) and CausalConvWithState. */
#include <inttypes.h>

#include "graph/ops/window.h"
#include "onnx/trace/call.h"

static value reverse_sequence(const call *c)
{
    value x = input(c, 0);
    int64_t time_axis = integer_attribute(c, "time_axis", 0);
    int64_t batch_axis = integer_attribute(c, "batch_axis", 1);
    if (!(time_axis == 0 && batch_axis == 1) && !(time_axis == 1 && batch_axis == 0)) {
        return graph_fail(c->graph, "of time_axis and batch_axis, one must be 0 and the other 1");
    }
    value lengths = as_indices(input(c, 1));
    if (!require_rank(x, "the input", 2, MAX_RANK) ||
        !require_one_each(lengths, "sequence_lens", x->shape.sizes[batch_axis], "sequences")) {
        return &c->graph->invalid;
    }
    value indices[] = {positions_along(c->graph, x->shape.sizes[0], 0, 2),
                       positions_along(c->graph, x->shape.sizes[1], 1, 2)};
    value steps = indices[time_axis];
    lengths = align_at_axis(lengths, (int)batch_axis, 2);
    /* A negative length is mirrored too, which puts its last step out of range and fails the run.
     */
    value is_mirrored = ir_binary(OP_OR, ir_binary(OP_LESS, steps, lengths),
                                  ir_binary(OP_LESS, lengths, ir_scalar(lengths, 0)));
    value mirrored = ir_subtract(lengths, ir_add(steps, ir_scalar(steps, 1)));
    indices[time_axis] = ir_where(is_mirrored, mirrored, steps);
    return ir_gather(x, 0, 2, indices);
}

static bool check_update(value cache, value update, int axis)
{
    if (axis == 0) {
        graph_fail(cache->graph, "axis cannot be that of the batch");
    }
    if (!require_rank(update, "the update", cache->shape.rank, cache->shape.rank)) {
        return false;
    }
    shape expected = cache->shape;
    expected.sizes[axis] = update->shape.sizes[axis];
    if (!shapes_equal(&update->shape, &expected) ||
        dim_less(cache->shape.sizes[axis], expected.sizes[axis])) {
        graph_fail(cache->graph, "the update %s does not fit the cache %s along axis %d",
                   shape_text(&update->shape).characters, shape_text(&cache->shape).characters,
                   axis);
    }
    return !graph_has_failed(cache->graph);
}

/* Between 0 and size - 1, for a negative index too. */
static value wrapped(value indices, dim size)
{
    value period = ir_size(indices->graph, size);
    value remainder = ir_binary(OP_REMAINDER, indices, period);
    return ir_binary(OP_REMAINDER, ir_add(remainder, period), period);
}

static value tensor_scatter(const call *c)
{
    value cache = input(c, 0);
    value update = input(c, 1);
    int axis = axis_attribute(c, "axis", -2, cache->shape.rank);
    bool is_circular = choice_attribute(c, "mode", CHOICES("linear", "circular")) == 1;
    if (!check_update(cache, update, axis)) {
        return &c->graph->invalid;
    }
    value indices[MAX_RANK];
    for (int i = 0; i < axis; i++) {
        indices[i] = positions_along(c->graph, update->shape.sizes[i], i, axis + 1);
    }
    value steps = ir_iota(c->graph, update->shape.sizes[axis]);
    if (input(c, 2)) {
        require_one_each(input(c, 2), "write_indices", cache->shape.sizes[0], "sequences");
        steps = ir_add(align_at_axis(as_indices(input(c, 2)), 0, axis + 1), steps);
    }
    indices[axis] = (is_circular ? wrapped : without_wraparound)(steps, cache->shape.sizes[axis]);
    return ir_scatter(OP_SCATTER_REPLACE, cache, update, 0, axis + 1, indices);
}

/* Only ONNX Runtime's form has this attribute. */
static int64_t dilation_of(const call *c)
{
    return positive_attribute(c, "dilation", 1);
}

/* The steps before the input that the first window covers: zeros, unless they are given. */
static value past_steps(const call *c)
{
    value x = input(c, 0);
    const shape *weight = &input(c, 1)->shape;
    if (!dim_equal(weight->sizes[0], x->shape.sizes[1]) || !dim_is(weight->sizes[1], 1) ||
        dim_is(weight->sizes[2], 0)) {
        return graph_fail(c->graph,
                          "the weight %s needs one kernel for each of %" PRId64 " channels",
                          shape_text(weight).characters, x->shape.sizes[1]->present);
    }
    shape expected = x->shape;
    expected.sizes[2] = dim_times(dim_plus(weight->sizes[2], -1), dilation_of(c));
    value past = input(c, 3);
    if (past && !shapes_equal(&past->shape, &expected)) {
        return graph_fail(c->graph, "past_state must be %s, but is %s",
                          shape_text(&expected).characters, shape_text(&past->shape).characters);
    }
    return past ? past : ir_broadcast(ir_scalar(x, 0), &expected);
}

static value causal_convolution(const call *c)
{
    value x = input(c, 0);
    value weight = input(c, 1);
    bool activates = choice_attribute(c, "activation", CHOICES("none", "silu", "swish")) != 0;
    if (!require_rank(x, "the input", 3, 3) || !require_rank(weight, "the weight", 3, 3)) {
        return &c->graph->invalid;
    }
    value past = past_steps(c);
    value steps = ir_concat(2, (const value[]){past, x}, 2);
    dim length = x->shape.sizes[2];
    set_output(c, 1, ir_slice(steps, 2, length, past->shape.sizes[2], 1));
    /* With no new step, the state alone is shorter than a window. */
    if (dim_is(length, 0)) {
        return x;
    }
    dim zero = constant_size(c, 0);
    const window depthwise = {.rank = 1,
                              .groups = dim_value(weight->shape.sizes[0]),
                              .kernel = {dim_value(weight->shape.sizes[2])},
                              .strides = {1},
                              .dilations = {dilation_of(c)},
                              .pads_before = {zero},
                              .pads_after = {zero}};
    value y = ir_convolution(ir_widen(steps), ir_widen(weight), &depthwise);
    if (input(c, 2)) {
        y = ir_add(y, per_channel(ir_widen(input(c, 2)), "the bias", x));
    }
    return ir_cast(activates ? ir_unary(OP_SWISH, y) : y, x->type);
}

const operator_row time_step_operators[] = {
    {OPERATOR("CausalConvWithState", 27, FLOATING, 2, 4, causal_convolution), .extra_outputs = 1,
     .parameters = INPUT(1) | INPUT(2), .settings = INPUT(3), ATTRIBUTES(STRING("activation"))},
    {OPERATOR("ReverseSequence", 10, ANY_TYPE, 2, 2, reverse_sequence),
     ATTRIBUTES(INT("batch_axis"), INT("time_axis"))},
    {OPERATOR("TensorScatter", 24, ANY_TYPE, 2, 3, tensor_scatter), .settings = INPUT(0),
     ATTRIBUTES(INT("axis"), STRING("mode"))},
    {0},
};
