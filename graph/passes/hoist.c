/* Hoists activations above reshapes, so that they can be fused into the matmul before those. */
#include "graph/build.h"
#include "graph/passes/passes.h"

static value hoist_node(void *argument, value original, value n)
{
    (void)argument;
    (void)original;
    if (!is_pointwise(n->is.op) || n->is.operand_count != 1 || operand(n, 0)->is.op != OP_RESHAPE) {
        return n;
    }
    return ir_reshape(graph_rebuild(n->graph, n, operand(n, 0)->is.operands), &n->shape);
}

void hoist_activations(computation *c)
{
    computation_rewrite(c, hoist_node, NULL);
}
