/* Nodes that compute nothing, and tell autodiff or the runtime something about a value. */
#include "graph/autodiff/autodiff.h"
#include "graph/build.h"
#include "graph/rules.h"

static value scaled(value t, double factor)
{
    if (factor == 0) {
        return NULL;
    }
    return factor == 1 ? t : ir_times(t, factor);
}

static value mark_jvp(value n, const value *tangents)
{
    return scaled(tangents[0], n->is.doubles[0]);
}

static value mark_vjp(value n, int index, value g)
{
    (void)index;
    return scaled(g, n->is.doubles[1]);
}

const rules mark_rules = {"mark", NULL, mark_jvp, mark_vjp, .doubles_label = "factor"};

value ir_scale_derivatives(value x, double forward, double reverse)
{
    if (!onr_type_is_floating(x->type)) {
        return x;
    }
    const double factors[] = {forward, reverse};
    return graph_intern(x->graph, &(recipe){.op = OP_MARK,
                                            .operand_count = 1,
                                            .operands = &x,
                                            .integer_count = 1,
                                            .integers = &(int64_t){(int64_t)x->graph->nodes.count},
                                            .double_count = 2,
                                            .doubles = factors});
}

value ir_variable(value x)
{
    return ir_scale_derivatives(x, 1, 1);
}

static void infer_relay(node *n)
{
    n->shape = shape_from_dims(n->graph, n->is.size_count, n->is.sizes);
}

static value relay_jvp(value n, const value *tangents)
{
    return ir_relay(tangents[0], &n->shape);
}

static value relay_vjp(value n, int index, value g)
{
    return ir_relay(g, &operand(n, index)->shape);
}

const rules relay_rules = {"relay", infer_relay, relay_jvp, .vjp = relay_vjp};

value ir_relay(value x, const shape *s)
{
    return graph_intern(x->graph, &(recipe){.op = OP_RELAY,
                                            .operand_count = 1,
                                            .operands = &x,
                                            .integer_count = 1,
                                            .integers = &(int64_t){(int64_t)x->graph->nodes.count},
                                            .size_count = s->rank,
                                            .sizes = s->sizes});
}

static value barrier_vjp(value n, int index, value g)
{
    (void)n, (void)index;
    return g;
}

const rules barrier_rules = {"barrier", NULL, linear_jvp, .vjp = barrier_vjp};

value ir_barrier(value x)
{
    return graph_intern(x->graph, &(recipe){.op = OP_BARRIER, .operand_count = 1, .operands = &x});
}

static void infer_update(node *n)
{
    value target = operand(n, 1);
    value input = target->is.op == OP_SLICE ? operand(target, 0) : target;
    if (input->is.op != OP_INPUT || input->type != n->type ||
        !shapes_equal(&target->shape, &n->shape)) {
        graph_fail_with(n->graph, ONR_ERROR_INTERNAL, "an update of %s%s does not suit its target",
                        onr_type_name(n->type), shape_text(&n->shape).characters);
    }
}

const rules update_rules = {"update", infer_update, .has_no_derivative = true};

value ir_update(value input, value x)
{
    const value operands[] = {x, input};
    return graph_intern(x->graph,
                        &(recipe){.op = OP_UPDATE, .operand_count = 2, .operands = operands});
}
