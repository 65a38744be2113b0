/* Saving a model.
 *
 * Two files cannot be replaced in one step, so external data goes to a new name, and putting the
 * model in place is the only step that alters what was there. The data of the model that it
 * replaced is removed afterwards, unless another model in the folder names it. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/arithmetic.h"
#include "base/os/file_system.h"
#include "formats/gzip.h"
#include "onnx/load/wire.h"
#include "onnx/write/splice.h"

enum {
    /* The tag of ir_version, with which protobuf's writers begin a model. */
    FIRST_MODEL_BYTE = 8,
    MAX_SERIAL_DIGITS = 15
};

typedef struct save_job {
    const onnx_model *model;
    const model_changes *changes;
    const char *path;
    int folder_length; /* Of the start of `path`, with its slash. */
    int64_t serial;    /* Of the data file: 0 for PATH.data, and otherwise N for PATH.N.data. */
    int64_t replaced;  /* That of the model that was there before, or -1. */
    text data_path;
    rewritten_model layout;
    staged_file staged_model;
    staged_file staged_data;
} save_job;

static onr_status check_tensors(const onnx_model *model, const onr_tensor *const *tensors)
{
    for (size_t i = 0; tensors && i < model->weights.count; i++) {
        const onr_tensor *old = model->weights.items[i].tensor;
        const onr_tensor *given = tensors[i];
        if (given &&
            (given->type != old->type || given->rank != old->rank ||
             memcmp(given->shape, old->shape, (size_t)old->rank * sizeof *old->shape) != 0)) {
            return fail(ONR_ERROR_ARGUMENT, "the new value of \"%.200s\" has another type or shape",
                        model->weights.items[i].name);
        }
    }
    return ONR_OK;
}

/* ---- Which files models name ---- */

/* Steps through what wire_list_locations() gave, from NULL to NULL. */
static const char *next_location(const text *locations, const char *previous)
{
    const char *first = text_string(locations);
    const char *next = previous ? previous + strlen(previous) + 1 : first;
    return next < first + locations->bytes.count ? next : NULL;
}

/* A file that is no model has none. Most such files are passed over by their first byte. */
static onr_status read_locations(const char *path, text *locations)
{
    if (!file_identify(path, true).is_regular) {
        return ONR_OK;
    }
    const char *slash = strrchr(path, '/');
    const bool is_named_as_model = strstr(slash ? slash : path, ".onnx") != NULL;
    const int descriptor = file_open_regular(path, true);
    if (descriptor < 0) {
        return is_named_as_model ? ONR_ERROR_FILE : ONR_OK;
    }
    storage *file = NULL;
    onr_status status = ONR_OK;
    if (is_named_as_model || file_first_byte(descriptor) == FIRST_MODEL_BYTE) {
        status = storage_open_descriptor(descriptor, path, &file);
        status = status == ONR_OK && is_named_as_model ? gzip_unwrap(&file) : status;
        status = status == ONR_OK ? wire_list_locations(file, locations) : status;
    }
    storage_release(file);
    file_close_descriptor(descriptor);
    return status == ONR_ERROR_FORMAT ? ONR_OK : status;
}

/* The serial number of a location that is named as this path's data would be, and otherwise -1. */
static int64_t serial_of(const save_job *s, const char *location)
{
    const char *name = s->path + s->folder_length;
    if (strncmp(location, name, strlen(name)) != 0 || location[strlen(name)] != '.') {
        return -1;
    }
    const char *rest = location + strlen(name) + 1;
    const size_t digits = strspn(rest, "0123456789");
    if (strcmp(rest + digits, digits ? ".data" : "data") != 0 || digits > MAX_SERIAL_DIGITS ||
        rest[0] == '0') {
        return -1;
    }
    return strtoll(rest, NULL, 10);
}

/* The serial number of the data of the model that is at the path now, or -1. */
static int64_t present_serial(const save_job *s)
{
    text locations = {0};
    int64_t serial = -1;
    (void)read_locations(s->path, &locations);
    for (const char *name = next_location(&locations, NULL); name;
         name = next_location(&locations, name)) {
        serial = larger(serial, serial_of(s, name));
    }
    text_free(&locations);
    return serial;
}

static void name_data_file(const save_job *s, int64_t serial, text *path)
{
    text_clear(path);
    if (serial == 0) {
        text_print(path, "%s.data", s->path);
    } else {
        text_print(path, "%s.%" PRId64 ".data", s->path, serial);
    }
}

typedef struct old_data {
    const save_job *job;
    file_identity file;
} old_data;

/* Whether the folder's file `name` is anything but a model that refers to the old data, by any of
 * its names. A model that cannot be read is taken to use it. */
static bool does_not_use(const char *name, void *argument)
{
    const old_data *old = argument;
    const save_job *s = old->job;
    text path = {0};
    text locations = {0};
    text_print(&path, "%.*s%s", s->folder_length, s->path, name);
    bool uses = path.has_failed || read_locations(text_string(&path), &locations) != ONR_OK;
    for (const char *location = next_location(&locations, NULL); location && !uses;
         location = next_location(&locations, location)) {
        text_clear(&path);
        text_print(&path, "%.*s%s", location[0] == '/' ? 0 : s->folder_length, s->path, location);
        uses =
            path.has_failed || is_same_identity(file_identify(text_string(&path), true), old->file);
    }
    text_free(&locations);
    text_free(&path);
    return !uses;
}

static void remove_if_unused(const save_job *s, int64_t serial)
{
    text path = {0};
    text folder = {0};
    name_data_file(s, serial, &path);
    text_print(&folder, "%.*s.", s->folder_length, s->path);
    old_data old = {s, file_identify(text_string(&path), false)};
    if (!path.has_failed && !folder.has_failed && old.file.is_regular &&
        folder_has_only(text_string(&folder), does_not_use, &old)) {
        file_remove(text_string(&path));
    }
    text_free(&folder);
    text_free(&path);
}

/* ---- Writing ---- */

/* Serial numbers only rise, so that a reader of the old model never opens new data by the old name.
 */
static onr_status lay_out(save_job *s)
{
    do {
        name_data_file(s, ++s->serial, &s->data_path);
    } while (!s->data_path.has_failed && file_identify(text_string(&s->data_path), false).exists);
    rewritten_model_free(&s->layout);
    const onr_status status =
        s->data_path.has_failed
            ? fail_memory()
            : rewrite_model(s->model, s->changes, text_string(&s->data_path) + s->folder_length,
                            &s->layout);
    return status == ONR_OK ? ONR_OK : fail_within(status, "cannot write %s", s->path);
}

/* Both files are complete before either has a name. Another writer may have taken the data's. */
static onr_status commit_both(save_job *s, bool *is_taken)
{
    const part_list *model = &s->layout.model;
    const char *data_path = text_string(&s->data_path);
    onr_status status =
        file_stage(&s->staged_model, s->path, true, model->parts.items, model->parts.count);
    s->replaced = present_serial(s);
    status = status == ONR_OK ? file_commit_as_new(&s->staged_data, data_path, is_taken) : status;
    if (status == ONR_OK && !*is_taken) {
        status = file_commit(&s->staged_model);
        if (status != ONR_OK) {
            file_remove(data_path);
        }
    }
    file_close(&s->staged_model);
    return status;
}

static onr_status write_with_data(save_job *s)
{
    const part_list *data = &s->layout.data;
    onr_status status =
        file_stage(&s->staged_data, s->path, false, data->parts.items, data->parts.count);
    for (bool is_taken = true; status == ONR_OK && is_taken;) {
        status = commit_both(s, &is_taken);
        status = status == ONR_OK && is_taken ? lay_out(s) : status;
    }
    file_close(&s->staged_data);
    return status;
}

static onr_status save(save_job *s)
{
    s->serial = s->replaced = present_serial(s);
    onr_status status = lay_out(s);
    if (status == ONR_OK && s->layout.data.parts.count > 0) {
        status = write_with_data(s);
    } else if (status == ONR_OK) {
        file_writer *write = s->replaced < 0 ? file_write : file_write_durably;
        status = write(s->path, s->layout.model.parts.items, s->layout.model.parts.count);
    }
    if (status == ONR_OK && s->replaced >= 0) {
        remove_if_unused(s, s->replaced);
    }
    return status;
}

onr_status onnx_model_save_with(const onnx_model *model, const model_changes *changes,
                                const char *path)
{
    save_job *s = memory_allocate(1, sizeof *s);
    if (!s) {
        return fail_memory();
    }
    const char *slash = strrchr(path, '/');
    s->model = model;
    s->changes = changes;
    s->path = path;
    s->folder_length = slash ? (int)(slash - path) + 1 : 0;
    onr_status status = check_tensors(model, changes->tensors);
    status = status == ONR_OK ? save(s) : fail_within(status, "cannot write %s", path);
    rewritten_model_free(&s->layout);
    text_free(&s->data_path);
    memory_free(s);
    return status;
}

onr_status onnx_model_save(const onnx_model *model, const onr_tensor *const *tensors,
                           onr_metadata entry, const char *path)
{
    return onnx_model_save_with(model, &(model_changes){tensors, NULL, entry}, path);
}
