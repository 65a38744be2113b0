/* Layer norm and RMS norm, with their decomposition and their closed-form JVP and VJP. */
#include "graph/build.h"
#include "graph/composites/training.h"
#include "graph/rules.h"

static void infer_norm(node *n)
{
    (void)require_floating(n);
    for (int i = 1; i < n->is.operand_count; i++) {
        (void)require_same_type(n, operand(n, i));
    }
}

static value row_mean(value x)
{
    return ir_reduce(OP_REDUCE_MEAN, x, axis_bit(last_axis(x)));
}

/* Of a norm, or of its gradient. */
static bool centres(value n)
{
    return (n->is.op == OP_NORM_GRADIENT ? n->is.integers[0] : n->is.op) == OP_LAYER_NORM;
}

static value centre(value n, value x)
{
    return centres(n) ? ir_subtract(x, row_mean(x)) : x;
}

static value deviation(value n)
{
    value centred = centre(n, wide_operand(n, 0));
    value variance = row_mean(ir_multiply(centred, centred));
    return ir_unary(OP_SQRT, ir_add(variance, ir_scalar(variance, n->is.doubles[0])));
}

static value decompose_norm(value n)
{
    value normal = ir_divide(centre(n, wide_operand(n, 0)), deviation(n));
    value scaled = ir_multiply(ir_cast(normal, n->type), operand(n, 1));
    return n->is.op == OP_LAYER_NORM ? ir_add(scaled, operand(n, 2)) : scaled;
}

/* The norm without its scale and bias. */
static value normalised(value n)
{
    value x = wide_operand(n, 0);
    return centres(n) ? ir_layer_norm(x, NULL, NULL, last_axis(x), n->is.doubles[0])
                      : ir_rms_norm(x, NULL, last_axis(x), n->is.doubles[0]);
}

/* Applies the Jacobian of that, which is symmetric. */
static value apply_norm_jacobian(value n, value t)
{
    value normal = normalised(n);
    value along = ir_multiply(normal, row_mean(ir_multiply(t, normal)));
    return ir_multiply(ir_subtract(centre(n, t), along), ir_unary(OP_RECIPROCAL, deviation(n)));
}

static value norm_jvp(value n, const value *tangents)
{
    value sum = n->is.operand_count > 2 && tangents[2] ? ir_widen(tangents[2]) : NULL;
    if (tangents[0]) {
        sum = add_derivatives(
            sum, ir_multiply(apply_norm_jacobian(n, ir_widen(tangents[0])), wide_operand(n, 1)));
    }
    if (tangents[1]) {
        sum = add_derivatives(sum, ir_multiply(normalised(n), ir_widen(tangents[1])));
    }
    return ir_broadcast(ir_cast(sum, n->type), &n->shape);
}

static value norm_vjp(value n, int index, value g)
{
    if (index > NORM_BY_SCALE) {
        return ir_cast(ir_sum_to(ir_widen(g), &operand(n, index)->shape), n->type);
    }
    const value operands[] = {wide_operand(n, 0), wide_operand(n, 1), ir_widen(g)};
    const int64_t integers[] = {n->is.op, index};
    return ir_cast(graph_intern(n->graph, &(recipe){.op = OP_NORM_GRADIENT,
                                                    .operand_count = COUNT_OF(operands),
                                                    .operands = operands,
                                                    .integer_count = COUNT_OF(integers),
                                                    .integers = integers,
                                                    .double_count = 1,
                                                    .doubles = n->is.doubles}),
                   n->type);
}

static void infer_norm_gradient(node *n)
{
    n->shape = operand(n, result_index(n) == NORM_BY_SCALE)->shape;
    if (result_index(n) > NORM_BY_SCALE) {
        n->shape.sizes[last_axis(n)] = n->graph->dims->one;
    }
}

static value sibling_of(value n, int result)
{
    int64_t integers[MAX_SIBLING_INTEGERS];
    const recipe wanted = sibling_recipe(n, result, integers);
    return graph_intern(n->graph, &wanted);
}

value expand_gradient_by_scale(value n)
{
    if (n->is.op != OP_NORM_GRADIENT || result_index(n) != NORM_BY_SCALE) {
        return n;
    }
    value mean = sibling_of(n, NORM_MEAN);
    value factor = sibling_of(n, NORM_FACTOR);
    value normal = ir_multiply(ir_subtract(operand(n, 0), mean), factor);
    return ir_sum_to(ir_multiply(operand(n, 2), normal), &n->shape);
}

static value decompose_norm_gradient(value n)
{
    value g = operand(n, 2);
    return result_index(n) == NORM_BY_INPUT ? apply_norm_jacobian(n, ir_multiply(g, operand(n, 1)))
                                            : ir_sum_to(ir_multiply(g, normalised(n)), &n->shape);
}

const rules norm_gradient_rules = {
    "norm_gradient", infer_norm_gradient, DERIVATIVES_BY_DECOMPOSITION,
    .decompose = decompose_norm_gradient, .doubles_label = "epsilon"};

const rules layer_norm_rules = {.name = "layer_norm",
                                .infer = infer_norm,
                                .decompose = decompose_norm,
                                .doubles_label = "epsilon",
                                .jvp = norm_jvp,
                                .vjp = norm_vjp};
const rules rms_norm_rules = {.name = "rms_norm",
                              .infer = infer_norm,
                              .decompose = decompose_norm,
                              .doubles_label = "epsilon",
                              .jvp = norm_jvp,
                              .vjp = norm_vjp};

/* Whether a scale or a bias is the same for every row, so that the node can hold it. */
static bool is_per_column(value parameter, value x, int axis)
{
    int leading = parameter->shape.rank - (x->shape.rank - axis);
    bool is_shared = parameter->shape.rank <= x->shape.rank;
    for (int i = 0; i < leading; i++) {
        is_shared &= dim_is_always(parameter->shape.sizes[i], 1);
    }
    return is_shared;
}

static value as_columns(value parameter, value x, int axis)
{
    graph *g = x->graph;
    shape row = x->shape;
    for (int i = 0; i < axis; i++) {
        row.sizes[i] = g->dims->one;
    }
    dim width = shape_product(g, &row, axis, row.rank);
    shape columns = shape_from_dims(g, 1, &width);
    bool is_uniform = dim_is_always(element_count(parameter), 1);
    return is_uniform ? ir_broadcast(ir_reshape(parameter, &g->invalid.shape), &columns)
                      : ir_reshape(ir_broadcast(parameter, &row), &columns);
}

static value normalise(opcode op, value x, value scale, value bias, int axis, double epsilon)
{
    graph *g = x->graph;
    if (!require_axis(x, axis)) {
        return &g->invalid;
    }
    bool holds_scale = scale && is_per_column(scale, x, axis);
    bool holds_bias = bias && (holds_scale || !scale) && is_per_column(bias, x, axis);
    shape rows = shape_from_dims(g, axis, x->shape.sizes);
    shape_append(g, &rows, shape_product(g, &x->shape, axis, x->shape.rank));
    const value operands[] = {
        ir_reshape(x, &rows),
        as_columns(holds_scale ? scale : ir_scalar(x, 1), x, axis),
        as_columns(holds_bias ? bias : ir_scalar(x, 0), x, axis),
    };
    value y = ir_node(g, &(recipe){.op = op,
                                   .operand_count = op == OP_LAYER_NORM ? 3 : 2,
                                   .operands = operands,
                                   .double_count = 1,
                                   .doubles = &epsilon});
    y = ir_reshape(y, &x->shape);
    y = scale && !holds_scale ? ir_multiply(y, scale) : y;
    return bias && !holds_bias ? ir_add(y, bias) : y;
}

value ir_layer_norm(value x, value scale, value bias, int axis, double epsilon)
{
    return normalise(OP_LAYER_NORM, x, scale, bias, axis, epsilon);
}

value ir_rms_norm(value x, value scale, int axis, double epsilon)
{
    return normalise(OP_RMS_NORM, x, scale, NULL, axis, epsilon);
}
