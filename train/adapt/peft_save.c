/* Writes LoRA adapters for PEFT, and finds its files. */
#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "base/os/file_system.h"
#include "base/os/output_file.h"
#include "formats/tensor/safetensors.h"
#include "train/adapt/peft.h"

/* ---- Paths ---- */

static bool is_folder_path(const char *path)
{
    return is_existing_folder(path) || (path[0] && path[strlen(path) - 1] == '/');
}

static const char *last_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

bool names_peft_folder(const char *path, bool is_read)
{
    char config[PATH_MAX];
    const char *name = last_name(path);
    (void)snprintf(config, sizeof config, "%.*s" PEFT_CONFIG, (int)(name - path), path);
    return is_folder_path(path) ||
           (strcmp(name, PEFT_TENSORS) == 0 && (!is_read || file_identify(config, true).exists));
}

const char *peft_file(model_editor *editor, const char *path, const char *name)
{
    const bool lacks_slash = is_folder_path(path) && last_name(path)[0];
    return lacks_slash ? editor_text(editor, "%s/%s", path, name)
                       : editor_text(editor, "%.*s%s", (int)(last_name(path) - path), path, name);
}

size_t peft_find_factor(model_editor *editor, const onr_model *model, const char *stem,
                        const char *suffix)
{
    size_t count = 0;
    const onnx_weight *weights = onnx_model_weights(model->source, &count);
    const char *name = editor_text(editor, "%s%s", stem, suffix);
    for (size_t i = count; i-- > 0;) {
        if (weights[i].is_added && strcmp(weights[i].name, name) == 0) {
            return i;
        }
    }
    if (editor_is_valid(editor)) {
        (void)editor_check(
            editor, fail(ONR_ERROR_UNSUPPORTED, "the adapter \"%s\" has another name", name));
    }
    return 0;
}

/* ---- Writing ---- */

typedef struct peft_writer {
    model_editor *editor; /* It holds the texts, and the first failure. */
    const onr_model *model;
    const onr_tensor *const *changed;
    ARRAY(const char *) names;
    ARRAY(onr_tensor *) tensors;
    json_t *modules;
} peft_writer;

static const onr_tensor *present_factor(const peft_writer *w, const char *stem, const char *suffix)
{
    size_t count = 0;
    const size_t index = peft_find_factor(w->editor, w->model, stem, suffix);
    return w->changed[index] ? w->changed[index]
                             : onnx_model_weights(w->model->source, &count)[index].tensor;
}

static void add_rows(peft_writer *w, const char *module, const char *suffix,
                     const onr_tensor *factor, int64_t first, int64_t count)
{
    onr_tensor *rows = NULL;
    const char *name = editor_text(w->editor, PEFT_PREFIX "%s%s.weight", module, suffix);
    if (!editor_is_valid(w->editor) ||
        !editor_check(w->editor, tensor_allocate(factor->type, 2,
                                                 (int64_t[]){count, factor->shape[1]}, &rows))) {
        return;
    }
    memcpy(rows->data, (const float *)factor->data + first * factor->shape[1], tensor_bytes(rows));
    if (!array_push(&w->names, name) || !array_push(&w->tensors, rows)) {
        onr_tensor_release(rows);
        (void)editor_check(w->editor, fail_memory());
    }
}

/* `first` is where the part's rows start in the target's B. */
static void add_module(peft_writer *w, const lora_target *target, const layer_part *part,
                       int64_t first)
{
    bool is_taken = false;
    for (size_t i = 0; i < json_array_size(w->modules); i++) {
        is_taken |= strcmp(json_string_value(json_array_get(w->modules, i)), part->module) == 0;
    }
    if (editor_is_valid(w->editor) && (is_taken || !part->module[0])) {
        (void)editor_check(w->editor, fail(ONR_ERROR_UNSUPPORTED,
                                           "PEFT names adapters by module, and the model does not "
                                           "say which is that of \"%s\" alone; save them as a file",
                                           target->layer->weight));
    }
    const onr_tensor *a = present_factor(w, target->stem, LORA_A_SUFFIX);
    add_rows(w, part->module, LORA_A_SUFFIX, a, 0, a->shape[0]);
    add_rows(w, part->module, LORA_B_SUFFIX, present_factor(w, target->stem, LORA_B_SUFFIX), first,
             part->outputs);
    if (editor_is_valid(w->editor) &&
        json_array_append_new(w->modules, json_string(part->module))) {
        (void)editor_check(w->editor, fail_memory());
    }
}

/* An adapter of a whole fused layer is one for each part, all with its A. */
static void add_target(peft_writer *w, const lora_target *target)
{
    const dense_layer *layer = target->layer;
    if (layer->part_count == 0 || target->part.outputs < layer->outputs) {
        add_module(w, target, &target->part, 0);
        return;
    }
    for (int i = 0; i < layer->part_count; i++) {
        add_module(w, target, &layer->parts[i], layer->parts[i].first);
    }
}

static onr_status check_only_lora(const onr_model *model, const onr_tensor *const *changed)
{
    size_t count = 0;
    const onnx_weight *weights = onnx_model_weights(model->source, &count);
    const onr_adaptation *changes = &model->adaptation->changes;
    const char *other = changes->classes > 0              ? "a new head"
                        : changes->standardized.count > 0 ? "the standardization"
                                                          : NULL;
    for (size_t i = 0; !other && i < count; i++) {
        other =
            !weights[i].is_added && (changed[i] || weights[i].is_changed) ? weights[i].name : NULL;
    }
    return !other && model_has_lora(model)
               ? ONR_OK
               : fail(ONR_ERROR_UNSUPPORTED,
                      "a folder for PEFT holds only LoRA adapters, and would lose %s; save a file "
                      "instead",
                      other ? other : "the changes");
}

static onr_status write_config(const peft_writer *w, const char *path)
{
    const onr_adaptation *changes = &w->model->adaptation->changes;
    json_t *config = json_pack("{ss sI sf sf ss sO}", "peft_type", "LORA", "r",
                               (json_int_t)changes->rank, "lora_alpha", changes->alpha,
                               "lora_dropout", 0.0, "bias", "none", "target_modules", w->modules);
    const size_t size = config ? json_dumpb(config, NULL, 0, JSON_INDENT(2)) : 0;
    char *printed = size > 0 ? memory_allocate(size, 1) : NULL;
    const onr_status status = printed && json_dumpb(config, printed, size, JSON_INDENT(2)) == size
                                  ? file_write_durably(path, &(file_part){printed, .size = size}, 1)
                                  : fail_memory();
    memory_free(printed);
    json_decref(config);
    return status;
}

static onr_status write_files(const peft_writer *w, const char *path)
{
    const char *tensors = peft_file(w->editor, path, PEFT_TENSORS);
    const char *config = peft_file(w->editor, path, PEFT_CONFIG);
    json_t *metadata = editor_is_valid(w->editor) ? json_pack("{ss}", "format", "pt") : NULL;
    onr_status status = metadata ? ONR_OK : fail_memory();
    if (status == ONR_OK && is_folder_path(path) && !folder_create(path)) {
        status = fail(ONR_ERROR_FILE, "cannot create the folder %s: %s", path, strerror(errno));
    }
    if (status == ONR_OK) {
        status = safetensors_write_durably((const onr_tensor *const *)w->tensors.items,
                                           w->names.items, w->tensors.count, metadata, tensors);
    }
    json_decref(metadata);
    return status == ONR_OK ? write_config(w, config) : status;
}

onr_status peft_save(const onr_model *model, const onr_tensor *const *tensors, const char *path)
{
    peft_writer w = {.model = model, .changed = tensors};
    onr_status status = check_only_lora(model, tensors);
    status = status == ONR_OK ? editor_open(model->base->source, NULL, &w.editor) : status;
    if (status != ONR_OK) {
        return status;
    }
    w.modules = json_array();
    layer_list layers = dense_layers_find(w.editor, editor_node_count(w.editor));
    lora_targets targets = lora_choose(w.editor, &model->adaptation->changes, &layers);
    for (size_t i = 0; editor_is_valid(w.editor) && i < targets.count; i++) {
        add_target(&w, &targets.items[i]);
    }
    if (editor_is_valid(w.editor)) {
        (void)editor_check(w.editor, write_files(&w, path));
    }
    for (size_t i = 0; i < w.tensors.count; i++) {
        onr_tensor_release(w.tensors.items[i]);
    }
    array_free(&w.tensors);
    array_free(&w.names);
    json_decref(w.modules);
    array_free(&targets);
    array_free(&layers);
    return editor_close(w.editor);
}
