/* Mixed precision: casts the operands of float32 matmuls and convolutions to float16 or
 * bfloat16. */
#include "graph/build.h"
#include "graph/passes/passes.h"

static value lower_node_precision(void *argument, value original, value n)
{
    (void)original;
    const opcode op = n->is.op;
    const bool is_matmul = op == OP_MATMUL || op == OP_CONVOLUTION ||
                           op == OP_CONVOLUTION_INPUT_GRADIENT ||
                           op == OP_CONVOLUTION_WEIGHT_GRADIENT;
    if (!is_matmul || n->type != ONR_TYPE_FLOAT32) {
        return n;
    }
    const onr_type type = *(const onr_type *)argument;
    const value operands[] = {ir_cast(operand(n, 0), type), ir_cast(operand(n, 1), type)};
    return ir_cast(graph_rebuild(n->graph, n, operands), n->type);
}

void lower_precision(computation *c, onr_type type)
{
    computation_rewrite(c, lower_node_precision, &type);
}
