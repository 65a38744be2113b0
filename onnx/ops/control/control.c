/* If and Identity, which choose or pass on values and compute none. */
#include "graph/ops/loop.h"
#include "onnx/trace/call.h"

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

/* For a condition that differs between the iterations of a loop. If the branches do not both trace,
 * to results of one shape, that loop must be traced one iteration at a time. */
static value join_branches(const call *c, value condition)
{
    value *others = call_allocate(c, (size_t)c->output_count, sizeof(value));
    if (graph_has_failed(c->graph)) {
        return &c->graph->invalid;
    }
    trace_begin_dry_run(c->trace);
    trace_guarded(c, condition, true, c->outputs);
    trace_guarded(c, condition, false, others);
    for (int i = 0; i < c->output_count; i++) {
        if (!shapes_equal(&c->outputs[i]->shape, &others[i]->shape)) {
            trace_bail_out(c->trace);
        }
        c->outputs[i] = ir_squeeze(ir_where(condition, c->outputs[i], others[i]), axis_bit(0));
    }
    if (!trace_end_dry_run(c->trace)) {
        trace_bail_out(c->trace);
    }
    return c->outputs[0];
}

static value choose_branch(const call *c)
{
    if (is_inside_a_loop(input(c, 0))) {
        return join_branches(c, as_scalar(input(c, 0)));
    }
    const onnx_graph *branch = branch_for(c, !dim_is(size_of_scalar(c, input(c, 0)), 0));
    if (!branch) {
        return &c->graph->invalid;
    }
    trace_subgraph(c, branch, NULL, c->outputs);
    return c->outputs[0];
}

const operator_row control_operators[] = {
    {OPERATOR("Identity", 1, ANY_TYPE, 1, 1, identity), .takes_containers = true},
    {OPERATOR("If", 1, BOOLEAN, 1, 1, choose_branch), .extra_outputs = MANY,
     ATTRIBUTES(GRAPH("then_branch", REQUIRED), GRAPH("else_branch", REQUIRED))},
    {0},
};
