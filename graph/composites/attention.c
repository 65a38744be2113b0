/* Scaled dot-product attention, with its decomposition and its closed-form JVP and VJP. A back end
 * that has a flash attention kernel runs the node whole, and never stores the weights. */
#include "graph/composites/attention.h"

#include <math.h>

#include "graph/build.h"
#include "graph/rules.h"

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
    return ir_multiply(ir_matmul(a, b), ir_scalar(a, n->is.doubles[0]));
}

value ir_zero_hidden_rows(value mask, value x)
{
    if (graph_has_failed(x->graph)) {
        return x;
    }
    value best = ir_reduce(OP_REDUCE_MAXIMUM, mask, axis_bit(last_axis(mask)));
    return ir_where(ir_binary(OP_EQUAL, best, ir_scalar(mask, -INFINITY)), ir_scalar(x, 0), x);
}

/* A hidden row is first unmasked, or its softmax would send NaN back into the gradients. */
static value visible_mask(value n)
{
    value mask = wide_operand(n, 3);
    return n->is.integers[0] == ZEROES_HIDDEN_ROWS ? ir_zero_hidden_rows(mask, mask) : mask;
}

static value attention_weights(value n)
{
    value scores = scaled_matmul(n, wide_operand(n, 0), ir_transpose(wide_operand(n, 1)));
    if (n->is.operand_count > 3) {
        scores = ir_add(scores, visible_mask(n));
    }
    value weights = ir_softmax(scores, last_axis(n));
    if (n->is.integers[0] == ZEROES_NAN_ROWS) {
        return ir_where(ir_unary(OP_IS_NAN, weights), ir_scalar(weights, 0), weights);
    }
    return n->is.integers[0] == ZEROES_HIDDEN_ROWS ? ir_zero_hidden_rows(operand(n, 3), weights)
                                                   : weights;
}

static value decompose_attention(value n)
{
    if (n->is.integers[0] != ZEROES_HIDDEN_ROWS) {
        return ir_cast(ir_matmul(attention_weights(n), wide_operand(n, 2)), n->type);
    }
    /* A back end that lacks this mode may still have the plain one. */
    value mask = operand(n, 3);
    value y = ir_attention_with(operand(n, 0), operand(n, 1), operand(n, 2),
                                ir_zero_hidden_rows(mask, mask), n->is.doubles[0], KEEPS_NAN_ROWS);
    return ir_zero_hidden_rows(mask, y);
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
                               .doubles_label = "scale",
                               .jvp = attention_jvp,
                               .vjp = attention_vjp};

value ir_attention_with(value q, value k, value v, value mask, double scale, masked_rows mode)
{
    mode = !mask && mode == ZEROES_HIDDEN_ROWS ? KEEPS_NAN_ROWS : mode;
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
                                       .integers = &(int64_t){mode},
                                       .double_count = 1,
                                       .doubles = &scale});
}

value ir_attention(value q, value k, value v, value mask, double scale, bool zeroes_masked_rows)
{
    return ir_attention_with(q, k, v, mask, scale,
                             zeroes_masked_rows ? ZEROES_NAN_ROWS : KEEPS_NAN_ROWS);
}
