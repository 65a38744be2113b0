#include "runtime/trace/growth.h"

#include "graph/build.h"

value growth_start_of(value whole, int axis, dim length)
{
    return ir_slice(whole, axis, dim_constant(whole->graph->dims, 0), length, 1);
}

growing_tensor *growth_find(const trace *t, value x)
{
    for (size_t i = 0; i < t->growing.count; i++) {
        if (t->growing.items[i].start == x) {
            return &t->growing.items[i];
        }
    }
    return NULL;
}

growing_tensor *growth_target(const trace *t, value x)
{
    const bool is_pending_concat = x->is.op == OP_CONCAT && trace_slot_of(t, x) < 0;
    growing_tensor *target = is_pending_concat ? growth_find(t, operand(x, 0)) : NULL;
    if (!target || target->axis != x->is.integers[0] || x->newest_parameter > 0) {
        return NULL;
    }
    dim capacity = operand(target->start, 0)->shape.sizes[target->axis];
    return dim_less(capacity, x->shape.sizes[target->axis]) ? NULL : target;
}

void growth_add_updates(trace *t)
{
    if (t->growing.count == 0) {
        return;
    }
    value_list order = walk(t->graph, t->outputs.items, t->outputs.count, trace_has_slot, t);
    for (size_t i = 0; i < order.count; i++) {
        growing_tensor *target = growth_target(t, order.items[i]);
        if (target && !target->appended) {
            target->appended = order.items[i];
        }
    }
    array_free(&order);
    for (growing_tensor *g = t->growing.items; g < t->growing.items + t->growing.count; g++) {
        if (g->appended) {
            dim length = g->appended->shape.sizes[g->axis];
            value whole = growth_start_of(operand(g->start, 0), g->axis, length);
            value_list_append(&t->outputs, ir_update(whole, g->appended));
            g->appended = NULL;
        }
    }
}
