#include "graph/ops/pointwise.h"

#include <math.h>

#include "base/tensor/types.h"
#include "graph/build.h"
#include "graph/rules.h"

/* clang-format off */
#define NO_SCALARS 0, {{NULL, 0}}
#define SCALAR(name, fallback) 1, {{name, fallback}}
#define SCALARS(name, fallback, other, other_fallback) 2, {{name, fallback}, {other, other_fallback}}
/* clang-format on */

const pointwise_row pointwise_rows[POINTWISE_COUNT] = {
#define ROW(id, name, operand_count, typing, scalars, floating, integer) \
    {name, operand_count, TYPING_##typing, scalars},
#include "graph/ops/pointwise.def"
#undef ROW
};

static bool accepts(typing kind, onr_type type)
{
    switch (kind) {
    case TYPING_FLOATING:
        return onr_type_is_floating(type);
    case TYPING_INTEGER:
        return type_is_integer(type);
    case TYPING_NUMERIC:
        return type_is_numeric(type);
    case TYPING_LOGICAL:
        return type == ONR_TYPE_BOOL;
    case TYPING_COMPARISON:
        return type_is_computable(type);
    case TYPING_BITS:
        return type != ONR_TYPE_STRING;
    default:
        return true;
    }
}

static void require_same_width(value x, value y)
{
    if (type_bits(x->type) != type_bits(y->type) || x->type == ONR_TYPE_STRING) {
        graph_fail(x->graph,
                   "the bits of %s cannot be read as %s: both must be numbers of one width",
                   onr_type_name(x->type), onr_type_name(y->type));
    }
}

static void infer_pointwise(node *n)
{
    const pointwise_row *row = &pointwise_rows[n->is.op];
    value last = operand(n, row->operand_count - 1);
    for (int i = 0; i < row->operand_count; i++) {
        value x = operand(n, i);
        if (row->typing == TYPING_BITS) {
            require_same_width(x, last);
        } else if (i > 0 || row->typing != TYPING_SELECTION) {
            (void)require_same_type(x, last);
        } else if (x->type != ONR_TYPE_BOOL) {
            graph_fail(n->graph, "the condition is %s, not bool", onr_type_name(x->type));
        }
    }
    if (!accepts(row->typing, last->type)) {
        graph_fail(n->graph, "%s is not defined for %s", row->name, onr_type_name(last->type));
    }
    for (int i = 1; i < row->operand_count; i++) {
        n->shape = shapes_broadcast(n->graph, &n->shape, &operand(n, i)->shape);
    }
    n->type = row->typing == TYPING_COMPARISON ? ONR_TYPE_BOOL : last->type;
}

static value pointwise_jvp(value n, const value *tangents)
{
    derivative_rule *apply = derivative_of(n->is.op);
    value sum = NULL;
    for (int i = 0; apply && i < n->is.operand_count; i++) {
        sum = add_derivatives(sum, tangents[i] ? apply(n, i, tangents[i]) : NULL);
    }
    return sum ? ir_broadcast(sum, &n->shape) : NULL;
}

static value pointwise_vjp(value n, int index, value g)
{
    derivative_rule *apply = derivative_of(n->is.op);
    value gradient = apply ? apply(n, index, g) : NULL;
    return gradient ? ir_sum_to(gradient, &operand(n, index)->shape) : NULL;
}

const rules pointwise_rules = {
    .infer = infer_pointwise, .jvp = pointwise_jvp, .vjp = pointwise_vjp};

value ir_pointwise(opcode op, const value *operands, const double *scalars)
{
    const pointwise_row *row = &pointwise_rows[op];
    double doubles[MAX_POINTWISE_SCALARS];
    for (int i = 0; i < row->scalar_count; i++) {
        doubles[i] = scalars ? scalars[i] : row->scalars[i].fallback;
    }
    return ir_node(operands[0]->graph, &(recipe){.op = op,
                                                 .operand_count = row->operand_count,
                                                 .operands = operands,
                                                 .double_count = row->scalar_count,
                                                 .doubles = doubles});
}

value ir_unary(opcode op, value x)
{
    return ir_binary(op, x, x);
}

value ir_binary(opcode op, value x, value y)
{
    const value operands[MAX_POINTWISE_OPERANDS] = {x, y, y};
    return ir_pointwise(op, operands, NULL);
}

value ir_add(value x, value y)
{
    return ir_binary(OP_ADD, x, y);
}

value ir_subtract(value x, value y)
{
    return ir_binary(OP_SUBTRACT, x, y);
}

value ir_multiply(value x, value y)
{
    return ir_binary(OP_MULTIPLY, x, y);
}

value ir_divide(value x, value y)
{
    return ir_binary(OP_DIVIDE, x, y);
}

value ir_plus(value x, double number)
{
    return ir_add(x, ir_scalar(x, number));
}

value ir_times(value x, double number)
{
    return ir_multiply(x, ir_scalar(x, number));
}

value ir_is_finite(value x)
{
    return ir_binary(OP_LESS, ir_unary(OP_ABS, x), ir_scalar(x, INFINITY));
}

value ir_where(value condition, value x, value y)
{
    const value operands[] = {condition, x, y};
    return ir_pointwise(OP_WHERE, operands, NULL);
}

static void infer_cast(node *n)
{
    n->type = (onr_type)n->is.integers[0];
    const onr_type from = operand(n, 0)->type;
    if (n->type != from && !(type_is_convertible(from) && type_is_convertible(n->type))) {
        graph_fail_with(n->graph, ONR_ERROR_UNSUPPORTED, "a cast from %s to %s is not supported",
                        onr_type_name(from), onr_type_name(n->type));
    }
}

static value cast_vjp(value n, int index, value g)
{
    return ir_cast(g, operand(n, index)->type);
}

const rules cast_rules = {.name = "cast", .infer = infer_cast, .jvp = linear_jvp, .vjp = cast_vjp};

static value cast(value x, onr_type type, bool must_round)
{
    const int64_t integers[] = {type, true};
    return ir_node(x->graph, &(recipe){.op = OP_CAST,
                                       .operand_count = 1,
                                       .operands = &x,
                                       .integer_count = must_round ? 2 : 1,
                                       .integers = integers});
}

value ir_cast(value x, onr_type type)
{
    return cast(x, type, false);
}

value ir_round(value x, onr_type type)
{
    return cast(x, type, is_half(type));
}

bool is_storage_cast(value x)
{
    return x->is.op == OP_CAST && is_half(x->type) && x->is.integer_count == 1;
}

bool is_widening_cast(value x)
{
    return x->is.op == OP_CAST && x->type == ONR_TYPE_FLOAT32 && is_half(operand(x, 0)->type);
}

value ir_widen(value x)
{
    return is_half(x->type) ? ir_cast(x, ONR_TYPE_FLOAT32) : x;
}
