/* Operators that choose or pass on values, and compute none. */
#include "onnx/call.h"

static value identity(const call *c)
{
    return input(c, 0);
}

static value choose_branch(const call *c)
{
    bool is_true = !dim_is(size_of_scalar(c, input(c, 0)), 0);
    const char *name = is_true ? "then_branch" : "else_branch";
    const onnx_graph *branch = find_attribute(c, name)->graph;
    if (branch->input_count != 0 || branch->output_count != c->output_count) {
        return graph_fail(c->graph, "%s has %d inputs and %d outputs, but must have 0 and %d", name,
                          branch->input_count, branch->output_count, c->output_count);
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
