/* Finds the features that a new head is to read, and measures them. */
#include <string.h>

#include "engine/context.h"
#include "train/adapt/head.h"

enum {
    /* For dynamic sizes other than the batch, in the run that finds the width of the features. */
    TRIAL_SIZE = 64
};

/* ---- Finding the old last layer ---- */

typedef struct node_search {
    const onr_node *nodes;
    size_t count;
    const onnx_model *model;
} node_search;

static const onr_node *producer_of(const node_search *s, const char *name)
{
    for (size_t i = s->count; i-- > 0;) {
        if (s->nodes[i].output_count > 0 && strcmp(s->nodes[i].outputs[0], name) == 0) {
            return &s->nodes[i];
        }
    }
    return NULL;
}

static bool has_operator_among(const onr_node *n, const char *const *operators)
{
    for (; n && n->input_count > 0 && *operators; operators++) {
        if (strcmp(n->operator_name, *operators) == 0) {
            return true;
        }
    }
    return false;
}

static bool is_stored(const node_search *s, const char *name)
{
    static const char *const views[] = {"Transpose", "Cast", "Identity", "DequantizeLinear", NULL};
    const onr_node *n = producer_of(s, name);
    for (; has_operator_among(n, views); n = producer_of(s, name)) {
        name = n->inputs[0];
    }
    const onnx_summary *summary = onnx_model_summary(s->model);
    for (size_t i = 0; i < summary->input_count; i++) {
        if (strcmp(summary->inputs[i].name, name) == 0) {
            return summary->inputs[i].has_default;
        }
    }
    return !n || strcmp(n->operator_name, "Constant") == 0;
}

static const onr_node *find_last_layer(const node_search *s, const char *output,
                                       const char **resized)
{
    static const char *const layers[] = {"Gemm", "MatMul", "MatMulNBits", "Conv", NULL};
    static const char *const trailing_operators[] = {
        "Softmax", "LogSoftmax", "Sigmoid",           "Identity", "Cast",   "Flatten",
        "Reshape", "Squeeze",    "GlobalAveragePool", "Add",      "Resize", NULL};
    const onr_node *n = producer_of(s, output);
    while (has_operator_among(n, trailing_operators)) {
        if (strcmp(n->operator_name, "Resize") == 0 && !*resized) {
            *resized = n->outputs[0];
        }
        const bool is_sum = strcmp(n->operator_name, "Add") == 0 && n->input_count == 2;
        const bool starts_with_bias = is_sum && is_stored(s, n->inputs[0]);
        if (is_sum && !starts_with_bias && !is_stored(s, n->inputs[1])) {
            return NULL;
        }
        n = producer_of(s, n->inputs[starts_with_bias]);
    }
    return has_operator_among(n, layers) && n->input_count > 1 && is_stored(s, n->inputs[1]) ? n
                                                                                             : NULL;
}

/* Sets all but the type and the shapes. */
static onr_status find_features(const onnx_model *base, const onr_adaptation *wanted,
                                head_input *features)
{
    if (wanted->features) {
        *features = (head_input){.tensor = wanted->features,
                                 .is_pooled = wanted->pooling != ONR_POOLING_NONE};
        return onnx_model_has_tensor(base, features->tensor)
                   ? ONR_OK
                   : fail(ONR_ERROR_ARGUMENT, "the model has no tensor \"%s\"", features->tensor);
    }
    node_search s = {.model = base};
    onr_status status = onnx_model_nodes(base, &s.nodes, &s.count);
    const char *output = onnx_model_summary(base)->outputs[0].name;
    const char *resized = NULL;
    const onr_node *layer = status == ONR_OK ? find_last_layer(&s, output, &resized) : NULL;
    const bool convolves = layer && strcmp(layer->operator_name, "Conv") == 0;
    /* The old logits may be a sum of several layers', as in LR-ASPP. They are then the features. */
    if (resized && !convolves) {
        *features =
            (head_input){producer_of(&s, resized)->inputs[0], .is_image = true, .resized = resized};
        return ONR_OK;
    }
    if (status == ONR_OK && !layer) {
        return fail(ONR_ERROR_ARGUMENT,
                    "output \"%s\" does not come from a dense layer that could be replaced; name "
                    "the tensor of features that the head is to go on",
                    output);
    }
    if (layer) {
        const bool keeps_pixels =
            resized || (wanted->pooling == ONR_POOLING_NONE && !wanted->is_before_version_3);
        *features = (head_input){layer->inputs[0], convolves && !keeps_pixels,
                                 convolves && keeps_pixels, .resized = resized};
    }
    return status;
}

/* ---- Measuring the features ---- */

int64_t head_trial_size(const onr_port *input, int axis)
{
    const int64_t assumed = axis == 0 ? 1 : TRIAL_SIZE;
    return input->sizes[axis] < 0 ? assumed : input->sizes[axis];
}

static onr_status feed_zeros(onr_context *context, const onr_port *input)
{
    int64_t sizes[MAX_RANK];
    for (int axis = 0; axis < input->rank; axis++) {
        sizes[axis] = head_trial_size(input, axis);
    }
    onr_tensor *zeros = NULL;
    onr_status status = onr_tensor_create(input->type, input->rank, sizes, &zeros);
    status = status == ONR_OK ? context_set_input(context, input->name, zeros) : status;
    onr_tensor_release(zeros);
    return status;
}

static onr_status run_on_zeros(const onr_model *trial, head_input *features)
{
    onr_context *context = NULL;
    onr_status status = context_create(trial, &context);
    for (size_t i = 0; status == ONR_OK && i < trial->summary->input_count; i++) {
        const onr_port *input = &trial->summary->inputs[i];
        status = input->has_default ? ONR_OK : feed_zeros(context, input);
    }
    const char *const names[] = {features->tensor, features->resized};
    const size_t count = features->resized ? 2 : 1;
    status = status == ONR_OK ? context_select_outputs(context, names, count) : status;
    status = status == ONR_OK ? context_run(context) : status;
    if (status == ONR_OK) {
        const onr_tensor *result = context_output(context, 0);
        features->type = result->type;
        features->rank = result->rank;
        memcpy(features->shape, result->shape, sizeof features->shape);
        memcpy(features->resized_shape, context_output(context, count - 1)->shape,
               sizeof features->resized_shape);
    }
    context_free(context);
    return status;
}

/* It runs a temporary copy of the base, so that the packed weights are freed afterwards. */
static onr_status measure_features(const onr_model *base, head_input *features)
{
    onnx_model *source = NULL;
    onr_model *trial = NULL;
    onr_status status = onnx_model_with_weights(base->source, NULL, &source);
    status = status == ONR_OK ? model_create_like(base, source, &trial) : status;
    status = status == ONR_OK ? run_on_zeros(trial, features) : status;
    model_release(trial);
    return status == ONR_OK
               ? ONR_OK
               : fail_within(status, "cannot find the width of \"%s\" by a run on zeros",
                             features->tensor);
}

onr_status head_find_input(const onr_model *base, const onr_adaptation *wanted,
                           head_input *features)
{
    const onr_status status = find_features(base->source, wanted, features);
    return status == ONR_OK ? measure_features(base, features) : status;
}
