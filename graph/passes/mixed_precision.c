/* Mixed precision. Matmuls and convolutions take 16-bit operands, and the activations and gradients
 * between them are stored in 16 bits. All other arithmetic stays in float32.
 *
 * A stored value is rounded and widened again, so it keeps its type. The back end's kernels read
 * through the widening. */
#include "graph/build.h"
#include "graph/composites/attention.h"
#include "graph/composites/training.h"
#include "graph/passes/passes.h"
#include "graph/rules.h"

typedef struct usage {
    value reader; /* Any one. */
    bool has_several_readers;
    bool stays_wide;
    bool feeds_product;
    bool follows_product;
    value head;      /* The product that it would be an epilogue of, or NULL. */
    bool ends_chain; /* Its reader is an epilogue of another. */
} usage;

typedef struct narrowing {
    onr_type type;
    usage *nodes; /* By the original node's id. */
    value_list operands;
} narrowing;

static bool takes_narrow_operands(value n)
{
    return n->type == ONR_TYPE_FLOAT32 && (n->is.op == OP_MATMUL || is_convolution(n->is.op));
}

/* The others round their operands as they read them. */
static bool is_product(value n)
{
    const opcode op = n->is.op;
    return takes_narrow_operands(n) || op == OP_BLOCK_MATMUL || op == OP_BLOCK_MATMUL_GRADIENT ||
           op == OP_ATTENTION || op == OP_ATTENTION_GRADIENT;
}

static bool only_moves(opcode op)
{
    return is_view(op) || op == OP_BARRIER || op == OP_CONCAT || op == OP_MAX_POOL ||
           op == OP_MAX_POOL_GRADIENT;
}

/* The first rows of graph/ops/pointwise.def are the activations and their derivatives.
 * Exponentials, quotients, and differences such as a loss's errors could leave float16's range. */
static bool keeps_range(value n)
{
    const opcode op = n->is.op;
    return op <= OP_GELU_DERIVATIVE || op == OP_ADD || op == OP_MULTIPLY || op == OP_LAYER_NORM ||
           op == OP_RMS_NORM || only_moves(op) ||
           (op == OP_NORM_GRADIENT && result_index(n) == NORM_BY_INPUT);
}

/* A mask of the lowest float would become minus infinity. */
static bool may_hold_a_mask(value reader, int index)
{
    const opcode op = reader->is.op;
    return op == OP_SOFTMAX || op == OP_LOG_SOFTMAX ||
           (op == OP_ATTENTION && index == attention_operand_index(reader, ATTENTION_MASK));
}

/* ---- Which values are stored in 16 bits ---- */

static void note_readers(const value_list *order, usage *nodes)
{
    for (size_t i = order->count; i-- > 0;) {
        value n = order->items[i];
        const usage *self = &nodes[n->id];
        for (int j = 0; j < n->is.operand_count; j++) {
            usage *read = &nodes[operand(n, j)->id];
            read->has_several_readers |= read->reader && read->reader != n;
            read->reader = n;
            read->feeds_product |= self->feeds_product || is_product(n);
            read->stays_wide |= may_hold_a_mask(n, j) || (self->stays_wide && is_view(n->is.op));
        }
    }
}

static bool is_fused_into_reader(const usage *nodes, value n)
{
    const usage *self = &nodes[n->id];
    if (!self->reader || self->has_several_readers) {
        return false;
    }
    if (is_reduction(self->reader->is.op)) {
        /* An epilogue is stored anyway. A square could overflow. */
        return !self->head || n->is.op == OP_MULTIPLY;
    }
    return is_pointwise(self->reader->is.op) && shapes_identical(&self->reader->shape, &n->shape);
}

/* Where the chains of two products meet, the later one goes on, as in runtime/compile/fuse.c. */
static void continue_chain(usage *nodes, value n)
{
    usage *self = &nodes[n->id];
    for (int j = 0; j < n->is.operand_count; j++) {
        value head =
            is_fused_into_reader(nodes, operand(n, j)) ? nodes[operand(n, j)->id].head : NULL;
        self->head = head && (!self->head || head->id > self->head->id) ? head : self->head;
    }
    for (int j = 0; j < n->is.operand_count; j++) {
        usage *source = &nodes[operand(n, j)->id];
        source->ends_chain |= source->head && source->head != self->head;
    }
}

static void note_sources(const value_list *order, usage *nodes)
{
    for (size_t i = 0; i < order->count; i++) {
        value n = order->items[i];
        usage *self = &nodes[n->id];
        self->follows_product = is_product(n);
        for (int j = 0; keeps_range(n) && j < n->is.operand_count; j++) {
            self->follows_product |= nodes[operand(n, j)->id].follows_product;
        }
        if (is_pointwise(n->is.op)) {
            continue_chain(nodes, n);
        } else if (is_product(n)) {
            self->head = n;
        }
    }
}

static bool is_stored_narrow(const usage *nodes, value n)
{
    const usage *self = &nodes[n->id];
    return n->type == ONR_TYPE_FLOAT32 && self->follows_product && self->feeds_product &&
           !self->stays_wide && !only_moves(n->is.op) &&
           (self->ends_chain || !is_pointwise(n->is.op) || !is_fused_into_reader(nodes, n));
}

/* ---- Rewriting ---- */

static bool is_widened(value x, onr_type type)
{
    return is_widening_cast(x) && operand(x, 0)->type == type;
}

/* A weight is cast once for all its views. A slice may be a small part of its source. */
static value narrowed(value x, onr_type type, int depth)
{
    if (is_widened(x, type)) {
        return operand(x, 0);
    }
    if (is_view(x->is.op) && x->is.op != OP_SLICE && depth < MAX_RANK) {
        value source = narrowed(operand(x, 0), type, depth + 1);
        return graph_rebuild(x->graph, x, &source);
    }
    return ir_cast(x, type);
}

static value in_narrow_type(narrowing *state, value n)
{
    state->operands.count = 0;
    for (int i = 0; i < n->is.operand_count; i++) {
        value_list_append(&state->operands, narrowed(operand(n, i), state->type, 0));
    }
    return graph_has_failed(n->graph) ? n
                                      : ir_widen(graph_rebuild(n->graph, n, state->operands.items));
}

static value narrow_node(void *argument, value original, value n)
{
    narrowing *state = argument;
    bool moves_narrow_values = only_moves(n->is.op);
    for (int i = 0; moves_narrow_values && i < n->is.operand_count; i++) {
        moves_narrow_values = is_widened(operand(n, i), state->type);
    }
    if (takes_narrow_operands(n) || moves_narrow_values) {
        return in_narrow_type(state, n);
    }
    return is_stored_narrow(state->nodes, original) ? ir_widen(ir_cast(n, state->type)) : n;
}

void lower_precision(computation *c, onr_type type)
{
    narrowing state = {type, .nodes = allocate_per_node(c->graph, sizeof(usage))};
    value_list order = computation_walk(c);
    if (!graph_has_failed(c->graph)) {
        for (size_t i = 0; i < c->outputs.count; i++) {
            value x = c->outputs.items[i];
            state.nodes[(x->is.op == OP_UPDATE ? operand(x, 0) : x)->id].stays_wide = true;
        }
        note_readers(&order, state.nodes);
        note_sources(&order, state.nodes);
        computation_rewrite(c, narrow_node, &state);
    }
    memory_free(state.nodes);
    array_free(&order);
    array_free(&state.operands);
}
