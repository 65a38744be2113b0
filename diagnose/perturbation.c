#include "diagnose/perturbation.h"

#include <float.h>
#include <math.h>

#include "graph/autodiff/autodiff.h"
#include "graph/build.h"

static value magnitude(value x)
{
    return ir_unary(OP_ABS, x);
}

/* Zero where either is infinite, as masks are. */
static value change(value to, value from)
{
    value difference = ir_subtract(to, from);
    return only_where(ir_is_finite(difference), difference);
}

/* ---- Kinks ---- */

/* One node, with its operands perturbed in one direction. */
typedef struct node_step {
    value node;
    const value *operands;
    const value *changes; /* NULL for an operand that stays. */
    value result;
} node_step;

/* Where the operator's kinks or jumps are along its position, and how many there are. */
static int list_kinks(value n, double kinks[2])
{
    const double *scalars = n->is.doubles;
    kinks[0] = 0;
    switch (n->is.op) {
    case OP_RELU:
    case OP_LEAKY_RELU:
    case OP_PRELU:
    case OP_ELU:
    case OP_SELU:
    case OP_SELU_DERIVATIVE:
    case OP_CELU:
    case OP_SOFTSIGN:
    case OP_ABS:
    case OP_SIGN:
    case OP_MINIMUM:
    case OP_MAXIMUM:
        return 1;
    case OP_THRESHOLDED_RELU:
        kinks[0] = scalars[0];
        return 1;
    case OP_CLIP:
        kinks[0] = scalars[0];
        kinks[1] = scalars[1];
        return 2;
    case OP_SHRINK:
        kinks[0] = -scalars[0];
        kinks[1] = scalars[0];
        return 2;
    case OP_HARD_SIGMOID:
        kinks[0] = -scalars[1] / scalars[0];
        kinks[1] = (1 - scalars[1]) / scalars[0];
        return 2;
    case OP_HARD_SWISH:
    case OP_PASS_HARD_SWISH:
        kinks[0] = -3;
        kinks[1] = 3;
        return 2;
    default:
        return 0;
    }
}

static bool jumps_at_whole_positions(opcode op)
{
    return op == OP_FLOOR || op == OP_CEIL || op == OP_ROUND || op == OP_REMAINDER;
}

/* The number that decides which piece of a pointwise operator an element is on. */
static value position(opcode op, const value *operands)
{
    switch (op) {
    case OP_MINIMUM:
    case OP_MAXIMUM:
        return ir_subtract(operands[0], operands[1]);
    case OP_REMAINDER:
        return ir_divide(operands[0], operands[1]);
    case OP_ROUND:
        return ir_add(operands[0], ir_scalar(operands[0], 0.5));
    default:
        return operands[0];
    }
}

/* It looks both ways, so that the two steps of an element are treated alike. */
static value reaches_kink(const node_step *m)
{
    opcode op = m->node->is.op;
    double kinks[2];
    int count = list_kinks(m->node, kinks);
    if (count == 0 && !jumps_at_whole_positions(op)) {
        return NULL;
    }
    value start = position(op, m->node->is.operands);
    value distance = magnitude(
        ir_subtract(start, count > 0 ? ir_scalar(start, kinks[0]) : ir_unary(OP_ROUND, start)));
    if (count > 1) {
        value other = magnitude(ir_subtract(start, ir_scalar(start, kinks[1])));
        distance = ir_binary(OP_MINIMUM, distance, other);
    }
    value travel = magnitude(change(position(op, m->operands), start));
    return ir_binary(OP_LESS, distance, ir_times(travel, 2));
}

/* A maximum is convex, so it is linear between two points only if its value at their midpoint is
 * the mean of theirs. */
static value changes_argmax(const node_step *m)
{
    value n = m->node;
    value opposite = ir_subtract(operand(n, 0), m->changes[0]);
    value mirrored = graph_rebuild(n->graph, n, &opposite);
    value bend = ir_add(change(m->result, n), change(mirrored, n));
    value size = ir_add(magnitude(m->result), magnitude(mirrored));
    return ir_binary(OP_LESS, ir_times(size, 4 * DBL_EPSILON), magnitude(bend));
}

/* Which elements leave their piece, or NULL for an operator that is smooth. */
static value find_crossings(const node_step *m)
{
    opcode op = m->node->is.op;
    bool chooses = op == OP_MAX_POOL || op == OP_REDUCE_MAXIMUM || op == OP_REDUCE_MINIMUM;
    return chooses ? changes_argmax(m) : reaches_kink(m);
}

/* ---- Perturbing ---- */

perturbed perturbation_find(const perturbation *s, value x)
{
    return s->nodes[walk_position(&s->order, x)];
}

/* Such an operand only says where the maxima are, or where the other one passes. */
static bool is_only_compared(value n, int index)
{
    switch (n->is.op) {
    case OP_MAX_POOL_GRADIENT:
    case OP_MAX_POOL_TANGENT:
    case OP_PASS_ABOVE:
    case OP_PASS_BETWEEN:
    case OP_PASS_BEYOND:
    case OP_PASS_HARD_SIGMOID:
        return index == 0;
    default:
        return false;
    }
}

/* `scratch` has room for twice the operands. NULL if none of them moves. */
static value perturb_node(perturbation *s, value n, bool is_ahead, value *scratch)
{
    value *changes = scratch + n->is.operand_count;
    bool moves = false;
    for (int i = 0; i < n->is.operand_count; i++) {
        perturbed both = perturbation_find(s, operand(n, i));
        value side = is_ahead ? both.ahead : both.behind;
        side = is_only_compared(n, i) ? NULL : side;
        scratch[i] = side ? side : operand(n, i);
        changes[i] = side ? change(side, operand(n, i)) : NULL;
        moves |= side != NULL;
    }
    if (!moves) {
        return NULL;
    }
    node_step m = {n, scratch, changes, graph_rebuild(n->graph, n, scratch)};
    value crosses = find_crossings(&m);
    if (!crosses) {
        return m.result;
    }
    if (is_ahead) {
        s->kinks =
            ir_add(s->kinks, ir_reduce_all(OP_REDUCE_SUM, ir_cast(crosses, ONR_TYPE_FLOAT64)));
    }
    value predicted = node_jvp(n, changes);
    return ir_where(crosses, predicted ? ir_add(n, predicted) : n, m.result);
}

static bool is_discrete(void *argument, value x)
{
    (void)argument;
    return !onr_type_is_floating(x->type);
}

bool perturbation_build(perturbation *s, value y, size_t count, const value *xs,
                        const value *offsets)
{
    graph *g = y->graph;
    *s = (perturbation){.order = walk(g, &y, 1, is_discrete, NULL),
                        .kinks = ir_number(g, ONR_TYPE_FLOAT64, 0)};
    s->nodes = memory_allocate(s->order.count + 1, sizeof(perturbed));
    if (!s->nodes) {
        graph_fail_memory(g);
        return false;
    }
    for (size_t i = 0; i < count; i++) {
        size_t place = walk_position(&s->order, xs[i]);
        if (place < s->order.count) {
            s->nodes[place] =
                (perturbed){ir_add(xs[i], offsets[i]), ir_subtract(xs[i], offsets[i])};
        }
    }
    for (size_t i = 0; i < s->order.count && !graph_has_failed(g); i++) {
        value n = s->order.items[i];
        graph_set_origin(g, n->origin);
        value *scratch = memory_allocate(2 * (size_t)n->is.operand_count, sizeof(value));
        if (!scratch) {
            graph_fail_memory(g);
        } else if (!s->nodes[i].ahead && !is_discrete(NULL, n)) {
            s->nodes[i].ahead = perturb_node(s, n, true, scratch);
            s->nodes[i].behind = perturb_node(s, n, false, scratch);
        }
        memory_free((void *)scratch);
    }
    graph_set_origin(g, NULL);
    return !graph_has_failed(g);
}

void perturbation_free(perturbation *s)
{
    array_free(&s->order);
    memory_free(s->nodes);
}

/* ---- One node's rules ---- */

static value length(value x)
{
    return ir_unary(OP_SQRT, ir_reduce_all(OP_REDUCE_SUM, ir_multiply(x, x)));
}

static value span(const perturbation *s, value x)
{
    perturbed both = perturbation_find(s, x);
    return both.ahead ? change(both.ahead, both.behind) : NULL;
}

/* `spans` and `is_wanted` are for each operand, and `cotangents` is room for as many. */
static value measure_rules(value n, value actual, value tangent, value weights, const value *spans,
                           const bool *is_wanted, value *cotangents)
{
    value counts = ir_is_finite(n);
    value predicted = tangent ? only_where(counts, tangent) : ir_full_like(n, 0);
    value cotangent = only_where(counts, weights);
    node_vjp(n, cotangent, is_wanted, cotangents);

    value activity = ir_add(magnitude(actual), magnitude(predicted));
    value touched = only_where(ir_binary(OP_LESS, ir_scalar(n, 0), activity), n);
    value rounding =
        ir_add(ir_times(length(touched), 1e3 * DBL_EPSILON), ir_times(length(activity), 1e-7));
    value reverse = ir_reduce_all(OP_REDUCE_SUM, ir_multiply(cotangent, actual));
    for (int i = 0; i < n->is.operand_count; i++) {
        rounding = spans[i] ? ir_add(rounding, ir_times(length(spans[i]), 1e-10)) : rounding;
        reverse = cotangents[i]
                      ? ir_subtract(reverse, ir_reduce_all(OP_REDUCE_SUM,
                                                           ir_multiply(cotangents[i], spans[i])))
                      : reverse;
    }
    const value parts[] = {ir_raise_rank(length(ir_subtract(predicted, actual)), 1),
                           ir_raise_rank(reverse, 1), ir_raise_rank(rounding, 1)};
    return ir_concat(COUNT_OF(parts), parts, 0);
}

value perturbation_test_rules(const perturbation *s, value n, value weights, derivative_modes modes)
{
    size_t count = (size_t)n->is.operand_count;
    value *spans = memory_allocate(2 * count, sizeof(value));
    bool *is_wanted = memory_allocate(count, sizeof(bool));
    for (int i = 0; spans && is_wanted && i < n->is.operand_count; i++) {
        spans[i] = span(s, operand(n, i));
        is_wanted[i] = modes.reverse && spans[i];
    }
    value tangent = spans && is_wanted && modes.forward ? node_jvp(n, spans) : NULL;
    value errors = spans && is_wanted ? measure_rules(n, span(s, n), tangent, weights, spans,
                                                      is_wanted, spans + count)
                                      : graph_fail_memory(n->graph);
    memory_free((void *)spans);
    memory_free(is_wanted);
    return errors;
}
