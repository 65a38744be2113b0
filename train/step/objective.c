#include "train/step/objective.h"

#include <float.h>
#include <string.h>

#include "engine/lazy/graph.h"

static void free_terms(objective *goal)
{
    for (size_t i = 0; i < goal->term_count; i++) {
        memory_free(goal->terms[i].output);
        memory_free(goal->terms[i].target);
    }
    array_free(&goal->variables);
}

static void replace(objective *goal, onr_loss kind, char *output, const onr_lazy *expression,
                    expression_list variables)
{
    free_terms(goal);
    goal->terms[0] = (loss_term){kind, output, .weight = 1};
    goal->term_count = 1;
    goal->expression = expression;
    goal->variables = variables;
    goal->revision++;
}

static onr_status copy_output_name(const onnx_model *model, const char *output, char **name)
{
    const onnx_summary *summary = onnx_model_summary(model);
    if (!output && summary->output_count == 0) {
        return fail(ONR_ERROR_ARGUMENT, "the model has no output to take a loss of");
    }
    if (output && !onnx_model_has_tensor(model, output)) {
        return fail(ONR_ERROR_ARGUMENT, "the model has no tensor \"%s\"", output);
    }
    *name = memory_copy_string(output ? output : summary->outputs[0].name);
    return *name ? ONR_OK : fail_memory();
}

static bool has_output(const onnx_model *model, const char *name)
{
    const onnx_summary *summary = onnx_model_summary(model);
    bool has = false;
    for (size_t i = 0; i < summary->output_count; i++) {
        has |= strcmp(summary->outputs[i].name, name) == 0;
    }
    return has;
}

onr_status objective_set(objective *goal, const onnx_model *model, onr_loss kind,
                         const char *output)
{
    if ((unsigned)kind > ONR_LOSS_CONTRASTIVE) {
        return fail(ONR_ERROR_ARGUMENT, "unknown loss %d", (int)kind);
    }
    /* A decoder may list its cache first. */
    const bool has_logits = kind == ONR_LOSS_CAUSAL_LM && has_output(model, "logits");
    char *name = NULL;
    const onr_status status =
        copy_output_name(model, !output && has_logits ? "logits" : output, &name);
    if (status == ONR_OK) {
        replace(goal, kind, name, NULL, (expression_list){0});
        goal->names_output = output != NULL;
    }
    return status;
}

static bool is_weight(double number)
{
    return number >= 0 && number <= FLT_MAX;
}

onr_status objective_add(objective *goal, const onnx_model *model, onr_loss kind,
                         const char *output, const char *target, double weight)
{
    if ((unsigned)kind > ONR_LOSS_OUTPUT) {
        return fail(ONR_ERROR_ARGUMENT,
                    "a further loss is a cross-entropy, MSE, L1 or the output itself");
    }
    if (goal->expression || goal->terms[0].kind == ONR_LOSS_CONTRASTIVE) {
        return fail(ONR_ERROR_ARGUMENT, "no loss can be added to a lazy or a contrastive one");
    }
    if (goal->term_count == MOST_LOSSES) {
        return fail(ONR_ERROR_ARGUMENT, "there can be at most %d losses", MOST_LOSSES);
    }
    if (!is_weight(weight)) {
        return fail(ONR_ERROR_ARGUMENT, "a loss's weight must be 0 or more, and finite, not %g",
                    weight);
    }
    loss_term added = {kind, .target = target ? memory_copy_string(target) : NULL, weight};
    const onr_status status =
        target && !added.target ? fail_memory() : copy_output_name(model, output, &added.output);
    if (status != ONR_OK) {
        memory_free(added.target);
        return status;
    }
    goal->terms[goal->term_count++] = added;
    goal->revision++;
    return ONR_OK;
}

onr_status objective_set_class_weights(objective *goal, onr_type type, const double *weights,
                                       size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (!is_weight(weights[i])) {
            return fail(ONR_ERROR_ARGUMENT,
                        "the weight of class %zu must be 0 or more, and finite, not %g", i,
                        weights[i]);
        }
    }
    onr_tensor *vector = NULL;
    const onr_status status =
        count > 0 ? tensor_allocate(type, 1, &(int64_t){(int64_t)count}, &vector) : ONR_OK;
    if (vector) {
        store_doubles(type, vector->data, 1, vector->count, weights);
    }
    if (status == ONR_OK) {
        onr_tensor_release(goal->class_weights);
        goal->class_weights = vector;
        goal->revision++;
    }
    return status;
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
    free_terms(goal);
    onr_tensor_release(goal->class_weights);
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

static target_kind wanted_kind(const objective *goal, onr_loss kind, const onr_tensor *target)
{
    switch (kind) {
    case ONR_LOSS_CONTRASTIVE:
        return TARGET_AS_GIVEN;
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

static onr_status check_task(onr_loss kind, onr_text_task task)
{
    if ((kind == ONR_LOSS_CONTRASTIVE) != (task == ONR_TEXT_TASK_MATCHING)) {
        return fail(ONR_ERROR_INPUT, "the contrastive loss and texts to match need each other");
    }
    return task == ONR_TEXT_TASK_COMPLETION && kind != ONR_LOSS_CAUSAL_LM
               ? fail(ONR_ERROR_INPUT, "completions need the loss of a causal language model")
               : ONR_OK;
}

onr_status objective_targets(const objective *goal, size_t term, const onr_dataset *data,
                             int64_t ignore_index, target_source *targets)
{
    const onr_loss kind = goal->terms[term].kind;
    const char *name = goal->terms[term].target;
    const dataset_input *named = name ? sample_list_find(&data->named_targets, name) : NULL;
    const onr_tensor *target = named ? named->samples : name ? NULL : data->target;
    *targets = (target_source){wanted_kind(goal, kind, target), target, ignore_index,
                               .takes_next_label = kind == ONR_LOSS_CAUSAL_LM,
                               .class_weights = term == 0 ? goal->class_weights : NULL};
    const onr_text_task task = term == 0 ? data->tokens.task : ONR_TEXT_TASK_LABELLED;
    if (task != ONR_TEXT_TASK_LABELLED || kind == ONR_LOSS_CONTRASTIVE) {
        return check_task(kind, task);
    }
    if (targets->kind != TARGET_NONE && !target) {
        return name ? fail(ONR_ERROR_INPUT, "the dataset has no target \"%s\"", name)
                    : fail(ONR_ERROR_INPUT, "the loss needs a target, and the dataset has none");
    }
    if (!target || kind != ONR_LOSS_CAUSAL_LM) {
        return ONR_OK;
    }
    if (target->rank != 2 || onr_type_is_floating(target->type)) {
        return fail(ONR_ERROR_INPUT,
                    "a language model's target must be its tokens: integers of [samples, length]");
    }
    targets->attention_mask = dataset_attention_mask(data);
    return ONR_OK;
}
