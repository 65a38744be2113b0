/* Softmax and log-softmax, with their decomposition and their closed-form JVP and VJP. */
#include "graph/build.h"
#include "graph/rules.h"

static void infer_softmax(node *n)
{
    (void)(require_floating(n) && require_axis(n, n->is.integers[0]));
}

static value decompose_softmax(value n)
{
    axis_set axis = axis_bit((int)n->is.integers[0]);
    value x = wide_operand(n, 0);
    value shifted = ir_subtract(x, ir_reduce(OP_REDUCE_MAXIMUM, x, axis));
    value exponentials = ir_unary(OP_EXP, shifted);
    value total = ir_reduce(OP_REDUCE_SUM, exponentials, axis);
    value y = n->is.op == OP_SOFTMAX ? ir_divide(exponentials, total)
                                     : ir_subtract(shifted, ir_unary(OP_LOG, total));
    return ir_cast(y, n->type);
}

value apply_softmax_jacobian(value y, value t, axis_set axis)
{
    return ir_multiply(y, ir_subtract(t, ir_reduce(OP_REDUCE_SUM, ir_multiply(t, y), axis)));
}

static value softmax_vjp(value n, int index, value g)
{
    (void)index;
    const value operands[] = {ir_widen(n), ir_widen(g)};
    const int64_t integers[] = {n->is.integers[0], n->is.op};
    return ir_cast(graph_intern(n->graph, &(recipe){.op = OP_SOFTMAX_GRADIENT,
                                                    .operand_count = COUNT_OF(operands),
                                                    .operands = operands,
                                                    .integer_count = COUNT_OF(integers),
                                                    .integers = integers}),
                   n->type);
}

static value softmax_jvp(value n, const value *tangents)
{
    return apply_softmax_jacobian(n, tangents[0], axis_bit((int)n->is.integers[0]));
}

static value log_softmax_jvp(value n, const value *tangents)
{
    value weighted = ir_multiply(tangents[0], ir_unary(OP_EXP, n));
    return ir_subtract(tangents[0],
                       ir_reduce(OP_REDUCE_SUM, weighted, axis_bit((int)n->is.integers[0])));
}

static value decompose_softmax_gradient(value n)
{
    const axis_set axis = axis_bit((int)n->is.integers[0]);
    value y = operand(n, 0);
    value g = operand(n, 1);
    if (n->is.integers[1] == OP_LOG_SOFTMAX) {
        return ir_subtract(g, ir_multiply(ir_unary(OP_EXP, y), ir_reduce(OP_REDUCE_SUM, g, axis)));
    }
    /* A wholly masked row is NaN, which a Where then replaces. It must not spoil the gradient. */
    value zero = ir_scalar(n, 0);
    value is_discarded = ir_binary(OP_AND, ir_unary(OP_IS_NAN, y), ir_binary(OP_EQUAL, g, zero));
    return apply_softmax_jacobian(ir_where(is_discarded, zero, y), g, axis);
}

const rules softmax_gradient_rules = {"softmax_gradient", DERIVATIVES_BY_DECOMPOSITION,
                                      .decompose = decompose_softmax_gradient};

const rules softmax_rules = {.name = "softmax",
                             .infer = infer_softmax,
                             .decompose = decompose_softmax,
                             .integers_label = "axis",
                             .jvp = softmax_jvp,
                             .vjp = softmax_vjp};
const rules log_softmax_rules = {.name = "log_softmax",
                                 .infer = infer_softmax,
                                 .decompose = decompose_softmax,
                                 .integers_label = "axis",
                                 .jvp = log_softmax_jvp,
                                 .vjp = softmax_vjp};

static value along_axis(opcode op, value x, int axis)
{
    return ir_node(x->graph, &(recipe){.op = op,
                                       .operand_count = 1,
                                       .operands = &x,
                                       .integer_count = 1,
                                       .integers = &(int64_t){axis}});
}

value ir_softmax(value x, int axis)
{
    return along_axis(OP_SOFTMAX, x, axis);
}

value ir_log_softmax(value x, int axis)
{
    return along_axis(OP_LOG_SOFTMAX, x, axis);
}
