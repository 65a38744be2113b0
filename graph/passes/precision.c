/* Makes 16-bit floats only storage, and computes in float32.
 *
 * A widened node is followed by a storage cast, so that it keeps its type. Its users look through
 * that cast, which survives only before an output or a node that needs the stored form. */
#include "graph/build.h"
#include "graph/composites/resampling.h"
#include "graph/passes/passes.h"
#include "graph/rules.h"

typedef struct widening {
    bool *is_output; /* By the original node's id. */
    value_list operands;
} widening;

static value in_float32(value x)
{
    if (is_storage_cast(x)) {
        return ir_cast(operand(x, 0), ONR_TYPE_FLOAT32);
    }
    const bool is_small = x->is.op == OP_CONSTANT && x->is.tensor->count <= SMALL_CONSTANT_ELEMENTS;
    return is_small && is_half(x->type) ? ir_converted_constant(x, ONR_TYPE_FLOAT32) : ir_widen(x);
}

static bool needs_stored_form(opcode op)
{
    return op == OP_BIT_CAST || op == OP_HOST_CALL || op == OP_UPDATE || op == OP_BODY ||
           op == OP_LOOP;
}

static bool joins_tensors(opcode op)
{
    return op == OP_CONCAT || op == OP_SCATTER_REPLACE;
}

static bool only_moves(value n)
{
    const opcode op = n->is.op;
    if (op == OP_RESAMPLE) {
        return !resampled_axis_of(n, 0).weights;
    }
    return is_view(op) || op == OP_WHERE || op == OP_PAD || op == OP_PAD_FROM_INSIDE ||
           op == OP_TRIANGLE || op == OP_GATHER || joins_tensors(op);
}

/* Data that is stored in 16 bits moves in 16 bits. So does a KV cache, though its new part is wide:
 * as an output it would be rounded anyway. */
static bool is_widened(value n, bool is_output)
{
    const opcode op = n->is.op;
    if (needs_stored_form(op) || (is_output && joins_tensors(op))) {
        return false;
    }
    for (int i = 0; i < n->is.operand_count; i++) {
        if (only_moves(n) ? is_storage_cast(operand(n, i)) : is_half(operand(n, i)->type)) {
            return true;
        }
    }
    return false;
}

static value with_operands(widening *w, value n, value (*change)(value), int changed_count)
{
    w->operands.count = 0;
    for (int i = 0; i < n->is.operand_count; i++) {
        value_list_append(&w->operands, i < changed_count ? change(operand(n, i)) : operand(n, i));
    }
    return graph_has_failed(n->graph) ? n : ir_tidy(graph_rebuild(n->graph, n, w->operands.items));
}

static value without_cast(value x)
{
    return operand(x, 0);
}

/* A weight that the model casts to float32 is widened last, by whatever reads it. */
static bool reads_widened_weight(value n)
{
    return (is_view(n->is.op) || n->is.op == OP_GATHER) && is_widening_cast(operand(n, 0)) &&
           operand(n, 0)->is_constant;
}

static value widen_node(void *argument, value original, value n)
{
    widening *w = argument;
    if (n->is.op == OP_CAST) {
        return is_storage_cast(operand(n, 0)) ? with_operands(w, n, in_float32, 1) : n;
    }
    if (reads_widened_weight(n)) {
        return ir_widen(with_operands(w, n, without_cast, 1));
    }
    if (!is_widened(n, w->is_output[original->id])) {
        return n;
    }
    return ir_cast(with_operands(w, n, in_float32, n->is.operand_count), n->type);
}

static bool has_half_values(const graph *g)
{
    for (size_t i = 0; i < g->nodes.count; i++) {
        if (is_half(g->nodes.items[i]->type)) {
            return true;
        }
    }
    return false;
}

void widen_half_arithmetic(computation *c)
{
    if (!has_half_values(c->graph)) {
        return;
    }
    widening w = {.is_output = allocate_per_node(c->graph, sizeof(bool))};
    if (!w.is_output || graph_has_failed(c->graph)) {
        memory_free(w.is_output);
        return;
    }
    for (size_t i = 0; i < c->outputs.count; i++) {
        value x = c->outputs.items[i];
        w.is_output[(x->is.op == OP_UPDATE ? operand(x, 0) : x)->id] = true;
    }
    computation_rewrite(c, widen_node, &w);
    memory_free(w.is_output);
    array_free(&w.operands);
}
