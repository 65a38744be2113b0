#include <string.h>

#include "api/handles.h"
#include "api/inputs.h"

/* The outputs that runs compute. With no names they are the model's own. */
typedef struct selection {
    text names; /* Each with its terminator. */
    ARRAY(const char *) list;
} selection;

struct onr_context {
    onr_model *model;
    session *session;
    const onr_tensor **inputs;
    selection outputs;
    int64_t run_count;
    bool has_results;
    bool keeps_outputs_on_device;
    onr_step step;
};

static void selection_free(selection *chosen)
{
    text_free(&chosen->names);
    array_free(&chosen->list);
}

static onr_status select_own(const onnx_summary *summary, selection *chosen)
{
    for (size_t i = 0; i < summary->output_count; i++) {
        if (!array_push(&chosen->list, summary->outputs[i].name)) {
            return fail_memory();
        }
    }
    return ONR_OK;
}

static onr_status select_named(const onnx_model *source, const char *const *names, size_t count,
                               selection *chosen)
{
    for (size_t i = 0; i < count; i++) {
        if (!names[i] || !onnx_model_has_tensor(source, names[i])) {
            return fail(ONR_ERROR_ARGUMENT, "the model has no tensor \"%s\"",
                        names[i] ? names[i] : "");
        }
        text_append(&chosen->names, names[i], strlen(names[i]) + 1);
    }
    if (chosen->names.has_failed || !array_reserve(&chosen->list, count)) {
        return fail_memory();
    }
    for (const char *name = chosen->names.bytes.items; chosen->list.count < count;
         name += strlen(name) + 1) {
        chosen->list.items[chosen->list.count++] = name;
    }
    return ONR_OK;
}

onr_status onr_context_select_outputs(onr_context *context, const char *const *names, size_t count)
{
    if (!context || (!names && count > 0)) {
        return fail_for_null_argument();
    }
    selection chosen = {0};
    onr_status status = count == 0 ? select_own(context->model->summary, &chosen)
                                   : select_named(context->model->source, names, count, &chosen);
    if (status != ONR_OK) {
        selection_free(&chosen);
        return status;
    }
    selection_free(&context->outputs);
    context->outputs = chosen;
    context->has_results = false;
    return ONR_OK;
}

static onr_status equip(onr_context *context)
{
    const onr_model *model = context->model;
    context->inputs = memory_allocate(model->summary->input_count, sizeof(onr_tensor *));
    if (!context->inputs) {
        return fail_memory();
    }
    onr_status status = session_create(model->cache, model->threads, &context->session);
    return status == ONR_OK ? select_own(model->summary, &context->outputs) : status;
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
    for (size_t i = 0; context->inputs && i < context->model->summary->input_count; i++) {
        onr_tensor_release((onr_tensor *)context->inputs[i]);
    }
    memory_free((void *)context->inputs);
    selection_free(&context->outputs);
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
    onr_status status = input_find(summary, name, &index);
    if (status == ONR_OK && tensor) {
        status = input_check(&summary->inputs[index], tensor);
    }
    if (status == ONR_OK) {
        onr_tensor *previous = (onr_tensor *)context->inputs[index];
        context->inputs[index] = onr_tensor_retain(tensor);
        onr_tensor_release(previous);
    }
    return status;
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

static void build_model(void *argument, trace *t, value *outputs)
{
    const onr_context *context = argument;
    const onr_model *model = context->model;
    value *inputs = memory_allocate(model->summary->input_count, sizeof(value));
    if (!inputs) {
        graph_fail_memory(trace_graph(t));
        return;
    }
    inputs_trace(model->summary, context->inputs, t, inputs);
    onnx_trace(model->source, t, inputs, context->outputs.list.items, context->outputs.list.count,
               outputs);
    memory_free((void *)inputs);
}

static onr_status run(onr_context *context, bool only_prepares)
{
    const onnx_summary *summary = context->model->summary;
    request wanted = {
        .inputs = context->inputs,
        .input_count = summary->input_count,
        .output_count = context->outputs.list.count,
        .build = build_model,
        .argument = context,
        .selection = &context->outputs.names,
        .seed = context->model->seed,
        .run_number = context->run_count,
        .only_prepares = only_prepares,
        .leaves_results_on_device = context->keeps_outputs_on_device,
    };
    onr_status status = inputs_check_complete(summary, context->inputs);
    if (status == ONR_OK) {
        status = session_run(context->session, &wanted);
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

size_t onr_context_output_count(const onr_context *context)
{
    return context ? context->outputs.list.count : 0;
}

const char *onr_context_output_name(const onr_context *context, size_t index)
{
    return index < onr_context_output_count(context) ? context->outputs.list.items[index] : NULL;
}

const onr_tensor *onr_context_output(const onr_context *context, size_t index)
{
    bool exists = index < onr_context_output_count(context) && context->has_results;
    return exists ? session_result(context->session, index) : NULL;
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

const onr_step *onr_context_step(onr_context *context, size_t index)
{
    return context ? session_step(context->session, index, &context->step) : NULL;
}
