/* Linear attention, whose decomposition is a loop over the tokens that carries the state. */
#include "graph/build.h"
#include "graph/composites/attention.h"
#include "graph/ops/loop.h"
#include "graph/rules.h"

static void infer_linear_attention(node *n)
{
    const dim *queries = operand(n, LINEAR_QUERIES)->shape.sizes;
    for (int i = 1; i < n->is.operand_count; i++) {
        (void)require_same_type(n, operand(n, i));
    }
    n->shape.sizes[2] = dim_add(n->shape.sizes[2], dim_multiply(queries[0], queries[3]));
}

static value next_state(loop *l, value n, value state)
{
    value key = loop_scan(l, operand(n, LINEAR_KEYS));
    value written = loop_scan(l, operand(n, LINEAR_VALUES));
    if (!ir_is_uniformly(operand(n, LINEAR_DECAYS), 1)) {
        state = ir_multiply(state, loop_scan(l, operand(n, LINEAR_DECAYS)));
    }
    if (n->is.operand_count > LINEAR_RATES) {
        written = ir_multiply(loop_scan(l, operand(n, LINEAR_RATES)),
                              ir_subtract(written, ir_matmul(key, state)));
    }
    return ir_add(state, ir_multiply(ir_transpose(key), written));
}

static value decompose_linear_attention(value n)
{
    loop l;
    loop_open(&l, n->graph, operand(n, LINEAR_KEYS)->shape.sizes[0], false);
    value state = next_state(&l, n, loop_carry(&l, operand(n, LINEAR_STATE)));
    loop_continue(&l, state);
    loop_yield(&l, ir_matmul(loop_scan(&l, operand(n, LINEAR_QUERIES)), state));
    loop_close(&l);
    value parts[] = {loop_final(&l, 0), loop_stack(&l, 0)};
    loop_free(&l);
    shape outputs = n->shape;
    outputs.sizes[2] = dim_subtract(outputs.sizes[2], operand(n, LINEAR_STATE)->shape.sizes[2]);
    parts[1] = ir_reshape(ir_move_axis(parts[1], 0, 2), &outputs);
    return ir_concat(COUNT_OF(parts), parts, 2);
}

const rules linear_attention_rules = {.name = "linear_attention",
                                      .infer = infer_linear_attention,
                                      .decompose = decompose_linear_attention,
                                      .jvp = jvp_by_decomposition,
                                      .vjp = vjp_by_decomposition};

value ir_linear_attention(const value operands[LINEAR_OPERANDS])
{
    return ir_node(operands[0]->graph,
                   &(recipe){.op = OP_LINEAR_ATTENTION,
                             .operand_count = LINEAR_RATES + (operands[LINEAR_RATES] != NULL),
                             .operands = operands});
}
