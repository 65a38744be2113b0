/* Activations. Most are a row of graph/ops/pointwise.def, whose scalars have the same names as the
 * attributes. */
#include <float.h>
#include <math.h>

#include "base/tensor/types.h"
#include "onnx/trace/call.h"

static value apply_row(const call *c, value x)
{
    const pointwise_row *row = &pointwise_rows[c->row->op];
    double scalars[MAX_POINTWISE_SCALARS] = {0};
    for (int i = 0; i < row->scalar_count; i++) {
        scalars[i] = floating_attribute(c, row->scalars[i].name, (float)row->scalars[i].fallback);
    }
    return ir_pointwise(c->row->op, &x, scalars);
}

static value activation(const call *c)
{
    return apply_row(c, input(c, 0));
}

static value shrink(const call *c)
{
    value x = input(c, 0);
    return ir_cast(apply_row(c, type_is_integer(x->type) ? widened(x) : x), x->type);
}

/* Before opset 6 the defaults had fewer digits. */
static value selu(const call *c)
{
    if (c->opset >= 6) {
        return activation(c);
    }
    double scalars[] = {floating_attribute(c, "alpha", 1.6732F),
                        floating_attribute(c, "gamma", 1.0507F)};
    return ir_pointwise(OP_SELU, c->inputs, scalars);
}

static value gelu(const call *c)
{
    bool uses_tanh = choice_attribute(c, "approximate", CHOICES("none", "tanh"));
    return ir_unary(uses_tanh ? OP_GELU_TANH : OP_GELU, input(c, 0));
}

static value swiglu(const call *c)
{
    value gate = input(c, 0);
    value linear = input(c, 1);
    if (!shapes_equal(&gate->shape, &linear->shape)) {
        return graph_fail(c->graph, "the inputs must have one shape, but are %s and %s",
                          shape_text(&gate->shape).characters,
                          shape_text(&linear->shape).characters);
    }
    return ir_multiply(apply_row(c, gate), linear);
}

/* Before opset 7 a vector of slopes ran along the channels. */
static value prelu(const call *c)
{
    value x = input(c, 0);
    value slope = input(c, 1);
    if (c->opset < 7 && slope->shape.rank == 1) {
        slope = align_at_axis(slope, 1, x->shape.rank);
    }
    require_broadcasts_to(slope, "the slope", &x->shape);
    return ir_binary(OP_PRELU, x, slope);
}

/* The bounds were attributes before opset 11, and from opset 6 they had finite defaults. */
static value clip(const call *c)
{
    value x = input(c, 0);
    value low = input(c, 1);
    value high = input(c, 2);
    float widest = c->opset >= 6 && c->opset < 11 ? FLT_MAX : INFINITY;
    double bounds[] = {floating_attribute(c, "min", -widest), floating_attribute(c, "max", widest)};
    bool is_fixed = (!low || (low->type == x->type && ir_known_scalar(low, &bounds[0]))) &&
                    (!high || (high->type == x->type && ir_known_scalar(high, &bounds[1])));
    if (c->opset < 11 || (is_fixed && onr_type_is_floating(x->type))) {
        return ir_pointwise(OP_CLIP, &x, bounds);
    }
    if (onr_type_is_floating(x->type) || (low && high)) {
        const value operands[] = {x, low ? as_scalar(low) : ir_scalar(x, -INFINITY),
                                  high ? as_scalar(high) : ir_scalar(x, INFINITY)};
        return ir_pointwise(OP_CLAMP, operands, NULL);
    }
    x = low ? ir_binary(OP_MAXIMUM, x, as_scalar(low)) : x;
    return high ? ir_binary(OP_MINIMUM, x, as_scalar(high)) : x;
}

/* Before opset 13 the input was flattened to a matrix at `axis`. */
static value along_axis(const call *c, value (*function)(value x, int axis))
{
    value x = input(c, 0);
    int axis = axis_attribute(c, "axis", c->opset < 13 ? 1 : -1, x->shape.rank);
    if (c->opset >= 13 || axis == x->shape.rank - 1) {
        return function(x, axis);
    }
    return ir_reshape(function(flatten(x, axis), 1), &x->shape);
}

static value mark_first_maximum(value x, int axis)
{
    if (dim_is(x->shape.sizes[axis], 0)) {
        return x;
    }
    value winner = ir_arg_reduce(OP_ARG_MAXIMUM, x, axis, false);
    value positions = positions_along(x->graph, x->shape.sizes[axis], axis, x->shape.rank);
    return ir_cast(ir_binary(OP_EQUAL, positions, winner), x->type);
}

static value softmax(const call *c)
{
    return along_axis(c, ir_softmax);
}

static value log_softmax(const call *c)
{
    return along_axis(c, ir_log_softmax);
}

static value hardmax(const call *c)
{
    return along_axis(c, mark_first_maximum);
}

#define ACTIVATION(name, since, row) OPERATOR(name, since, FLOATING, 1, 1, activation), .op = (row)

const operator_row activation_operators[] = {
    {ACTIVATION("Celu", 12, OP_CELU), ATTRIBUTES(FLOAT("alpha"))},
    {ACTIVATION("Elu", 1, OP_ELU), ATTRIBUTES(FLOAT("alpha"), CONSUMED_INPUTS)},
    {ACTIVATION("HardSigmoid", 1, OP_HARD_SIGMOID),
     ATTRIBUTES(FLOAT("alpha"), FLOAT("beta"), CONSUMED_INPUTS)},
    {ACTIVATION("HardSwish", 14, OP_HARD_SWISH)},
    {ACTIVATION("LeakyRelu", 1, OP_LEAKY_RELU), ATTRIBUTES(FLOAT("alpha"), CONSUMED_INPUTS)},
    {ACTIVATION("Mish", 18, OP_MISH)},
    {ACTIVATION("Sigmoid", 1, OP_SIGMOID), ATTRIBUTES(CONSUMED_INPUTS)},
    {ACTIVATION("Softplus", 1, OP_SOFTPLUS)},
    {ACTIVATION("Softsign", 1, OP_SOFTSIGN)},
    {ACTIVATION("Swish", 24, OP_SWISH), ATTRIBUTES(FLOAT("alpha"))},
    {ACTIVATION("Tanh", 1, OP_TANH), ATTRIBUTES(CONSUMED_INPUTS)},
    /* It was experimental before opset 10. */
    {ACTIVATION("ThresholdedRelu", 1, OP_THRESHOLDED_RELU), ATTRIBUTES(FLOAT("alpha"))},
    {OPERATOR("Clip", 1, NUMERIC, 1, 3, clip), .settings = INPUT(1) | INPUT(2), .inputs_since = 11,
     ATTRIBUTES(FLOAT("min", .before = 11), FLOAT("max", .before = 11), CONSUMED_INPUTS)},
    {OPERATOR("Gelu", 20, FLOATING, 1, 1, gelu), ATTRIBUTES(STRING("approximate"))},
    {OPERATOR("Hardmax", 1, FLOATING, 1, 1, hardmax), ATTRIBUTES(INT("axis"))},
    {OPERATOR("LogSoftmax", 1, FLOATING, 1, 1, log_softmax), ATTRIBUTES(INT("axis"))},
    {OPERATOR("PRelu", 1, NUMERIC, 2, 2, prelu), .parameters = INPUT(1),
     ATTRIBUTES(CONSUMED_INPUTS)},
    {OPERATOR("Relu", 1, NUMERIC, 1, 1, activation), .op = OP_RELU, ATTRIBUTES(CONSUMED_INPUTS)},
    {OPERATOR("Selu", 1, FLOATING, 1, 1, selu), .op = OP_SELU,
     ATTRIBUTES(FLOAT("alpha"), FLOAT("gamma"), CONSUMED_INPUTS)},
    {OPERATOR("Shrink", 9, NUMERIC, 1, 1, shrink), .op = OP_SHRINK,
     ATTRIBUTES(FLOAT("lambd"), FLOAT("bias"))},
    {OPERATOR("Softmax", 1, FLOATING, 1, 1, softmax), ATTRIBUTES(INT("axis"))},
    {OPERATOR("SwiGLU", 28, FLOATING, 2, 2, swiglu), .op = OP_SWISH, ATTRIBUTES(FLOAT("alpha"))},
    {0},
};
