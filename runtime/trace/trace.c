#include "runtime/trace/trace.h"

#include <stdio.h>
#include <string.h>

#include "base/tensor/types.h"
#include "graph/build.h"
#include "graph/ops/container.h"
#include "graph/ops/loop.h"
#include "runtime/evaluate.h"
#include "runtime/execute/session.h"
#include "runtime/trace/layout.h"

/* What the run already has of a node. Both fields are offset by one, so that zero means none. */
typedef struct node_state {
    int slot;
    int first_symbol; /* Of its forced elements. */
} node_state;

struct trace {
    session *session;
    dim_table *dims;
    graph *graph;
    ARRAY(node_state) node_states; /* By node id. */
    size_t *first_input_symbols;   /* By given slot. */
    segment *last;
    size_t guards_taken; /* By the segments so far. */
    size_t next_slot;
    int64_t next_stream;
    bool has_bailed_out;
    int dry_runs;       /* That have begun and not ended. */
    value_list outputs; /* Of the segment that is ending. */
    index_list layout;  /* Of the last segment's. */
    trace_liveness *liveness;
    void *liveness_argument;
};

graph *trace_graph(trace *t)
{
    return t->graph;
}

void trace_set_liveness(trace *t, trace_liveness *callback, void *argument)
{
    t->liveness = callback;
    t->liveness_argument = argument;
}

/* Records a failure whose message already names its node. */
static void record_failure(trace *t, onr_status status)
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
    value x = ir_input(t->graph, (int64_t)slot, session_slot(t->session, slot)->type, s);
    set_state(t, x, (node_state){.slot = (int)slot + 1});
    return x;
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

value trace_seed(trace *t)
{
    shape pair = shape_from_sizes(t->graph, 1, t->session->seed->shape);
    return trace_input(t, t->session->request->input_count, &pair);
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

static bool has_slot(void *argument, value x)
{
    return state_of(argument, x).slot != 0;
}

void trace_keep(trace *t, value x)
{
    if (t->dry_runs > 0) {
        return;
    }
    if (is_container(x)) {
        for (int i = 0; i < x->is.operand_count; i++) {
            trace_keep(t, operand(x, i));
        }
        return;
    }
    while ((is_view(x->is.op) || x->is.op == OP_MARK) && !has_slot(t, x)) {
        x = operand(x, 0);
    }
    if (!has_slot(t, x) && !x->is_constant && x->is.operand_count > 0 && !is_inside_a_loop(x)) {
        value_list_append(&t->outputs, x);
    }
}

void trace_share_slot(trace *t, value x, value stored)
{
    set_state(t, x, state_of(t, stored));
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
    onr_status status = computation_extract(t->graph, t->outputs.items, t->outputs.count, has_slot,
                                            t, &part, &links);
    if (status == ONR_OK) {
        status = cache_find_plan(s->cache, s->generation, s->workers, &part, &made->plan);
    }
    for (size_t i = 0; status == ONR_OK && i < links.inputs.count; i++) {
        if (!array_push(&made->input_slots, state_of(t, links.inputs.items[i]).slot - 1)) {
            status = fail_memory();
        }
    }
    made->plan_symbols = links.symbols;
    links.symbols = (index_list){0};
    computation_free(&part);
    extraction_free(&links);
    return status;
}

static onr_status fill_segment(trace *t, value forced, segment *made)
{
    if (t->last == &t->session->generation->root) {
        const text *signature = &t->session->signature;
        text_append(&made->signature, signature->bytes.items, signature->bytes.count);
    }
    onr_status status = take_guards(t, made);
    if (status == ONR_OK && t->outputs.count > 0) {
        status = take_plan(t, made);
    }
    made->first_output_slot = t->next_slot;
    for (size_t i = 0; i < t->outputs.count; i++) {
        set_state(t, t->outputs.items[i], (node_state){.slot = (int)++t->next_slot});
    }
    made->layout = t->layout;
    t->layout = (index_list){0};
    made->forced_slot = forced ? state_of(t, forced).slot - 1 : -1;
    if (status != ONR_OK || graph_has_failed(t->graph)) {
        return status != ONR_OK ? status : graph_status(t->graph);
    }
    return segment_seal(made) ? ONR_OK : fail_memory();
}

/* Compiles, caches and runs a segment that computes `outputs`. With nothing forced it is the
 * last. */
static void end_segment(trace *t, value forced)
{
    session *s = t->session;
    if (graph_has_failed(t->graph)) {
        return;
    }
    segment *made = memory_allocate(1, sizeof *made);
    onr_status status = made ? fill_segment(t, forced, made) : fail_memory();
    if (status == ONR_OK) {
        t->last = cache_add_segment(s->cache, s->generation, t->last, made);
        status = session_enter(s, t->last);
    } else {
        segment_free(made);
    }
    t->outputs.count = 0;
    record_failure(t, status);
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

static void drop_repeated_outputs(trace *t)
{
    size_t kept = 0;
    value_list_sort(&t->outputs);
    for (size_t i = 0; i < t->outputs.count; i++) {
        if (kept == 0 || t->outputs.items[kept - 1] != t->outputs.items[i]) {
            t->outputs.items[kept++] = t->outputs.items[i];
        }
    }
    t->outputs.count = kept;
}

static void force_into_symbols(trace *t, value x)
{
    if (t->dry_runs > 0) {
        trace_bail_out(t);
        return;
    }
    if (!has_slot(t, x)) {
        value_list_append(&t->outputs, x);
        if (t->liveness) {
            t->liveness(t->liveness_argument, t);
        }
        drop_repeated_outputs(t);
    }
    end_segment(t, x);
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
        record_failure(t, tensor_share_on(NULL, x->is.tensor, &result));
    } else {
        record_failure(t, evaluate_constants(&t->session->cache->how, &x, 1, &result));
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

static void list_results(trace *t, const value *results, size_t count)
{
    bool has_containers = false;
    for (size_t i = 0; i < count && !graph_has_failed(t->graph); i++) {
        layout_append(&t->layout, &t->outputs, results[i]);
        has_containers |= is_container(results[i]);
    }
    t->layout.count = has_containers ? t->layout.count : 0;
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
        list_results(t, outputs, wanted->output_count);
        end_segment(t, NULL);
    }
    memory_free((void *)outputs);
    return graph_status(t->graph);
}

onr_status trace_request(session *s)
{
    trace t = {.session = s, .last = &s->generation->root, .next_slot = session_given_count(s)};
    cache_count(s->cache, ONR_COUNTER_TRACES, 1);
    onr_status status = dim_table_create(&t.dims);
    if (status == ONR_OK) {
        status = graph_create(t.dims, &t.graph);
    }
    if (status == ONR_OK) {
        status = build_and_finish(&t);
    }
    memory_free(t.first_input_symbols);
    array_free(&t.node_states);
    array_free(&t.outputs);
    array_free(&t.layout);
    graph_free(t.graph);
    dim_table_free(t.dims);
    return status;
}
