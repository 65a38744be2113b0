/* Puts activations where, and in the form that, a matmul or a convolution can fuse them. */
#include <math.h>

#include "graph/build.h"
#include "graph/passes/passes.h"

static bool is_bound(value n)
{
    return (n->is.op == OP_MAXIMUM || n->is.op == OP_MINIMUM) && n->type == ONR_TYPE_FLOAT32;
}

/* JAX and TensorFlow write ReLU and ReLU6 as a maximum and a minimum. A clip's derivative differs
 * at a tie, so simplify() leaves them. */
static value bound_as_clip(value original, value n)
{
    for (int side = 0; side < 2; side++) {
        value x = operand(n, side);
        double bound = 0;
        if (!ir_known_scalar(operand(n, 1 - side), &bound) || isnan(bound)) {
            continue;
        }
        double limits[] = {-INFINITY, INFINITY};
        if (x->is.op == OP_CLIP && is_bound(operand(original, side)) && bound >= x->is.doubles[0] &&
            bound <= x->is.doubles[1]) {
            limits[0] = x->is.doubles[0];
            limits[1] = x->is.doubles[1];
            x = operand(x, 0);
        }
        limits[n->is.op == OP_MINIMUM] = bound;
        return ir_broadcast(ir_pointwise(OP_CLIP, &x, limits), &n->shape);
    }
    return n;
}

static value hoist_node(void *argument, value original, value n)
{
    (void)argument;
    n = is_bound(n) ? bound_as_clip(original, n) : n;
    if (!is_pointwise(n->is.op) || n->is.operand_count != 1 || operand(n, 0)->is.op != OP_RESHAPE) {
        return n;
    }
    return ir_reshape(graph_rebuild(n->graph, n, operand(n, 0)->is.operands), &n->shape);
}

void hoist_activations(computation *c)
{
    computation_rewrite(c, hoist_node, NULL);
}
