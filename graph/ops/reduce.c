/* Reductions, argmin, argmax and sorting, with their JVP and VJP rules. */
#include <inttypes.h>

#include "graph/build.h"
#include "graph/rules.h"

static void infer_reduce(node *n)
{
    const bool compares = n->is.op == OP_REDUCE_MINIMUM || n->is.op == OP_REDUCE_MAXIMUM;
    (void)(compares ? require_numeric_or_bool(n) : require_numeric(n));
    for (int axis = 0; axis < n->shape.rank; axis++) {
        if (n->is.integers[0] & axis_bit(axis)) {
            n->shape.sizes[axis] = n->graph->dims->one;
        }
    }
}

static axis_set axes_of(value n)
{
    return (axis_set)n->is.integers[0];
}

factor_parts split_factors(value x)
{
    value is_zero = ir_binary(OP_EQUAL, x, ir_scalar(x, 0));
    return (factor_parts){.nonzero = ir_where(is_zero, ir_scalar(x, 1), x),
                          .zero_count = ir_cast(is_zero, x->type),
                          .zeros = ir_where(is_zero, x, ir_scalar(x, 0))};
}

value product_of_others(factor_parts own, factor_parts all)
{
    value zero = ir_scalar(own.nonzero, 0);
    value one = ir_scalar(own.nonzero, 1);
    value product = ir_divide(all.nonzero, own.nonzero);
    value other_count = ir_subtract(all.zero_count, own.zero_count);
    value other_zero = ir_subtract(all.zeros, own.zeros);
    value zeros = ir_where(ir_binary(OP_EQUAL, other_count, one), other_zero, zero);
    return ir_multiply(product, ir_where(ir_binary(OP_EQUAL, other_count, zero), one, zeros));
}

/* t times the derivative of each result by each of its elements. Ties split it evenly. */
static value times_partials(value n, value t)
{
    value x = operand(n, 0);
    if (n->is.op == OP_REDUCE_PRODUCT) {
        const factor_parts own = split_factors(x);
        const factor_parts all = {ir_reduce(OP_REDUCE_PRODUCT, own.nonzero, axes_of(n)),
                                  ir_reduce(OP_REDUCE_SUM, own.zero_count, axes_of(n)),
                                  ir_reduce(OP_REDUCE_SUM, own.zeros, axes_of(n))};
        return ir_multiply(t, product_of_others(own, all));
    }
    value wins = ir_binary(OP_EQUAL, x, n);
    value winners = ir_reduce(OP_REDUCE_SUM, ir_cast(wins, x->type), axes_of(n));
    return ir_where(wins, ir_divide(t, winners), ir_scalar(x, 0));
}

static value weighted_jvp(value n, const value *tangents)
{
    return ir_reduce(OP_REDUCE_SUM, times_partials(n, tangents[0]), axes_of(n));
}

static value weighted_vjp(value n, int index, value g)
{
    (void)index;
    return times_partials(n, g);
}

static value sum_vjp(value n, int index, value g)
{
    return ir_broadcast(g, &operand(n, index)->shape);
}

static value mean_vjp(value n, int index, value g)
{
    value x = operand(n, index);
    dim count = element_count_along(x, axes_of(n));
    /* A count can be past the range of 16 bits. */
    value wide = ir_widen(g);
    value gradient = ir_divide(wide, ir_size_like(wide, count));
    return ir_broadcast(ir_cast(gradient, x->type), &x->shape);
}

const rules reduce_sum_rules = {"reduce_sum", infer_reduce, linear_jvp, .vjp = sum_vjp};
const rules reduce_mean_rules = {"reduce_mean", infer_reduce, linear_jvp, .vjp = mean_vjp};
const rules reduce_product_rules = {"reduce_product", infer_reduce, weighted_jvp,
                                    .vjp = weighted_vjp};
const rules reduce_minimum_rules = {"reduce_minimum", infer_reduce, weighted_jvp,
                                    .vjp = weighted_vjp};
const rules reduce_maximum_rules = {"reduce_maximum", infer_reduce, weighted_jvp,
                                    .vjp = weighted_vjp};

value ir_reduce(opcode op, value x, axis_set axes)
{
    if (axes >> x->shape.rank != 0) {
        return graph_fail(x->graph, "an axis to reduce is out of range for rank %d", x->shape.rank);
    }
    if (axes == 0) {
        return x;
    }
    return ir_node(x->graph, &(recipe){.op = op,
                                       .operand_count = 1,
                                       .operands = &x,
                                       .integer_count = 1,
                                       .integers = &(int64_t){axes}});
}

value ir_reduce_all(opcode op, value x)
{
    axis_set all = axes_between(0, x->shape.rank);
    return ir_squeeze(ir_reduce(op, x, all), all);
}

value ir_sum_to(value x, const shape *target)
{
    int added = x->shape.rank - target->rank;
    axis_set axes = axes_between(0, added);
    for (int axis = 0; added >= 0 && axis < target->rank; axis++) {
        dim size = x->shape.sizes[added + axis];
        dim wanted = target->sizes[axis];
        if (size != wanted && (dim_is_always(wanted, 1) || !dim_equal(size, wanted))) {
            axes |= axis_bit(added + axis);
        }
    }
    return ir_reshape(ir_reduce(OP_REDUCE_SUM, x, axes), target);
}

static void infer_arg_reduce(node *n)
{
    int64_t axis = n->is.integers[0];
    if (!require_numeric_or_bool(n) || !require_axis(n, axis)) {
        return;
    }
    if (dim_is(n->shape.sizes[axis], 0)) {
        graph_fail(n->graph, "axis %" PRId64 " is empty, so no element can be chosen", axis);
    }
    n->type = ONR_TYPE_INT64;
    n->shape.sizes[axis] = n->graph->dims->one;
}

const rules arg_minimum_rules = {.name = "arg_minimum",
                                 .infer = infer_arg_reduce,
                                 .integers_label = "axis_and_last_wins",
                                 .has_no_derivative = true};
const rules arg_maximum_rules = {.name = "arg_maximum",
                                 .infer = infer_arg_reduce,
                                 .integers_label = "axis_and_last_wins",
                                 .has_no_derivative = true};

value ir_arg_reduce(opcode op, value x, int axis, bool last_wins)
{
    const int64_t integers[] = {axis, last_wins};
    return ir_node(x->graph, &(recipe){.op = op,
                                       .operand_count = 1,
                                       .operands = &x,
                                       .integer_count = 2,
                                       .integers = integers});
}

static void infer_sorted_order(node *n)
{
    int64_t axis = n->is.integers[0];
    if (!require_numeric_or_bool(n) || !require_axis(n, axis)) {
        return;
    }
    dim count = n->is.sizes[0];
    dim length = n->shape.sizes[axis];
    if (dim_is_negative(count) || dim_less(length, count)) {
        graph_fail(n->graph, "cannot choose %" PRId64 " of the %" PRId64 " elements of axis %d",
                   count->present, length->present, (int)axis);
    }
    n->type = ONR_TYPE_INT64;
    n->shape.sizes[axis] = count;
}

const rules sorted_order_rules = {.name = "sorted_order",
                                  .infer = infer_sorted_order,
                                  .integers_label = "axis_and_descends",
                                  .sizes_label = "count",
                                  .has_no_derivative = true};

value ir_sorted_order(value x, int axis, dim count, bool descends)
{
    const int64_t integers[] = {axis, descends};
    return ir_node(x->graph, &(recipe){.op = OP_SORTED_ORDER,
                                       .operand_count = 1,
                                       .operands = &x,
                                       .integer_count = 2,
                                       .integers = integers,
                                       .size_count = 1,
                                       .sizes = &count});
}
