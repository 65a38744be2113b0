/* Cumulative sums and products, and the linear recurrence that keeps their derivatives free of
 * division. */
#include "graph/build.h"
#include "graph/rules.h"

static value cumulative_node(opcode op, int count, const value *operands, int axis)
{
    return ir_node(operands[0]->graph, &(recipe){.op = op,
                                                 .operand_count = count,
                                                 .operands = operands,
                                                 .integer_count = 1,
                                                 .integers = &(int64_t){axis}});
}

value ir_cumulative(opcode op, value x, int axis)
{
    return cumulative_node(op, 1, &x, axis);
}

value ir_recurrence(value terms, value factors, int axis)
{
    const value operands[] = {terms, ir_broadcast(factors, &terms->shape)};
    return cumulative_node(OP_RECURRENCE, 2, operands, axis);
}

/* ---- Rules ---- */

static int axis_of(value n)
{
    return (int)n->is.integers[0];
}

static void infer_cumulative(node *n)
{
    (void)(require_numeric(n) && require_axis(n, axis_of(n)));
}

static void infer_recurrence(node *n)
{
    infer_cumulative(n);
    (void)require_same_type(n, operand(n, 1));
}

static value sum_vjp(value n, int index, value g)
{
    (void)index;
    int axis = axis_of(n);
    return ir_flip(ir_cumulative(OP_CUMULATIVE_SUM, ir_flip(g, axis), axis), axis);
}

/* The transpose of a recurrence in its terms: h[i] = g[i] + factors[i + 1] h[i + 1]. */
static value recur_backward(value g, value factors, int axis)
{
    value next_factors = ir_delay(ir_flip(factors, axis), axis, 0);
    return ir_flip(ir_recurrence(ir_flip(g, axis), next_factors, axis), axis);
}

/* t times the previous result, which is what each element's factor multiplies. */
static value times_previous(value n, value t)
{
    return ir_multiply(t, ir_delay(n, axis_of(n), n->is.op == OP_CUMULATIVE_PRODUCT));
}

static value product_jvp(value n, const value *tangents)
{
    return ir_recurrence(times_previous(n, tangents[0]), operand(n, 0), axis_of(n));
}

static value product_vjp(value n, int index, value g)
{
    return times_previous(n, recur_backward(g, operand(n, index), axis_of(n)));
}

static value recurrence_jvp(value n, const value *tangents)
{
    value terms = add_derivatives(tangents[0], tangents[1] ? times_previous(n, tangents[1]) : NULL);
    return ir_recurrence(terms, operand(n, 1), axis_of(n));
}

static value recurrence_vjp(value n, int index, value g)
{
    value by_terms = recur_backward(g, operand(n, 1), axis_of(n));
    return index == 0 ? by_terms : times_previous(n, by_terms);
}

const rules cumulative_sum_rules = {"cumulative_sum", infer_cumulative, linear_jvp, sum_vjp,
                                    .integers_label = "axis"};
const rules cumulative_product_rules = {"cumulative_product", infer_cumulative, product_jvp,
                                        product_vjp, .integers_label = "axis"};
const rules recurrence_rules = {"recurrence", infer_recurrence, recurrence_jvp, recurrence_vjp,
                                .integers_label = "axis"};
