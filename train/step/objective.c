#include "train/step/objective.h"

#include "engine/lazy/graph.h"

static void replace(objective *goal, onr_loss kind, char *output, const onr_lazy *expression,
                    expression_list variables)
{
    memory_free(goal->output);
    array_free(&goal->variables);
    goal->kind = kind;
    goal->output = output;
    goal->expression = expression;
    goal->variables = variables;
    goal->revision++;
}

onr_status objective_set(objective *goal, const onnx_model *model, onr_loss kind,
                         const char *output)
{
    const onnx_summary *summary = onnx_model_summary(model);
    if ((unsigned)kind > ONR_LOSS_CAUSAL_LM) {
        return fail(ONR_ERROR_ARGUMENT, "unknown loss %d", (int)kind);
    }
    if (!output && summary->output_count == 0) {
        return fail(ONR_ERROR_ARGUMENT, "the model has no output to take a loss of");
    }
    if (output && !onnx_model_has_tensor(model, output)) {
        return fail(ONR_ERROR_ARGUMENT, "the model has no tensor \"%s\"", output);
    }
    char *name = memory_copy_string(output ? output : summary->outputs[0].name);
    if (!name) {
        return fail_memory();
    }
    replace(goal, kind, name, NULL, (expression_list){0});
    return ONR_OK;
}

bool variable_is_target(const onr_lazy *variable)
{
    return !variable_tensor(variable) && variable_name(variable)[0] == '\0';
}

bool variable_is_model_tensor(const onr_lazy *variable)
{
    return !variable_tensor(variable) && variable_name(variable)[0] != '\0';
}

onr_status variables_check_named(const expression_list *variables, const onnx_model *model)
{
    for (size_t i = 0; i < variables->count; i++) {
        const char *name = variable_name(variables->items[i]);
        if (variable_is_model_tensor(variables->items[i]) && !onnx_model_has_tensor(model, name)) {
            return fail(ONR_ERROR_ARGUMENT,
                        "the loss's variable \"%s\" has no value, and the model has no tensor of "
                        "that name",
                        name);
        }
    }
    return ONR_OK;
}

static bool is_computed_by(const onnx_model *model, const onr_lazy *variable)
{
    return variable_is_model_tensor(variable) &&
           !model_takes_argument(model, variable_name(variable));
}

/* Variables are independent to autodiff, so a derivative that runs through the model from one of
 * its tensors to another would silently be zero. */
static onr_status check_derivative(const onnx_model *model, const onr_lazy *y, const onr_lazy *x)
{
    if (x->kind != EXPRESSION_VARIABLE || !variable_is_model_tensor(x)) {
        return ONR_OK;
    }
    expression_list sources = {0};
    onr_status status = expression_variables(&y, 1, &sources);
    for (size_t i = 0; status == ONR_OK && i < sources.count; i++) {
        if (sources.items[i] != x && is_computed_by(model, sources.items[i])) {
            status = fail(ONR_ERROR_UNSUPPORTED,
                          "the loss has a derivative by \"%s\", which cannot pass through the "
                          "variable \"%s\"; compute that tensor with onr_lazy_call()",
                          variable_name(x), variable_name(sources.items[i]));
        }
    }
    array_free(&sources);
    return status;
}

static onr_status check_derivatives(const onnx_model *model, const onr_lazy *expression)
{
    expression_list all = {0};
    onr_status status = expression_walk(&expression, 1, &all);
    for (size_t i = 0; status == ONR_OK && i < all.count; i++) {
        const onr_lazy *const *operands = all.items[i]->operands;
        expression_kind kind = all.items[i]->kind;
        if (kind == EXPRESSION_GRADIENT) {
            status = check_derivative(model, operands[0]->operands[0], operands[1]);
        }
        size_t moved = kind == EXPRESSION_TANGENT ? all.items[i]->operand_count / 2 : 0;
        for (size_t j = 1; status == ONR_OK && j <= moved; j++) {
            status = check_derivative(model, operands[0], operands[j]);
        }
    }
    array_free(&all);
    return status;
}

static onr_status hold_graph(objective *goal, const onr_lazy *expression)
{
    onr_graph *owner = expression_retain_graph(expression);
    bool is_held = false;
    for (size_t i = 0; i < goal->graphs.count; i++) {
        is_held |= goal->graphs.items[i] == owner;
    }
    if (!is_held && array_push(&goal->graphs, owner)) {
        return ONR_OK;
    }
    expression_release_graph(owner);
    return is_held ? ONR_OK : fail_memory();
}

onr_status objective_set_expression(objective *goal, const onnx_model *model,
                                    const onr_lazy *expression)
{
    expression_list variables = {0};
    onr_status status = expression_variables(&expression, 1, &variables);
    status = status == ONR_OK ? variables_check_named(&variables, model) : status;
    status = status == ONR_OK ? check_derivatives(model, expression) : status;
    status = status == ONR_OK ? hold_graph(goal, expression) : status;
    if (status == ONR_OK) {
        replace(goal, ONR_LOSS_OUTPUT, NULL, expression, variables);
    } else {
        array_free(&variables);
    }
    return status;
}

void objective_free(objective *goal)
{
    for (size_t i = 0; i < goal->graphs.count; i++) {
        expression_release_graph(goal->graphs.items[i]);
    }
    array_free(&goal->graphs);
    array_free(&goal->variables);
    memory_free(goal->output);
}

static bool has_target_variable(const objective *goal)
{
    for (size_t i = 0; i < goal->variables.count; i++) {
        if (variable_is_target(goal->variables.items[i])) {
            return true;
        }
    }
    return false;
}

static target_kind wanted_kind(const objective *goal, const onr_tensor *target)
{
    switch (goal->kind) {
    case ONR_LOSS_CROSS_ENTROPY:
        return onr_type_is_floating(onr_tensor_type(target)) ? TARGET_PROBABILITIES : TARGET_LABELS;
    case ONR_LOSS_CAUSAL_LM:
        return TARGET_LABELS;
    case ONR_LOSS_BINARY_CROSS_ENTROPY:
        return TARGET_PROBABILITIES;
    case ONR_LOSS_OUTPUT:
        return has_target_variable(goal) ? TARGET_AS_GIVEN : TARGET_NONE;
    default:
        return TARGET_FLOATS;
    }
}

onr_status objective_targets(const objective *goal, const onr_dataset *data, int64_t ignore_index,
                             target_source *targets)
{
    const onr_tensor *target = data->target;
    *targets = (target_source){wanted_kind(goal, target), target, .ignore_index = ignore_index};
    if (targets->kind != TARGET_NONE && !target) {
        return fail(ONR_ERROR_INPUT, "the loss needs a target, and the dataset has none");
    }
    if (goal->kind != ONR_LOSS_CAUSAL_LM) {
        return ONR_OK;
    }
    if (target->rank != 2 || onr_type_is_floating(target->type)) {
        return fail(ONR_ERROR_INPUT,
                    "a language model's target must be its tokens: integers of [samples, length]");
    }
    targets->takes_next_label = true;
    targets->attention_mask = dataset_attention_mask(data);
    return ONR_OK;
}
