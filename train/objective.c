#include "train/objective.h"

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
    if ((unsigned)kind > ONR_LOSS_OUTPUT) {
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

void objective_free(objective *goal)
{
    array_free(&goal->graphs);
    array_free(&goal->variables);
    memory_free(goal->output);
}

static target_kind wanted_kind(const objective *goal, const onr_tensor *target)
{
    switch (goal->kind) {
    case ONR_LOSS_CROSS_ENTROPY:
        return onr_type_is_floating(onr_tensor_type(target)) ? TARGET_PROBABILITIES : TARGET_LABELS;
    case ONR_LOSS_BINARY_CROSS_ENTROPY:
        return TARGET_PROBABILITIES;
    case ONR_LOSS_OUTPUT:
        return TARGET_NONE;
    default:
        return TARGET_REALS;
    }
}

onr_status objective_target_kind(const objective *goal, const onr_tensor *target, target_kind *kind)
{
    *kind = wanted_kind(goal, target);
    if (*kind != TARGET_NONE && !target) {
        return fail(ONR_ERROR_INPUT, "the loss needs a target, and the dataset has none");
    }
    return ONR_OK;
}
