#include "train/adapt/head.h"

#include <string.h>

#include "engine/context.h"
#include "engine/roles.h"
#include "train/adapt/new_weight.h"

enum {
    /* For dynamic sizes other than the batch, in the run that finds the width of the features. */
    TRIAL_SIZE = 64,
    FIRST_OPSET_WITH_SIZES = 11,
    FIRST_OPSET_WITH_OPTIONAL_SCALES = 13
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

static int64_t trial_size(const onr_port *input, int axis)
{
    const int64_t assumed = axis == 0 ? 1 : TRIAL_SIZE;
    return input->sizes[axis] < 0 ? assumed : input->sizes[axis];
}

static onr_status feed_zeros(onr_context *context, const onr_port *input)
{
    int64_t sizes[MAX_RANK];
    for (int axis = 0; axis < input->rank; axis++) {
        sizes[axis] = trial_size(input, axis);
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

/* ---- Pooling ---- */

static const char *add_node(model_editor *editor, const char *operator_name, const char *first,
                            const char *second, const char *role)
{
    return editor_add_node(editor, operator_name, first, second,
                           editor_unique_name(editor, editor_text(editor, "head.%s", role)));
}

static const onr_port *find_mask(const onnx_summary *summary)
{
    for (size_t i = 0; i < summary->input_count; i++) {
        const onr_port *input = &summary->inputs[i];
        if (input->rank == 2 && strstr(input->name, "mask")) {
            return input;
        }
    }
    return NULL;
}

/* [batch, length, width] to [batch, width, 1], over the positions that the mask keeps. */
static const char *mean_of_tokens(model_editor *editor, const char *x)
{
    x = add_node(editor, "Transpose", x, NULL, "by_feature");
    editor_add_attribute(editor, "perm", 3, (int64_t[]){0, 2, 1});
    const onr_port *mask = find_mask(editor_base_summary(editor));
    if (!mask) {
        return add_node(editor, "GlobalAveragePool", x, NULL, "mean");
    }
    const char *sizes =
        editor_add_initializer(editor, editor_unique_name(editor, "head.mask_shape"),
                               ONR_TYPE_INT64, 1, &(int64_t){3}, (int64_t[]){0, 1, -1});
    const char *kept =
        editor_add_cast(editor, mask->name, mask->type, ONR_TYPE_FLOAT32, "head.mask");
    kept = add_node(editor, "Reshape", kept, sizes, "kept");
    x = add_node(editor, "GlobalAveragePool", add_node(editor, "Mul", x, kept, "masked"), NULL,
                 "masked_mean");
    return add_node(editor, "Div", x, add_node(editor, "GlobalAveragePool", kept, NULL, "share"),
                    "mean");
}

static const char *pool_features(model_editor *editor, onr_pooling pooling, const char *x, int rank)
{
    if (rank == 3 && pooling == ONR_POOLING_FIRST) {
        const char *zero =
            editor_add_initializer(editor, editor_unique_name(editor, "head.position"),
                                   ONR_TYPE_INT64, 0, NULL, &(int64_t){0});
        x = add_node(editor, "Gather", x, zero, "features");
        editor_add_attribute(editor, "axis", 0, &(int64_t){1});
        return x;
    }
    x = rank == 3 ? mean_of_tokens(editor, x)
                  : add_node(editor, "GlobalAveragePool", x, NULL, "mean");
    return add_node(editor, "Flatten", x, NULL, "features");
}

/* ---- Pixels ---- */

const edited_node *head_find_resize(model_editor *editor, const head_input *features)
{
    const edited_tensor *resized = features->resized && editor_index_graph(editor)
                                       ? editor_find_tensor(editor, features->resized)
                                       : NULL;
    return resized ? resized->producer : NULL;
}

/* Moves the channels to the end, or back. */
static const char *move_channels(model_editor *editor, const char *x, int rank, bool to_end,
                                 const char *name)
{
    int64_t order[MAX_RANK] = {0};
    for (int axis = 1; axis < rank; axis++) {
        order[axis] = 1 + (axis - 1 + (to_end ? 1 : rank - 2)) % (rank - 1);
    }
    x = editor_add_node(editor, "Transpose", x, NULL, editor_unique_name(editor, name));
    editor_add_attribute(editor, "perm", (size_t)rank, order);
    return x;
}

/* The input that had the size of the old logits, or NULL. */
static const onr_port *find_input_like(const onnx_summary *summary, const head_input *features)
{
    for (size_t i = 0; i < summary->input_count; i++) {
        const onr_port *input = &summary->inputs[i];
        bool is_like = input->rank == features->rank && !input->has_default;
        for (int axis = 2; is_like && axis < input->rank; axis++) {
            is_like = trial_size(input, axis) == features->resized_shape[axis];
        }
        if (is_like) {
            return input;
        }
    }
    return NULL;
}

static const char *add_vector(model_editor *editor, onr_type type, int64_t count,
                              const void *elements)
{
    return editor_add_initializer(editor, editor_unique_name(editor, "head.constant"), type, 1,
                                  &count, elements);
}

static const char *some_sizes(model_editor *editor, const char *x, int first, int end)
{
    static const int64_t axes[MAX_RANK] = {0, 1, 2, 3, 4, 5, 6, 7};
    return add_node(editor, "Gather", add_node(editor, "Shape", x, NULL, "shape"),
                    add_vector(editor, ONR_TYPE_INT64, end - first, axes + first), "sizes");
}

/* To the size of an input, or else by the old factors. The old node's own sizes may count the old
 * classes. */
static const char *add_resize(model_editor *editor, const char *x, const head_input *features,
                              const edited_node *old)
{
    static const char *const attributes[] = {"mode", "coordinate_transformation_mode",
                                             "nearest_mode", "cubic_coeff_a", "exclude_outside"};
    const int64_t opset = standard_opset(editor_base_summary(editor));
    if (opset < FIRST_OPSET_WITH_SIZES) {
        (void)editor_check(editor, fail(ONR_ERROR_UNSUPPORTED,
                                        "a head that ends in a Resize needs opset %d or later",
                                        FIRST_OPSET_WITH_SIZES));
    }
    float factors[MAX_RANK] = {1, 1};
    for (int axis = 2; axis < features->rank; axis++) {
        factors[axis] = (float)features->resized_shape[axis] / (float)features->shape[axis];
    }
    const char *none = opset < FIRST_OPSET_WITH_OPTIONAL_SCALES
                           ? add_vector(editor, ONR_TYPE_FLOAT32, 0, factors)
                           : "";
    const onr_port *input = find_input_like(editor_base_summary(editor), features);
    const char *last = NULL;
    if (input) {
        const char *leading = some_sizes(editor, x, 0, 2);
        last = add_node(editor, "Concat", leading,
                        some_sizes(editor, input->name, 2, features->rank), "size");
        editor_add_attribute(editor, "axis", 0, &(int64_t){0});
    } else {
        last = add_vector(editor, ONR_TYPE_FLOAT32, features->rank, factors);
    }
    x = editor_add_node(editor, "Resize", x, none, editor_unique_name(editor, "logits"));
    if (input) {
        editor_add_input(editor, none);
    }
    editor_add_input(editor, last);
    for (size_t i = 0; i < COUNT_OF(attributes); i++) {
        editor_copy_attribute(editor, old, attributes[i]);
    }
    return x;
}

/* ---- The layer ---- */

static onr_status check_features(const onr_adaptation *wanted, const head_input *features)
{
    const bool takes_first = features->is_pooled && wanted->pooling == ONR_POOLING_FIRST;
    if (!onr_type_is_floating(features->type) || features->rank < 2 ||
        (takes_first && features->rank != 3)) {
        return fail(ONR_ERROR_ARGUMENT, "a head needs floats%s, but \"%s\" is %s of rank %d",
                    takes_first ? " of [batch, length, width]" : " with a batch axis",
                    features->tensor, onr_type_name(features->type), features->rank);
    }
    return ONR_OK;
}

/* The first axis is declared as the model's first input declares its own. */
static void declare_logits(model_editor *editor, const char *logits, const head_input *features,
                           int rank, int64_t classes)
{
    const onnx_summary *summary = editor_base_summary(editor);
    const onr_port *input = summary->input_count ? summary->inputs : NULL;
    const int class_axis = features->is_image ? 1 : rank - 1;
    int64_t sizes[MAX_RANK];
    const char *names[MAX_RANK];
    for (int axis = 0; axis < rank; axis++) {
        const bool is_batch = axis == 0 && input && input->rank > 0;
        const bool is_fixed =
            features->is_image && input && input->rank == rank && input->sizes[axis] >= 0;
        sizes[axis] = is_fixed ? features->resized_shape[axis] : -1;
        sizes[axis] = axis == class_axis ? classes : is_batch ? input->sizes[0] : sizes[axis];
        names[axis] = is_batch ? input->size_names[0] : "";
    }
    editor_set_output(editor, logits, rank, sizes, names);
}

void head_add(model_editor *editor, const onr_adaptation *wanted, const head_input *features,
              const edited_node *resize, uint64_t seed)
{
    if (!editor_is_valid(editor) || !editor_check(editor, check_features(wanted, features))) {
        return;
    }
    const int rank = features->rank;
    const bool is_pooled = features->is_pooled && rank > 2;
    const int64_t width =
        features->shape[features->is_image || (is_pooled && rank > 3) ? 1 : rank - 1];
    const int64_t classes = wanted->classes;
    const char *x =
        editor_add_cast(editor, features->tensor, features->type, ONR_TYPE_FLOAT32, "head.input");
    x = is_pooled ? pool_features(editor, wanted->pooling, x, rank) : x;
    x = features->is_image ? move_channels(editor, x, rank, true, "head.pixels") : x;
    const char *weight = new_weight_add(
        editor, seed, (new_weight){"head.weight", 2, {width, classes}, .fan_in = width});
    const char *bias =
        new_weight_add(editor, seed, (new_weight){"head.bias", 1, {classes}, .fan_in = width});
    x = add_node(editor, "MatMul", x, weight, "product");
    x = editor_add_node(editor, "Add", x, bias,
                        editor_unique_name(editor, features->is_image ? "head.sum" : "logits"));
    x = features->is_image ? move_channels(editor, x, rank, false, resize ? "head.map" : "logits")
                           : x;
    x = resize ? add_resize(editor, x, features, resize) : x;
    declare_logits(editor, x, features, is_pooled ? 2 : rank, classes);
}
