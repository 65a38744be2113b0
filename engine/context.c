#include <string.h>

#include "engine/inputs.h"
#include "engine/model.h"
#include "engine/state.h"

struct onr_context {
    onr_model *model;
    session *session;
    input_state inputs;
    text selected; /* Names, each with its terminator. With none, the outputs are the model's. */
    /* What runs compute: the carried tensors, and then the outputs. It has room for any carries. */
    ARRAY(const char *) computed;
    text key; /* Tells those apart for the cache. */
    int64_t run_count;
    bool has_results;
    bool keeps_outputs_on_device;
    onr_plan_step step;
};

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
        if (!carries_take(&context->inputs, summary->outputs[i].name)) {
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

onr_status onr_context_select_outputs(onr_context *context, const char *const *names, size_t count)
{
    if (!context || (!names && count > 0)) {
        return fail_for_null_argument();
    }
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

static onr_status equip(onr_context *context)
{
    const onr_model *model = context->model;
    onr_status status = input_state_open(&context->inputs, model->summary);
    if (status == ONR_OK) {
        status = session_create(model->cache, model->threads, &context->session);
    }
    return status == ONR_OK ? onr_context_select_outputs(context, NULL, 0) : status;
}

onr_status onr_context_create(const onr_model *model, onr_context **context)
{
    if (context) {
        *context = NULL;
    }
    if (!model || !context) {
        return fail_for_null_argument();
    }
    onr_status status = onnx_model_check_supported(model->source);
    if (status != ONR_OK) {
        return status;
    }
    onr_context *created = memory_allocate(1, sizeof *created);
    if (!created) {
        return fail_memory();
    }
    created->model = model_retain(model);
    status = equip(created);
    if (status != ONR_OK) {
        onr_context_release(created);
        return status;
    }
    *context = created;
    return ONR_OK;
}

void onr_context_release(onr_context *context)
{
    if (!context) {
        return;
    }
    input_state_close(&context->inputs);
    text_free(&context->selected);
    text_free(&context->key);
    array_free(&context->computed);
    session_free(context->session);
    onr_model_release(context->model);
    memory_free(context);
}

onr_status onr_context_set_input(onr_context *context, const char *name, const onr_tensor *tensor)
{
    if (!context || !name) {
        return fail_for_null_argument();
    }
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

onr_status onr_context_carry(onr_context *context, const char *output, const char *input)
{
    if (!context || !input) {
        return fail_for_null_argument();
    }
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

void onr_context_reset(onr_context *context)
{
    if (context) {
        carries_reset(&context->inputs);
    }
}

onr_status onr_context_keep_outputs_on_device(onr_context *context, bool keeps)
{
    if (!context) {
        return fail_for_null_argument();
    }
    context->keeps_outputs_on_device = keeps;
    return ONR_OK;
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

onr_status onr_context_run(onr_context *context)
{
    return context ? run(context, false) : fail_for_null_argument();
}

onr_status onr_context_prepare(onr_context *context)
{
    return context ? run(context, true) : fail_for_null_argument();
}

onr_status onr_context_set_time_limit(onr_context *context, double seconds)
{
    return context ? stop_set_time_limit(&context->session->stop, seconds)
                   : fail_for_null_argument();
}

void onr_context_set_cancelled(onr_context *context, bool is_cancelled)
{
    if (context) {
        atomic_store(&context->session->stop.is_cancelled, is_cancelled);
    }
}

size_t onr_context_output_count(const onr_context *context)
{
    return context ? context->computed.count - carry_count(context) : 0;
}

const char *onr_context_output_name(const onr_context *context, size_t index)
{
    bool exists = index < onr_context_output_count(context);
    return exists ? context->computed.items[carry_count(context) + index] : NULL;
}

const onr_tensor *onr_context_output(const onr_context *context, size_t index)
{
    bool exists = index < onr_context_output_count(context) && context->has_results;
    return exists ? session_result(context->session, carry_count(context) + index) : NULL;
}

/* ---- Looking inside ---- */

onr_status onr_context_describe(const onr_context *context, onr_description what, char **string)
{
    return session_describe(context ? context->session : NULL, what, string);
}

void onr_context_set_profiling(onr_context *context, bool is_on)
{
    if (context) {
        session_set_timing(context->session, is_on);
    }
}

const onr_plan_step *onr_context_plan_step(onr_context *context, size_t index)
{
    return context ? session_step(context->session, index, &context->step) : NULL;
}
