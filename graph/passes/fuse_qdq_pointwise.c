/* The last step of QDQ fusion: pointwise operators between a dequantize and a quantize run on uint8
 * directly. A function of one tensor becomes a look-up table, however many nodes it has: the same
 * nodes are built over all 256 values, and constant folding computes them later. The sum or product
 * of two tensors becomes one node. */
#include "graph/build.h"
#include "graph/composites/quantized.h"
#include "graph/passes/passes.h"
#include "graph/rules.h"

/* A node that equals table[source]. Both are NULL for any other. */
typedef struct tabulation {
    value source;
    value table;
} tabulation;

typedef ARRAY(tabulation) tabulations; /* By the id of a new node. */

static tabulation tabulation_of(const tabulations *known, value x)
{
    if ((size_t)x->id < known->capacity && known->items[x->id].source) {
        return known->items[x->id];
    }
    return (tabulation){0};
}

static tabulation as_its_own_source(value quantized)
{
    graph *g = quantized->graph;
    return (tabulation){quantized,
                        ir_cast(ir_iota(g, dim_constant(g->dims, UINT8_VALUES)), quantized->type)};
}

static tabulation tabulate(const tabulations *known, value n)
{
    const opcode op = n->is.op;
    const tabulation none = {0};
    if (n->is_constant ||
        !(is_pointwise(op) || op == OP_CAST || is_per_tensor_conversion(n, OP_QUANTIZE) ||
          is_per_tensor_conversion(n, OP_DEQUANTIZE))) {
        return none;
    }
    value source = NULL;
    value tables[MAX_POINTWISE_OPERANDS];
    for (int i = 0; i < n->is.operand_count; i++) {
        value x = operand(n, i);
        if (x->is_constant && dim_is_always(element_count(x), 1)) {
            tables[i] = ir_reshape(x, &(shape){0});
            continue;
        }
        tabulation own = tabulation_of(known, x);
        if (!own.source && op == OP_DEQUANTIZE && i == 0 && x->type == ONR_TYPE_UINT8) {
            own = as_its_own_source(x);
        }
        if (!own.source || (source && own.source != source)) {
            return none;
        }
        source = own.source;
        tables[i] = own.table;
    }
    if (!source || !shapes_identical(&source->shape, &n->shape)) {
        return none;
    }
    return (tabulation){source, graph_rebuild(n->graph, n, tables)};
}

/* The uint8 form of what x dequantizes, or NULL. */
static value unsigned_source(value x, grid *found)
{
    if (!has_constant_quantization(x, OP_DEQUANTIZE, found)) {
        return NULL;
    }
    const bool is_signed = operand(x, 0)->type == ONR_TYPE_INT8;
    found->zero += is_signed ? SIGN_FLIP : 0;
    return is_signed ? ir_flip_sign(operand(x, 0)) : operand(x, 0);
}

/* Fuses a quantize to uint8 with the add, subtract or multiply before it. NULL if there is none. */
static value combined(value n)
{
    grid onto;
    if (!has_constant_quantization(n, OP_QUANTIZE, &onto)) {
        return NULL;
    }
    combination how = {0};
    value x = peel_rounding(operand(n, 0), &onto, &how.result);
    if (x->is.op != OP_ADD && x->is.op != OP_SUBTRACT && x->is.op != OP_MULTIPLY) {
        return NULL;
    }
    grid a;
    grid b;
    value first = unsigned_source(operand(x, 0), &a);
    value second = unsigned_source(operand(x, 1), &b);
    if (!first || !second) {
        return NULL;
    }
    how.a_zero = (float)a.zero;
    how.b_zero = (float)b.zero;
    if (x->is.op == OP_MULTIPLY) {
        how.joint_factor = (float)(a.scale * b.scale / onto.scale);
    } else {
        how.a_factor = (float)(a.scale / onto.scale);
        how.b_factor = (float)(b.scale / onto.scale) * (x->is.op == OP_ADD ? 1.0F : -1.0F);
    }
    return ir_quantized_pointwise(first, second, &how);
}

static value compute_node_in_int8(void *argument, value original, value n)
{
    (void)original;
    tabulations *known = argument;
    const tabulation found = tabulate(known, n);
    if (n->is.op == OP_QUANTIZE && n->type == ONR_TYPE_UINT8 && !n->is_constant) {
        value quantized = found.source ? ir_look_up(found.source, found.table) : combined(n);
        n = quantized ? quantized : n;
    }
    if (found.source && !graph_has_failed(n->graph)) {
        if (!array_reserve(known, n->graph->nodes.count)) {
            return graph_fail_memory(n->graph);
        }
        known->items[n->id] = found;
    }
    return n;
}

void compute_in_int8(computation *c)
{
    tabulations known = {0};
    computation_rewrite(c, compute_node_in_int8, &known);
    array_free(&known);
}
