#include "train/checkpoint.h"

#include <stdio.h>
#include <string.h>

#include "formats/tensor/sealed.h"
#include "train/adapt/adapted_model.h"
#include "train/loss_scale.h"

static const sealed_kind checkpoint_kind = {"onnxrun-checkpoint", "a checkpoint", 2};

static const char *const state_names[STATE_KINDS] = {"value", "first_moment", "second_moment",
                                                     "sum"};

/* ---- The numbers, which are written and read by one table for each structure ---- */

typedef enum field_type {
    FIELD_INTEGER,
    FIELD_DOUBLE,
    FIELD_BOOL
} field_type;

/* A table ends with a NULL key. The keys are part of the format. */
typedef struct field {
    const char *key;
    field_type type;
    size_t offset;
} field;

static const field position_fields[] = {
    {"seed", FIELD_INTEGER, offsetof(training_position, seed)},
    {"steps", FIELD_INTEGER, offsetof(training_position, steps)},
    {"epochs", FIELD_INTEGER, offsetof(training_position, epochs)},
    {"batches", FIELD_INTEGER, offsetof(training_position, batches)},
    {"next_sample", FIELD_INTEGER, offsetof(training_position, next_sample)},
    {"samples", FIELD_INTEGER, offsetof(training_position, samples)},
    {"data", FIELD_INTEGER, offsetof(training_position, data)},
    {0},
};

static const field pending_fields[] = {
    {"batches", FIELD_INTEGER, offsetof(metric_sums, batches)},
    {"samples", FIELD_INTEGER, offsetof(metric_sums, samples)},
    {"loss", FIELD_DOUBLE, offsetof(metric_sums, loss)},
    {"loss_weight", FIELD_DOUBLE, offsetof(metric_sums, loss_weight)},
    {"unit", FIELD_DOUBLE, offsetof(metric_sums, unit)},
    {"hits", FIELD_DOUBLE, offsetof(metric_sums, correct)},
    {"answers", FIELD_DOUBLE, offsetof(metric_sums, labels)},
    {0},
};

static const field weight_fields[] = {
    {"trained", FIELD_BOOL, offsetof(parameter, is_trained)},
    {"updates", FIELD_INTEGER, offsetof(parameter, updates)},
    {"has_sum", FIELD_BOOL, offsetof(parameter, has_sum)},
    {"learning_rate", FIELD_DOUBLE, offsetof(parameter, learning_rate)},
    {"weight_decay", FIELD_DOUBLE, offsetof(parameter, weight_decay)},
    {"tied", FIELD_INTEGER, offsetof(parameter, owner_distance)},
    {"transposed", FIELD_BOOL, offsetof(parameter, is_transposed)},
    {0},
};

/* Adds to an object, or with a NULL key to an array. Returns NULL if either JSON value is NULL or
 * memory runs out. */
static json_t *json_add(json_t *object, const char *key, json_t *added)
{
    if ((key ? json_object_set_new(object, key, added) : json_array_append_new(object, added)) !=
        0) {
        json_decref(object);
        return NULL;
    }
    return object;
}

static json_t *write_fields(const field *fields, const void *structure)
{
    json_t *object = json_object();
    for (const field *f = fields; f->key; f++) {
        const void *place = (const char *)structure + f->offset;
        object = json_add(object, f->key,
                          f->type == FIELD_INTEGER  ? json_integer(*(const int64_t *)place)
                          : f->type == FIELD_DOUBLE ? json_real(*(const double *)place)
                                                    : json_boolean(*(const bool *)place));
    }
    return object;
}

static onr_status read_fields(const field *fields, const json_t *object, void *structure)
{
    for (const field *f = fields; f->key; f++) {
        const json_t *stored = json_object_get(object, f->key);
        void *place = (char *)structure + f->offset;
        const json_int_t whole = json_integer_value(stored);
        const bool is_count = whole >= 0 && whole <= MAX_ELEMENTS;
        if (f->type == FIELD_INTEGER && json_is_integer(stored) &&
            (is_count || strcmp(f->key, "seed") == 0)) {
            *(int64_t *)place = whole;
        } else if (f->type == FIELD_DOUBLE && json_is_number(stored)) {
            *(double *)place = json_number_value(stored);
        } else if (f->type == FIELD_BOOL && json_is_boolean(stored)) {
            *(bool *)place = json_is_true(stored);
        } else {
            return fail(ONR_ERROR_FORMAT, "its \"%s\" is missing or out of range", f->key);
        }
    }
    return ONR_OK;
}

typedef struct tensor_name {
    char characters[64];
} tensor_name;

/* By number, since sibling subgraphs may have weights of one name. */
static tensor_name name_of(size_t weight, const char *role)
{
    tensor_name name;
    snprintf(name.characters, sizeof name.characters, "%zu.%s", weight, role);
    return name;
}

/* ---- Which model it is for ---- */

static int64_t start_fingerprint(onr_trainer *trainer)
{
    if (trainer->start_fingerprint < 0) {
        trainer->start_fingerprint = onnx_model_fingerprint(trainer->model->source);
    }
    return trainer->start_fingerprint;
}

onr_status trainer_fingerprint(onr_trainer *trainer, onr_tensor *const *changed,
                               int64_t *fingerprint)
{
    /* The values of added weights are not part of a fingerprint. */
    bool differs = false;
    for (size_t i = 0; i < trainer->parameters.count; i++) {
        differs |= changed[i] && !trainer->parameters.items[i].weight->is_added;
    }
    if (!differs) {
        *fingerprint = start_fingerprint(trainer);
        return ONR_OK;
    }
    onnx_model *trained = NULL;
    const onr_status status = onnx_model_with_weights(trainer->model->source,
                                                      (const onr_tensor *const *)changed, &trained);
    *fingerprint = status == ONR_OK ? onnx_model_fingerprint(trained) : 0;
    onnx_model_free(trained);
    return status;
}

static onr_status refuse_model(const onr_trainer *trainer)
{
    return fail(ONR_ERROR_INPUT,
                "the checkpoint is from another model: the operators, the starting weights, the "
                "head or the adapters differ%s",
                model_has_lora(trainer->model)
                    ? "; LoRA resumes only on its base, and not on a model that it was merged into"
                    : "");
}

static onr_status check_model(onr_trainer *trainer, const json_t *models)
{
    for (size_t i = 0; i < json_array_size(models); i++) {
        if (json_integer_value(json_array_get(models, i)) == start_fingerprint(trainer)) {
            return ONR_OK;
        }
    }
    return refuse_model(trainer);
}

/* ---- Writing ---- */

static json_t *write_weights(const parameter_set *set, sealed_writer *contents)
{
    json_t *list = json_array();
    for (size_t i = 0; i < set->count; i++) {
        const parameter *p = &set->items[i];
        list = json_add(list, NULL, write_fields(weight_fields, p));
        for (int kind = 0; kind < STATE_KINDS; kind++) {
            if (p->state[kind] && (kind != STATE_ACCUMULATOR || p->has_sum)) {
                sealed_add(contents, name_of(i, state_names[kind]).characters, p->state[kind]);
            }
        }
        if (p->frozen) {
            sealed_add(contents, name_of(i, "frozen").characters, p->frozen);
        }
    }
    return list;
}

/* The model may be saved over the file that it came from, and that is then what a later run loads.
 */
static onr_status list_models(onr_trainer *trainer, json_t **models)
{
    onr_tensor **changed = NULL;
    int64_t present = 0;
    onr_status status = parameters_list_changed(&trainer->parameters, &changed);
    status = status == ONR_OK ? trainer_fingerprint(trainer, changed, &present) : status;
    parameters_release_list(&trainer->parameters, changed);
    if (status == ONR_OK) {
        const int64_t saved = trainer->saved_fingerprint < 0 ? present : trainer->saved_fingerprint;
        *models = json_pack("[III]", (json_int_t)start_fingerprint(trainer), (json_int_t)present,
                            (json_int_t)saved);
    }
    return status;
}

static json_t *write_settings(const settings *chosen)
{
    json_t *list = json_array();
    for (int i = 0; i < SETTING_COUNT; i++) {
        list =
            json_add(list, NULL, chosen->is_set[i] ? json_real(chosen->numbers[i]) : json_null());
    }
    return list;
}

onr_status trainer_save_checkpoint(onr_trainer *trainer, const char *path, const char *note)
{
    if (trainer->ranks.size > 1 && trainer->pending.batches > 0) {
        return fail(ONR_ERROR_ARGUMENT,
                    "several ranks can save a checkpoint only at the end of a step");
    }
    json_t *stored_note = json_string(note ? note : "");
    if (!stored_note) {
        return fail(ONR_ERROR_ARGUMENT, "a checkpoint's note must be UTF-8");
    }
    json_t *models = NULL;
    const onr_status status = list_models(trainer, &models);
    if (status != ONR_OK) {
        json_decref(stored_note);
        return status;
    }
    sealed_writer contents = {0};
    json_t *facts = json_add(json_object(), "note", stored_note);
    facts = json_add(facts, "models", models);
    facts = json_add(facts, "optimizer", json_integer(trainer->settings.optimizer));
    facts = json_add(facts, "schedule", json_integer(trainer->settings.schedule));
    facts = json_add(facts, "settings", write_settings(&trainer->settings));
    facts = json_add(facts, "position", write_fields(position_fields, &trainer->at));
    facts = json_add(facts, "pending", write_fields(pending_fields, &trainer->pending));
    if (trainer->at.halvings != 0) {
        facts = json_add(facts, "loss_scale_halvings", json_integer(trainer->at.halvings));
    }
    if (trainer->preprocessing.applied.json) {
        facts = json_add(facts, "preprocessing", json_string(trainer->preprocessing.applied.json));
    }
    facts = json_add(facts, "weights", write_weights(&trainer->parameters, &contents));
    return sealed_write(&contents, &checkpoint_kind, facts, path);
}

/* ---- Reading ---- */

/* All is read into one of these first, so that a failure changes nothing. */
typedef struct restored {
    settings chosen;
    training_position at;
    metric_sums pending;
    parameter_set parameters;
    char *preprocessing;
} restored;

static onr_status read_settings(const json_t *facts, settings *chosen)
{
    const json_int_t optimizer = json_integer_value(json_object_get(facts, "optimizer"));
    const json_int_t schedule = json_integer_value(json_object_get(facts, "schedule"));
    if ((uint64_t)optimizer > ONR_OPTIMIZER_ADAMW || (uint64_t)schedule > ONR_SCHEDULE_COSINE) {
        return fail(ONR_ERROR_UNSUPPORTED, "its optimizer or schedule is unknown to this release");
    }
    *chosen = (settings){.optimizer = (onr_optimizer)optimizer, .schedule = (onr_schedule)schedule};
    const json_t *numbers = json_object_get(facts, "settings");
    onr_status status = ONR_OK;
    for (size_t i = 0; status == ONR_OK && i < json_array_size(numbers); i++) {
        const json_t *number = json_array_get(numbers, i);
        status = json_is_null(number)
                     ? ONR_OK
                     : settings_set(chosen, (onr_setting)i, json_number_value(number));
    }
    return status;
}

/* Leaves *copy NULL if the file has no such tensor. */
static onr_status read_tensor(const onr_bundle *file, tensor_name name, const onr_tensor *form,
                              const device *place, onr_tensor **copy)
{
    if (!table_find_name(&file->by_name, name.characters)) {
        return ONR_OK;
    }
    onr_tensor *stored = NULL;
    onr_status status = bundle_read(file, name.characters, &stored);
    if (status == ONR_OK && !tensors_are_alike(stored, form)) {
        status = fail(ONR_ERROR_FORMAT, "its tensor \"%s\" has the wrong type or shape",
                      name.characters);
    } else if (status == ONR_OK) {
        status = tensor_copy_to(place, stored, copy);
        storage_drop_pages(stored->storage, stored->data, tensor_bytes(stored));
    }
    onr_tensor_release(stored);
    return status;
}

static bool has_valid_tie(const parameter *p, size_t index)
{
    if (p->owner_distance == 0 || p->owner_distance > (int64_t)index) {
        return p->owner_distance == 0 && !p->is_transposed;
    }
    const onr_tensor *own = p->weight->tensor;
    const onr_tensor *owners = parameter_owner(p)->weight->tensor;
    return parameter_owner(p)->owner_distance == 0 && !p->is_trained && own->count > 0 &&
           own->type == owners->type && own->rank == 2 && owners->rank == 2 &&
           own->shape[0] == owners->shape[p->is_transposed] &&
           own->shape[1] == owners->shape[!p->is_transposed];
}

/* `stored` is the weight's number in the file. */
static onr_status read_weight(const onr_bundle *file, const json_t *weights, size_t stored,
                              parameter_set *set, size_t index)
{
    parameter *p = &set->items[index];
    onr_tensor form = {0};
    parameter_state_form(p, &form);
    onr_status status = read_fields(weight_fields, json_array_get(weights, stored), p);
    if (status == ONR_OK && !has_valid_tie(p, index)) {
        return fail(ONR_ERROR_FORMAT, "its weight %zu is tied to one that is unlike it", stored);
    }
    for (int kind = 0; status == ONR_OK && kind < STATE_KINDS; kind++) {
        status = read_tensor(file, name_of(stored, state_names[kind]), &form, set->device,
                             &p->state[kind]);
    }
    set->has_groups |= p->learning_rate >= 0 || p->weight_decay >= 0;
    return status == ONR_OK
               ? read_tensor(file, name_of(stored, "frozen"), p->weight->tensor, NULL, &p->frozen)
               : status;
}

/* Adds the facts that version 1 lacks. It knew one model, as it was before its weights were
 * separated, and weighed all batches alike. */
static onr_status upgrade_version_1(const onr_trainer *trainer, json_t *facts)
{
    if (json_integer_value(json_object_get(facts, "model")) !=
        onnx_model_fingerprint(trainer->callers_model->source)) {
        return refuse_model(trainer);
    }
    int has_failed =
        json_object_set_new(json_object_get(facts, "position"), "data", json_integer(0));
    has_failed |= json_object_set_new(json_object_get(facts, "pending"), "unit", json_real(0));
    json_t *weights = json_object_get(facts, "weights");
    for (size_t i = 0; i < json_array_size(weights); i++) {
        has_failed |= json_object_set_new(json_array_get(weights, i), "tied", json_integer(0));
        has_failed |= json_object_set_new(json_array_get(weights, i), "transposed", json_false());
    }
    return has_failed ? fail(ONR_ERROR_FORMAT, "its facts are incomplete") : ONR_OK;
}

static onr_status read_all(onr_trainer *trainer, const onr_bundle *file, json_t *facts, restored *r)
{
    const json_t *models = json_object_get(facts, "models");
    const bool is_version_1 = !models;
    onr_status status =
        is_version_1 ? upgrade_version_1(trainer, facts) : check_model(trainer, models);
    status = status == ONR_OK ? read_settings(facts, &r->chosen) : status;
    status = status == ONR_OK
                 ? read_fields(position_fields, json_object_get(facts, "position"), &r->at)
                 : status;
    status = status == ONR_OK
                 ? read_fields(pending_fields, json_object_get(facts, "pending"), &r->pending)
                 : status;
    r->at.halvings = json_integer_value(json_object_get(facts, "loss_scale_halvings"));
    if (status == ONR_OK &&
        (r->at.halvings < -MOST_SCALE_DOUBLINGS || r->at.halvings > MOST_SCALE_HALVINGS)) {
        return fail(ONR_ERROR_FORMAT, "its loss scale is out of range");
    }
    if (status == ONR_OK && r->pending.batches > 0 && trainer->ranks.size > 1) {
        return fail(ONR_ERROR_ARGUMENT,
                    "it was saved within a step, which several ranks cannot resume");
    }
    if (status == ONR_OK && r->at.next_sample > 0 && r->at.next_sample >= r->at.samples) {
        return fail(ONR_ERROR_FORMAT, "its position is past the end of its data");
    }
    if (status == ONR_OK) {
        status = parameters_create_like(&trainer->parameters, &r->parameters);
    }
    const char *preprocessing = json_string_value(json_object_get(facts, "preprocessing"));
    if (status == ONR_OK && preprocessing) {
        r->preprocessing = memory_copy_string(preprocessing);
        status = r->preprocessing ? ONR_OK : fail_memory();
    }
    const json_t *weights = json_object_get(facts, "weights");
    size_t original = SIZE_MAX;
    for (size_t i = 0; status == ONR_OK && i < r->parameters.count; i++) {
        /* In version 1 the copies of a merged weight were one, so each starts from its state. */
        original = onnx_next_original(trainer->callers_model->source, r->parameters.items[i].weight,
                                      original);
        status = read_weight(file, weights, is_version_1 ? original : i, &r->parameters, i);
    }
    return status;
}

static void commit_restored(onr_trainer *trainer, restored *r)
{
    parameters_exchange(&trainer->parameters, &r->parameters);
    preprocessing_restore(&trainer->preprocessing, r->preprocessing);
    r->preprocessing = NULL;
    trainer->settings = r->chosen;
    trainer->at = r->at;
    trainer->pending = r->pending;
    trainer->is_resuming = true;
    trainer->progress.step = r->at.steps;
    trainer->progress.epoch = r->at.epochs;
}

onr_status trainer_load_checkpoint(onr_trainer *trainer, const char *path, char **note)
{
    onr_bundle *file = NULL;
    json_t *facts = NULL;
    onr_status status = sealed_open(path, &checkpoint_kind, &file, &facts);
    if (status != ONR_OK) {
        return status;
    }
    restored r = {0};
    status = read_all(trainer, file, facts, &r);
    if (status == ONR_OK && note) {
        const char *stored = json_string_value(json_object_get(facts, "note"));
        *note = memory_copy_string(stored ? stored : "");
        status = *note ? ONR_OK : fail_memory();
    }
    if (status == ONR_OK) {
        commit_restored(trainer, &r);
    }
    parameters_free(&r.parameters);
    memory_free(r.preprocessing);
    json_decref(facts);
    onr_bundle_release(file);
    return status == ONR_OK ? ONR_OK : fail_within(status, "%s", path);
}
