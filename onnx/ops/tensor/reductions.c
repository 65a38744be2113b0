/* Reductions over axes. */
#include "onnx/trace/call.h"

/* Reduces some axes, which stay with size 1. */
typedef value reducer(const call *c, value x, axis_set axes);

static value reduce_with(const call *c, reducer *function)
{
    value x = input(c, 0);
    axis_set axes = axis_set_argument(c, "axes", 1, x->shape.rank);
    if (axes == 0 && !flag_attribute(c, "noop_with_empty_axes", false)) {
        axes = axes_between(0, x->shape.rank);
    }
    value y = ir_cast(function(c, x, axes), x->type);
    return flag_attribute(c, "keepdims", true) ? y : ir_squeeze(y, axes);
}

static value by_primitive(const call *c, value x, axis_set axes)
{
    return ir_reduce(c->row->op, x, axes);
}

/* ONNX leaves the mean of an empty tensor undefined. Exports of EmbeddingBag rely on ONNX Runtime's
 * 0. */
static value average(const call *c, value x, axis_set axes)
{
    bool is_empty = false;
    for (int axis = 0; axis < x->shape.rank; axis++) {
        is_empty |= (axes & axis_bit(axis)) && dim_is(x->shape.sizes[axis], 0);
    }
    return ir_reduce(is_empty ? OP_REDUCE_SUM : c->row->op, x, axes);
}

/* Applies the row's pointwise operator first. */
static value sum_of_terms(const call *c, value x, axis_set axes)
{
    return ir_reduce(OP_REDUCE_SUM, ir_pointwise(c->row->op, (value[]){x, x}, NULL), axes);
}

static value length(const call *c, value x, axis_set axes)
{
    return root_of_sum(sum_of_terms(c, widened(x), axes), 2);
}

static value log_of_sum(const call *c, value x, axis_set axes)
{
    return ir_unary(OP_LOG, by_primitive(c, widened(x), axes));
}

/* Subtracting the maximum keeps exp() in range, but an infinite maximum would give NaN. */
static value log_of_sum_of_exponentials(const call *c, value x, axis_set axes)
{
    value top = widened(ir_reduce(OP_REDUCE_MAXIMUM, ir_widen(x), axes));
    x = widened(x);
    value shift = ir_where(ir_is_finite(top), top, ir_scalar(x, 0));
    return ir_add(log_of_sum(c, ir_unary(OP_EXP, ir_subtract(x, shift)), axes), shift);
}

static value reduce(const call *c)
{
    return reduce_with(c, by_primitive);
}

static value reduce_mean(const call *c)
{
    return reduce_with(c, average);
}

static value reduce_terms(const call *c)
{
    return reduce_with(c, sum_of_terms);
}

static value reduce_l2(const call *c)
{
    return reduce_with(c, length);
}

static value reduce_log_sum(const call *c)
{
    return reduce_with(c, log_of_sum);
}

static value reduce_log_sum_exp(const call *c)
{
    return reduce_with(c, log_of_sum_of_exponentials);
}

static value arg_reduce(const call *c)
{
    value x = input(c, 0);
    int axis = axis_attribute(c, "axis", 0, x->shape.rank);
    value y = ir_arg_reduce(c->row->op, x, axis, flag_attribute(c, "select_last_index", false));
    return flag_attribute(c, "keepdims", true) ? y : ir_squeeze(y, axis_bit(axis));
}

/* `moved` is the opset in which the axes became an input. */
#define REDUCTION(name, types, builder, row, moved)                  \
    OPERATOR(name, 1, types, 1, 2, builder),                         \
        .op = (row), .inputs_since = (moved),                        \
        ATTRIBUTES(INTS("axes", .before = (moved)), INT("keepdims"), \
                   INT("noop_with_empty_axes", .since = (moved)))
#define ARG_REDUCTION(name, row)                  \
    OPERATOR(name, 1, NUMERIC, 1, 1, arg_reduce), \
        .op = (row),                              \
        ATTRIBUTES(INT("axis"), INT("keepdims"), INT("select_last_index", .since = 12))

const operator_row reduction_operators[] = {
    {ARG_REDUCTION("ArgMax", OP_ARG_MAXIMUM), NO_DERIVATIVE},
    {ARG_REDUCTION("ArgMin", OP_ARG_MINIMUM), NO_DERIVATIVE},
    {REDUCTION("ReduceL1", NUMERIC, reduce_terms, OP_ABS, 18)},
    {REDUCTION("ReduceL2", NUMERIC, reduce_l2, OP_MULTIPLY, 18)},
    {REDUCTION("ReduceLogSum", NUMERIC, reduce_log_sum, OP_REDUCE_SUM, 18)},
    {REDUCTION("ReduceLogSumExp", NUMERIC, reduce_log_sum_exp, OP_REDUCE_SUM, 18)},
    {REDUCTION("ReduceMax", ANY_TYPE, reduce, OP_REDUCE_MAXIMUM, 18)},
    {REDUCTION("ReduceMean", NUMERIC, reduce_mean, OP_REDUCE_MEAN, 18)},
    {REDUCTION("ReduceMin", ANY_TYPE, reduce, OP_REDUCE_MINIMUM, 18)},
    {REDUCTION("ReduceProd", NUMERIC, reduce, OP_REDUCE_PRODUCT, 18)},
    {REDUCTION("ReduceSum", NUMERIC, reduce, OP_REDUCE_SUM, 13)},
    {REDUCTION("ReduceSumSquare", NUMERIC, reduce_terms, OP_MULTIPLY, 18)},
    {0},
};
