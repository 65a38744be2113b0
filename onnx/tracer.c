/* Walks a model as an interpreter would, but builds nodes where that would compute. */
#include "onnx/call.h"

/* What a slot holds during one trace. */
typedef struct cell {
    value tensor;
    int pending_reads; /* By the nodes that are needed and still to come, and as an output. */
} cell;

typedef struct tracer {
    trace *trace;
    graph *graph;
    arena memory;
    ARRAY(cell *) live; /* Every cell with pending reads, and some that have none left. */
} tracer;

/* One run of the main graph or of a function, with its subgraphs. */
typedef struct frame {
    tracer *tracer;
    const onnx_function *function;
    attribute_list arguments;
    cell *cells;
} frame;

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

static bool is_needed(const frame *f, const onnx_node *n)
{
    for (int i = 0; i < n->output_count; i++) {
        if (is_pending(f, n->outputs[i])) {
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

static void store(frame *f, int slot, value x)
{
    if (!is_pending(f, slot)) {
        return;
    }
    f->cells[slot].tensor = x;
    if (x && !array_push(&f->tracer->live, &f->cells[slot])) {
        graph_fail_memory(f->tracer->graph);
    }
}

static void keep_live_values(void *argument, trace *running)
{
    tracer *t = argument;
    size_t count = 0;
    for (size_t i = 0; i < t->live.count; i++) {
        cell *candidate = t->live.items[i];
        if (candidate->pending_reads > 0) {
            trace_keep(running, candidate->tensor);
            t->live.items[count++] = candidate;
        }
    }
    t->live.count = count;
}

/* ---- Nodes ---- */

static bool check(tracer *t, onr_status status)
{
    if (status != ONR_OK) {
        graph_fail_with(t->graph, status, "%s", onr_last_error());
    }
    return !graph_has_failed(t->graph);
}

/* A reference to an attribute that has neither a value nor a default is as if left out. */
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

static void trace_body(frame *f, const onnx_graph *body, const int *results, int count,
                       value *outputs);

static bool open_frame(tracer *t, const onnx_function *function, frame *f)
{
    *f = (frame){.tracer = t,
                 .function = function,
                 .cells = allocate(t, (size_t)function->slot_count, sizeof(cell))};
    return f->cells != NULL;
}

static void trace_function(const call *c)
{
    const onnx_graph *body = &c->node->function->body;
    int *results = call_allocate(c, (size_t)c->output_count, sizeof *results);
    frame f;
    if (!results || !open_frame(c->frame->tracer, c->node->function, &f)) {
        return;
    }
    f.arguments = c->attributes;
    for (int i = 0; i < c->input_count; i++) {
        f.cells[i].tensor = c->inputs[i];
    }
    for (int i = 0; i < c->output_count; i++) {
        results[i] = wants_output(c, i) ? body->outputs[i] : NO_SLOT;
    }
    trace_body(&f, body, results, c->output_count, c->outputs);
}

void trace_subgraph(const call *c, const onnx_graph *body, value *outputs)
{
    trace_body(c->frame, body, body->outputs, body->output_count, outputs);
    graph_set_origin(c->graph, &c->node->origin);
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

static void trace_node(frame *f, const onnx_node *n)
{
    tracer *t = f->tracer;
    graph_set_origin(t->graph, &n->origin);
    value *values = allocate(t, (size_t)n->input_count + (size_t)n->output_count, sizeof *values);
    if (!values) {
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
              .node = n,
              .frame = f};
    if (n->function) {
        trace_function(&c);
        graph_set_origin(t->graph, &n->origin);
    } else {
        trace_operator(&c);
    }
    for (int i = 0; i < n->output_count; i++) {
        if (!c.outputs[i] && wants_output(&c, i)) {
            graph_fail(t->graph, "output %d is used, but the node does not produce it", i);
        }
        store(f, n->outputs[i], c.outputs[i]);
    }
}

/* ---- Graphs ---- */

static void store_initializers(frame *f, const onnx_graph *body)
{
    graph *g = f->tracer->graph;
    for (int i = 0; i < body->initializer_count; i++) {
        const initializer *weight = &body->initializers[i];
        if (!is_pending(f, weight->slot) || f->cells[weight->slot].tensor) {
            continue;
        }
        f->cells[weight->slot].tensor =
            weight->tensor ? ir_constant(g, weight->tensor)
                           : graph_fail_with(g, ONR_ERROR_UNSUPPORTED,
                                             "an initializer is of an unsupported kind");
    }
}

/* Builds the slots `results`, from the inputs that the caller has put in their cells. */
static void trace_body(frame *f, const onnx_graph *body, const int *results, int count,
                       value *outputs)
{
    count_reads(f, body, results, count, 1);
    for (int i = body->node_count - 1; i >= 0; i--) {
        if (is_needed(f, &body->nodes[i])) {
            count_reads(f, body, body->nodes[i].reads, body->nodes[i].read_count, 1);
        }
    }
    for (int slot = body->first_slot; slot < body->first_slot + body->input_count; slot++) {
        store(f, slot, f->cells[slot].tensor);
    }
    store_initializers(f, body);
    for (int i = 0; i < body->node_count && !graph_has_failed(f->tracer->graph); i++) {
        const onnx_node *n = &body->nodes[i];
        if (is_needed(f, n)) {
            trace_node(f, n);
            count_reads(f, body, n->reads, n->read_count, -1);
        }
    }
    for (int i = 0; i < count; i++) {
        outputs[i] = results[i] == NO_SLOT ? NULL : f->cells[results[i]].tensor;
    }
    count_reads(f, body, results, count, -1);
}

static void trace_main(tracer *t, const onnx_model *model, const value *inputs,
                       const char *const *names, int count, value *outputs)
{
    int *results = allocate(t, (size_t)count, sizeof *results);
    frame f;
    if (!results || !open_frame(t, &model->main, &f) ||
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
    trace_body(&f, &model->main.body, results, count, outputs);
}

void onnx_trace(const onnx_model *model, trace *t, const value *inputs,
                const char *const *output_names, size_t count, value *outputs)
{
    tracer walker = {.trace = t, .graph = trace_graph(t)};
    trace_set_liveness(t, keep_live_values, &walker);
    trace_main(&walker, model, inputs, output_names, (int)count, outputs);
    trace_set_liveness(t, NULL, NULL);
    graph_set_origin(walker.graph, NULL);
    for (size_t i = 0; graph_has_failed(walker.graph) && i < count; i++) {
        outputs[i] = &walker.graph->invalid;
    }
    array_free(&walker.live);
    arena_free(&walker.memory);
}
