#include "runtime/trace/trace.h"

#include <stdio.h>
#include <string.h>

#include "base/tensor/types.h"
#include "graph/build.h"
#include "graph/ops/container.h"
#include "graph/ops/loop.h"
#include "runtime/evaluate.h"
#include "runtime/trace/growth.h"
#include "runtime/trace/layout.h"
#include "runtime/trace/tracing.h"

graph *trace_graph(trace *t)
{
    return t->graph;
}

void trace_set_liveness(trace *t, trace_liveness *callback, void *argument)
{
    t->liveness = callback;
    t->liveness_argument = argument;
}

void trace_record_failure(trace *t, onr_status status)
{
    if (status != ONR_OK) {
        graph_set_origin(t->graph, NULL);
        graph_fail_with(t->graph, status, "%s", onr_last_error());
    }
}

static node_state state_of(const trace *t, value x)
{
    return (size_t)x->id < t->node_states.capacity ? t->node_states.items[x->id] : (node_state){0};
}

int trace_slot_of(const trace *t, value x)
{
    if (x->is.op == OP_INPUT) {
        return (int)x->is.integers[1];
    }
    const int slot = state_of(t, x).slot - 1;
    const size_t own = (size_t)slot - t->first_slot;
    return own < t->slot_uses.count && t->slot_uses.items[own] == SLOT_RELEASED ? -1 : slot;
}

static void set_state(trace *t, value x, node_state now)
{
    if (graph_has_failed(t->graph)) {
        return;
    }
    if (array_reserve(&t->node_states, (size_t)x->id + 1)) {
        t->node_states.items[x->id] = now;
    } else {
        graph_fail_memory(t->graph);
    }
}

/* ---- Inputs ---- */

dim trace_input_size(trace *t, size_t index, int axis)
{
    return t->dims->symbols.items[t->first_input_symbols[index] + (size_t)axis].self;
}

void trace_name_size(trace *t, dim size, const char *name)
{
    t->dims->symbols.items[size->number].name = name;
}

static value given_tensor(trace *t, size_t slot, const shape *s)
{
    return ir_input(t->graph, (int64_t)slot, session_slot(t->session, slot)->type, s);
}

/* Its tensors are in the slots from *slot on, which it moves past them. */
static value given_item(trace *t, const onr_tensor *item, size_t *slot)
{
    if (!onr_type_is_container(item->type)) {
        shape s = {0};
        for (int axis = 0; axis < item->rank; axis++) {
            shape_append(t->graph, &s, trace_input_size(t, *slot, axis));
        }
        return given_tensor(t, (*slot)++, &s);
    }
    value_list items = {0};
    for (size_t i = 0; i < item->item_count; i++) {
        value_list_append(&items, given_item(t, item->items[i], slot));
    }
    value container = ir_container(t->graph, item->type, (int)items.count, items.items);
    array_free(&items);
    return container;
}

static size_t count_tensors_inside(const onr_tensor *given)
{
    size_t count = 0;
    for (size_t i = 0; i < onr_container_count(given); i++) {
        const onr_tensor *item = given->items[i];
        count += onr_type_is_container(item->type) ? count_tensors_inside(item) : 1;
    }
    return count;
}

value trace_input(trace *t, size_t index, const shape *s)
{
    const onr_tensor *given = session_slot(t->session, index);
    if (!onr_type_is_container(given->type)) {
        return given_tensor(t, index, s);
    }
    size_t slot = t->session->request->input_count + 1;
    for (size_t i = 0; i < index; i++) {
        slot += count_tensors_inside(session_slot(t->session, i));
    }
    return given_item(t, given, &slot);
}

void trace_note_carried(trace *t, value x)
{
    value_list_append(&t->carried, x);
}

bool trace_is_carried(const trace *t, value x)
{
    for (size_t i = 0; i < t->carried.count; i++) {
        if (t->carried.items[i] == x) {
            return true;
        }
    }
    return false;
}

value trace_seed(trace *t)
{
    shape pair = shape_from_sizes(t->graph, 1, t->session->seed->shape);
    return given_tensor(t, t->session->request->input_count, &pair);
}

int64_t trace_new_stream(trace *t)
{
    return t->next_stream++;
}

value trace_random(trace *t, onr_type type, const shape *s)
{
    return ir_random(trace_seed(t), trace_new_stream(t), type, s);
}

static void declare_input_sizes(trace *t)
{
    const session *s = t->session;
    for (size_t i = 0; i < session_given_count(s); i++) {
        const onr_tensor *given = session_slot(s, i);
        t->first_input_symbols[i] = t->dims->symbols.count;
        for (int axis = 0; given != s->seed && axis < onr_tensor_rank(given); axis++) {
            char name[48];
            (void)snprintf(name, sizeof name, "input%zu.%d", i, axis);
            (void)dim_symbol(t->dims, name, given->shape[axis], true);
        }
    }
}

/* ---- Ending a segment ---- */

bool trace_has_slot(void *argument, value x)
{
    return trace_slot_of(argument, x) >= 0;
}

void trace_keep(trace *t, value x)
{
    if (t->dry_runs > 0) {
        return;
    }
    while ((is_view(x->is.op) || x->is.op == OP_MARK) && !trace_has_slot(t, x)) {
        x = operand(x, 0);
    }
    /* To append again costs less than to store the whole. */
    if (is_container(x) || growth_target(t, x)) {
        for (int i = 0; i < x->is.operand_count; i++) {
            trace_keep(t, operand(x, i));
        }
    } else if (!trace_has_slot(t, x) && !x->is_constant && x->is.operand_count > 0 &&
               !is_inside_a_loop(x)) {
        value_list_append(&t->outputs, x);
    }
}

void trace_share_slot(trace *t, value x, value stored)
{
    set_state(t, x, state_of(t, stored));
}

void trace_keep_live_values(trace *t)
{
    if (t->liveness) {
        t->liveness(t->liveness_argument, t);
    }
    size_t kept = 0;
    value_list_sort(&t->outputs);
    for (size_t i = 0; i < t->outputs.count; i++) {
        if (kept == 0 || t->outputs.items[kept - 1] != t->outputs.items[i]) {
            t->outputs.items[kept++] = t->outputs.items[i];
        }
    }
    t->outputs.count = kept;
}

static onr_status take_guards(trace *t, segment *made)
{
    onr_status status = dim_table_create(&made->guards);
    if (status != ONR_OK) {
        return status;
    }
    dim_copier copier = {.target = made->guards};
    for (; t->guards_taken < t->dims->guards.count; t->guards_taken++) {
        dim_copy_guard(&copier, &t->dims->guards.items[t->guards_taken]);
    }
    made->guard_symbols = dim_copier_finish(&copier);
    return failure_report(&made->guards->failure);
}

static onr_status take_plan(trace *t, segment *made)
{
    session *s = t->session;
    computation part;
    extraction links;
    onr_status status = computation_extract(t->graph, t->outputs.items, t->outputs.count,
                                            trace_has_slot, t, &part, &links);
    if (status == ONR_OK) {
        status = cache_find_plan(s->cache, s->generation, s->workers, &part, &made->plan);
    }
    for (size_t i = 0; status == ONR_OK && i < links.inputs.count; i++) {
        if (!array_push(&made->input_slots, trace_slot_of(t, links.inputs.items[i]))) {
            status = fail_memory();
        }
    }
    made->plan_symbols = links.symbols;
    links.symbols = (index_list){0};
    computation_free(&part);
    extraction_free(&links);
    return status;
}

static onr_status fill_segment(trace *t, segment *made)
{
    if (t->signature) {
        text_append(&made->signature, t->signature->bytes.items, t->signature->bytes.count);
        t->signature = NULL;
    }
    made->released_slots = t->released;
    t->released = (index_list){0};
    growth_add_updates(t);
    onr_status status = graph_status(t->graph);
    status = status == ONR_OK ? take_guards(t, made) : status;
    if (status == ONR_OK && t->outputs.count > 0) {
        status = take_plan(t, made);
    }
    made->first_output_slot = t->next_slot;
    for (size_t i = 0; i < t->outputs.count; i++) {
        value x = t->outputs.items[i];
        t->next_slot++;
        /* An update leaves nothing in its slot, and a later segment may need it done again. */
        if (x->is.op != OP_UPDATE) {
            set_state(t, x, (node_state){(int)t->next_slot, state_of(t, x).first_symbol});
        }
    }
    return status;
}

segment *trace_cut_segment(trace *t, segment_end end)
{
    segment *made = graph_has_failed(t->graph) ? NULL : memory_allocate(1, sizeof *made);
    if (made) {
        made->end = end;
        made->forced_slot = -1;
        trace_record_failure(t, fill_segment(t, made));
    } else {
        graph_fail_memory(t->graph);
    }
    t->outputs.count = 0;
    if (graph_has_failed(t->graph)) {
        segment_free(made);
        return NULL;
    }
    return made;
}

void trace_enter_segment(trace *t, segment *made)
{
    session *s = t->session;
    if (graph_has_failed(t->graph) || !segment_seal(made)) {
        graph_fail_memory(t->graph);
        segment_free(made);
        return;
    }
    t->last = cache_add_segment(s->cache, s->generation, t->last, made);
    trace_record_failure(t, session_enter(s, t->last));
}

/* ---- Forcing ---- */

int64_t symbol_from_element(const onr_tensor *tensor, int64_t index)
{
    if (!onr_type_is_floating(tensor->type)) {
        return tensor_integer(tensor, index);
    }
    double number = tensor_double(tensor, index);
    int64_t bits = 0;
    memcpy(&bits, &number, sizeof bits);
    return bits;
}

static bool has_only_constant_operands(value x)
{
    bool has = true;
    for (int i = 0; i < x->is.operand_count; i++) {
        has &= operand(x, i)->is_constant;
    }
    return has;
}

static void force_into_symbols(trace *t, value x)
{
    if (t->dry_runs > 0) {
        trace_bail_out(t);
        return;
    }
    if (!trace_has_slot(t, x)) {
        value_list_append(&t->outputs, x);
        /* What comes from sizes alone shares no work with the rest, which can stay in one plan. */
        if (!has_only_constant_operands(x)) {
            trace_keep_live_values(t);
        }
    }
    segment *made = trace_cut_segment(t, END_FORCE);
    if (made) {
        made->forced_slot = trace_slot_of(t, x);
    }
    trace_enter_segment(t, made);
    node_state now = state_of(t, x);
    now.first_symbol = (int)t->dims->symbols.count + 1;
    set_state(t, x, now);
    const integer_list *symbols = &t->session->symbols;
    while (!graph_has_failed(t->graph) && t->dims->symbols.count < symbols->count) {
        char name[32];
        (void)snprintf(name, sizeof name, "forced%zu", t->dims->symbols.count);
        (void)dim_symbol(t->dims, name, symbols->items[t->dims->symbols.count], false);
    }
}

static void force_constant(trace *t, value x, dim *elements)
{
    onr_tensor *result = NULL;
    if (x->is.tensor) {
        trace_record_failure(t, tensor_share_on(NULL, x->is.tensor, &result));
    } else {
        trace_record_failure(t, evaluate_constants(&t->session->cache->how, &x, 1, &result));
    }
    for (int64_t i = 0; result && i < result->count; i++) {
        elements[i] = dim_constant(t->dims, symbol_from_element(result, i));
    }
    onr_tensor_release(result);
}

void trace_bail_out(trace *t)
{
    t->has_bailed_out |= !graph_has_failed(t->graph);
    graph_fail_with(t->graph, ONR_ERROR_INTERNAL, "a value of one iteration was forced");
}

bool trace_clear_bailout(trace *t)
{
    if (!t->has_bailed_out) {
        return false;
    }
    t->has_bailed_out = false;
    failure_clear(&t->dims->failure);
    return true;
}

void trace_begin_dry_run(trace *t)
{
    t->dry_runs++;
}

bool trace_end_dry_run(trace *t)
{
    const onr_status status = t->dims->failure.status;
    t->dry_runs--;
    t->has_bailed_out = false;
    if (status != ONR_ERROR_MEMORY && status != ONR_ERROR_CANCELLED) {
        failure_clear(&t->dims->failure);
    }
    return status == ONR_OK;
}

/* A floating element comes as its bits. */
static int force(trace *t, value x, dim *elements, int capacity)
{
    int64_t count = dim_value(element_count(x));
    if (!require_tensor(x)) {
        return 0;
    }
    if (!type_is_computable(x->type)) {
        graph_fail(t->graph, "expected numbers, not %s", onr_type_name(x->type));
    } else if (count > capacity) {
        graph_fail(t->graph, "expected at most %d elements in a tensor of shape %s", capacity,
                   shape_text(&x->shape).characters);
    }
    if (graph_has_failed(t->graph) || count == 0) {
        return 0;
    }
    if (is_inside_a_loop(x)) {
        trace_bail_out(t);
    } else if (x->is.op == OP_SIZES) {
        memcpy((void *)elements, x->is.sizes + x->shape.rank, (size_t)count * sizeof(dim));
    } else if (x->is_constant) {
        force_constant(t, x, elements);
    } else {
        if (state_of(t, x).first_symbol == 0) {
            force_into_symbols(t, x);
        }
        for (int i = 0; i < count && !graph_has_failed(t->graph); i++) {
            elements[i] = t->dims->symbols.items[state_of(t, x).first_symbol - 1 + i].self;
        }
    }
    return graph_has_failed(t->graph) ? 0 : (int)count;
}

int trace_force_sizes(trace *t, value x, dim *sizes, int capacity)
{
    if (onr_type_is_floating(x->type)) {
        graph_fail(t->graph, "expected integers, not %s", onr_type_name(x->type));
    }
    return force(t, x, sizes, capacity);
}

bool trace_knows_elements(const trace *t, value x)
{
    return x->is_constant || x->is.op == OP_SIZES || state_of(t, x).first_symbol != 0;
}

dim trace_force_count(trace *t, value padded)
{
    dim count = t->dims->one;
    trace_keep(t, padded);
    (void)force(t, ir_pick(padded, 0, 0), &count, 1);
    return count;
}

int trace_force_doubles(trace *t, value x, double *doubles, int capacity)
{
    dim *elements = memory_allocate((size_t)capacity, sizeof(dim));
    if (!elements) {
        graph_fail_memory(t->graph);
        return 0;
    }
    int count = force(t, x, elements, capacity);
    for (int i = 0; i < count; i++) {
        int64_t bits = dim_value(elements[i]);
        onr_type wide = x->type == ONR_TYPE_UINT64 ? x->type : ONR_TYPE_INT64;
        load_doubles(onr_type_is_floating(x->type) ? ONR_TYPE_FLOAT64 : wide, &bits, 1, 1,
                     &doubles[i]);
    }
    memory_free((void *)elements);
    return count;
}

/* ---- A whole trace ---- */

static void end_run(trace *t, const value *results, size_t count)
{
    index_list layout = {0};
    bool has_containers = false;
    for (size_t i = 0; i < count && !graph_has_failed(t->graph); i++) {
        layout_append(&layout, &t->outputs, results[i]);
        has_containers |= is_container(results[i]);
    }
    segment *made = trace_cut_segment(t, END_OF_RUN);
    if (made && has_containers) {
        made->layout = layout;
    } else {
        array_free(&layout);
    }
    trace_enter_segment(t, made);
}

static onr_status build_and_finish(trace *t)
{
    const request *wanted = t->session->request;
    value *outputs = memory_allocate(wanted->output_count, sizeof(value));
    t->first_input_symbols = memory_allocate(session_given_count(t->session), sizeof(size_t));
    if (!outputs || !t->first_input_symbols) {
        graph_fail_memory(t->graph);
    } else {
        declare_input_sizes(t);
    }
    if (outputs && !graph_has_failed(t->graph)) {
        wanted->build(wanted->argument, t, outputs);
        end_run(t, outputs, wanted->output_count);
    }
    memory_free((void *)outputs);
    return graph_status(t->graph);
}

onr_status trace_open(trace *t)
{
    cache_count(t->session->cache, ONR_COUNTER_TRACES, 1);
    t->next_slot = t->first_slot;
    t->signature = t->session->form;
    onr_status status = dim_table_create(&t->dims);
    return status == ONR_OK ? graph_create(t->dims, &t->graph) : status;
}

void trace_close(trace *t)
{
    memory_free(t->first_input_symbols);
    array_free(&t->node_states);
    array_free(&t->outputs);
    array_free(&t->growing);
    array_free(&t->carried);
    array_free(&t->slot_uses);
    array_free(&t->released);
    graph_free(t->graph);
    dim_table_free(t->dims);
}

onr_status trace_request(session *s)
{
    trace t = {.session = s, .last = &s->generation->root, .first_slot = session_given_count(s)};
    onr_status status = trace_open(&t);
    status = status == ONR_OK ? build_and_finish(&t) : status;
    trace_close(&t);
    return status;
}
