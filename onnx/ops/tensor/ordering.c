/* Operators that accumulate along an axis (CumSum, CumProd), or select elements by value (TopK,
 * NonZero, Compress, Unique). */
#include "graph/ops/host/complex.h"
#include "graph/ops/host/unique.h"
#include "graph/ops/padding.h"
#include "onnx/trace/call.h"
#include "runtime/trace/trace.h"

static value cumulative(const call *c)
{
    value x = input(c, 0);
    int axis = ir_axis(c->graph, dim_value(size_of_scalar(c, input(c, 1))), x->shape.rank);
    bool is_reversed = flag_attribute(c, "reverse", false);
    if (flag_attribute(c, "exclusive", false)) {
        x = ir_shift(x, axis, is_reversed ? -1 : 1, c->row->op == OP_CUMULATIVE_PRODUCT);
    }
    value y = ir_cumulative(c->row->op, is_reversed ? ir_flip(x, axis) : x, axis);
    return is_reversed ? ir_flip(y, axis) : y;
}

/* With sorted=0 any order is allowed, so the sorted one serves. */
static value top_k(const call *c)
{
    value x = input(c, 0);
    int axis = axis_attribute(c, "axis", -1, x->shape.rank);
    dim k = NULL;
    if (!exact_sizes_argument(c, "k", 1, 1, &k)) {
        return &c->graph->invalid;
    }
    value order = ir_sorted_order(x, axis, k, flag_attribute(c, "largest", true));
    set_output(c, 1, order);
    return gather_along(x, order, axis);
}

/* Where a vector of bools is true. The count is forced, and stays a symbol. */
static value true_positions(const call *c, value mask)
{
    value count = ir_reduce(OP_REDUCE_SUM, ir_cast(mask, ONR_TYPE_INT64), axis_bit(0));
    return ir_sorted_order(mask, 0, size_of_scalar(c, count), true);
}

/* The zero among strings is the empty one. */
static value is_not_zero(const call *c, value x)
{
    if (x->type == ONR_TYPE_STRING) {
        return ir_unary(OP_NOT, standard(c, "Equal", x, ir_scalar(x, 0)));
    }
    if (is_complex(x)) {
        complex_parts parts = ir_split_complex(x);
        return ir_binary(OP_OR, ir_cast(parts.real, ONR_TYPE_BOOL),
                         ir_cast(parts.imaginary, ONR_TYPE_BOOL));
    }
    return ir_cast(x, ONR_TYPE_BOOL);
}

static value non_zero(const call *c)
{
    value x = input(c, 0);
    value mask = reshaped(is_not_zero(c, x), element_count(x));
    return ir_coordinates(true_positions(c, mask), &x->shape);
}

static value compress(const call *c)
{
    value x = input(c, 0);
    value condition = input(c, 1);
    if (condition->type != ONR_TYPE_BOOL) {
        return graph_fail(c->graph, "the condition is %s, not bool",
                          onr_type_name(condition->type));
    }
    if (!require_rank(condition, "the condition", 1, 1)) {
        return &c->graph->invalid;
    }
    x = find_attribute(c, "axis") ? x : reshaped(x, element_count(x));
    value positions = true_positions(c, condition);
    return ir_gather(x, axis_attribute(c, "axis", 0, x->shape.rank), 1, &positions);
}

/* A matrix with a row for each position of an axis. The other axes keep their order. */
static value slices_as_rows(value x, int axis)
{
    return flatten(ir_move_axis(x, axis, 0), 1);
}

/* The values are gathered from where each first occurs, which is where their derivatives go. */
static value unique(const call *c)
{
    value x = input(c, 0);
    x = find_attribute(c, "axis") ? x : reshaped(x, element_count(x));
    const int axis = axis_attribute(c, "axis", 0, x->shape.rank);
    dim length = x->shape.sizes[axis];
    value groups = ir_group_rows(slices_as_rows(x, axis), flag_attribute(c, "sorted", true));
    dim count = trace_force_count(c->trace, groups);
    value firsts = ir_group_list(groups, GROUP_FIRST_ROWS, length, count);
    set_output(c, 1, firsts);
    set_output(c, 2, ir_group_list(groups, GROUP_OF_EACH_ROW, length, count));
    set_output(c, 3, ir_group_list(groups, GROUP_SIZES, length, count));
    return ir_gather(x, axis, 1, &firsts);
}

#define CUMULATIVE(name, since, row)                               \
    OPERATOR(name, since, NUMERIC, 2, 2, cumulative), .op = (row), \
                                                      ATTRIBUTES(INT("exclusive"), INT("reverse"))

const operator_row ordering_operators[] = {
    {OPERATOR("Compress", 9, ANY_TYPE, 2, 2, compress), ATTRIBUTES(INT("axis"))},
    {CUMULATIVE("CumProd", 26, OP_CUMULATIVE_PRODUCT)},
    {CUMULATIVE("CumSum", 11, OP_CUMULATIVE_SUM)},
    {OPERATOR("NonZero", 9, ANY_TYPE, 1, 1, non_zero), NO_DERIVATIVE},
    {OPERATOR("TopK", 1, NUMERIC, 2, 2, top_k), .inputs_since = 10, .extra_outputs = 1,
     ATTRIBUTES(INT("axis"), INT("k", .before = 10, REQUIRED), INT("largest", .since = 11),
                INT("sorted", .since = 11))},
    {OPERATOR("Unique", 11, ANY_TYPE, 1, 1, unique), .extra_outputs = 3,
     ATTRIBUTES(INT("axis"), INT("sorted"))},
    {0},
};
