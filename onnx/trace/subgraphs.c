#include "onnx/trace/subgraphs.h"

#include "graph/ops/sequence.h"
#include "onnx/trace/frame.h"

enum {
    /* A subroutine has a path for each item that it picks from a sequence that is not compact. */
    MOST_SEPARATE_ITEMS = 4
};

void trace_branch(const call *c, const onnx_graph *body, value *outputs)
{
    trace_body(c->frame, body, body->outputs, body->output_count, outputs);
    graph_set_origin(c->graph, &c->node->origin);
}

void trace_subgraph(const call *c, const onnx_graph *body, const value *inputs, value *outputs)
{
    for (int i = 0; inputs && i < body->input_count; i++) {
        c->frame->cells[body->first_slot + i].tensor = inputs[i];
    }
    c->frame->tracer->holders++;
    trace_branch(c, body, outputs);
    c->frame->tracer->holders--;
}

void trace_iteration(const call *c, const onnx_graph *body, value counter, const value *inputs,
                     value *outputs)
{
    tracer *t = c->frame->tracer;
    const iteration current = {counter, t->innermost};
    t->innermost = &current;
    trace_subgraph(c, body, inputs, outputs);
    t->innermost = current.outer;
}

void trace_subgraph_inside(const call *c, const onnx_graph *body, loop *once, value *outputs)
{
    tracer *t = c->frame->tracer;
    const size_t count = t->live.count;
    cell **cells = call_allocate(c, count, sizeof(cell *));
    value *originals = call_allocate(c, count, sizeof(value));
    size_t replaced = 0;
    for (size_t i = 0; cells && originals && i < count; i++) {
        cell *held = t->live.items[i];
        value x = held->tensor;
        if (held->pending_reads > 0 && x) {
            cells[replaced] = held;
            originals[replaced++] = x;
            held->tensor = loop_take_into_branch(once, x);
        }
    }
    t->open_branches++;
    trace_subgraph(c, body, NULL, outputs);
    t->open_branches--;
    /* Backwards, since a cell may be listed twice. */
    for (size_t i = replaced; i-- > 0;) {
        cells[i]->tensor = originals[i];
    }
}

bool is_in_open_loop(const call *c)
{
    const iteration *current = c->frame->tracer->innermost;
    while (current && !is_inside_a_loop(current->counter)) {
        current = current->outer;
    }
    return current != NULL;
}

bool may_fork(const call *c, value condition)
{
    tracer *t = c->frame->tracer;
    if (trace_knows_elements(c->trace, condition)) {
        return true;
    }
    const bool is_first = !t->has_forked;
    t->has_forked = true;
    return is_first;
}

/* ---- Subroutines ---- */

bool can_call_subroutine(const call *c)
{
    return !c->frame->tracer->is_differentiated && !is_in_open_loop(c);
}

static value held_value(const frame *f, int slot)
{
    return f->cells[slot].pending_reads > 0 ? f->cells[slot].tensor : NULL;
}

void compact_live_sequences(const call *c)
{
    for (int slot = 0; slot < c->frame->function->slot_count; slot++) {
        value x = held_value(c->frame, slot);
        if (x && is_container(x) && x->is.operand_count > MOST_SEPARATE_ITEMS) {
            c->frame->cells[slot].tensor = ir_compact_sequence(x);
        }
    }
}

typedef struct call_site {
    const call *call;
    iteration_step *step;
    const void *argument;
} call_site;

static void import_cells(frame *f, const frame *outer)
{
    f->arguments = outer->arguments;
    for (int slot = 0; slot < f->function->slot_count; slot++) {
        if (held_value(outer, slot)) {
            f->cells[slot].pending_reads = 1;
            frame_store(f, slot, trace_import(f->tracer->trace, held_value(outer, slot)));
        }
    }
}

static value build_iteration(void *argument, trace *inner, dim counter, value *state)
{
    const call_site *site = argument;
    const frame *outer = site->call->frame;
    tracer walker = {inner, trace_graph(inner), .holders = 1,
                     .innermost = outer->tracer->innermost};
    value condition = NULL;
    frame f;
    tracer_open(&walker);
    if (frame_open(&walker, outer->function, NULL, &f)) {
        import_cells(&f, outer);
        call moved = *site->call;
        moved.graph = walker.graph;
        moved.trace = inner;
        moved.frame = &f;
        moved.input_count = 0;
        moved.outputs = NULL;
        condition = site->step(&moved, site->argument, counter, state);
    }
    trace_set_liveness(inner, NULL, NULL);
    tracer_close(&walker, 1, &condition);
    return condition;
}

void call_subroutine(const call *c, dim count, iteration_step *step, const void *argument,
                     int state_count, value *state)
{
    call_site site = {c, step, argument};
    trace_call(c->trace, &(subroutine){count, state_count, build_iteration, &site}, state);
    graph_set_origin(c->graph, &c->node->origin);
}
