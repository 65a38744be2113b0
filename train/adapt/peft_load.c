/* Reads LoRA adapters that PEFT wrote. */
#include <jansson.h>
#include <math.h>
#include <string.h>

#include "base/tensor/types.h"
#include "formats/tensor/bundle.h"
#include "formats/text_file.h"
#include "train/adapt/peft.h"

typedef struct peft_reader {
    model_editor *editor; /* Over the base. It holds the texts, and the first failure. */
    layer_list layers;
    onr_bundle *file;
    onr_adaptation *changes;
    onr_model *fresh;
    onr_tensor **stored; /* By the weights of that. */
} peft_reader;

/* ---- The settings ---- */

static bool is_set(const json_t *setting)
{
    return json_is_true(setting) || json_object_size(setting) > 0 || json_array_size(setting) > 0;
}

/* Some ways of starting an adapter also change the base's weights, which the files lack. */
static bool changes_base(const char *start)
{
    return start && strcmp(start, "gaussian") != 0 && strcmp(start, "eva") != 0 &&
           strcmp(start, "orthogonal") != 0;
}

static onr_status read_settings(const json_t *config, onr_adaptation *changes)
{
    static const char *const variants[] = {"use_dora",
                                           "use_qalora",
                                           "rank_pattern",
                                           "alpha_pattern",
                                           "layer_replication",
                                           "target_parameters",
                                           "alora_invocation_tokens",
                                           "arrow_config"};
    const char *method = json_string_value(json_object_get(config, "peft_type"));
    if (!method || strcmp(method, "LORA") != 0) {
        return fail(ONR_ERROR_UNSUPPORTED, "its peft_type is %s, and only LORA is supported",
                    method ? method : "missing");
    }
    const char *start = json_string_value(json_object_get(config, "init_lora_weights"));
    const char *unsupported = changes_base(start) ? start : NULL;
    for (size_t i = 0; i < COUNT_OF(variants); i++) {
        unsupported = is_set(json_object_get(config, variants[i])) ? variants[i] : unsupported;
    }
    if (unsupported) {
        return fail(ONR_ERROR_UNSUPPORTED,
                    "%s is not supported; merge the adapters in PEFT, and export that",
                    unsupported);
    }
    const json_t *alpha = json_object_get(config, "lora_alpha");
    const int64_t rank = json_integer_value(json_object_get(config, "r"));
    const double factor = is_set(json_object_get(config, "use_rslora")) ? sqrt((double)rank) : 1;
    return json_is_number(alpha)
               ? adaptation_set_lora_rank(changes, rank, json_number_value(alpha) * factor)
               : fail(ONR_ERROR_FORMAT, "it has no lora_alpha");
}

static onr_status read_config(const char *path, onr_adaptation *changes)
{
    char *contents = NULL;
    storage *file = NULL;
    onr_status status = storage_open(path, &file);
    status = status == ONR_OK ? text_file_decode(file, &contents) : status;
    storage_release(file);
    if (status != ONR_OK) {
        return status;
    }
    json_error_t error;
    json_t *config = json_loads(contents, 0, &error);
    memory_free(contents);
    if (config) {
        status = read_settings(config, changes);
    } else {
        status = json_error_code(&error) == json_error_out_of_memory
                     ? fail_memory()
                     : fail(ONR_ERROR_FORMAT, "line %d: %s", error.line, error.text);
    }
    json_decref(config);
    return status == ONR_OK ? ONR_OK : fail_within(status, "%s", path);
}

/* ---- Modules ---- */

/* A tensor's name without PEFT's prefix, and without this ending. NULL if it has another. */
static const char *stem_of(model_editor *editor, const char *name, const char *ending)
{
    name += strncmp(name, PEFT_PREFIX, strlen(PEFT_PREFIX)) == 0 ? strlen(PEFT_PREFIX) : 0;
    const size_t length = strlen(name);
    return length > strlen(ending) && strcmp(name + length - strlen(ending), ending) == 0
               ? editor_text(editor, "%.*s", (int)(length - strlen(ending)), name)
               : NULL;
}

/* The search for the model's name for something. Either the export or PEFT may have had it inside a
 * wrapper, so one name may be the end of the other. An equal one is better. */
typedef struct name_search {
    const char *wanted;
    const char *found;
    int quality;
    int rivals;
} name_search;

static bool consider(name_search *search, const char *name)
{
    const int quality =
        module_ends_with(name, search->wanted) + module_ends_with(search->wanted, name);
    if (quality > search->quality) {
        *search = (name_search){search->wanted, name, .quality = quality};
        return true;
    }
    search->rivals += quality > 0 && quality == search->quality;
    return false;
}

static bool check_found(model_editor *editor, const name_search *search, const char *kind)
{
    return editor_is_valid(editor) &&
           editor_check(editor,
                        search->found && search->rivals == 0
                            ? ONR_OK
                            : fail(ONR_ERROR_INPUT, "the model has %s %s that \"%s\" can be",
                                   search->found ? "more than one" : "no", kind, search->wanted));
}

/* The model's own name for it, or NULL after a failure. */
static const char *find_module(const peft_reader *r, const char *module)
{
    name_search search = {.wanted = module};
    for (const dense_layer *layer = r->layers.items; layer < r->layers.items + r->layers.count;
         layer++) {
        (void)consider(&search, layer->module);
        for (int i = 0; i < layer->part_count; i++) {
            (void)consider(&search, layer->parts[i].module);
        }
    }
    return check_found(r->editor, &search, "dense layer") ? search.found : NULL;
}

static void choose_modules(const peft_reader *r)
{
    for (size_t i = 0; editor_is_valid(r->editor) && i < onr_bundle_count(r->file); i++) {
        const char *module =
            stem_of(r->editor, onr_bundle_name(r->file, i), LORA_A_SUFFIX ".weight");
        module = module ? find_module(r, module) : NULL;
        if (module) {
            (void)editor_check(r->editor, adaptation_add_lora(r->changes, module));
        }
    }
    if (editor_is_valid(r->editor) && r->changes->patterns.count == 0) {
        (void)editor_check(r->editor, fail(ONR_ERROR_FORMAT, "it has no adapter of a dense layer"));
    }
}

/* ---- Tensors ---- */

/* Beside the adapters there may be whole weights, such as a classifier's. */
static size_t find_weight(const peft_reader *r, const lora_targets *targets, const char *name)
{
    static const char *const suffixes[] = {LORA_A_SUFFIX, LORA_B_SUFFIX};
    for (size_t i = 0; i < COUNT_OF(suffixes); i++) {
        const char *module =
            stem_of(r->editor, name, editor_text(r->editor, "%s.weight", suffixes[i]));
        module = module ? find_module(r, module) : NULL;
        for (size_t j = 0; module && j < targets->count; j++) {
            if (targets->items[j].part.module == module) {
                return peft_find_factor(r->editor, r->fresh, targets->items[j].stem, suffixes[i]);
            }
        }
    }
    size_t count = 0;
    const onnx_weight *weights = onnx_model_weights(r->fresh->source, &count);
    const char *stem = stem_of(r->editor, name, "");
    name_search search = {.wanted = stem ? stem : name};
    size_t index = 0;
    for (size_t i = 0; i < count; i++) {
        index = consider(&search, weights[i].name) ? i : index;
    }
    return check_found(r->editor, &search, "weight") ? index : 0;
}

static onr_status read_weight(const peft_reader *r, const char *name, size_t index)
{
    size_t count = 0;
    const onr_tensor *like = onnx_model_weights(r->fresh->source, &count)[index].tensor;
    onr_tensor *given = NULL;
    onr_status status = bundle_read(r->file, name, &given);
    if (status == ONR_OK &&
        (r->stored[index] || !onr_type_is_floating(given->type) || given->rank != like->rank ||
         memcmp(given->shape, like->shape, (size_t)like->rank * sizeof *like->shape) != 0)) {
        status = fail(ONR_ERROR_INPUT, "\"%s\" does not have the shape of the model's", name);
    }
    status = status == ONR_OK
                 ? tensor_allocate(like->type, like->rank, like->shape, &r->stored[index])
                 : status;
    if (status == ONR_OK) {
        convert_elements(given->type, given->data, 1, like->type, r->stored[index]->data, 1,
                         like->count);
    }
    onr_tensor_release(given);
    return status;
}

static void fill_weights(peft_reader *r, const onr_model *base, onr_model **model)
{
    size_t count = 0;
    const onnx_weight *weights = onnx_model_weights(r->fresh->source, &count);
    lora_targets targets = lora_choose(r->editor, r->changes, &r->layers);
    r->stored = (onr_tensor **)memory_allocate(count, sizeof(onr_tensor *));
    bool is_valid = editor_check(r->editor, r->stored ? ONR_OK : fail_memory()) && r->stored;
    for (size_t i = 0; is_valid && i < onr_bundle_count(r->file); i++) {
        const char *name = onr_bundle_name(r->file, i);
        const size_t index = find_weight(r, &targets, name);
        is_valid =
            editor_is_valid(r->editor) && editor_check(r->editor, read_weight(r, name, index));
    }
    for (size_t i = 0; is_valid && i < count; i++) {
        if (weights[i].is_added && !r->stored[i]) {
            is_valid = editor_check(
                r->editor, fail(ONR_ERROR_FORMAT, "it has nothing for \"%s\"", weights[i].name));
        }
    }
    if (is_valid) {
        (void)editor_check(r->editor, adapted_model_with_weights(base, r->fresh, r->stored, model));
    }
    for (size_t i = 0; r->stored && i < count; i++) {
        onr_tensor_release(r->stored[i]);
    }
    memory_free((void *)r->stored);
    array_free(&targets);
}

static onr_status open_files(peft_reader *r, const char *path)
{
    const char *config = peft_file(r->editor, path, PEFT_CONFIG);
    const char *tensors = peft_file(r->editor, path, PEFT_TENSORS);
    onr_status status = editor_is_valid(r->editor) ? adaptation_create(&r->changes) : fail_memory();
    status = status == ONR_OK ? read_config(config, r->changes) : status;
    return status == ONR_OK ? onr_bundle_load(tensors, &r->file) : status;
}

onr_status peft_load(const onr_model *base, const char *path, onr_model **model)
{
    peft_reader r = {0};
    onr_status status = editor_open(base->source, NULL, &r.editor);
    if (status != ONR_OK) {
        return status;
    }
    const bool is_open = editor_check(r.editor, open_files(&r, path));
    if (is_open) {
        r.layers = dense_layers_find(r.editor, editor_node_count(r.editor));
        choose_modules(&r);
    }
    if (editor_is_valid(r.editor) &&
        editor_check(r.editor, model_apply_adaptation(base, r.changes, &r.fresh))) {
        fill_weights(&r, base, model);
    }
    model_release(r.fresh);
    adaptation_free(r.changes);
    onr_bundle_release(r.file);
    array_free(&r.layers);
    status = editor_close(r.editor);
    return status == ONR_OK || !is_open ? status : fail_within(status, "%s", path);
}
