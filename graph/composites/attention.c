/* Scaled dot-product attention, with its decomposition and its closed-form JVP and VJP. A back end
 * that has a flash attention kernel runs the node whole, and never stores the weights. */
#include "graph/composites/attention.h"

#include <math.h>

#include "graph/build.h"
#include "graph/rules.h"

/* ---- The node. Its integers are the mode, and a bit for each role that it has. ---- */

int attention_operand_index(value n, attention_role role)
{
    const uint32_t roles = (uint32_t)n->is.integers[1];
    return roles & (1U << role) ? __builtin_popcount(roles & ((1U << role) - 1)) : -1;
}

static value operand_for(value n, attention_role role)
{
    const int index = attention_operand_index(n, role);
    return index < 0 ? NULL : operand(n, index);
}

attention_form attention_form_of(value n)
{
    attention_form form = {.scale = n->is.doubles[0],
                           .softcap = n->is.doubles[1],
                           .mode = (masked_rows)n->is.integers[0]};
    for (attention_role role = 0; role < ATTENTION_ROLES; role++) {
        form.operands[role] = operand_for(n, role);
    }
    return form;
}

static bool fits(dim own, dim size)
{
    return dim_is_always(own, 1) || dim_equal(own, size) || dim_is(own, 1);
}

static void check_operand(value n, attention_role role, value x)
{
    static const char *const names[] = {"mask", "starts", "ends", "sinks"};
    graph *g = n->graph;
    const shape *q = &operand(n, ATTENTION_QUERIES)->shape;
    const shape *k = &operand(n, ATTENTION_KEYS)->shape;
    const int rows = q->rank - 2;
    const bool is_narrow = role < ATTENTION_MASK && n->type == ONR_TYPE_FLOAT32 && is_half(x->type);
    if (role != ATTENTION_STARTS && role != ATTENTION_ENDS && !is_narrow) {
        (void)require_same_type(n, x);
    }
    if (role >= ATTENTION_MASK &&
        (!fits(x->shape.sizes[rows], q->sizes[rows]) ||
         !fits(x->shape.sizes[rows + 1], role == ATTENTION_MASK ? k->sizes[rows] : g->dims->one))) {
        graph_fail(g, "the %s %s does not suit the queries %s and keys %s",
                   names[role - ATTENTION_MASK], shape_text(&x->shape).characters,
                   shape_text(q).characters, shape_text(k).characters);
    }
}

static void infer_attention(node *n)
{
    graph *g = n->graph;
    const shape *q = &operand(n, ATTENTION_QUERIES)->shape;
    const shape *k = &operand(n, ATTENTION_KEYS)->shape;
    const shape *v = &operand(n, ATTENTION_VALUES)->shape;
    const int rows = q->rank - 2;
    const int columns = q->rank - 1;
    (void)require_floating(n);
    if (!dim_equal(q->sizes[columns], k->sizes[columns]) ||
        !dim_equal(k->sizes[rows], v->sizes[rows])) {
        graph_fail(g, "the queries %s, keys %s and values %s do not agree",
                   shape_text(q).characters, shape_text(k).characters, shape_text(v).characters);
    }
    n->shape.rank = rows;
    for (attention_role role = ATTENTION_KEYS; role < ATTENTION_ROLES; role++) {
        value x = operand_for(n, role);
        if (x) {
            check_operand(n, role, x);
            const shape batch = shape_from_dims(g, rows, x->shape.sizes);
            n->shape = shapes_broadcast(g, &n->shape, &batch);
        }
    }
    shape_append(g, &n->shape, q->sizes[rows]);
    shape_append(g, &n->shape, v->sizes[columns]);
}

/* ---- The decomposition ---- */

/* Whether each key is in each query's range, or NULL if there are no ranges. */
static value keys_in_range(value n)
{
    value starts = operand_for(n, ATTENTION_STARTS);
    value ends = operand_for(n, ATTENTION_ENDS);
    if (!starts && !ends) {
        return NULL;
    }
    value keys = ir_iota(n->graph, operand(n, ATTENTION_KEYS)->shape.sizes[last_axis(n) - 1]);
    value has_started = starts ? ir_binary(OP_LESS_OR_EQUAL, starts, keys) : NULL;
    value has_not_ended = ends ? ir_binary(OP_LESS, keys, ends) : NULL;
    return starts && ends ? ir_binary(OP_AND, has_started, has_not_ended)
           : starts       ? has_started
                          : has_not_ended;
}

/* An operand, widened. The keys and values that no query sees become zeros. */
static value factor(value n, int index)
{
    value is_in_range = index == ATTENTION_QUERIES ? NULL : keys_in_range(n);
    if (!is_in_range || graph_has_failed(n->graph)) {
        return wide_operand(n, index);
    }
    value is_seen = ir_reduce(OP_REDUCE_MAXIMUM, is_in_range, axis_bit(last_axis(n) - 1));
    return only_where(ir_transpose(is_seen), wide_operand(n, index));
}

static value scaled_matmul(value n, value a, value b)
{
    return ir_multiply(ir_matmul(a, b), ir_scalar(a, n->is.doubles[0]));
}

/* The mask, with minus infinity outside the ranges. NULL if there is neither. */
static value whole_mask(value n)
{
    value mask = operand_for(n, ATTENTION_MASK);
    value is_in_range = keys_in_range(n);
    mask = mask ? ir_widen(mask) : NULL;
    if (!is_in_range) {
        return mask;
    }
    mask = mask ? mask : ir_scalar(wide_operand(n, ATTENTION_QUERIES), 0);
    return ir_where(is_in_range, mask, ir_scalar(mask, -INFINITY));
}

static value zero_hidden_rows(value n, value x)
{
    if (n->is.integers[0] != ZEROES_HIDDEN_ROWS || graph_has_failed(n->graph)) {
        return x;
    }
    value best = ir_reduce(OP_REDUCE_MAXIMUM, whole_mask(n), axis_bit(last_axis(n)));
    return ir_where(ir_binary(OP_EQUAL, best, ir_scalar(best, -INFINITY)), ir_scalar(x, 0), x);
}

static value softmax_with_sinks(value n, value scores)
{
    const int last = last_axis(n);
    value sinks = operand_for(n, ATTENTION_SINKS);
    if (!sinks || graph_has_failed(n->graph)) {
        return ir_softmax(scores, last);
    }
    dim keys = scores->shape.sizes[last];
    shape part = n->shape;
    part.sizes[last] = keys;
    scores = ir_broadcast(scores, &part);
    part.sizes[last] = n->graph->dims->one;
    const value parts[] = {scores, ir_broadcast(ir_widen(sinks), &part)};
    return ir_slice(ir_softmax(ir_concat(2, parts, last), last), last,
                    dim_constant(n->graph->dims, 0), keys, 1);
}

value ir_attention_stage(value n, attention_stage stage)
{
    value keys = stage < STAGE_MASKED ? wide_operand(n, ATTENTION_KEYS) : factor(n, ATTENTION_KEYS);
    value scores = scaled_matmul(n, factor(n, ATTENTION_QUERIES), ir_transpose(keys));
    if (stage >= STAGE_CAPPED && n->is.doubles[1] != 0) {
        value cap = ir_scalar(scores, n->is.doubles[1]);
        scores = ir_multiply(ir_unary(OP_TANH, ir_divide(scores, cap)), cap);
    }
    value mask = whole_mask(n);
    if (stage >= STAGE_MASKED && mask) {
        value is_in_range = keys_in_range(n);
        /* A hidden row is unmasked, or its softmax would send NaN back into the gradients. */
        scores = ir_add(is_in_range ? only_where(is_in_range, scores) : scores,
                        stage == STAGE_MASKED ? mask : zero_hidden_rows(n, mask));
    }
    if (stage < STAGE_WEIGHTS) {
        return scores;
    }
    value weights = softmax_with_sinks(n, scores);
    return n->is.integers[0] == ZEROES_NAN_ROWS
               ? ir_where(ir_unary(OP_IS_NAN, weights), ir_scalar(weights, 0), weights)
               : zero_hidden_rows(n, weights);
}

static value decompose_attention(value n)
{
    value sums = ir_matmul(ir_attention_stage(n, STAGE_WEIGHTS), factor(n, ATTENTION_VALUES));
    return ir_cast(zero_hidden_rows(n, sums), n->type);
}

/* ---- Derivatives ---- */

static bool has_closed_form(value n)
{
    return n->is.doubles[1] == 0 && !operand_for(n, ATTENTION_SINKS);
}

static value attention_jvp(value n, const value *tangents)
{
    if (!has_closed_form(n)) {
        return jvp_by_decomposition(n, tangents);
    }
    value weights = ir_attention_stage(n, STAGE_WEIGHTS);
    value by_mask = operand_for(n, ATTENTION_MASK) ? tangents[ATTENTION_MASK] : NULL;
    value scores = by_mask ? ir_widen(by_mask) : NULL;
    for (int i = ATTENTION_QUERIES; i <= ATTENTION_KEYS; i++) {
        value pair[] = {factor(n, ATTENTION_QUERIES), factor(n, ATTENTION_KEYS)};
        if (tangents[i]) {
            pair[i] = ir_widen(tangents[i]);
            scores = add_derivatives(scores, scaled_matmul(n, pair[0], ir_transpose(pair[1])));
        }
    }
    value by_values = tangents[ATTENTION_VALUES];
    value sum = by_values ? ir_matmul(weights, ir_widen(by_values)) : NULL;
    if (scores) {
        value change = apply_softmax_jacobian(weights, scores, axis_bit(last_axis(n)));
        sum = add_derivatives(sum, ir_matmul(change, factor(n, ATTENTION_VALUES)));
    }
    return ir_cast(sum, n->type);
}

static value attention_vjp(value n, int index, value g)
{
    if (!has_closed_form(n)) {
        return vjp_by_decomposition(n, index, g);
    }
    value operands[ATTENTION_ROLES + ATTENTION_GRADIENT_OPERANDS];
    for (int i = 0; i < n->is.operand_count; i++) {
        operands[i] = wide_operand(n, i);
    }
    recipe wanted = n->is;
    wanted.op = OP_ATTENTION_STATISTICS;
    value *further = operands + n->is.operand_count;
    further[GRADIENT_OUTPUT] = ir_widen(n);
    further[GRADIENT_STATISTICS] = graph_intern(n->graph, &wanted);
    further[GRADIENT_COTANGENT] = ir_widen(g);

    const int64_t integers[] = {n->is.integers[0], n->is.integers[1], index};
    wanted.op = OP_ATTENTION_GRADIENT;
    wanted.operand_count += ATTENTION_GRADIENT_OPERANDS;
    wanted.operands = operands;
    wanted.integer_count = COUNT_OF(integers);
    wanted.integers = integers;
    value gradient = graph_intern(n->graph, &wanted);
    return ir_cast(ir_sum_to(gradient, &operand(n, index)->shape), operand(n, index)->type);
}

const rules attention_rules = {.name = "attention",
                               .infer = infer_attention,
                               .decompose = decompose_attention,
                               .integers_label = "mode_and_roles",
                               .doubles_label = "scale_and_cap",
                               .jvp = attention_jvp,
                               .vjp = attention_vjp,
                               .has_closed_form = has_closed_form};

/* ---- The nodes of the backward pass ---- */

static void infer_statistics(node *n)
{
    infer_attention(n);
    n->type = is_half(n->type) ? ONR_TYPE_FLOAT32 : n->type;
    n->shape.sizes[last_axis(n)] = dim_constant(n->graph->dims, ATTENTION_STATISTICS);
}

static value decompose_statistics(value n)
{
    const axis_set keys = axis_bit(last_axis(n));
    value scores = ir_attention_stage(n, STAGE_MASKED);
    value highest = ir_reduce(OP_REDUCE_MAXIMUM, scores, keys);
    highest = only_where(ir_binary(OP_LESS, ir_scalar(n, -INFINITY), highest), highest);
    value total = ir_reduce(OP_REDUCE_SUM, ir_unary(OP_EXP, ir_subtract(scores, highest)), keys);
    value factor = ir_unary(OP_RECIPROCAL, total);
    if (n->is.integers[0] != KEEPS_NAN_ROWS) {
        factor = only_where(ir_binary(OP_LESS, ir_scalar(n, 0), total), factor);
    }
    const value parts[ATTENTION_STATISTICS] = {highest, factor};
    return ir_broadcast(ir_concat(ATTENTION_STATISTICS, parts, last_axis(n)), &n->shape);
}

const rules attention_statistics_rules = {"attention_statistics", infer_statistics,
                                          DERIVATIVES_BY_DECOMPOSITION,
                                          .decompose = decompose_statistics};

static value further_operand(value n, int which)
{
    return operand(n, n->is.operand_count - ATTENTION_GRADIENT_OPERANDS + which);
}

shape attention_gradient_shape(value n, attention_role role)
{
    const shape *keys = &operand(n, ATTENTION_KEYS)->shape;
    const shape *values = &operand(n, ATTENTION_VALUES)->shape;
    const int last = keys->rank - 1;
    shape s = further_operand(n, GRADIENT_OUTPUT)->shape;
    s.sizes[last] =
        role == ATTENTION_MASK ? keys->sizes[last - 1] : operand(n, role)->shape.sizes[last];
    if (role == ATTENTION_KEYS || role == ATTENTION_VALUES) {
        s.sizes[last - 1] = keys->sizes[last - 1];
        if (last > 1 && dim_is_always(keys->sizes[last - 2], 1) &&
            dim_is_always(values->sizes[last - 2], 1)) {
            s.sizes[last - 2] = keys->sizes[last - 2];
        }
    }
    return s;
}

static void infer_gradient(node *n)
{
    n->shape = attention_gradient_shape(n, (attention_role)result_index(n));
}

/* The weights are computed again, so that a step keeps them for one layer at a time. */
static value decompose_gradient(value n)
{
    const int role = result_index(n);
    value output = further_operand(n, GRADIENT_OUTPUT);
    value g = further_operand(n, GRADIENT_COTANGENT);
    value weights = ir_attention_stage(n, STAGE_WEIGHTS);
    if (role == ATTENTION_VALUES) {
        return ir_sum_to(ir_matmul(ir_transpose(weights), g), &n->shape);
    }
    /* A row's sum of weights times their gradients is its output dotted with g: a shorter sum. */
    value mean = ir_reduce(OP_REDUCE_SUM, ir_multiply(g, output), axis_bit(last_axis(n)));
    value by_weights = ir_matmul(g, ir_transpose(factor(n, ATTENTION_VALUES)));
    value gradient = ir_multiply(weights, ir_subtract(by_weights, mean));
    if (role != ATTENTION_MASK) {
        gradient = scaled_matmul(n, role == ATTENTION_QUERIES ? gradient : ir_transpose(gradient),
                                 factor(n, ATTENTION_KEYS - role));
    }
    return ir_sum_to(gradient, &n->shape);
}

const rules attention_gradient_rules = {
    "attention_gradient", infer_gradient, DERIVATIVES_BY_DECOMPOSITION,
    .decompose = decompose_gradient, .integers_label = "mode_roles_and_result"};

/* ---- Builders ---- */

value ir_attend(const attention_form *form)
{
    graph *g = form->operands[ATTENTION_QUERIES]->graph;
    value operands[ATTENTION_ROLES];
    uint32_t roles = 0;
    int count = 0;
    int rank = 2;
    for (attention_role role = 0; role < ATTENTION_ROLES; role++) {
        value x = form->operands[role];
        if (role <= ATTENTION_VALUES && x->shape.rank < 2) {
            return graph_fail(g, "queries, keys and values need a rank of 2 or more");
        }
        if (x) {
            roles |= 1U << role;
            operands[count++] = x;
            rank = x->shape.rank > rank ? x->shape.rank : rank;
        }
    }
    for (int i = 0; i < count; i++) {
        operands[i] = ir_raise_rank(operands[i], rank);
    }
    const bool can_hide = form->operands[ATTENTION_MASK] || form->operands[ATTENTION_STARTS] ||
                          form->operands[ATTENTION_ENDS];
    const int64_t integers[] = {
        form->mode == ZEROES_HIDDEN_ROWS && !can_hide ? KEEPS_NAN_ROWS : form->mode, roles};
    const double doubles[] = {form->scale, form->softcap};
    return ir_node(g, &(recipe){.op = OP_ATTENTION,
                                .operand_count = count,
                                .operands = operands,
                                .integer_count = COUNT_OF(integers),
                                .integers = integers,
                                .double_count = COUNT_OF(doubles),
                                .doubles = doubles});
}

value ir_attention(value q, value k, value v, value mask, double scale, bool zeroes_masked_rows)
{
    return ir_attend(&(attention_form){
        {q, k, v, mask}, scale, .mode = zeroes_masked_rows ? ZEROES_NAN_ROWS : KEEPS_NAN_ROWS});
}

void attention_group_heads(attention_form *form)
{
    dim groups = form->operands[ATTENTION_KEYS]->shape.sizes[1];
    for (attention_role role = 0; role < ATTENTION_ROLES; role++) {
        if (form->operands[role]) {
            value x = ir_raise_rank(form->operands[role], 4);
            const dim *size = x->shape.sizes;
            dim outer = dim_is(size[1], 1) ? size[1] : groups;
            const dim sizes[] = {size[0], outer, dim_divide_down(size[1], outer), size[2], size[3]};
            const shape grouped = shape_from_dims(x->graph, COUNT_OF(sizes), sizes);
            form->operands[role] = ir_reshape(x, &grouped);
        }
    }
}

value attention_ungroup_heads(value x)
{
    if (x->shape.rank < 5) {
        return x;
    }
    const dim *size = x->shape.sizes;
    const dim sizes[] = {size[0], dim_multiply(size[1], size[2]), size[3], size[4]};
    const shape merged = shape_from_dims(x->graph, COUNT_OF(sizes), sizes);
    return ir_reshape(x, &merged);
}
