#include "train/adapt/adapter_file.h"

#include <string.h>

#include "formats/tensor/sealed.h"
#include "train/adapt/adapted_model.h"
#include "train/adapt/peft.h"

static const sealed_kind adapters_kind = {"onnxrun-adapters", "a file of adapters", 3};

/* ---- Writing ---- */

static json_t *describe_standardized(const onr_adaptation *changes)
{
    json_t *inputs = json_object();
    int has_failed = 0;
    for (size_t i = 0; i < changes->standardized.count; i++) {
        const standardized_input *input = &changes->standardized.items[i];
        json_t *numbers = json_array();
        for (size_t j = 0; j < 2 * input->columns; j++) {
            has_failed |= json_array_append_new(numbers, json_real(input->numbers[j]));
        }
        has_failed |= json_object_set_new(inputs, input->name, numbers);
    }
    if (has_failed) {
        json_decref(inputs);
    }
    return has_failed ? NULL : inputs;
}

static json_t *describe(const onr_model *model, onr_metadata added)
{
    const onr_adaptation *changes = &model->adaptation->changes;
    json_t *patterns = json_array();
    json_t *metadata = json_object();
    int has_failed = 0;
    for (size_t i = 0; i < changes->patterns.count; i++) {
        has_failed |= json_array_append_new(patterns, json_string(changes->patterns.items[i]));
    }
    for (size_t i = 0; i < changes->metadata.count; i++) {
        const onr_metadata *entry = &changes->metadata.items[i];
        has_failed |= json_object_set_new(metadata, entry->key, json_string(entry->value));
    }
    has_failed |= added.value && json_object_set_new(metadata, added.key, json_string(added.value));
    json_t *facts = json_pack(
        "{sI sI ss? si sI sf so so sb sb so}", "model",
        (json_int_t)onnx_model_fingerprint(model->base->source), "classes",
        (json_int_t)changes->classes, "features", changes->features, "pooling",
        (int)changes->pooling, "rank", (json_int_t)changes->rank, "alpha", changes->alpha, "lora",
        patterns, "metadata", metadata, "separated", model->adaptation->separates_weights,
        "modules", !changes->is_before_version_3, "standardized", describe_standardized(changes));
    if (has_failed) {
        json_decref(facts);
    }
    return has_failed ? NULL : facts;
}

static bool name_is_shared(const onnx_weight *weights, size_t count, size_t index)
{
    size_t uses = 0;
    for (size_t i = 0; i < count; i++) {
        uses += strcmp(weights[i].name, weights[index].name) == 0;
    }
    return uses > 1;
}

onr_status model_save_adapters(const onr_model *model, const onr_tensor *const *tensors,
                               onr_metadata entry, const char *path)
{
    if (!model->adaptation) {
        return fail(ONR_ERROR_ARGUMENT, "the model has no adapters and no new head to save");
    }
    if (names_peft_folder(path, false)) {
        return peft_save(model, tensors, path);
    }
    size_t count = 0;
    const onnx_weight *weights = onnx_model_weights(model->source, &count);
    sealed_writer contents = {0};
    for (size_t i = 0; contents.status == ONR_OK && i < count; i++) {
        const bool is_saved = tensors[i] || weights[i].is_added || weights[i].is_changed;
        if (is_saved && name_is_shared(weights, count, i)) {
            contents.status =
                fail(ONR_ERROR_UNSUPPORTED,
                     "several weights are called \"%s\", so save the whole model", weights[i].name);
        } else if (is_saved) {
            sealed_add(&contents, weights[i].name, tensors[i] ? tensors[i] : weights[i].tensor);
        }
    }
    return sealed_write(&contents, &adapters_kind, describe(model, entry), path);
}

/* ---- Reading ---- */

static onr_status fail_as_incomplete(void)
{
    return fail(ONR_ERROR_FORMAT, "its facts are incomplete");
}

static onr_status read_lists(json_t *patterns, json_t *metadata, onr_adaptation *changes)
{
    onr_status status = ONR_OK;
    for (size_t i = 0; status == ONR_OK && i < json_array_size(patterns); i++) {
        const char *pattern = json_string_value(json_array_get(patterns, i));
        status = pattern ? adaptation_add_lora(changes, pattern) : fail_as_incomplete();
    }
    for (void *entry = json_object_iter(metadata); status == ONR_OK && entry;
         entry = json_object_iter_next(metadata, entry)) {
        const char *string = json_string_value(json_object_iter_value(entry));
        status = string ? adaptation_set_metadata(changes, json_object_iter_key(entry), string)
                        : fail_as_incomplete();
    }
    return status;
}

static onr_status read_standardized(const char *name, const json_t *list, onr_adaptation *changes)
{
    const size_t count = json_array_size(list);
    float *numbers = memory_allocate(count, sizeof *numbers);
    if (!numbers) {
        return fail_memory();
    }
    for (size_t i = 0; i < count; i++) {
        numbers[i] = (float)json_number_value(json_array_get(list, i));
    }
    const onr_status status =
        count == 0 || count % 2
            ? fail_as_incomplete()
            : adaptation_add_standardized(changes, (standardized_input){name, count / 2, numbers});
    memory_free(numbers);
    return status;
}

static onr_status read_changes(json_t *facts, const onr_model *base, onr_adaptation *changes)
{
    json_int_t fingerprint = 0;
    json_int_t classes = 0;
    json_int_t rank = 0;
    int pooling = 0;
    double alpha = 0;
    json_t *features = NULL;
    json_t *patterns = NULL;
    json_t *metadata = NULL;
    if (json_unpack(facts, "{sI sI so si sI sF so so}", "model", &fingerprint, "classes", &classes,
                    "features", &features, "pooling", &pooling, "rank", &rank, "alpha", &alpha,
                    "lora", &patterns, "metadata", &metadata) != 0) {
        return fail_as_incomplete();
    }
    onr_status status = onnx_model_detach(base->source);
    if (status != ONR_OK) {
        return status;
    }
    if (fingerprint != onnx_model_fingerprint(base->source)) {
        return fail(ONR_ERROR_INPUT,
                    "the adapters are for another model: its operators or weights differ");
    }
    changes->is_before_version_3 = !json_is_true(json_object_get(facts, "modules"));
    status = adaptation_set_lora_rank(changes, rank, alpha);
    if (status == ONR_OK && classes != 0) {
        status = adaptation_set_head(changes, classes, json_string_value(features),
                                     (onr_pooling)pooling);
    }
    json_t *inputs = json_object_get(facts, "standardized");
    for (void *entry = json_object_iter(inputs); status == ONR_OK && entry;
         entry = json_object_iter_next(inputs, entry)) {
        status =
            read_standardized(json_object_iter_key(entry), json_object_iter_value(entry), changes);
    }
    return status == ONR_OK ? read_lists(patterns, metadata, changes) : status;
}

static onr_status read_weight(const onr_bundle *file, const onnx_weight *weight,
                              onr_tensor **stored)
{
    if (!weight->is_added && !table_find_name(&file->by_name, weight->name)) {
        return ONR_OK;
    }
    const onr_status status = bundle_read(file, weight->name, stored);
    return status != ONR_OK || tensors_are_alike(*stored, weight->tensor)
               ? status
               : fail(ONR_ERROR_FORMAT, "\"%s\" has the wrong type or shape", weight->name);
}

static onr_status fill_weights(const onr_bundle *file, const onr_model *base,
                               const onr_model *fresh, onr_model **model)
{
    size_t count = 0;
    const onnx_weight *weights = onnx_model_weights(fresh->source, &count);
    onr_tensor **stored = (onr_tensor **)memory_allocate(count, sizeof(onr_tensor *));
    onr_status status = stored ? ONR_OK : fail_memory();
    size_t taken = 0;
    for (size_t i = 0; status == ONR_OK && i < count; i++) {
        status = read_weight(file, &weights[i], &stored[i]);
        taken += stored[i] != NULL;
    }
    if (status == ONR_OK && taken < onr_bundle_count(file)) {
        status = fail(ONR_ERROR_FORMAT, "it has tensors that are not weights of the model");
    }
    status = status == ONR_OK ? adapted_model_with_weights(base, fresh, stored, model) : status;
    for (size_t i = 0; stored && i < count; i++) {
        onr_tensor_release(stored[i]);
    }
    memory_free((void *)stored);
    return status;
}

static onr_status apply_file(const onr_model *base, const onr_bundle *file, json_t *facts,
                             onr_model **model)
{
    onr_adaptation *changes = NULL;
    onr_model *adapted = NULL;
    onr_model *fresh = NULL;
    onr_status status = adaptation_create(&changes);
    status = status == ONR_OK ? read_changes(facts, base, changes) : status;
    status = status == ONR_OK ? model_apply_adaptation(base, changes, &adapted) : status;
    if (status == ONR_OK && json_is_true(json_object_get(facts, "separated"))) {
        status = model_separate_weights(adapted, &fresh);
    } else if (status == ONR_OK) {
        fresh = model_retain(adapted);
    }
    status = status == ONR_OK ? fill_weights(file, base, fresh, model) : status;
    model_release(fresh);
    model_release(adapted);
    adaptation_free(changes);
    return status;
}

onr_status model_load_adapters(const onr_model *base, const char *path, onr_model **model)
{
    if (names_peft_folder(path, true)) {
        return peft_load(base, path, model);
    }
    onr_bundle *file = NULL;
    json_t *facts = NULL;
    onr_status status = sealed_open(path, &adapters_kind, &file, &facts);
    if (status != ONR_OK) {
        return status;
    }
    status = apply_file(base, file, facts, model);
    json_decref(facts);
    onr_bundle_release(file);
    return status == ONR_OK ? ONR_OK : fail_within(status, "%s", path);
}
