/* Arithmetic, comparisons, logic and bits. */
#include <math.h>
#include <string.h>

#include "base/ranges.h"
#include "base/tensor/string_tensor.h"
#include "base/tensor/types.h"
#include "graph/ops/host/call.h"
#include "onnx/trace/call.h"

static value unary(const call *c)
{
    return ir_unary(c->row->op, input(c, 0));
}

/* Integers were allowed before opset 13. */
static value error_function(const call *c)
{
    value x = input(c, 0);
    return ir_cast(ir_unary(OP_ERF, type_is_integer(x->type) ? widened(x) : x), x->type);
}

static value tested_float(const call *c)
{
    value x = input(c, 0);
    if (!onr_type_is_floating(x->type) && !type_is_float8(x->type)) {
        return graph_fail(c->graph, "the input's type must be floating, not %s",
                          onr_type_name(x->type));
    }
    return type_is_float8(x->type) ? widened(x) : x;
}

static value is_nan(const call *c)
{
    return ir_unary(OP_IS_NAN, tested_float(c));
}

static value is_infinite(const call *c)
{
    value x = tested_float(c);
    /* Nothing equals NaN. */
    const double wanted[] = {flag_attribute(c, "detect_positive", true) ? INFINITY : NAN,
                             flag_attribute(c, "detect_negative", true) ? -INFINITY : NAN};
    return ir_pointwise(OP_IS_EITHER, &x, wanted);
}

/* Before opset 7 the second input broadcast only on request, and could be aligned with any axis of
 * the first. */
static value second_operand(const call *c)
{
    const shape *first = &input(c, 0)->shape;
    value y = input(c, 1);
    if (c->opset >= 7) {
        return y;
    }
    if (!flag_attribute(c, "broadcast", false) && !shapes_equal(first, &y->shape)) {
        return graph_fail(c->graph, "the shapes %s and %s differ, and broadcast is not set",
                          shape_text(first).characters, shape_text(&y->shape).characters);
    }
    if (find_attribute(c, "axis")) {
        y = align_at_axis(y, axis_attribute(c, "axis", 0, first->rank), first->rank);
    }
    require_broadcasts_to(y, "the second input", first);
    return y;
}

static value binary(const call *c)
{
    return ir_binary(c->row->op, input(c, 0), second_operand(c));
}

static value mirrored(const call *c)
{
    return ir_binary(c->row->op, second_operand(c), input(c, 0));
}

static void compare_range(void *argument, int64_t start, int64_t end, int worker)
{
    (void)worker;
    const host_call *work = argument;
    const onr_string *first = tensor_strings(&work->operands[0]);
    const onr_string *second = tensor_strings(&work->operands[1]);
    for (int64_t i = start; i < end; i++) {
        ((uint8_t *)work->result->data)[i] = strings_equal(first[i], second[i]);
    }
}

static onr_status compare_strings(const host_call *work)
{
    const int64_t cost = 32;
    run_ranges(work->workers, work->result->count, cost, compare_range, (void *)work);
    return ONR_OK;
}

static value equal(const call *c)
{
    static const host_function comparer = {"equal_strings", .run = compare_strings};
    value x = input(c, 0);
    value y = second_operand(c);
    if (x->type != ONR_TYPE_STRING || y->type != ONR_TYPE_STRING) {
        return ir_binary(OP_EQUAL, x, y);
    }
    const shape both = shapes_broadcast(c->graph, &x->shape, &y->shape);
    x = ir_broadcast(x, &both);
    y = ir_broadcast(y, &both);
    return ir_host_call(c->graph,
                        &(host_request){&comparer, ONR_TYPE_BOOL, &both, HOST_OPERANDS(x, y)});
}

static value differ(value x, value y)
{
    return ir_unary(OP_NOT, ir_binary(OP_EQUAL, x, y));
}

static value exclusive_or(const call *c)
{
    return differ(input(c, 0), second_operand(c));
}

/* The exponent may have another type, and the result has the base's. */
static value power(const call *c)
{
    value x = input(c, 0);
    value y = second_operand(c);
    onr_type working = x->type;
    if (x->type != y->type) {
        working = type_is_integer(x->type) && type_is_integer(y->type) ? ONR_TYPE_INT64
                                                                       : widened(x)->type;
    }
    return ir_cast(ir_binary(OP_POWER, ir_cast(x, working), ir_cast(y, working)), x->type);
}

/* Without fmod the result takes the divisor's sign, even when it is zero. */
static value modulo(const call *c)
{
    value y = input(c, 1);
    value rest = ir_binary(OP_REMAINDER, input(c, 0), y);
    if (flag_attribute(c, "fmod", false) || type_is_unsigned(y->type)) {
        return rest;
    }
    value zero = ir_scalar(y, 0);
    value is_negative = ir_binary(OP_LESS, y, zero);
    value has_other_sign = differ(ir_binary(OP_LESS, rest, zero), is_negative);
    return ir_where(ir_binary(OP_EQUAL, rest, zero),
                    ir_where(is_negative, ir_scalar(y, -0.0), zero),
                    ir_where(has_other_sign, ir_add(rest, y), rest));
}

static value combine_all(const call *c)
{
    value result = input(c, 0);
    for (int i = 1; i < c->input_count; i++) {
        result = ir_binary(c->row->op, result, input(c, i));
    }
    return result;
}

/* A chain of pairs would split the derivative unevenly among three or more that tie. */
static value extreme(const call *c)
{
    value chain = combine_all(c);
    if (c->input_count < 3 || !onr_type_is_floating(chain->type) || chain->shape.rank == MAX_RANK) {
        return chain;
    }
    value *layers = call_allocate(c, (size_t)c->input_count, sizeof *layers);
    if (!layers) {
        return chain;
    }
    for (int i = 0; i < c->input_count; i++) {
        layers[i] = ir_unsqueeze(ir_broadcast(input(c, i), &chain->shape), axis_bit(0));
    }
    opcode op = c->row->op == OP_MAXIMUM ? OP_REDUCE_MAXIMUM : OP_REDUCE_MINIMUM;
    return ir_squeeze(ir_reduce(op, ir_concat(c->input_count, layers, 0), axis_bit(0)),
                      axis_bit(0));
}

static value mean(const call *c)
{
    value sum = combine_all(c);
    return ir_divide(sum, ir_scalar(sum, c->input_count));
}

static value where(const call *c)
{
    return ir_where(input(c, 0), input(c, 1), input(c, 2));
}

static value bitwise_not(const call *c)
{
    value x = input(c, 0);
    return ir_binary(OP_BIT_XOR, x, ir_integer(c->graph, x->type, -1));
}

static value bit_shift(const call *c)
{
    bool is_right = choice_attribute(c, "direction", CHOICES("LEFT", "RIGHT"));
    return ir_binary(is_right ? OP_SHIFT_RIGHT : OP_SHIFT_LEFT, input(c, 0), input(c, 1));
}

#define UNARY(name, since, types, row) OPERATOR(name, since, types, 1, 1, unary), .op = (row)
#define BINARY(name, since, types, row) OPERATOR(name, since, types, 2, 2, binary), .op = (row)
#define OLD_BROADCASTING INT("broadcast", .before = 7), INT("axis", .before = 7)
const operator_row elementwise_operators[] = {
    {UNARY("Abs", 1, NUMERIC, OP_ABS), ATTRIBUTES(CONSUMED_INPUTS)},
    {UNARY("Acos", 7, FLOATING, OP_ACOS)},
    {UNARY("Acosh", 9, FLOATING, OP_ACOSH)},
    {UNARY("Asin", 7, FLOATING, OP_ASIN)},
    {UNARY("Asinh", 9, FLOATING, OP_ASINH)},
    {UNARY("Atan", 7, FLOATING, OP_ATAN)},
    {UNARY("Atanh", 9, FLOATING, OP_ATANH)},
    {UNARY("Ceil", 1, FLOATING, OP_CEIL), ATTRIBUTES(CONSUMED_INPUTS)},
    {UNARY("Cos", 7, FLOATING, OP_COS)},
    {UNARY("Cosh", 9, FLOATING, OP_COSH)},
    {UNARY("Exp", 1, FLOATING, OP_EXP), ATTRIBUTES(CONSUMED_INPUTS)},
    {UNARY("Floor", 1, FLOATING, OP_FLOOR), ATTRIBUTES(CONSUMED_INPUTS)},
    {OPERATOR("IsNaN", 9, ANY_TYPE, 1, 1, is_nan), NO_DERIVATIVE},
    {UNARY("Log", 1, FLOATING, OP_LOG), ATTRIBUTES(CONSUMED_INPUTS)},
    {UNARY("Neg", 1, NUMERIC, OP_NEGATE), ATTRIBUTES(CONSUMED_INPUTS)},
    {UNARY("Not", 1, BOOLEAN, OP_NOT)},
    {UNARY("Reciprocal", 1, FLOATING, OP_RECIPROCAL), ATTRIBUTES(CONSUMED_INPUTS)},
    {UNARY("Round", 11, FLOATING, OP_ROUND)},
    {UNARY("Sign", 9, NUMERIC, OP_SIGN)},
    {UNARY("Sin", 7, FLOATING, OP_SIN)},
    {UNARY("Sinh", 9, FLOATING, OP_SINH)},
    {UNARY("Sqrt", 1, FLOATING, OP_SQRT), ATTRIBUTES(CONSUMED_INPUTS)},
    {UNARY("Tan", 7, FLOATING, OP_TAN)},
    {OPERATOR("Erf", 9, NUMERIC, 1, 1, error_function)},
    {OPERATOR("IsInf", 10, ANY_TYPE, 1, 1, is_infinite), NO_DERIVATIVE,
     ATTRIBUTES(INT("detect_negative"), INT("detect_positive"))},

    {BINARY("Add", 1, NUMERIC, OP_ADD), ATTRIBUTES(OLD_BROADCASTING, CONSUMED_INPUTS)},
    {BINARY("Div", 1, NUMERIC, OP_DIVIDE), ATTRIBUTES(OLD_BROADCASTING, CONSUMED_INPUTS)},
    {BINARY("Mul", 1, NUMERIC, OP_MULTIPLY), ATTRIBUTES(OLD_BROADCASTING, CONSUMED_INPUTS)},
    {BINARY("Sub", 1, NUMERIC, OP_SUBTRACT), ATTRIBUTES(OLD_BROADCASTING, CONSUMED_INPUTS)},
    {OPERATOR("Mod", 10, NUMERIC, 2, 2, modulo), .settings = INPUT(1), ATTRIBUTES(INT("fmod"))},
    {OPERATOR("Pow", 1, NUMERIC, 2, 2, power), .settings = INPUT(1), ATTRIBUTES(OLD_BROADCASTING)},
    {OPERATOR("Max", 1, NUMERIC, 1, MANY, extreme), .op = OP_MAXIMUM, ATTRIBUTES(CONSUMED_INPUTS)},
    {OPERATOR("Min", 1, NUMERIC, 1, MANY, extreme), .op = OP_MINIMUM, ATTRIBUTES(CONSUMED_INPUTS)},
    {OPERATOR("Sum", 1, FLOATING, 1, MANY, combine_all), .op = OP_ADD, ATTRIBUTES(CONSUMED_INPUTS)},
    {OPERATOR("Mean", 1, FLOATING, 1, MANY, mean), .op = OP_ADD, ATTRIBUTES(CONSUMED_INPUTS)},

    {OPERATOR("Equal", 1, ANY_TYPE, 2, 2, equal), NO_DERIVATIVE, ATTRIBUTES(OLD_BROADCASTING)},
    {BINARY("Less", 1, NUMERIC, OP_LESS), NO_DERIVATIVE, ATTRIBUTES(OLD_BROADCASTING)},
    {BINARY("LessOrEqual", 12, NUMERIC, OP_LESS_OR_EQUAL), NO_DERIVATIVE},
    {OPERATOR("Greater", 1, NUMERIC, 2, 2, mirrored), NO_DERIVATIVE, .op = OP_LESS,
     ATTRIBUTES(OLD_BROADCASTING)},
    {OPERATOR("GreaterOrEqual", 12, NUMERIC, 2, 2, mirrored), NO_DERIVATIVE,
     .op = OP_LESS_OR_EQUAL},
    {BINARY("And", 1, BOOLEAN, OP_AND), ATTRIBUTES(OLD_BROADCASTING)},
    {BINARY("Or", 1, BOOLEAN, OP_OR), ATTRIBUTES(OLD_BROADCASTING)},
    {OPERATOR("Xor", 1, BOOLEAN, 2, 2, exclusive_or), ATTRIBUTES(OLD_BROADCASTING)},
    {OPERATOR("Where", 9, ANY_TYPE, 3, 3, where)},

    {BINARY("BitwiseAnd", 18, INTEGER, OP_BIT_AND)},
    {BINARY("BitwiseOr", 18, INTEGER, OP_BIT_OR)},
    {BINARY("BitwiseXor", 18, INTEGER, OP_BIT_XOR)},
    {OPERATOR("BitwiseNot", 18, INTEGER, 1, 1, bitwise_not)},
    {OPERATOR("BitShift", 11, INTEGER, 2, 2, bit_shift), ATTRIBUTES(STRING("direction", REQUIRED))},
    {0},
};
