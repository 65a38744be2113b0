/* Loading models, and what can be asked of one. */
#include <string.h>
#include <sys/stat.h>

#include "formats/gzip.h"
#include "train/adapt/adapted_model.h"

enum {
    MOST_ATTEMPTS = 8
};

/* Takes over `bytes`. `path` is NULL for a model in memory. */
static onr_status decode(storage *bytes, const char *path, data_source external, onr_model *model)
{
    onr_status status = gzip_unwrap(&bytes);
    if (status == ONR_OK) {
        status = onnx_model_load(bytes, external, &model->source);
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

onr_status model_create_like(const onr_model *other, onnx_model *source, onr_model **created)
{
    onr_model *model = memory_allocate(1, sizeof *model);
    if (!model) {
        onnx_model_free(source);
        return fail_memory();
    }
    atomic_init(&model->references, 1);
    model->source = source;
    model->threads = other->threads;
    model->seed = other->seed;
    const onr_status status =
        cache_create(&other->cache->how, other->cache->byte_limit, &model->cache);
    if (status != ONR_OK) {
        onr_model_release(model);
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
    onr_status status = decode(bytes, path, external, model);
    if (status == ONR_OK) {
        status = options_create_cache(options, &model->cache);
    }
    if (status != ONR_OK) {
        onr_model_release(model);
        return status;
    }
    summarise(model);
    model->threads = options_threads(options);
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

/* A save removes the old data once the new model is in place, which may be between the opening of
 * the one and of the other. So a load that fails is tried again if the model has been replaced. */
static onr_status load_latest(const char *path, const char *folder, const onr_options *options,
                              onr_model **model)
{
    for (int attempt = 1;; attempt++) {
        struct stat before;
        struct stat after;
        const bool existed = stat(path, &before) == 0;
        storage *bytes = NULL;
        onr_status status = storage_open_deferred(path, &bytes);
        status = status == ONR_OK ? load(bytes, path, folder, options, model) : status;
        if (status != ONR_ERROR_FILE || attempt == MOST_ATTEMPTS || !existed ||
            stat(path, &after) != 0 || after.st_ino == before.st_ino) {
            return status;
        }
    }
}

onr_status onr_model_load(const char *path, const onr_options *options, onr_model **model)
{
    if (model) {
        *model = NULL;
    }
    if (!path || !model) {
        return fail_for_null_argument();
    }
    char *folder = folder_of(path);
    const onr_status status = folder ? load_latest(path, folder, options, model) : fail_memory();
    memory_free(folder);
    return status;
}

onr_status onr_model_load_memory(const void *bytes, size_t size, const onr_options *options,
                                 onr_model **model)
{
    if (model) {
        *model = NULL;
    }
    if (!bytes || !model) {
        return fail_for_null_argument();
    }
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

void onr_model_release(onr_model *model)
{
    if (model && atomic_fetch_sub(&model->references, 1) == 1) {
        cache_free(model->cache);
        onnx_model_free(model->source);
        model_origin_free(model->origin);
        memory_free(model);
    }
}

/* ---- Questions ---- */

size_t onr_model_input_count(const onr_model *model)
{
    return model ? model->summary->input_count : 0;
}

const onr_port *onr_model_input(const onr_model *model, size_t index)
{
    return index < onr_model_input_count(model) ? &model->summary->inputs[index] : NULL;
}

size_t onr_model_output_count(const onr_model *model)
{
    return model ? model->summary->output_count : 0;
}

const onr_port *onr_model_output(const onr_model *model, size_t index)
{
    return index < onr_model_output_count(model) ? &model->summary->outputs[index] : NULL;
}

const char *onr_port_name(const onr_port *port)
{
    return port ? port->name : NULL;
}

onr_type onr_port_type(const onr_port *port)
{
    return port ? port->type : ONR_TYPE_UNDEFINED;
}

const onr_port *onr_port_item(const onr_port *port, size_t index)
{
    return port && index < port->item_count ? &port->items[index] : NULL;
}

int onr_port_rank(const onr_port *port)
{
    return port ? port->rank : -1;
}

int64_t onr_port_size(const onr_port *port, int axis)
{
    return axis >= 0 && axis < onr_port_rank(port) ? port->sizes[axis] : 0;
}

const char *onr_port_size_name(const onr_port *port, int axis)
{
    return axis >= 0 && axis < onr_port_rank(port) ? port->size_names[axis] : NULL;
}

bool onr_port_has_default(const onr_port *port)
{
    return port && port->has_default;
}

const onr_model_facts *onr_model_get_facts(const onr_model *model)
{
    return model ? &model->facts : NULL;
}

const onr_opset *onr_model_opset(const onr_model *model, size_t index)
{
    return model && index < model->summary->opset_count ? &model->summary->opsets[index] : NULL;
}

const onr_metadata *onr_model_metadata(const onr_model *model, size_t index)
{
    return model && index < model->summary->metadata_count ? &model->summary->metadata[index]
                                                           : NULL;
}

const onr_operator_use *onr_model_operator(const onr_model *model, size_t index)
{
    return model && index < model->summary->operator_count ? &model->summary->operators[index]
                                                           : NULL;
}

const char *onr_model_data_file(const onr_model *model, size_t index)
{
    return model && index < model->summary->data_file_count ? model->summary->data_files[index]
                                                            : NULL;
}

onr_status onr_model_node(const onr_model *model, size_t index, const onr_node **described)
{
    if (!model || !described) {
        return fail_for_null_argument();
    }
    size_t count = 0;
    onr_status status = onnx_model_nodes(model->source, described, &count);
    *described = index < count ? *described + index : NULL;
    return status;
}

bool onr_model_has_tensor(const onr_model *model, const char *name)
{
    return model && name && onnx_model_has_tensor(model->source, name);
}

uint64_t onr_model_counter(const onr_model *model, onr_counter counter)
{
    return model ? cache_counter(model->cache, counter) : 0;
}

const onr_operator *onr_supported_operator(size_t index)
{
    return onnx_supported_operator(index);
}
