/* Bundles: .npz and .safetensors files of named tensors. */
#include "api/file_source.h"
#include "base/error.h"
#include "base/tensor/tensor.h"
#include "formats/tensor/bundle.h"

static onr_status load_bundle(file_source from, onr_bundle **bundle)
{
    storage *file = NULL;
    onr_status status = file_source_open(from, (void *)bundle, &file);
    status = status == ONR_OK ? bundle_open(file, bundle) : status;
    return file_source_close(status, from.path, file);
}

onr_status onr_bundle_load(const char *path, onr_bundle **bundle)
{
    return load_bundle((file_source){.path = path}, bundle);
}

onr_status onr_bundle_load_memory(const void *bytes, size_t size, onr_bundle **bundle)
{
    return load_bundle((file_source){NULL, bytes, size}, bundle);
}

onr_status onr_bundle_read(const onr_bundle *bundle, const char *name, onr_tensor **tensor)
{
    onr_status status = check_source_and_result(name ? bundle : NULL, (void *)tensor);
    return status == ONR_OK ? bundle_read(bundle, name, tensor) : status;
}

static onr_status check_members(const onr_tensor *const *tensors, const char *const *names,
                                size_t count)
{
    table seen = {0};
    onr_status status = ONR_OK;
    for (size_t i = 0; status == ONR_OK && i < count; i++) {
        if (!tensors[i] || !names[i] || onr_type_is_container(tensors[i]->type)) {
            status = fail(ONR_ERROR_ARGUMENT, "item %zu has no name, or is no tensor", i);
        } else if (table_find_name(&seen, names[i])) {
            status = fail(ONR_ERROR_ARGUMENT, "two tensors are called \"%s\"", names[i]);
        } else {
            status = table_insert_named(&seen, (void *)&names[i]) ? tensor_require_host(tensors[i])
                                                                  : fail_memory();
        }
    }
    table_free(&seen);
    return status;
}

onr_status onr_bundle_save(const onr_tensor *const *tensors, const char *const *names, size_t count,
                           const char *path)
{
    if (!tensors || !names || !path || count == 0) {
        return fail(ONR_ERROR_ARGUMENT, "there are no tensors to save, or no names or path");
    }
    const bundle_format *format =
        path_has_extension(path, ".safetensors") ? &safetensors_format : &npz_format;
    onr_status status = check_members(tensors, names, count);
    return status == ONR_OK ? format->write(tensors, names, count, path)
                            : fail_within(status, "cannot write %s", path);
}
