/* Operators that make a tensor from attributes and sizes. */
#include "base/arithmetic.h"
#include "base/tensor/types.h"
#include "onnx/trace/call.h"

static value constant_of(const call *c, const attribute *source)
{
    if (!source->tensor) {
        return graph_fail_with(c->graph, ONR_ERROR_UNSUPPORTED, "%s is not supported",
                               source->name);
    }
    return ir_constant(c->graph, source->tensor);
}

static value constant(const call *c)
{
    if (c->attributes.count != 1) {
        return graph_fail(c->graph, "it needs exactly one attribute for its value, but has %d",
                          c->attributes.count);
    }
    return constant_of(c, &c->attributes.items[0]);
}

static value constant_of_shape(const call *c)
{
    const attribute *given = find_attribute(c, "value");
    value filler =
        given ? as_scalar(constant_of(c, given)) : ir_number(c->graph, ONR_TYPE_FLOAT32, 0);
    shape target = shape_argument(c, 0);
    return ir_broadcast(filler, &target);
}

static value integer_range(const call *c)
{
    dim start = size_of_scalar(c, input(c, 0));
    dim limit = size_of_scalar(c, input(c, 1));
    dim delta = size_of_scalar(c, input(c, 2));
    if (dim_is(delta, 0)) {
        return graph_fail(c->graph, "delta is zero");
    }
    dim steps = dim_is_negative(delta)
                    ? dim_divide_up(dim_subtract(start, limit), dim_times(delta, -1))
                    : dim_divide_up(dim_subtract(limit, start), delta);
    /* Its own type wraps on the way, but holds the results. */
    value y =
        ir_cast(ir_iota(c->graph, dim_maximum(steps, constant_size(c, 0))), input(c, 0)->type);
    y = dim_is(delta, 1) ? y : ir_multiply(y, ir_size_like(y, delta));
    return dim_is_always(start, 0) ? y : ir_add(y, ir_size_like(y, start));
}

/* Only the count is forced, so that other bounds need no other plan. */
static value floating_range(const call *c)
{
    value start = widened(as_scalar(input(c, 0)));
    value limit = widened(as_scalar(input(c, 1)));
    value delta = widened(as_scalar(input(c, 2)));
    value steps = ir_divide(ir_cast(ir_subtract(limit, start), ONR_TYPE_FLOAT64),
                            ir_cast(delta, ONR_TYPE_FLOAT64));
    dim count = size_of_scalar(c, ir_cast(ir_unary(OP_CEIL, steps), ONR_TYPE_INT64));
    if (dim_less(constant_size(c, MAX_ELEMENTS), count)) {
        return graph_fail(c->graph, "delta is zero, or far too small for the range");
    }
    value positions = ir_iota(c->graph, dim_maximum(count, constant_size(c, 0)));
    return ir_add(start, ir_multiply(ir_cast(positions, start->type), delta));
}

static value range(const call *c)
{
    onr_type type = input(c, 0)->type;
    if (input(c, 1)->type != type || input(c, 2)->type != type) {
        return graph_fail(c->graph, "start, limit and delta must have one type");
    }
    return ir_cast(type_is_integer(type) ? integer_range(c) : floating_range(c), type);
}

/* Zeros, and then the few ones. */
static value eye_like(const call *c)
{
    value x = input(c, 0);
    if (!require_rank(x, "the input", 2, 2)) {
        return &c->graph->invalid;
    }
    const onr_type type = type_attribute(c, "dtype", x->type);
    const int64_t k = larger(smaller(integer_attribute(c, "k", 0), MAX_ELEMENTS), -MAX_ELEMENTS);
    const int64_t corner[] = {larger(-k, 0), larger(k, 0)};
    dim length = dim_minimum(dim_plus(x->shape.sizes[0], -corner[0]),
                             dim_plus(x->shape.sizes[1], -corner[1]));
    value steps = ir_iota(c->graph, dim_maximum(length, constant_size(c, 0)));
    value indices[2];
    for (int axis = 0; axis < 2; axis++) {
        indices[axis] =
            corner[axis] ? ir_add(steps, ir_integer(c->graph, steps->type, corner[axis])) : steps;
    }
    value zero = ir_cast(ir_integer(c->graph, ONR_TYPE_BOOL, 0), type);
    return ir_scatter(OP_SCATTER_REPLACE, ir_broadcast(zero, &x->shape),
                      ir_cast(ir_integer(c->graph, ONR_TYPE_BOOL, 1), type), 0, 2, indices);
}

static value one_hot(const call *c)
{
    value indices = ir_cast(input(c, 0), ONR_TYPE_INT64);
    dim depth = size_of_scalar(c, ir_cast(input(c, 1), ONR_TYPE_INT64));
    value pair = reshaped(input(c, 2), constant_size(c, 2));
    int rank = indices->shape.rank + 1;
    int axis = axis_attribute(c, "axis", -1, rank);
    if (dim_is_negative(depth)) {
        return graph_fail(c->graph, "the depth is negative");
    }
    value is_negative = ir_binary(OP_LESS, indices, ir_scalar(indices, 0));
    indices = ir_where(is_negative, ir_add(indices, ir_size(c->graph, depth)), indices);
    value is_hot = ir_binary(OP_EQUAL, ir_unsqueeze(indices, axis_bit(axis)),
                             positions_along(c->graph, depth, axis, rank));
    dim one = constant_size(c, 1);
    return ir_where(is_hot, ir_slice(pair, 0, one, one, 1),
                    ir_slice(pair, 0, constant_size(c, 0), one, 1));
}

const operator_row constant_operators[] = {
    {OPERATOR("Constant", 1, ANY_TYPE, 0, 0, constant),
     ATTRIBUTES(TENSOR("value"), FLOAT("value_float", .since = 12),
                FLOATS("value_floats", .since = 12), INT("value_int", .since = 12),
                INTS("value_ints", .since = 12), STRING("value_string", .since = 12),
                STRINGS("value_strings", .since = 12),
                {.name = "sparse_value", .type = ATTRIBUTE_SPARSE_TENSOR, .since = 11})},
    {OPERATOR("ConstantOfShape", 9, INTEGER, 1, 1, constant_of_shape), ATTRIBUTES(TENSOR("value"))},
    {OPERATOR("EyeLike", 9, ANY_TYPE, 1, 1, eye_like), NO_DERIVATIVE,
     ATTRIBUTES(INT("dtype"), INT("k"))},
    {OPERATOR("OneHot", 9, NUMERIC, 3, 3, one_hot), .settings = INPUT(0) | INPUT(1) | INPUT(2),
     ATTRIBUTES(INT("axis"))},
    {OPERATOR("Range", 11, NUMERIC, 3, 3, range), .settings = INPUT(0) | INPUT(1) | INPUT(2),
     ATTRIBUTES(INT("stash_type", .since = 27))},
    {0},
};
