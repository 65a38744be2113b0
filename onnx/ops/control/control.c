/* If and Identity, which choose or pass on values and compute none. */
#include "onnx/trace/subgraphs.h"

enum {
    /* To join two branches costs three passes over their results, and a call about a microsecond.
     */
    MOST_JOINED_ELEMENTS = 2048
};

static value identity(const call *c)
{
    return input(c, 0);
}

static const onnx_graph *branch_for(const call *c, bool is_true)
{
    const char *name = is_true ? "then_branch" : "else_branch";
    const onnx_graph *branch = find_attribute(c, name)->graph;
    if (branch->input_count != 0 || branch->output_count != c->output_count) {
        graph_fail(c->graph, "%s has %d inputs and %d outputs, but must have 0 and %d", name,
                   branch->input_count, branch->output_count, c->output_count);
    }
    return graph_has_failed(c->graph) ? NULL : branch;
}

/* A branch as a loop of one iteration, which runs only if it is the one taken. */
static void trace_guarded(const call *c, value condition, bool is_true, value *outputs)
{
    const onnx_graph *branch = branch_for(c, is_true);
    loop once;
    loop_open(&once, c->graph, constant_size(c, 1), false);
    once.guard = is_true ? condition : ir_unary(OP_NOT, condition);
    if (branch) {
        trace_subgraph_inside(c, branch, &once, outputs);
    }
    for (int i = 0; i < c->output_count; i++) {
        if (!branch || !outputs[i] || !loop_can_carry(outputs[i])) {
            trace_bail_out(c->trace);
        }
    }
    loop_confine_to_branch(&once, (size_t)c->output_count, outputs);
    for (int i = 0; i < c->output_count; i++) {
        loop_yield(&once, outputs[i]);
    }
    loop_close(&once);
    for (int i = 0; i < c->output_count; i++) {
        outputs[i] = loop_stack(&once, i);
    }
    loop_free(&once);
}

/* Puts both branches in the graph, which then needs no value of the condition. False if they do not
 * both trace, to results of one shape, or if a subroutine would be faster. */
static bool join_branches(const call *c, value condition)
{
    value *others = call_allocate(c, (size_t)c->output_count, sizeof(value));
    if (graph_has_failed(c->graph)) {
        return false;
    }
    const bool has_choice = can_call_subroutine(c) && !is_inside_a_loop(condition);
    dim most = constant_size(c, MOST_JOINED_ELEMENTS);
    trace_begin_dry_run(c->trace);
    trace_guarded(c, condition, true, c->outputs);
    trace_guarded(c, condition, false, others);
    for (int i = 0; i < c->output_count; i++) {
        if (!shapes_equal(&c->outputs[i]->shape, &others[i]->shape) ||
            (has_choice && dim_less(most, element_count(others[i])))) {
            trace_bail_out(c->trace);
        }
        c->outputs[i] = ir_squeeze(ir_where(condition, c->outputs[i], others[i]), axis_bit(0));
    }
    return trace_end_dry_run(c->trace);
}

static void follow_branch(const call *c, value condition, value *outputs)
{
    dim truth = constant_size(c, 1);
    (void)trace_force_sizes(c->trace, condition, &truth, 1);
    const onnx_graph *branch = branch_for(c, !dim_is(truth, 0));
    if (branch) {
        trace_branch(c, branch, outputs);
    }
}

static value call_branch(const call *inner, const void *condition, dim counter, value *outputs)
{
    (void)counter;
    follow_branch(inner, trace_import(inner->trace, condition), outputs);
    return ir_integer(inner->graph, ONR_TYPE_BOOL, false);
}

static value choose_branch(const call *c)
{
    value condition = input(c, 0);
    value scalar = as_scalar(condition);
    const bool forks = !is_inside_a_loop(condition) && may_fork(c, condition);
    if (!forks && join_branches(c, scalar)) {
        return c->outputs[0];
    }
    for (int i = 0; i < c->output_count; i++) {
        c->outputs[i] = NULL;
    }
    if (!forks && can_call_subroutine(c)) {
        call_subroutine(c, constant_size(c, 1), call_branch, condition, c->output_count,
                        c->outputs);
    } else {
        follow_branch(c, condition, c->outputs);
    }
    return graph_has_failed(c->graph) ? &c->graph->invalid : c->outputs[0];
}

const operator_row control_operators[] = {
    {OPERATOR("Identity", 1, ANY_TYPE, 1, 1, identity), .takes_containers = true},
    {OPERATOR("If", 1, BOOLEAN, 1, 1, choose_branch), .extra_outputs = MANY,
     ATTRIBUTES(GRAPH("then_branch", REQUIRED), GRAPH("else_branch", REQUIRED))},
    {0},
};
