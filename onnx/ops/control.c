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
    trace_subgraph(c, branch, c->outputs);
    return c->outputs[0];
}

/* The mode was an attribute before opset 7, and has been an input since opset 12. */
static bool drops_elements(const call *c)
{
    bool is_training = input(c, 2) ? !dim_is(size_of_scalar(c, input(c, 2)), 0)
                                   : c->opset < 7 && !flag_attribute(c, "is_test", false);
    double ratio = real_attribute(c, "ratio", 0.5F);
    if (is_training && input(c, 1)) {
        trace_force_reals(c->trace, as_scalar(input(c, 1)), &ratio, 1);
    }
    return is_training && ratio != 0;
}

static value dropout(const call *c)
{
    value x = input(c, 0);
    if (drops_elements(c)) {
        return graph_fail_with(c->graph, ONR_ERROR_UNSUPPORTED,
                               "training mode is not supported; export the model for inference");
    }
    if (wants_output(c, 1)) {
        onr_type mask_type = c->opset < 10 ? x->type : ONR_TYPE_BOOL;
        set_output(c, 1, ir_broadcast(ir_integer(c->graph, mask_type, 1), &x->shape));
    }
    return x;
}

const operator_row control_operators[] = {
    {OPERATOR("Dropout", 1, FLOATING, 1, 3, dropout), .settings = INPUT(1) | INPUT(2),
     .inputs_since = 12, .extra_outputs = 1,
     ATTRIBUTES(INT("is_test", .before = 7), FLOAT("ratio", .before = 12), INT("seed", .since = 12),
                CONSUMED_INPUTS)},
    {OPERATOR("Identity", 1, ANY_TYPE, 1, 1, identity)},
    {OPERATOR("If", 1, BOOLEAN, 1, 1, choose_branch), .extra_outputs = MANY,
     ATTRIBUTES(GRAPH("then_branch", REQUIRED), GRAPH("else_branch", REQUIRED))},
    {0},
};
