/* Softmax, the normalisations and attention, each with its decomposition and its derivatives. */
#include "graph/build.h"
#include "graph/rules.h"

static int last_axis(value x)
{
    return x->shape.rank - 1;
}

static value wide_operand(value n, int index)
{
    return ir_widen(operand(n, index));
}

/* ---- Softmax ---- */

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

/* Applies the Jacobian of the softmax whose result is y, which is symmetric. */
static value apply_softmax_jacobian(value y, value t, axis_set axis)
{
    return ir_multiply(y, ir_subtract(t, ir_reduce(OP_REDUCE_SUM, ir_multiply(t, y), axis)));
}

/* A wholly masked row is NaN, which a Where then replaces. It must not spoil the gradient. */
static value softmax_vjp(value n, int index, value g)
{
    (void)index;
    value zero = ir_scalar(n, 0);
    value is_discarded = ir_binary(OP_AND, ir_unary(OP_IS_NAN, n), ir_binary(OP_EQUAL, g, zero));
    return apply_softmax_jacobian(ir_where(is_discarded, zero, n), g,
                                  axis_bit((int)n->is.integers[0]));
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

static value log_softmax_vjp(value n, int index, value g)
{
    (void)index;
    value total = ir_reduce(OP_REDUCE_SUM, g, axis_bit((int)n->is.integers[0]));
    return ir_subtract(g, ir_multiply(ir_unary(OP_EXP, n), total));
}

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
                                 .vjp = log_softmax_vjp};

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

/* ---- Normalisation ---- */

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

static value centre(value n, value x)
{
    return n->is.op == OP_LAYER_NORM ? ir_subtract(x, row_mean(x)) : x;
}

static value deviation(value n)
{
    value centred = centre(n, wide_operand(n, 0));
    value variance = row_mean(ir_multiply(centred, centred));
    return ir_unary(OP_SQRT, ir_add(variance, ir_scalar(variance, n->is.reals[0])));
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
    return n->is.op == OP_LAYER_NORM ? ir_layer_norm(x, NULL, NULL, last_axis(n), n->is.reals[0])
                                     : ir_rms_norm(x, NULL, last_axis(n), n->is.reals[0]);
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
    value gradient = ir_widen(g);
    if (index == 0) {
        gradient = apply_norm_jacobian(n, ir_multiply(gradient, wide_operand(n, 1)));
    } else if (index == 1) {
        gradient = ir_multiply(gradient, normalised(n));
    }
    return ir_cast(ir_sum_to(gradient, &operand(n, index)->shape), n->type);
}

const rules layer_norm_rules = {.name = "layer_norm",
                                .infer = infer_norm,
                                .decompose = decompose_norm,
                                .reals_label = "epsilon",
                                .jvp = norm_jvp,
                                .vjp = norm_vjp};
const rules rms_norm_rules = {.name = "rms_norm",
                              .infer = infer_norm,
                              .decompose = decompose_norm,
                              .reals_label = "epsilon",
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
                                   .real_count = 1,
                                   .reals = &epsilon});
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

/* ---- Attention ---- */

static bool mask_fits(dim mask_size, dim size)
{
    return dim_is_always(mask_size, 1) || dim_equal(mask_size, size) || dim_is(mask_size, 1);
}

static void infer_attention(node *n)
{
    graph *g = n->graph;
    const shape *q = &operand(n, 0)->shape;
    const shape *k = &operand(n, 1)->shape;
    const shape *v = &operand(n, 2)->shape;
    int rows = q->rank - 2;
    int columns = q->rank - 1;
    (void)require_floating(n);
    n->shape.rank = rows;
    for (int i = 1; i < n->is.operand_count; i++) {
        (void)require_same_type(n, operand(n, i));
        shape batch = shape_from_dims(g, rows, operand(n, i)->shape.sizes);
        n->shape = shapes_broadcast(g, &n->shape, &batch);
    }
    shape_append(g, &n->shape, q->sizes[rows]);
    shape_append(g, &n->shape, v->sizes[columns]);
    if (!dim_equal(q->sizes[columns], k->sizes[columns]) ||
        !dim_equal(k->sizes[rows], v->sizes[rows])) {
        graph_fail(g, "the queries %s, keys %s and values %s do not agree",
                   shape_text(q).characters, shape_text(k).characters, shape_text(v).characters);
    }
    const shape *mask = n->is.operand_count > 3 ? &operand(n, 3)->shape : &g->invalid.shape;
    if (!mask_fits(mask->sizes[rows], q->sizes[rows]) ||
        !mask_fits(mask->sizes[columns], k->sizes[rows])) {
        graph_fail(g, "the mask %s does not suit the queries %s and keys %s",
                   shape_text(mask).characters, shape_text(q).characters, shape_text(k).characters);
    }
}

static value scaled_matmul(value n, value a, value b)
{
    return ir_multiply(ir_matmul(a, b), ir_scalar(a, n->is.reals[0]));
}

static value attention_weights(value n)
{
    value scores = scaled_matmul(n, wide_operand(n, 0), ir_transpose(wide_operand(n, 1)));
    if (n->is.operand_count > 3) {
        scores = ir_add(scores, wide_operand(n, 3));
    }
    value weights = ir_softmax(scores, last_axis(n));
    if (n->is.integers[0]) {
        weights = ir_where(ir_unary(OP_IS_NAN, weights), ir_scalar(weights, 0), weights);
    }
    return weights;
}

static value decompose_attention(value n)
{
    return ir_cast(ir_matmul(attention_weights(n), wide_operand(n, 2)), n->type);
}

static value attention_jvp(value n, const value *tangents)
{
    value weights = attention_weights(n);
    value scores = n->is.operand_count > 3 && tangents[3] ? ir_widen(tangents[3]) : NULL;
    for (int i = 0; i < 2; i++) {
        value pair[] = {wide_operand(n, 0), wide_operand(n, 1)};
        if (tangents[i]) {
            pair[i] = ir_widen(tangents[i]);
            scores = add_derivatives(scores, scaled_matmul(n, pair[0], ir_transpose(pair[1])));
        }
    }
    value sum = tangents[2] ? ir_matmul(weights, ir_widen(tangents[2])) : NULL;
    if (scores) {
        value change = apply_softmax_jacobian(weights, scores, axis_bit(last_axis(n)));
        sum = add_derivatives(sum, ir_matmul(change, wide_operand(n, 2)));
    }
    return ir_cast(sum, n->type);
}

/* The weights are computed again, so that a step keeps them for one layer at a time. */
static value attention_vjp(value n, int index, value g)
{
    value weights = attention_weights(n);
    g = ir_widen(g);
    value gradient = NULL;
    if (index == 2) {
        gradient = ir_matmul(ir_transpose(weights), g);
    } else {
        /* A row's sum of weights times their gradients is its result dotted with g: a shorter sum.
         */
        value mean = ir_reduce(OP_REDUCE_SUM, ir_multiply(g, ir_widen(n)), axis_bit(last_axis(n)));
        value by_weights = ir_matmul(g, ir_transpose(wide_operand(n, 2)));
        gradient = ir_multiply(weights, ir_subtract(by_weights, mean));
    }
    if (index < 2) {
        gradient = scaled_matmul(n, index == 0 ? gradient : ir_transpose(gradient),
                                 wide_operand(n, 1 - index));
    }
    return ir_cast(ir_sum_to(gradient, &operand(n, index)->shape), n->type);
}

const rules attention_rules = {.name = "attention",
                               .infer = infer_attention,
                               .decompose = decompose_attention,
                               .integers_label = "zeroes_masked_rows",
                               .reals_label = "scale",
                               .jvp = attention_jvp,
                               .vjp = attention_vjp};

value ir_attention(value q, value k, value v, value mask, double scale, bool zeroes_masked_rows)
{
    if (q->shape.rank < 2 || k->shape.rank < 2 || v->shape.rank < 2) {
        return graph_fail(q->graph, "queries, keys and values need a rank of 2 or more");
    }
    value operands[] = {q, k, v, mask};
    int count = mask ? 4 : 3;
    int rank = 2;
    for (int i = 0; i < count; i++) {
        rank = operands[i]->shape.rank > rank ? operands[i]->shape.rank : rank;
    }
    for (int i = 0; i < count; i++) {
        operands[i] = ir_raise_rank(operands[i], rank);
    }
    return ir_node(q->graph, &(recipe){.op = OP_ATTENTION,
                                       .operand_count = count,
                                       .operands = operands,
                                       .integer_count = 1,
                                       .integers = &(int64_t){zeroes_masked_rows},
                                       .real_count = 1,
                                       .reals = &scale});
}
