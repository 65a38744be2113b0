#include "runtime/compile/fuse.h"

#include <string.h>

#include "graph/build.h"

typedef struct usage {
    int uses;
    value head;     /* The latest possible anchor with a single-use chain to this node. */
    group *user;    /* The group whose members use this node. */
    bool is_shared; /* It is used elsewhere too, so it must be stored. */
    bool is_output;
} usage;

static void find_heads(const value_list *order, const backend *target, usage *nodes)
{
    for (size_t i = 0; i < order->count; i++) {
        for (int j = 0; j < order->items[i]->is.operand_count; j++) {
            nodes[operand(order->items[i], j)->id].uses++;
        }
    }
    for (size_t i = 0; i < order->count; i++) {
        value x = order->items[i];
        usage *self = &nodes[x->id];
        if (!is_pointwise(x->is.op) && !(x->is.op == OP_CAST && target->accelerator)) {
            self->head = target->takes_epilogue(target, x) ? x : NULL;
            continue;
        }
        for (int j = 0; j < x->is.operand_count; j++) {
            const usage *source = &nodes[operand(x, j)->id];
            if (source->head && source->uses == 1 &&
                shapes_identical(&source->head->shape, &x->shape) &&
                (!self->head || source->head->id > self->head->id)) {
                self->head = source->head;
            }
        }
    }
}

static bool can_be_member(const compiler *how, value x)
{
    return (is_pointwise(x->is.op) || x->is.op == OP_CAST || x->is.op == OP_IOTA) &&
           how->backend->can_fuse(how->backend, x);
}

/* Nodes arrive from the last to the first. */
static void prepend_member(group *fused, value x)
{
    memmove((void *)(fused->members + 1), fused->members,
            (size_t)fused->member_count++ * sizeof(value));
    fused->members[0] = x;
}

static bool try_to_join(const compiler *how, const usage *nodes, value x)
{
    const usage *self = &nodes[x->id];
    group *fused = self->user;
    if (!how->optimizes || !fused || self->is_shared ||
        !shapes_identical(&x->shape, &fused->result->shape)) {
        return false;
    }
    /* A GPU's kernels widen as they read, so they want what lies before such a cast stored. */
    const bool is_on_device = how->backend->accelerator;
    if (is_on_device && is_widening_cast(fused->result)) {
        return false;
    }
    /* Where two convolutions meet in a sum, each keeps its own bias as its own epilogue. */
    value head = nodes[fused->result->id].head;
    if (head && self->head && head != self->head) {
        return false;
    }
    if (self->head == x && !fused->anchor && (is_on_device || x->type == fused->result->type)) {
        fused->anchor = x;
        return true;
    }
    if (can_be_member(how, x) &&
        fused->member_count < (is_on_device ? MAX_DEVICE_GROUP_MEMBERS : MAX_GROUP_MEMBERS)) {
        prepend_member(fused, x);
        return true;
    }
    return false;
}

static group *start_group(const compiler *how, value x, arena *memory)
{
    group *fused = arena_allocate(memory, 1, sizeof *fused);
    if (!fused) {
        graph_fail_memory(x->graph);
        return NULL;
    }
    fused->result = x;
    if (can_be_member(how, x)) {
        prepend_member(fused, x);
    } else {
        fused->anchor = x;
    }
    return fused;
}

static void note_uses(usage *nodes, value x, group *fused)
{
    for (int i = 0; i < x->is.operand_count; i++) {
        usage *source = &nodes[operand(x, i)->id];
        source->is_shared |= fused->anchor == x || (source->user && source->user != fused);
        source->user = fused;
    }
}

static bool has_one_use(const usage *nodes, value x)
{
    return nodes[x->id].uses == 1 && !nodes[x->id].is_output;
}

static void join_sources(const value_list *order, const backend *target, const usage *nodes,
                         group **groups)
{
    for (size_t i = 0; i < order->count; i++) {
        group *fused = groups[order->items[i]->id];
        if (!fused || !fused->anchor || fused->anchor->is.operand_count == 0) {
            continue;
        }
        value x = operand(fused->anchor, 0);
        const group *source = groups[x->id];
        if (source && !source->source && has_one_use(nodes, x) &&
            target->takes_source(fused, source)) {
            fused->source = source;
            groups[x->id] = NULL;
        }
    }
}

/* The one value that a chain of pointwise nodes reads, or NULL. */
static value sole_input(const group *chain)
{
    if (!chain || chain->anchor || is_widening_cast(chain->result)) {
        return NULL;
    }
    for (int i = 0; i < chain->member_count; i++) {
        value x = chain->members[i];
        if (x->is.operand_count != 1 || (i > 0 && operand(x, 0) != chain->members[i - 1])) {
            return NULL;
        }
    }
    return operand(chain->members[0], 0);
}

/* The joined group is lowered where the first was, and is found by either of its results. */
static void join_activations(const value_list *order, const backend *target, group **groups)
{
    for (size_t i = 0; i < order->count; i++) {
        const group *chain = groups[order->items[i]->id];
        value read = sole_input(chain);
        value x = read && is_widening_cast(read) ? operand(read, 0) : read;
        group *fused = x ? groups[x->id] : NULL;
        if (!fused || !fused->anchor || fused->kept || fused->member_count == 0 ||
            fused->member_count + 1 + chain->member_count >= MAX_DEVICE_GROUP_MEMBERS ||
            !target->keeps_members(target, fused)) {
            continue;
        }
        if (read != x) {
            fused->members[fused->member_count++] = read;
        }
        for (int j = 0; j < chain->member_count; j++) {
            fused->members[fused->member_count++] = chain->members[j];
        }
        fused->kept = x;
        fused->result = chain->result;
        groups[chain->result->id] = fused;
    }
}

static void join_reductions(const value_list *order, const backend *target, const usage *nodes,
                            group **groups)
{
    for (size_t i = 0; i < order->count; i++) {
        value reduction = order->items[i];
        if (!is_reduction(reduction->is.op)) {
            continue;
        }
        value read = operand(reduction, 0);
        value x = is_widening_cast(read) ? operand(read, 0) : read;
        group *fused = groups[x->id];
        if (fused && fused->result == x && !fused->reduction &&
            target->takes_reduction(target, fused, reduction)) {
            fused->reduction = reduction;
            fused->is_only_reduced = x == read && has_one_use(nodes, x) && !fused->anchor;
            groups[reduction->id] = NULL;
        }
    }
}

group **fuse(const computation *c, const value_list *order, const compiler *how, arena *memory)
{
    group **groups = allocate_per_node(c->graph, sizeof(group *));
    usage *nodes = allocate_per_node(c->graph, sizeof(usage));
    if (groups && nodes && !graph_has_failed(c->graph)) {
        find_heads(order, how->backend, nodes);
        for (size_t i = 0; i < c->outputs.count; i++) {
            nodes[c->outputs.items[i]->id].is_shared = true;
            nodes[c->outputs.items[i]->id].is_output = true;
        }
        for (size_t i = order->count; i-- > 0;) {
            value x = order->items[i];
            group *fused = nodes[x->id].user;
            if (!try_to_join(how, nodes, x)) {
                fused = groups[x->id] = start_group(how, x, memory);
            }
            if (fused) {
                note_uses(nodes, x, fused);
            }
        }
        if (how->optimizes && how->backend->takes_source) {
            join_sources(order, how->backend, nodes, groups);
        }
        if (how->optimizes && how->backend->keeps_members) {
            join_activations(order, how->backend, groups);
        }
        if (how->optimizes && how->backend->takes_reduction) {
            join_reductions(order, how->backend, nodes, groups);
        }
    }
    memory_free(nodes);
    if (graph_has_failed(c->graph)) {
        memory_free(groups);
        return NULL;
    }
    return groups;
}
