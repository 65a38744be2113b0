#include "train/adapt/adapted_model.h"

#include <string.h>

#include "engine/roles.h"
#include "train/adapt/lora.h"
#include "train/adapt/standardization.h"

enum {
    /* Before this, arithmetic did not broadcast by itself. */
    FIRST_ADAPTABLE_OPSET = 7
};

/* ---- The graph ---- */

static onr_status check_opset(const onnx_summary *summary)
{
    return standard_opset(summary) >= FIRST_ADAPTABLE_OPSET
               ? ONR_OK
               : fail(ONR_ERROR_UNSUPPORTED,
                      "a head or an adapter needs a model of opset %d or later",
                      FIRST_ADAPTABLE_OPSET);
}

static void edit(model_editor *editor, const adaptation_record *record, uint64_t seed,
                 bool skips_mergeable)
{
    const onr_adaptation *wanted = &record->changes;
    if (wanted->classes > 0 || wanted->patterns.count > 0) {
        (void)editor_check(editor, check_opset(editor_base_summary(editor)));
    }
    const edited_node *resize = head_find_resize(editor, &record->features);
    if (wanted->classes > 0) {
        editor_keep_only(editor, record->features.tensor);
        editor_set_metadata(editor, "labels", NULL);
    }
    /* The head comes first, so that the adapters see all that reads a weight. */
    const size_t base_nodes = editor_node_count(editor);
    if (wanted->classes > 0) {
        head_add(editor, wanted, &record->features, resize, seed);
    }
    if (editor_is_valid(editor) && wanted->patterns.count > 0) {
        lora_add(editor, wanted, seed, base_nodes, skips_mergeable);
    }
    for (size_t i = 0; i < wanted->standardized.count; i++) {
        standardization_add(editor, &wanted->standardized.items[i]);
    }
    for (size_t i = 0; i < wanted->metadata.count; i++) {
        editor_set_metadata(editor, wanted->metadata.items[i].key, wanted->metadata.items[i].value);
    }
}

onr_status adapted_graph_build(const onr_model *base, const adaptation_record *record,
                               bool skips_mergeable, onnx_model **adapted)
{
    *adapted = NULL;
    model_editor *editor = NULL;
    onr_status status = editor_open(base->source, NULL, &editor);
    if (status != ONR_OK) {
        return status;
    }
    edit(editor, record, base->seed, skips_mergeable);
    status = editor_finish(editor, adapted);
    onnx_model *separated = NULL;
    if (status == ONR_OK && record->separates_weights) {
        status = onnx_model_separate_weights(*adapted, &separated);
    }
    if (status != ONR_OK || separated) {
        onnx_model_free(*adapted);
        *adapted = separated;
    }
    return status;
}

/* ---- The model ---- */

static onr_status copy_record(const adaptation_record *record, onr_model *model)
{
    arena *memory = &model->adaptation_memory;
    adaptation_record *copy = arena_copy(memory, record, 1, sizeof *copy);
    if (!copy) {
        return fail_memory();
    }
    model->adaptation = copy;
    const char *features = record->features.tensor;
    copy->features.tensor = features ? arena_copy_string(memory, features, strlen(features)) : NULL;
    const char *resized = record->features.resized;
    copy->features.resized = resized ? arena_copy_string(memory, resized, strlen(resized)) : NULL;
    return (features && !copy->features.tensor) || (resized && !copy->features.resized)
               ? fail_memory()
               : adaptation_copy(&record->changes, memory, &copy->changes);
}

onr_status adapted_model_create(const onr_model *base, const adaptation_record *record,
                                onnx_model *source, onr_model **created)
{
    onr_model *model = NULL;
    onr_status status = model_create_like(base, source, &model);
    status = status == ONR_OK ? copy_record(record, model) : status;
    if (status != ONR_OK) {
        model_release(model);
        return status;
    }
    model->base = model_retain(base);
    *created = model;
    return ONR_OK;
}

onr_status adapted_model_with_weights(const onr_model *base, const onr_model *fresh,
                                      onr_tensor *const *tensors, onr_model **created)
{
    onnx_model *filled = NULL;
    const onr_status status =
        onnx_model_with_weights(fresh->source, (const onr_tensor *const *)tensors, &filled);
    if (status != ONR_OK) {
        return status;
    }
    size_t count = 0;
    (void)onnx_model_weights(filled, &count);
    /* So that adapters saved from this model have them too. */
    for (size_t i = 0; i < count; i++) {
        if (tensors[i]) {
            onnx_model_mark_changed(filled, i);
        }
    }
    return adapted_model_create(base, fresh->adaptation, filled, created);
}

onr_status model_apply_adaptation(const onr_model *base, const onr_adaptation *changes,
                                  onr_model **model)
{
    if (base->adaptation) {
        return fail(ONR_ERROR_ARGUMENT,
                    "the model is adapted already; save it and load that, to adapt it again");
    }
    adaptation_record record = {.changes = *changes};
    onnx_model *source = NULL;
    onr_status status =
        changes->classes > 0 ? head_find_input(base, changes, &record.features) : ONR_OK;
    status = status == ONR_OK ? adapted_graph_build(base, &record, false, &source) : status;
    return status == ONR_OK ? adapted_model_create(base, &record, source, model) : status;
}

onr_status model_separate_weights(const onr_model *model, onr_model **separated)
{
    *separated = NULL;
    onnx_model *source = NULL;
    const onr_status status = onnx_model_separate_weights(model->source, &source);
    if (!source) {
        *separated = status == ONR_OK ? model_retain(model) : NULL;
        return status;
    }
    if (!model->adaptation) {
        return model_create_like(model, source, separated);
    }
    adaptation_record record = *model->adaptation;
    record.separates_weights = true;
    return adapted_model_create(model->base, &record, source, separated);
}
