#include "formats/tensor/sealed.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <zlib.h>

#include "base/error.h"
#include "formats/tensor/safetensors.h"

enum {
    NUMBER_SIZE = 16
};

static uint32_t sum_of_text(const char *words)
{
    return (uint32_t)crc32_z(0, (const Bytef *)words, strlen(words));
}

/* A file's checksum is the sum of these, so that the order of its tensors is free. */
static uint32_t sum_of_tensor(const char *name, const onr_tensor *tensor)
{
    const char *type = onr_type_name(tensor->type);
    uLong sum = crc32_z(sum_of_text(name), (const Bytef *)type, strlen(type));
    sum = crc32_z(sum, (const Bytef *)tensor->shape, (size_t)tensor->rank * sizeof(int64_t));
    return (uint32_t)(tensor->count > 0 ? crc32_z(sum, tensor->data, tensor_bytes(tensor)) : sum);
}

/* ---- Writing ---- */

void sealed_add(sealed_writer *writer, const char *name, const onr_tensor *tensor)
{
    if (writer->status != ONR_OK) {
        return;
    }
    onr_tensor *held = NULL;
    writer->status = tensor_share_on(NULL, tensor, &held);
    const char *copy = arena_copy_string(&writer->memory, name, strlen(name));
    if (held && !(copy && array_push(&writer->names, copy) && array_push(&writer->tensors, held))) {
        onr_tensor_release(held);
        writer->status = fail_memory();
    }
}

static json_t *make_seal(const sealed_writer *writer, const sealed_kind *kind, const json_t *facts)
{
    char *printed = facts ? json_dumps(facts, JSON_COMPACT) : NULL;
    if (!printed) {
        return NULL;
    }
    uint32_t sum = sum_of_text(printed);
    for (size_t i = 0; i < writer->tensors.count; i++) {
        sum += sum_of_tensor(writer->names.items[i], writer->tensors.items[i]);
    }
    json_t *seal = json_pack("{ss so ss so}", "format", kind->format, "version",
                             json_sprintf("%d", kind->version), "facts", printed, "checksum",
                             json_sprintf("%08" PRIx32, sum));
    json_free_t release = NULL;
    json_get_alloc_funcs(NULL, &release);
    release(printed);
    return seal;
}

onr_status sealed_write(sealed_writer *writer, const sealed_kind *kind, json_t *facts,
                        const char *path)
{
    onr_status status = writer->status;
    json_t *seal = status == ONR_OK ? make_seal(writer, kind, facts) : NULL;
    if (status == ONR_OK) {
        status =
            seal ? safetensors_write_durably((const onr_tensor *const *)writer->tensors.items,
                                             writer->names.items, writer->tensors.count, seal, path)
                 : fail_memory();
    }
    json_decref(seal);
    json_decref(facts);
    for (size_t i = 0; i < writer->tensors.count; i++) {
        onr_tensor_release(writer->tensors.items[i]);
    }
    array_free(&writer->tensors);
    array_free(&writer->names);
    arena_free(&writer->memory);
    return status;
}

/* ---- Reading ---- */

static const char *seal_text(const onr_bundle *bundle, const char *key)
{
    const char *found = json_string_value(json_object_get(safetensors_metadata(bundle), key));
    return found ? found : "";
}

static onr_status check_kind(const onr_bundle *bundle, const sealed_kind *kind)
{
    if (strcmp(seal_text(bundle, "format"), kind->format) != 0) {
        return fail(ONR_ERROR_FORMAT, "it is not %s of onnxrun", kind->noun);
    }
    const long version = strtol(seal_text(bundle, "version"), NULL, 10);
    if (version > kind->version) {
        return fail(ONR_ERROR_UNSUPPORTED,
                    "its format is version %ld, and this release reads up to %d", version,
                    kind->version);
    }
    return version > 0 ? ONR_OK : fail(ONR_ERROR_FORMAT, "it is damaged: it has no version");
}

static onr_status check_sum(const onr_bundle *bundle)
{
    uint32_t sum = sum_of_text(seal_text(bundle, "facts"));
    for (size_t i = 0; i < onr_bundle_count(bundle); i++) {
        onr_tensor *tensor = NULL;
        const onr_status status = bundle_read(bundle, onr_bundle_name(bundle, i), &tensor);
        if (status != ONR_OK) {
            return status;
        }
        sum += sum_of_tensor(tensor->name, tensor);
        storage_drop_pages(tensor->storage, tensor->data, tensor_bytes(tensor));
        onr_tensor_release(tensor);
    }
    char printed[NUMBER_SIZE];
    snprintf(printed, sizeof printed, "%08" PRIx32, sum);
    return strcmp(printed, seal_text(bundle, "checksum")) == 0
               ? ONR_OK
               : fail(ONR_ERROR_FORMAT, "it is damaged: its checksum does not match");
}

static onr_status unseal(storage *file, const sealed_kind *kind, onr_bundle **tensors,
                         json_t **facts)
{
    if (!safetensors_format.matches(file)) {
        return fail(ONR_ERROR_FORMAT, "it is not %s of onnxrun, or its start is damaged",
                    kind->noun);
    }
    onr_status status = bundle_open(file, tensors);
    status = status == ONR_OK ? check_kind(*tensors, kind) : status;
    status = status == ONR_OK ? check_sum(*tensors) : status;
    *facts = status == ONR_OK ? json_loads(seal_text(*tensors, "facts"), 0, NULL) : NULL;
    return *facts || status != ONR_OK ? status : fail(ONR_ERROR_FORMAT, "its facts are not JSON");
}

onr_status sealed_open(const char *path, const sealed_kind *kind, onr_bundle **tensors,
                       json_t **facts)
{
    *tensors = NULL;
    *facts = NULL;
    storage *file = NULL;
    onr_status status = storage_open(path, &file);
    if (status != ONR_OK) {
        return status;
    }
    status = unseal(file, kind, tensors, facts);
    storage_release(file);
    if (status != ONR_OK) {
        onr_bundle_release(*tensors);
        *tensors = NULL;
        return fail_within(status, "%s", path);
    }
    return ONR_OK;
}
