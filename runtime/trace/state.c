/* A form lists each value in preorder, as int64s. NULL is ONR_TYPE_UNDEFINED. A container is its
 * kind, its container_form and its count of operands. A tensor is its type, its rank, its axis of
 * growth and its sizes. */
#include "runtime/trace/state.h"

#include <stdio.h>
#include <string.h>

#include "graph/build.h"
#include "graph/ops/sequence.h"
#include "runtime/trace/growth.h"

enum {
    ANY_SIZE = -1,
    NO_AXIS = -1
};

/* ---- Sending ---- */

typedef struct sender {
    trace *trace;
    segment_end end;
    handover handover;
    dim_copier copier;  /* To the handover's sizes. */
    value_list sources; /* By transfer: the value whose slot it takes, or NULL. */
} sender;

static void write_number(sender *s, int64_t number)
{
    text_append(&s->handover.form, &number, sizeof number);
}

static int growth_axis(const trace *t, value before, value x, bool holds_items)
{
    const growing_tensor *unchanged = x == before ? growth_find(t, x) : NULL;
    if (holds_items || unchanged) {
        return holds_items ? 0 : unchanged->axis;
    }
    return x->is.op == OP_CONCAT && operand(x, 0) == before ? (int)x->is.integers[0] : NO_AXIS;
}

static void write_tensor(sender *s, value before, value x, int axis, bool is_in_buffer)
{
    write_number(s, x->type);
    write_number(s, x->shape.rank);
    write_number(s, is_in_buffer ? axis : NO_AXIS);
    for (int i = 0; i < x->shape.rank; i++) {
        dim size = x->shape.sizes[i];
        const bool is_fixed = i != axis && dim_is_constant(size) && before &&
                              before->shape.rank == x->shape.rank && before->shape.sizes[i] == size;
        write_number(s, is_fixed ? size->number : ANY_SIZE);
    }
}

/* Whether x will be at the start of the buffer that it is wanted in. */
static bool stays_in_buffer(sender *s, value x, int axis)
{
    trace *t = s->trace;
    growing_tensor *own = growth_find(t, x);
    own = own ? own : growth_target(t, x);
    if (!own || own->axis != axis || s->end != END_RETURN ||
        (size_t)trace_slot_of(t, operand(own->start, 0)) != t->first_slot + s->sources.count) {
        return false;
    }
    own->appended = x == own->start ? NULL : x;
    return true;
}

/* A value with a slot to give away, once the segment has run. An iteration's own slots are of no
 * more use, and anything else is computed or copied into a new one. */
static value disposable(sender *s, value x)
{
    trace *t = s->trace;
    const int slot = trace_slot_of(t, x);
    bool is_free = s->end == END_RETURN && slot >= (int)t->first_slot;
    for (size_t i = 0; is_free && i < s->sources.count; i++) {
        is_free = !s->sources.items[i] || trace_slot_of(t, s->sources.items[i]) != slot;
    }
    if (!is_free) {
        x = ir_relay(x, &x->shape);
        value_list_append(&t->outputs, x);
    }
    return x;
}

/* `before` is the tensor that x replaces, or NULL. */
static void send_tensor(sender *s, value before, value x, bool holds_items)
{
    const int axis = growth_axis(s->trace, before, x, holds_items);
    /* A plan's string results own their text, and a buffer could not. */
    const bool grows = before && axis != NO_AXIS && x->type != ONR_TYPE_STRING;
    write_tensor(s, before, x, axis, grows);
    transfer move = {.source = -1, .axis = grows ? axis : NO_AXIS};
    if (grows) {
        dim length = x->shape.sizes[axis];
        dim growth =
            dim_maximum(dim_subtract(length, before->shape.sizes[axis]), length->table->one);
        move.length = dim_copy(&s->copier, length)->id;
        move.room = dim_copy(&s->copier, dim_add(length, growth))->id;
    }
    value source = grows && stays_in_buffer(s, x, axis) ? NULL : disposable(s, x);
    if (!array_push(&s->sources, source) || !array_push(&s->handover.transfers, move)) {
        graph_fail_memory(x->graph);
    }
}

/* What operand `index` of the container x replaces. One that is new stands for itself, so that its
 * sizes stay fixed. */
static value counterpart(value before, value x, int index)
{
    if (!before || !is_container(before)) {
        return NULL;
    }
    const bool corresponds = form_of(before) == form_of(x) && index < before->is.operand_count;
    return operand(corresponds ? before : x, index);
}

static void send(sender *s, value before, value x, bool holds_items)
{
    if (!x) {
        write_number(s, ONR_TYPE_UNDEFINED);
        return;
    }
    if (!is_container(x)) {
        send_tensor(s, before, x, holds_items);
        return;
    }
    x = ir_compact_sequence(x);
    if (graph_has_failed(x->graph)) {
        return;
    }
    write_number(s, x->type);
    write_number(s, form_of(x));
    write_number(s, x->is.operand_count);
    for (int i = 0; i < x->is.operand_count; i++) {
        send(s, counterpart(before, x, i), operand(x, i), is_compact_sequence(x));
    }
}

/* The transfers are swaps, made in order, so one may move what a later one is to take. */
static void find_sources(sender *s)
{
    transfer *moves = s->handover.transfers.items;
    const size_t count = s->sources.count;
    for (size_t i = 0; i < count; i++) {
        moves[i].source = s->sources.items[i] ? trace_slot_of(s->trace, s->sources.items[i]) : -1;
    }
    for (size_t i = 0; i < count; i++) {
        for (size_t later = i + 1; later < count; later++) {
            if (moves[later].source == (int)(s->handover.first_slot + i)) {
                moves[later].source = moves[i].source;
            }
        }
    }
}

static void send_all(sender *s, const state_change *change)
{
    trace *t = s->trace;
    s->copier.target = s->handover.sizes;
    s->handover.count = dim_copy(&s->copier, change->limit)->id;
    write_number(s, change->count);
    for (int i = 0; i < change->count; i++) {
        send(s, change->before[i], change->after[i], false);
    }
    if (change->condition && trace_slot_of(t, change->condition) < 0) {
        value_list_append(&t->outputs, change->condition);
    }
    if (s->end == END_CALL) {
        trace_keep_live_values(t);
    }
    s->handover.symbols = dim_copier_finish(&s->copier);
    trace_record_failure(t, failure_report(&s->handover.sizes->failure));
}

void state_send(trace *t, const state_change *change)
{
    if (graph_has_failed(t->graph)) {
        return;
    }
    sender s = {t, change->end, .handover.place = t->dims->origin};
    if (dim_table_create(&s.handover.sizes) == ONR_OK) {
        send_all(&s, change);
    } else {
        graph_fail_memory(t->graph);
    }
    segment *made = trace_cut_segment(t, s.end);
    if (made) {
        s.handover.first_slot = s.end == END_CALL ? t->next_slot : t->first_slot;
        find_sources(&s);
        made->handover = s.handover;
        made->forced_slot = change->condition ? trace_slot_of(t, change->condition) : -1;
        made->subroutine = s.end == END_CALL ? memory_allocate(1, sizeof(segment)) : NULL;
        if (s.end == END_CALL && !made->subroutine) {
            graph_fail_memory(t->graph);
        }
    } else {
        handover_free(&s.handover);
    }
    array_free(&s.sources);
    trace_enter_segment(t, made);
}

/* ---- Receiving ---- */

typedef struct receiver {
    trace *trace;
    const char *form;
    bool appends;
} receiver;

static int64_t read_number(receiver *r)
{
    int64_t number = 0;
    memcpy(&number, r->form, sizeof number);
    r->form += sizeof number;
    return number;
}

static dim next_symbol(trace *t)
{
    const size_t number = t->dims->symbols.count;
    char name[32];
    (void)snprintf(name, sizeof name, "state%zu", number);
    return dim_symbol(t->dims, name, t->session->symbols.items[number], true);
}

/* The run has a symbol for each size of the slot's tensor, and then for any length. */
static value receive_tensor(receiver *r, onr_type type)
{
    trace *t = r->trace;
    shape s = {(int)read_number(r), {0}};
    const int axis = (int)read_number(r);
    for (int i = 0; i < s.rank; i++) {
        const int64_t fixed = read_number(r);
        dim size = next_symbol(t);
        s.sizes[i] = fixed == ANY_SIZE ? size : dim_constant(t->dims, fixed);
    }
    value x = ir_input(t->graph, (int64_t)t->next_slot++, type, &s);
    if (axis == NO_AXIS) {
        return x;
    }
    x = growth_start_of(x, axis, next_symbol(t));
    if (r->appends && !array_push(&t->growing, (growing_tensor){x, axis, NULL})) {
        graph_fail_memory(t->graph);
    }
    return x;
}

static value receive(receiver *r)
{
    graph *g = r->trace->graph;
    if (graph_has_failed(g)) {
        return &g->invalid;
    }
    const onr_type type = (onr_type)read_number(r);
    if (!onr_type_is_container(type)) {
        return type == ONR_TYPE_UNDEFINED ? NULL : receive_tensor(r, type);
    }
    const container_form form = (container_form)read_number(r);
    value_list operands = {0};
    for (int64_t count = read_number(r); count > 0; count--) {
        value_list_append(&operands, receive(r));
    }
    value x = ir_container_in_form(g, type, form, (int)operands.count, operands.items);
    array_free(&operands);
    return x;
}

dim state_receive(trace *t, int count, value *values, bool appends)
{
    receiver r = {t, t->session->form->bytes.items + sizeof(int64_t), appends};
    dim counter = graph_has_failed(t->graph) ? t->dims->one : next_symbol(t);
    for (int i = 0; i < count; i++) {
        values[i] = receive(&r);
    }
    return counter;
}
