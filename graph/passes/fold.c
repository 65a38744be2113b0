/* Constant folding. */
#include "base/arithmetic.h"
#include "graph/build.h"
#include "graph/passes/passes.h"

/* A folded result may be larger than its sources only up to this size. */
enum {
    SMALL_RESULT_BYTES = 1 << 20,
    /* A 16-bit weight of this size is widened in any case, so that later passes can read it. */
    SMALL_WEIGHT_ELEMENTS = 4096
};

typedef struct folding {
    bool is_foldable;
    bool is_lazy;   /* It costs nothing where it is: packing reads through it. */
    bool is_needed; /* By an output or by a node that is not folded. */
    int64_t stored_bytes;
    onr_tensor *result;
} folding;

static void decide(folding *nodes, value x, bool keeps_half_weights)
{
    folding *self = &nodes[x->id];
    self->is_foldable = x->is_constant;
    int64_t source_bytes = 0;
    for (int i = 0; i < x->is.operand_count; i++) {
        self->is_foldable &= nodes[operand(x, i)->id].is_foldable;
        source_bytes = smaller(source_bytes + nodes[operand(x, i)->id].stored_bytes, MAX_ELEMENTS);
    }
    if (!self->is_foldable) {
        return;
    }
    int64_t bytes = element_count(x)->present * (int64_t)onr_type_size(x->type);
    self->stored_bytes = is_view(x->is.op) ? source_bytes : bytes;
    self->is_lazy = is_view(x->is.op) || (keeps_half_weights && is_widening_cast(x) &&
                                          element_count(x)->present > SMALL_WEIGHT_ELEMENTS);
    if (x->is.op != OP_CONSTANT && !self->is_lazy) {
        self->is_foldable = self->stored_bytes <= larger(source_bytes, SMALL_RESULT_BYTES);
    }
}

/* The foldable nodes that others need. */
static value_list choose_targets(const computation *c, folding *nodes, bool keeps_half_weights)
{
    value_list order = computation_walk(c);
    value_list targets = {0};
    for (size_t i = 0; i < order.count; i++) {
        decide(nodes, order.items[i], keeps_half_weights);
    }
    for (size_t i = 0; order.count > 0 && i < c->outputs.count; i++) {
        nodes[c->outputs.items[i]->id].is_needed = true;
    }
    for (size_t i = order.count; i-- > 0;) {
        value x = order.items[i];
        if (!nodes[x->id].is_needed || x->is.op == OP_CONSTANT) {
            continue;
        }
        if (!nodes[x->id].is_foldable || nodes[x->id].is_lazy) {
            for (int j = 0; j < x->is.operand_count; j++) {
                nodes[operand(x, j)->id].is_needed = true;
            }
        } else {
            value_list_append(&targets, x);
        }
    }
    array_free(&order);
    return targets;
}

static value substitute(void *argument, value original, value rebuilt)
{
    const onr_tensor *result = ((const folding *)argument)[original->id].result;
    return result ? ir_constant(rebuilt->graph, result) : rebuilt;
}

static void fold_targets(computation *c, const value_list *targets, folding *nodes,
                         constant_evaluator *evaluator, const void *argument)
{
    onr_tensor **results = memory_allocate(targets->count, sizeof(onr_tensor *));
    onr_status status =
        results ? evaluator(argument, targets->items, targets->count, results) : fail_memory();
    if (status != ONR_OK) {
        graph_set_origin(c->graph, NULL);
        graph_fail_with(c->graph, status, "%s", onr_last_error());
        memory_free(results);
        return;
    }
    for (size_t i = 0; i < targets->count; i++) {
        nodes[targets->items[i]->id].result = results[i];
    }
    computation_rewrite(c, substitute, nodes);
    for (size_t i = 0; i < targets->count; i++) {
        onr_tensor_release(results[i]);
    }
    memory_free(results);
}

void fold_constants(computation *c, bool keeps_half_weights, constant_evaluator *evaluator,
                    const void *argument)
{
    folding *nodes = allocate_per_node(c->graph, sizeof(folding));
    if (!nodes) {
        return;
    }
    value_list targets = choose_targets(c, nodes, keeps_half_weights);
    if (targets.count > 0 && !graph_has_failed(c->graph)) {
        fold_targets(c, &targets, nodes, evaluator, argument);
    }
    array_free(&targets);
    memory_free(nodes);
}
