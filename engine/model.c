#include "engine/model.h"

#include <string.h>

#include "base/os/file_system.h"
#include "engine/options.h"
#include "formats/gzip.h"

enum {
    MAX_ATTEMPTS = 8
};

/* Takes over `bytes`. `path` is NULL for a model in memory. */
static onr_status decode(storage *bytes, const char *path, data_source external,
                         custom_operators *custom, onr_model *model)
{
    onr_status status = gzip_unwrap(&bytes);
    if (status == ONR_OK) {
        status = onnx_model_load(bytes, external, custom, &model->source);
    }
    storage_release(bytes);
    return status != ONR_OK && path ? fail_within(status, "%s", path) : status;
}

static void summarise(onr_model *model)
{
    model->summary = onnx_model_summary(model->source);
    model->facts = model->summary->facts;
    model->facts.isa = model->cache->how.backend->name;
}

/* `folder` may be NULL. The path is resolved now, since the working directory may change. */
static onr_status keep_folder(onr_model *model, const char *folder)
{
    char resolved[PATH_MAX];
    if (!folder || !path_resolve(folder, resolved)) {
        return ONR_OK;
    }
    model->folder = memory_copy_string(resolved);
    return model->folder ? ONR_OK : fail_memory();
}

onr_status model_create_like(const onr_model *other, onnx_model *source, onr_model **created)
{
    onr_model *model = memory_allocate(1, sizeof *model);
    if (!model) {
        onnx_model_free(source);
        return fail_memory();
    }
    atomic_init(&model->references, 1);
    model->source = source;
    model->session_options = session_options_copy(&other->session_options);
    model->seed = other->seed;
    onr_status status = cache_create(&other->cache->how, other->cache->byte_limit, &model->cache);
    status = status == ONR_OK ? keep_folder(model, other->folder) : status;
    if (status != ONR_OK) {
        model_release(model);
        return status;
    }
    summarise(model);
    *created = model;
    return ONR_OK;
}

static onr_status load(storage *bytes, const char *path, const char *folder,
                       const onr_options *options, onr_model **loaded)
{
    onr_model *model = memory_allocate(1, sizeof *model);
    if (!model) {
        storage_release(bytes);
        return fail_memory();
    }
    atomic_init(&model->references, 1);
    options = options ? options : &default_options;
    const data_source external = {options->data_folder ? options->data_folder : folder,
                                  options->data_reader, .argument = options->data_argument};
    onr_status status = decode(bytes, path, external, options->custom, model);
    if (status == ONR_OK) {
        status = options_create_cache(options, &model->cache);
    }
    if (status == ONR_OK) {
        status = keep_folder(model, folder ? folder : options->data_folder);
    }
    if (status != ONR_OK) {
        model_release(model);
        return status;
    }
    summarise(model);
    model->session_options = session_options_copy(&options->session);
    model->seed = options->seed;
    *loaded = model;
    return ONR_OK;
}

/* For memory_free(). NULL if memory runs out. */
static char *folder_of(const char *path)
{
    char *folder = memory_copy_string(strchr(path, '/') ? path : "./");
    if (folder) {
        strrchr(folder, '/')[1] = '\0';
    }
    return folder;
}

static bool was_replaced(const char *path, file_identity before)
{
    const file_identity now = file_identify(path, true);
    return before.exists && now.exists && !is_same_identity(before, now);
}

/* A concurrent save may replace the model and remove its old external data after the model file
 * has been opened. So a load that fails is tried again if the file has been replaced. */
static onr_status load_latest(const char *path, const char *folder, const onr_options *options,
                              onr_model **model)
{
    for (int attempt = 1;; attempt++) {
        const file_identity before = file_identify(path, true);
        storage *bytes = NULL;
        onr_status status = storage_open_deferred(path, &bytes);
        status = status == ONR_OK ? load(bytes, path, folder, options, model) : status;
        if (status != ONR_ERROR_FILE || attempt == MAX_ATTEMPTS || !was_replaced(path, before)) {
            return status;
        }
    }
}

onr_status model_load_file(const char *path, const onr_options *options, onr_model **model)
{
    char *folder = folder_of(path);
    const onr_status status = folder ? load_latest(path, folder, options, model) : fail_memory();
    memory_free(folder);
    return status;
}

onr_status model_load_memory(const void *bytes, size_t size, const onr_options *options,
                             onr_model **model)
{
    storage *copy = NULL;
    onr_status status = storage_copy(bytes, size, &copy);
    return status == ONR_OK ? load(copy, NULL, NULL, options, model) : status;
}

onr_model *model_retain(const onr_model *model)
{
    onr_model *retained = (onr_model *)model;
    atomic_fetch_add(&retained->references, 1);
    return retained;
}

void model_release(onr_model *model)
{
    if (model && atomic_fetch_sub(&model->references, 1) == 1) {
        session_options_free(&model->session_options);
        cache_free(model->cache);
        onnx_model_free(model->source);
        arena_free(&model->adaptation_memory);
        model_release(model->base);
        memory_free(model->folder);
        memory_free(model);
    }
}
