#include "engine/context.h"

#include <string.h>

#include "engine/inputs.h"
#include "graph/build.h"
#include "graph/ops/container.h"

static size_t carry_count(const onr_context *context)
{
    return context->inputs.carries.count;
}

static void list_computed(onr_context *context)
{
    const onr_model *model = context->model;
    const char **names = context->computed.items;
    for (size_t i = 0; i < carry_count(context); i++) {
        *names++ = context->inputs.carries.items[i].output;
    }
    for (size_t i = 0; i < context->selected.count; i++) {
        *names++ = context->selected.items[i];
    }
    for (size_t i = 0; context->selected.count == 0 && i < model->summary->output_count; i++) {
        *names = onnx_model_tensor_name(model->source, model->summary->outputs[i].name);
        names += !is_carried_output(&context->inputs, *names);
    }
    context->computed.count = (size_t)(names - context->computed.items);
    context->has_results = false;
}

/* Replaces *name by the model's own copy. */
static onr_status find_tensor(const onr_context *context, const char **name)
{
    const char *given = *name;
    *name = given ? onnx_model_tensor_name(context->model->source, given) : NULL;
    return *name ? ONR_OK
                 : fail(ONR_ERROR_ARGUMENT, "the model has no tensor \"%s\"", given ? given : "");
}

static bool is_selected(const onr_context *context, const char *const *names, size_t count)
{
    bool is_same = context->computed.items && count == context->selected.count;
    for (size_t i = 0; is_same && i < count; i++) {
        is_same = names[i] && strcmp(names[i], context->selected.items[i]) == 0;
    }
    return is_same;
}

onr_status context_select_outputs(onr_context *context, const char *const *names, size_t count)
{
    if (is_selected(context, names, count)) {
        context->has_results = false;
        return ONR_OK;
    }
    onr_status status = ONR_OK;
    for (size_t i = 0; status == ONR_OK && i < count; i++) {
        status = find_tensor(context, &(const char *){names[i]});
    }
    if (status != ONR_OK) {
        return status;
    }
    const onnx_summary *summary = context->model->summary;
    const size_t most = summary->input_count + (count > 0 ? count : summary->output_count + 1);
    if (!array_reserve(&context->selected, count) || !array_reserve(&context->computed, most)) {
        return fail_memory();
    }
    for (size_t i = 0; i < count; i++) {
        context->selected.items[i] = onnx_model_tensor_name(context->model->source, names[i]);
    }
    context->selected.count = count;
    list_computed(context);
    return ONR_OK;
}

static onr_status initialize(onr_context *context)
{
    const onr_model *model = context->model;
    onr_status status = input_state_open(&context->inputs, model->summary,
                                         backend_device(model->cache->how.backend));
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
    for (size_t i = 0; i < context->targets.count; i++) {
        onr_tensor_release(context->targets.items[i].tensor);
    }
    array_free(&context->targets);
    array_free(&context->selected);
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

static onr_status check_target(const char *name, const onr_tensor *tensor)
{
    if (tensor->type == ONR_TYPE_STRING || onr_type_is_container(tensor->type)) {
        return fail(
            ONR_ERROR_UNSUPPORTED,
            "output \"%s\" cannot be written into a %s, whose size only the run knows", name,
            tensor->type == ONR_TYPE_STRING ? "tensor of strings" : onr_type_name(tensor->type));
    }
    if (!tensor->is_writable) {
        return fail(ONR_ERROR_ARGUMENT,
                    "the tensor for output \"%s\" is read-only; borrow its memory with "
                    "onr_tensor_borrow_mutable()",
                    name);
    }
    return ONR_OK;
}

onr_status context_set_output(onr_context *context, const char *name, onr_tensor *tensor)
{
    onr_status status = find_tensor(context, &name);
    status = status == ONR_OK && tensor ? check_target(name, tensor) : status;
    if (status != ONR_OK) {
        return status;
    }
    size_t index = 0;
    while (index < context->targets.count && context->targets.items[index].name != name) {
        index++;
    }
    if (index == context->targets.count) {
        if (!tensor) {
            return ONR_OK;
        }
        if (!array_push(&context->targets, (output_target){.name = name})) {
            return fail_memory();
        }
    }
    tensor_replace(&context->targets.items[index].tensor, tensor);
    if (!tensor) {
        context->targets.items[index] = context->targets.items[--context->targets.count];
    }
    context->has_results = false;
    return ONR_OK;
}

onr_status context_carry(onr_context *context, const char *output, const char *input)
{
    size_t index = 0;
    onr_status status = input_state_find(&context->inputs, input, &index);
    if (status == ONR_OK && output) {
        status = find_tensor(context, &output);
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

static value last_position(value x)
{
    if (!require_tensor(x) || x->shape.rank != 3) {
        return x;
    }
    return ir_slice(x, 1, dim_plus(x->shape.sizes[1], -1), x->graph->dims->one, 1);
}

static value best_index(value x)
{
    if (!require_tensor(x) || x->shape.rank == 0) {
        return x;
    }
    const int last = x->shape.rank - 1;
    value best = ir_arg_reduce(OP_ARG_MAXIMUM, x, last, false);
    value has_nan = ir_unary(OP_IS_NAN, ir_reduce(OP_REDUCE_MAXIMUM, x, axis_bit(last)));
    return ir_where(has_nan, ir_scalar(best, -1), best);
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
        for (size_t i = carry_count(context); i < context->computed.count; i++) {
            outputs[i] = context->keeps_last_position ? last_position(outputs[i]) : outputs[i];
            outputs[i] = context->keeps_best_index ? best_index(outputs[i]) : outputs[i];
        }
    }
    memory_free((void *)inputs);
}

/* Gives each target its place in `computed`, after the outputs if it is none of them. A carried
 * tensor stays the context's own, so its target gets a copy. */
static onr_status place_targets(onr_context *context)
{
    name_list *computed = &context->computed;
    for (size_t i = 0; i < context->targets.count; i++) {
        output_target *target = &context->targets.items[i];
        target->result = carry_count(context);
        while (target->result < computed->count &&
               computed->items[target->result] != target->name) {
            target->result++;
        }
        if (target->result == computed->count && !array_push(computed, target->name)) {
            return fail_memory();
        }
    }
    return ONR_OK;
}

static onr_status write_key(onr_context *context)
{
    text_clear(&context->key);
    text_append(&context->key, &context->keeps_last_position, sizeof(bool));
    text_append(&context->key, &context->keeps_best_index, sizeof(bool));
    carries_write_key(&context->inputs, &context->key);
    text_append(&context->key, (const void *)context->computed.items,
                context->computed.count * sizeof(const char *));
    return context->key.has_failed ? fail_memory() : ONR_OK;
}

static onr_status run_session(onr_context *context, bool only_prepares)
{
    const request wanted = {
        .inputs = given_tensors(context),
        .input_count = context->model->summary->input_count + carry_count(context),
        .output_count = context->computed.count,
        .targets = context->targets.items,
        .target_count = only_prepares ? 0 : context->targets.count,
        .build = build_model,
        .argument = context,
        .selection = &context->key,
        .seed = context->model->seed,
        .run_number = context->run_count,
        .only_prepares = only_prepares,
        .results_left_on_device =
            context->keeps_outputs_on_device ? SIZE_MAX : carry_count(context),
    };
    return session_run(context->session, &wanted);
}

static onr_status run(onr_context *context, bool only_prepares)
{
    const size_t listed = context->computed.count;
    onr_status status = inputs_check_complete(context->model->summary, given_tensors(context));
    status = status == ONR_OK ? place_targets(context) : status;
    status = status == ONR_OK ? write_key(context) : status;
    status = status == ONR_OK ? run_session(context, only_prepares) : status;
    context->computed.count = listed;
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
