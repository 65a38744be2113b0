#include "engine/context.h"

#include <string.h>

#include "engine/inputs.h"

static size_t carry_count(const onr_context *context)
{
    return context->inputs.carries.count;
}

static void list_computed(onr_context *context)
{
    const onnx_summary *summary = context->model->summary;
    const char **names = context->computed.items;
    for (size_t i = 0; i < carry_count(context); i++) {
        *names++ = context->inputs.carries.items[i].output;
    }
    const size_t length = context->selected.bytes.count;
    for (size_t start = 0; start < length; start += strlen(*names++) + 1) {
        *names = context->selected.bytes.items + start;
    }
    for (size_t i = 0; length == 0 && i < summary->output_count; i++) {
        if (!is_carried_output(&context->inputs, summary->outputs[i].name)) {
            *names++ = summary->outputs[i].name;
        }
    }
    context->computed.count = (size_t)(names - context->computed.items);
    context->has_results = false;
}

static onr_status require_tensor_named(const onr_context *context, const char *name)
{
    if (!name || !onnx_model_has_tensor(context->model->source, name)) {
        return fail(ONR_ERROR_ARGUMENT, "the model has no tensor \"%s\"", name ? name : "");
    }
    return ONR_OK;
}

onr_status context_select_outputs(onr_context *context, const char *const *names, size_t count)
{
    const onnx_summary *summary = context->model->summary;
    text chosen = {0};
    onr_status status = ONR_OK;
    for (size_t i = 0; status == ONR_OK && i < count; i++) {
        status = require_tensor_named(context, names[i]);
        text_append(&chosen, names[i], status == ONR_OK ? strlen(names[i]) + 1 : 0);
    }
    const size_t most = summary->input_count + (count > 0 ? count : summary->output_count);
    if (status == ONR_OK && (chosen.has_failed || !array_reserve(&context->computed, most))) {
        status = fail_memory();
    }
    if (status != ONR_OK) {
        text_free(&chosen);
        return status;
    }
    text_free(&context->selected);
    context->selected = chosen;
    list_computed(context);
    return ONR_OK;
}

static onr_status initialize(onr_context *context)
{
    const onr_model *model = context->model;
    onr_status status = input_state_open(&context->inputs, model->summary);
    if (status == ONR_OK) {
        status = session_create(model->cache, &model->session_options, &context->session);
    }
    return status == ONR_OK ? context_select_outputs(context, NULL, 0) : status;
}

onr_status context_create(const onr_model *model, onr_context **context)
{
    onr_status status = onnx_model_check_supported(model->source);
    if (status != ONR_OK) {
        return status;
    }
    onr_context *created = memory_allocate(1, sizeof *created);
    if (!created) {
        return fail_memory();
    }
    created->model = model_retain(model);
    status = initialize(created);
    if (status != ONR_OK) {
        context_free(created);
        return status;
    }
    *context = created;
    return ONR_OK;
}

void context_free(onr_context *context)
{
    if (!context) {
        return;
    }
    input_state_close(&context->inputs);
    text_free(&context->selected);
    text_free(&context->key);
    array_free(&context->computed);
    session_free(context->session);
    model_release(context->model);
    memory_free(context);
}

onr_status context_set_input(onr_context *context, const char *name, const onr_tensor *tensor)
{
    const onnx_summary *summary = context->model->summary;
    size_t index = 0;
    onr_status status = input_state_find(&context->inputs, name, &index);
    if (status == ONR_OK && tensor) {
        status = input_check(&summary->inputs[index], tensor);
    }
    if (status == ONR_OK) {
        input_state_set(&context->inputs, index, tensor);
    }
    return status;
}

onr_status context_carry(onr_context *context, const char *output, const char *input)
{
    size_t index = 0;
    onr_status status = input_state_find(&context->inputs, input, &index);
    if (status == ONR_OK && output) {
        status = require_tensor_named(context, output);
    }
    status = status == ONR_OK ? carries_set(&context->inputs, output, index) : status;
    if (status == ONR_OK) {
        list_computed(context);
    }
    return status;
}

/* ---- Running ---- */

static const onr_tensor *const *given_tensors(const onr_context *context)
{
    return (const onr_tensor *const *)context->inputs.tensors;
}

static void build_model(void *argument, trace *t, value *outputs)
{
    const onr_context *context = argument;
    const onr_model *model = context->model;
    value *inputs =
        memory_allocate(model->summary->input_count + carry_count(context), sizeof(value));
    if (!inputs) {
        graph_fail_memory(trace_graph(t));
        return;
    }
    inputs_trace(model->summary, given_tensors(context), t, inputs);
    carries_trace_inputs(&context->inputs, t, inputs);
    onnx_trace(model->source, t, inputs, context->computed.items, context->computed.count, outputs);
    if (!graph_has_failed(trace_graph(t))) {
        carries_trace_outputs(&context->inputs, inputs, outputs);
    }
    memory_free((void *)inputs);
}

static onr_status write_key(onr_context *context)
{
    text_clear(&context->key);
    carries_write_key(&context->inputs, &context->key);
    for (size_t i = 0; i < carry_count(context); i++) {
        const char *name = context->computed.items[i];
        text_append(&context->key, name, strlen(name) + 1);
    }
    text_append(&context->key, context->selected.bytes.items, context->selected.bytes.count);
    return context->key.has_failed ? fail_memory() : ONR_OK;
}

static onr_status run(onr_context *context, bool only_prepares)
{
    const onnx_summary *summary = context->model->summary;
    request wanted = {
        .inputs = given_tensors(context),
        .input_count = summary->input_count + carry_count(context),
        .output_count = context->computed.count,
        .build = build_model,
        .argument = context,
        .selection = &context->key,
        .seed = context->model->seed,
        .run_number = context->run_count,
        .only_prepares = only_prepares,
        .leaves_results_on_device = context->keeps_outputs_on_device,
    };
    onr_status status = inputs_check_complete(summary, wanted.inputs);
    status = status == ONR_OK ? write_key(context) : status;
    status = status == ONR_OK ? session_run(context->session, &wanted) : status;
    if (status == ONR_OK && !only_prepares) {
        status = carries_advance(&context->inputs, context->session);
    }
    context->has_results = status == ONR_OK && !only_prepares;
    context->run_count += context->has_results;
    return status;
}

onr_status context_run(onr_context *context)
{
    return run(context, false);
}

onr_status context_prepare(onr_context *context)
{
    return run(context, true);
}

size_t context_output_count(const onr_context *context)
{
    return context->computed.count - carry_count(context);
}

const char *context_output_name(const onr_context *context, size_t index)
{
    bool exists = index < context_output_count(context);
    return exists ? context->computed.items[carry_count(context) + index] : NULL;
}

const onr_tensor *context_output(const onr_context *context, size_t index)
{
    bool exists = index < context_output_count(context) && context->has_results;
    return exists ? session_result(context->session, carry_count(context) + index) : NULL;
}
