#include "onnx/trace/apply.h"

#include <inttypes.h>

#include "onnx/load/loader.h"
#include "onnx/trace/attribute_text.h"
#include "onnx/trace/call.h"

enum {
    MAX_OPERANDS = 1 << 20
};

struct onnx_operation {
    onnx_node node;
};

onr_status onnx_check_opset(int64_t opset)
{
    if (opset < 1 || opset > LATEST_OPSET) {
        return fail(ONR_ERROR_UNSUPPORTED,
                    "opset %" PRId64 " is not among those that are supported, 1 to %d", opset,
                    LATEST_OPSET);
    }
    return ONR_OK;
}

static onr_status find_row(arena *memory, const onnx_operation_text *given, onnx_node *n)
{
    const char *separator = strstr(given->name, "::");
    const char *domain =
        arena_copy_string(memory, given->name, separator ? (size_t)(separator - given->name) : 0);
    if (!domain) {
        return fail_memory();
    }
    const char *name = separator ? separator + 2 : given->name;
    n->row = custom_operators_find(given->custom, canonical_domain(domain), name);
    if (n->row) {
        n->opset = given->opset;
        return ONR_OK;
    }
    n->row = operator_find(canonical_domain(domain), name);
    if (!n->row) {
        return fail(ONR_ERROR_UNSUPPORTED, "unsupported operator: %.200s", given->name);
    }
    n->opset = n->row->domain ? n->row->before - 1 : given->opset;
    if (!covers_opset(n->row->since, n->row->before, n->opset)) {
        return fail(ONR_ERROR_UNSUPPORTED,
                    "unsupported operator: %s (which opset %" PRId64 " does not have)",
                    n->row->name, n->opset);
    }
    return onnx_check_opset(given->opset);
}

static onr_status number_slots(arena *memory, const onnx_operation_text *given, onnx_node *n)
{
    if (given->input_count > MAX_OPERANDS || given->output_count > MAX_OPERANDS) {
        return fail(ONR_ERROR_ARGUMENT, "it has more than %d inputs or outputs", MAX_OPERANDS);
    }
    int *slots = arena_allocate(memory, given->output_count + given->input_count, sizeof *slots);
    if (!slots) {
        return fail_memory();
    }
    n->output_count = (int)given->output_count;
    n->input_count = n->read_count = (int)given->input_count;
    n->outputs = slots;
    n->reads = slots + n->output_count;
    for (int i = 0; i < n->output_count + n->input_count; i++) {
        bool is_left_out =
            i >= n->output_count && given->is_left_out && given->is_left_out[i - n->output_count];
        slots[i] = is_left_out ? NO_SLOT : i;
    }
    return operator_check_arity(n);
}

onr_status onnx_operation_parse(arena *memory, const onnx_operation_text *given,
                                const onnx_operation **operation)
{
    *operation = NULL;
    onnx_operation *parsed = arena_allocate(memory, 1, sizeof *parsed);
    onr_status status = parsed ? find_row(memory, given, &parsed->node) : fail_memory();
    if (status != ONR_OK) {
        return status;
    }
    onnx_node *n = &parsed->node;
    status = number_slots(memory, given, n);
    if (status == ONR_OK) {
        status = attributes_from_text(memory, n, or_empty(given->attributes), &n->attributes);
    }
    if (status == ONR_OK) {
        status = operator_check_attributes(n, n->attributes);
    }
    if (status != ONR_OK) {
        /* What would be a format error in a file is an argument error here. */
        return fail_within(status == ONR_ERROR_FORMAT ? ONR_ERROR_ARGUMENT : status, "%s",
                           n->row->name);
    }
    *operation = parsed;
    return ONR_OK;
}

const char *onnx_operation_name(const onnx_operation *operation)
{
    return operation->node.row->name;
}

bool onnx_operation_is_random(const onnx_operation *operation)
{
    return operation->node.row->is_random;
}

/* A plan keeps its constants, and may outlive the arena. NULL if memory runs out. */
static const onr_tensor *counted_copy(graph *g, const onr_tensor *source)
{
    onr_tensor *copy = NULL;
    if (tensor_allocate(source->type, source->rank, source->shape, &copy) != ONR_OK) {
        graph_fail_memory(g);
        return NULL;
    }
    memcpy(copy->data, source->data, tensor_bytes(source));
    return copy;
}

void onnx_operation_apply(const onnx_operation *operation, trace *t, const value *inputs,
                          value *outputs)
{
    graph *g = trace_graph(t);
    onnx_node n = operation->node;
    attribute *items = memory_allocate((size_t)n.attributes.count, sizeof *items);
    if (!items) {
        graph_fail_memory(g);
        n.attributes.count = 0;
    }
    for (int i = 0; i < n.attributes.count; i++) {
        items[i] = n.attributes.items[i];
        items[i].tensor = items[i].tensor ? counted_copy(g, items[i].tensor) : NULL;
    }
    n.attributes.items = items;
    trace_single_node(t, &n, inputs, outputs);
    for (int i = 0; i < n.attributes.count; i++) {
        onr_tensor_release((onr_tensor *)items[i].tensor);
    }
    memory_free(items);
}
