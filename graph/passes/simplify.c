/* Algebraic simplification: drops identities and needless broadcasts, and undoes exporters'
 * detours. */
#include "graph/build.h"
#include "graph/passes/passes.h"
#include "graph/rules.h"

/* Adding zero is absent on purpose: it turns -0 into +0. The result may need broadcasting. */
static value apply_identities(value n)
{
    if (!is_pointwise(n->is.op) || n->is.operand_count < 2) {
        return n;
    }
    value x = operand(n, 0);
    value y = operand(n, 1);
    double condition = 0;
    switch (n->is.op) {
    case OP_MULTIPLY:
    case OP_AND:
        if (ir_is_uniformly(x, 1)) {
            return y;
        }
        return ir_is_uniformly(y, 1) ? x : n;
    case OP_DIVIDE:
        if (ir_is_uniformly(x, 1) && onr_type_is_floating(n->type)) {
            return ir_unary(OP_RECIPROCAL, y);
        }
        return ir_is_uniformly(y, 1) ? x : n;
    case OP_POWER:
        if (ir_is_uniformly(y, 2)) {
            return ir_multiply(x, x);
        }
        /* In 16 bits the square would be rounded noticeably. */
        if (ir_is_uniformly(y, 3) && onr_type_size(n->type) > 2) {
            return ir_multiply(ir_multiply(x, x), x);
        }
        return ir_is_uniformly(y, 1) ? x : n;
    case OP_WHERE:
        return ir_known_scalar(x, &condition) ? operand(n, condition != 0 ? 1 : 2) : n;
    default:
        return n;
    }
}

/* Pointwise nodes broadcast by themselves, and without the explicit broadcast work on fewer
 * elements. */
static value strip_broadcasts(value n)
{
    value operands[MAX_POINTWISE_OPERANDS];
    for (int i = 0; i < n->is.operand_count; i++) {
        value x = operand(n, i);
        operands[i] = x->is.op == OP_BROADCAST ? operand(x, 0) : x;
    }
    return ir_tidy(graph_rebuild(n->graph, n, operands));
}

static bool swaps_last_axes(value x)
{
    int rank = x->shape.rank;
    bool swaps = x->is.op == OP_PERMUTE && rank >= 2 && x->is.integers[rank - 1] == rank - 2;
    for (int axis = 0; swaps && axis < rank - 2; axis++) {
        swaps = x->is.integers[axis] == axis;
    }
    return swaps;
}

static bool has_same_matrices(const shape *a, const shape *b)
{
    return a->rank >= 2 && b->rank >= 2 && a->sizes[a->rank - 1] == b->sizes[b->rank - 1] &&
           a->sizes[a->rank - 2] == b->sizes[b->rank - 2];
}

/* To transpose the last two axes at any rank, an exporter merges the others, and splits them again
 * afterwards. The merge would force a copy. */
static value unwrap_transpose(value n)
{
    value swapped = operand(n, 0);
    if (!swaps_last_axes(swapped) || operand(swapped, 0)->is.op != OP_RESHAPE) {
        return n;
    }
    value merged = operand(swapped, 0);
    value x = operand(merged, 0);
    if (!has_same_matrices(&x->shape, &merged->shape)) {
        return n;
    }
    return ir_reshape(ir_transpose(x), &n->shape);
}

value simplify_node(void *argument, value original, value n)
{
    (void)argument;
    (void)original;
    if (is_pointwise(n->is.op) || n->is.op == OP_CAST) {
        return ir_broadcast(respell(apply_identities(strip_broadcasts(n))), &n->shape);
    }
    return n->is.op == OP_RESHAPE ? unwrap_transpose(n) : respell(n);
}

void simplify(computation *c)
{
    computation_rewrite(c, simplify_node, NULL);
}
