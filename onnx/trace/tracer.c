/* The tracer: walks a model as an interpreter would, but builds IR nodes in place of computing. */
#include "base/stop.h"
#include "graph/ops/loop.h"
#include "onnx/trace/frame.h"
#include "runtime/trace/liveness.h"
#include "runtime/trace/subroutine.h"

enum {
    MAX_DERIVATIVE_ORDER = 8
};

static void *allocate(tracer *t, size_t count, size_t size)
{
    void *block = arena_allocate(&t->memory, count, size);
    if (!block) {
        graph_fail_memory(t->graph);
    }
    return block;
}

void *call_allocate(const call *c, size_t count, size_t size)
{
    return allocate(c->frame->tracer, count, size);
}

/* ---- Cells ---- */

static bool is_pending(const frame *f, int slot)
{
    return slot != NO_SLOT && f->cells[slot].pending_reads > 0;
}

bool wants_output(const call *c, int index)
{
    return index < c->output_count && is_pending(c->frame, c->node->outputs[index]);
}

bool is_only_reader(const call *c, int index)
{
    int slot = c->node->reads[index];
    return c->body && owns_slot(c->body, slot) && c->frame->cells[slot].pending_reads == 1;
}

value *statistic_update(const call *c, int index)
{
    bool is_once = c->body && c->frame->order == 0 && !c->frame->tracer->innermost;
    value *update = is_once ? c->frame->cells[c->node->reads[index]].update : NULL;
    if (update && c->frame->tracer->open_branches > 0) {
        trace_bail_out(c->trace);
        return NULL;
    }
    return update;
}

/* Only a node with an output is ever traced. */
static draw *draw_of(const call *c)
{
    const int *slot = c->node->outputs;
    while (*slot == NO_SLOT) {
        slot++;
    }
    return &c->frame->draws[*slot];
}

/* Each iteration of each enclosing loop has a seed of its own. */
static value seed_within(trace *t, const iteration *current)
{
    if (!current) {
        return trace_seed(t);
    }
    const int64_t odd_factor = 0x2545f4914f6cdd1d;
    value outer = seed_within(t, current->outer);
    value spread = ir_multiply(outer, ir_integer(outer->graph, ONR_TYPE_INT64, odd_factor));
    return ir_add(spread, trace_import(t, current->counter));
}

value draw_uniform(const call *c, onr_type type, const shape *s)
{
    draw *own = draw_of(c);
    if (!own->has_stream) {
        own->stream = trace_new_stream(c->trace);
        own->has_stream = true;
    }
    return ir_random(seed_within(c->trace, c->frame->tracer->innermost), own->stream, type, s);
}

static bool is_needed(const frame *f, const onnx_node *n)
{
    for (int i = 0; i < n->output_count; i++) {
        if (is_pending(f, n->outputs[i]) && !f->cells[n->outputs[i]].is_given) {
            return true;
        }
    }
    return false;
}

/* A slot of an outer scope is not counted here, but as a read of the node that holds `body`. */
static void count_reads(frame *f, const onnx_graph *body, const int *slots, int count, int change)
{
    for (int i = 0; i < count; i++) {
        if (owns_slot(body, slots[i])) {
            f->cells[slots[i]].pending_reads += change;
        }
    }
}

void frame_store(frame *f, int slot, value x)
{
    if (!is_pending(f, slot) || f->cells[slot].is_given) {
        return;
    }
    f->cells[slot].tensor = x;
    if (x && !array_push(&f->tracer->live, &f->cells[slot])) {
        graph_fail_memory(f->tracer->graph);
    }
}

static void drop_dead_cells(tracer *t)
{
    size_t count = 0;
    for (size_t i = 0; i < t->live.count; i++) {
        cell *candidate = t->live.items[i];
        if (candidate->pending_reads > 0 && candidate->tensor) {
            t->live.items[count++] = candidate;
        }
    }
    t->live.count = count;
}

static void keep_live_values(void *argument, trace *running)
{
    tracer *t = argument;
    drop_dead_cells(t);
    for (size_t i = 0; i < t->live.count; i++) {
        trace_keep(running, t->live.items[i]->tensor);
    }
}

/* Between nodes, where the live cells hold all that will be used again. */
static void release_dead_values(tracer *t)
{
    if (t->is_differentiated || t->holders > 0 || !trace_has_new_slots(t->trace)) {
        return;
    }
    drop_dead_cells(t);
    value_list live = {0};
    for (size_t i = 0; i < t->live.count; i++) {
        value_list_append(&live, t->live.items[i]->tensor);
    }
    trace_release_all_but(t->trace, live.count, live.items);
    for (size_t i = 0; i < live.count; i++) {
        t->live.items[i]->tensor = live.items[i];
    }
    array_free(&live);
}

/* ---- Nodes ---- */

static bool check(tracer *t, onr_status status)
{
    if (status != ONR_OK) {
        graph_fail_with(t->graph, status, "%s", onr_last_error());
    }
    return !graph_has_failed(t->graph);
}

/* A reference to an attribute that has neither a value nor a default is treated as left out. */
static attribute_list resolve_references(const frame *f, const onnx_node *n)
{
    if (n->attributes.count == 0) {
        return n->attributes;
    }
    attribute *items = allocate(f->tracer, (size_t)n->attributes.count, sizeof *items);
    attribute_list resolved = {.items = items};
    for (int i = 0; items && i < n->attributes.count; i++) {
        const attribute *own = &n->attributes.items[i];
        const attribute *source = own;
        if (own->reference) {
            source = attribute_find(f->arguments, own->reference);
            source = source ? source : attribute_find(f->function->defaults, own->reference);
        }
        if (source && !source->reference) {
            items[resolved.count] = *source;
            items[resolved.count++].name = own->name;
        }
    }
    return resolved;
}

bool frame_open(tracer *t, const onnx_function *function, draw *draws, frame *f)
{
    *f = (frame){.tracer = t,
                 .function = function,
                 .cells = allocate(t, (size_t)function->slot_count, sizeof(cell)),
                 .draws = draws ? draws : allocate(t, (size_t)function->slot_count, sizeof(draw))};
    return f->cells && f->draws;
}

static void trace_function(const call *c)
{
    const onnx_graph *body = &c->node->function->body;
    int *results = call_allocate(c, (size_t)c->output_count, sizeof *results);
    frame f;
    if (!results || !frame_open(c->frame->tracer, c->node->function, draw_of(c)->callee, &f)) {
        return;
    }
    draw_of(c)->callee = f.draws;
    f.arguments = c->attributes;
    f.order = c->frame->order;
    for (int i = 0; i < c->input_count; i++) {
        f.cells[i].tensor = c->inputs[i];
        f.cells[i].update = c->inputs[i] ? statistic_update(c, i) : NULL;
    }
    for (int i = 0; i < c->output_count; i++) {
        results[i] = wants_output(c, i) ? body->outputs[i] : NO_SLOT;
    }
    trace_body(&f, body, results, c->output_count, c->outputs);
}

value trace_with_substitutes(const call *c, int count, const int *slots, const value *values,
                             int result)
{
    const frame *outer = c->frame;
    if (outer->order == MAX_DERIVATIVE_ORDER) {
        return graph_fail(
            c->graph, "y depends on this node's own outputs, or the derivative's order is past %d",
            MAX_DERIVATIVE_ORDER);
    }
    frame f;
    if (!frame_open(outer->tracer, outer->function, outer->draws, &f)) {
        return &c->graph->invalid;
    }
    f.arguments = outer->arguments;
    f.order = outer->order + 1;
    /* What the graph takes from outside stays, and so do the caller's weights. */
    for (int slot = 0; slot < f.function->slot_count; slot++) {
        const cell *old = &outer->cells[slot];
        if (slot < c->body->first_slot + c->body->input_count || old->is_given) {
            f.cells[slot] = (cell){.tensor = old->tensor, .is_given = old->is_given};
        }
    }
    for (int i = 0; i < count; i++) {
        f.cells[slots[i]] = (cell){.tensor = values[i], .is_given = true};
    }
    value y = NULL;
    trace_body(&f, c->body, &result, 1, &y);
    graph_set_origin(c->graph, &c->node->origin);
    return y ? y : graph_fail(c->graph, "y is an input that is left out");
}

static void trace_operator(const call *c)
{
    tracer *t = c->frame->tracer;
    if (!c->row) {
        graph_fail_with(c->graph, ONR_ERROR_UNSUPPORTED, "the operator is not supported");
    } else if (check(t, operator_check_attributes(c->node, c->attributes)) &&
               check(t, operator_check_inputs(c->node, c->inputs))) {
        c->outputs[0] = c->row->build(c);
    }
}

static void check_outputs(const call *c)
{
    for (int i = 0; i < c->output_count; i++) {
        if (!c->outputs[i] && wants_output(c, i)) {
            graph_fail(c->graph, "output %d is used, but the node does not produce it", i);
        }
    }
}

static void trace_node(frame *f, const onnx_graph *body, const onnx_node *n)
{
    tracer *t = f->tracer;
    release_dead_values(t);
    graph_set_origin(t->graph, &n->origin);
    value *values = allocate(t, (size_t)n->input_count + (size_t)n->output_count, sizeof *values);
    if (!values || !check(t, stop_check())) {
        return;
    }
    for (int i = 0; i < n->input_count; i++) {
        values[i] = n->reads[i] == NO_SLOT ? NULL : f->cells[n->reads[i]].tensor;
    }
    call c = {.graph = t->graph,
              .trace = t->trace,
              .row = n->row,
              .opset = n->opset,
              .attributes = resolve_references(f, n),
              .input_count = n->input_count,
              .inputs = values,
              .output_count = n->output_count,
              .outputs = values + n->input_count,
              .batch_statistics = t->overrides.batch_statistics,
              .dropout = t->overrides.dropout,
              .node = n,
              .body = body,
              .frame = f};
    if (n->function) {
        trace_function(&c);
        graph_set_origin(t->graph, &n->origin);
    } else {
        trace_operator(&c);
    }
    if (t->overrides.statistics && passes_input_on(n)) {
        f->cells[n->outputs[0]].update = statistic_update(&c, 0);
    }
    check_outputs(&c);
    for (int i = 0; i < n->output_count; i++) {
        frame_store(f, n->outputs[i], c.outputs[i]);
    }
}

void tracer_open(tracer *t)
{
    trace_set_liveness(t->trace, keep_live_values, t);
}

void tracer_close(tracer *t, size_t count, value *outputs)
{
    for (size_t i = 0; graph_has_failed(t->graph) && i < count; i++) {
        outputs[i] = &t->graph->invalid;
    }
    array_free(&t->live);
    arena_free(&t->memory);
}

void trace_single_node(trace *t, const onnx_node *n, const value *inputs, value *outputs)
{
    tracer walker = {.trace = t, .graph = trace_graph(t), .is_differentiated = true};
    onnx_function alone = {.slot_count = n->output_count};
    frame f;
    if (frame_open(&walker, &alone, NULL, &f)) {
        for (int i = 0; i < n->output_count; i++) {
            f.cells[i].pending_reads = 1;
            outputs[i] = NULL;
        }
        call c = {.graph = walker.graph,
                  .trace = t,
                  .row = n->row,
                  .opset = n->opset,
                  .attributes = n->attributes,
                  .input_count = n->input_count,
                  .inputs = inputs,
                  .output_count = n->output_count,
                  .outputs = outputs,
                  .node = n,
                  .frame = &f};
        trace_operator(&c);
        check_outputs(&c);
    }
    tracer_close(&walker, (size_t)n->output_count, outputs);
}

/* ---- Graphs ---- */

static void store_initializers(frame *f, const onnx_graph *body)
{
    graph *g = f->tracer->graph;
    for (int i = 0; i < body->initializer_count; i++) {
        const initializer *weight = &body->initializers[i];
        /* A failure that has since been cleared may have left an invalid value. */
        value present = f->cells[weight->slot].tensor;
        if (!is_pending(f, weight->slot) || (present && present != &g->invalid)) {
            continue;
        }
        f->cells[weight->slot].tensor =
            weight->tensor ? ir_constant(g, weight->tensor)
                           : graph_fail_with(g, ONR_ERROR_UNSUPPORTED,
                                             "an initializer is of an unsupported kind");
    }
}

/* Otherwise the end of a segment would keep, and so compute, values from an earlier pass through
 * the body. */
static void forget_outputs(frame *f, const onnx_node *n)
{
    for (int i = 0; i < n->output_count; i++) {
        if (n->outputs[i] != NO_SLOT && !f->cells[n->outputs[i]].is_given) {
            f->cells[n->outputs[i]].tensor = NULL;
        }
    }
}

void trace_body(frame *f, const onnx_graph *body, const int *results, int count, value *outputs)
{
    count_reads(f, body, results, count, 1);
    for (int i = body->node_count - 1; i >= 0; i--) {
        if (is_needed(f, &body->nodes[i])) {
            count_reads(f, body, body->nodes[i].reads, body->nodes[i].read_count, 1);
            forget_outputs(f, &body->nodes[i]);
        }
    }
    for (int slot = body->first_slot; slot < body->first_slot + body->input_count; slot++) {
        frame_store(f, slot, f->cells[slot].tensor);
    }
    store_initializers(f, body);
    /* The reads are counted down even after a failure, which a loop may clear. */
    for (int i = 0; i < body->node_count; i++) {
        const onnx_node *n = &body->nodes[i];
        if (!is_needed(f, n)) {
            continue;
        }
        if (!graph_has_failed(f->tracer->graph)) {
            trace_node(f, body, n);
        }
        count_reads(f, body, n->reads, n->read_count, -1);
    }
    for (int i = 0; i < count; i++) {
        value found = results[i] == NO_SLOT ? NULL : f->cells[results[i]].tensor;
        outputs[i] = graph_has_failed(f->tracer->graph) ? &f->tracer->graph->invalid : found;
    }
    count_reads(f, body, results, count, -1);
}

static void override_weights(frame *f, const onnx_model *model)
{
    const onnx_overrides *overrides = &f->tracer->overrides;
    for (size_t i = 0; i < model->weights.count; i++) {
        cell *place = &f->cells[model->weight_places.items[i].slot];
        if (overrides->weights && overrides->weights[i] && !place->tensor) {
            *place = (cell){.tensor = overrides->weights[i], .is_given = true};
        }
        place->update = overrides->statistics ? &overrides->statistics[i] : NULL;
    }
}

static void trace_main(tracer *t, const onnx_model *model, const value *inputs,
                       const char *const *names, int count, value *outputs)
{
    int *results = allocate(t, (size_t)count, sizeof *results);
    frame f;
    if (!results || !frame_open(t, &model->main, NULL, &f) ||
        !check(t, onnx_model_check_supported(model))) {
        return;
    }
    for (size_t i = 0; i < model->summary.input_count; i++) {
        f.cells[model->input_slots[i]].tensor = inputs[i];
        if (!inputs[i] && !model->summary.inputs[i].has_default) {
            graph_fail_with(t->graph, ONR_ERROR_INPUT, "the input \"%.200s\" is not set",
                            model->summary.inputs[i].name);
        }
    }
    for (int i = 0; i < count; i++) {
        const named_slot *entry = table_find_name(&model->names, names[i]);
        if (!entry) {
            graph_fail_with(t->graph, ONR_ERROR_ARGUMENT, "the model has no tensor \"%.200s\"",
                            names[i]);
            return;
        }
        results[i] = entry->slot;
    }
    override_weights(&f, model);
    trace_body(&f, &model->main.body, results, count, outputs);
}

static void trace_model(tracer *walker, const onnx_model *model, const value *inputs,
                        const char *const *output_names, size_t count, value *outputs)
{
    const onnx_overrides *overrides = &walker->overrides;
    for (size_t i = 0; overrides->statistics && i < model->weights.count; i++) {
        overrides->statistics[i] = NULL;
    }
    tracer_open(walker);
    trace_main(walker, model, inputs, output_names, (int)count, outputs);
    for (size_t i = 0; overrides->statistics && i < model->weights.count; i++) {
        value *next = &overrides->statistics[i];
        *next = *next ? ir_cast(*next, model->weights.items[i].tensor->type) : NULL;
    }
    trace_set_liveness(walker->trace, NULL, NULL);
    graph_set_origin(walker->graph, NULL);
    tracer_close(walker, count, outputs);
}

void onnx_trace_with(const onnx_model *model, trace *t, const value *inputs,
                     const onnx_overrides *overrides, const char *const *output_names, size_t count,
                     value *outputs)
{
    tracer walker = {t, trace_graph(t), .overrides = *overrides, .is_differentiated = true};
    trace_model(&walker, model, inputs, output_names, count, outputs);
}

static bool takes_gradients(const onnx_summary *summary)
{
    bool does = false;
    for (size_t i = 0; i < summary->operator_count; i++) {
        does |= strcmp(summary->operators[i].name, "Gradient") == 0;
    }
    return does;
}

void onnx_trace(const onnx_model *model, trace *t, const value *inputs,
                const char *const *output_names, size_t count, value *outputs)
{
    tracer walker = {t, trace_graph(t), .is_differentiated = takes_gradients(&model->summary)};
    trace_model(&walker, model, inputs, output_names, count, outputs);
}
