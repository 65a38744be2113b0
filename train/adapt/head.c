#include "train/adapt/head.h"

#include <string.h>

#include "engine/roles.h"
#include "train/adapt/new_weight.h"

enum {
    FIRST_OPSET_WITH_SIZES = 11,
    FIRST_OPSET_WITH_OPTIONAL_SCALES = 13
};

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
            is_like = head_trial_size(input, axis) == features->resized_shape[axis];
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
