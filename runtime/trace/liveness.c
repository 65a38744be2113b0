#include "runtime/trace/liveness.h"

#include "graph/build.h"
#include "runtime/trace/tracing.h"

bool trace_has_new_slots(const trace *t)
{
    return t->first_slot + t->slot_uses.count < t->next_slot;
}

/* Builders look through nodes, and behind a stored one they could find a slot that is gone. */
static value cut_history(void *argument, value original, value rebuilt)
{
    trace *t = argument;
    const int slot = trace_slot_of(t, original);
    if (slot < (int)t->first_slot) {
        return rebuilt;
    }
    value input = ir_input(t->graph, slot, original->type, &original->shape);
    trace_share_slot(t, input, original);
    t->slot_uses.items[(size_t)slot - t->first_slot] = SLOT_LIVE;
    return input;
}

void trace_release_all_but(trace *t, size_t count, value *live)
{
    if (graph_has_failed(t->graph) || !array_reserve(&t->slot_uses, t->next_slot - t->first_slot)) {
        graph_fail_memory(t->graph);
        return;
    }
    t->slot_uses.count = t->next_slot - t->first_slot;
    rewrite_within(t->graph, count, live, trace_has_slot, cut_history, t);
    for (size_t i = 0; i < t->slot_uses.count; i++) {
        slot_use *use = &t->slot_uses.items[i];
        if (*use == SLOT_HELD && !array_push(&t->released, (int)(t->first_slot + i))) {
            graph_fail_memory(t->graph);
        }
        *use = *use == SLOT_LIVE ? SLOT_HELD : SLOT_RELEASED;
    }
}
