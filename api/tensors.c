/* Tensors on devices, and tensors and containers in files. The tensor handle itself is in
 * base/tensor/, since every floor uses it. */
#include "api/arguments.h"
#include "api/file_source.h"
#include "engine/devices.h"
#include "formats/tensor/bundle.h"
#include "formats/tensor/idx.h"
#include "formats/tensor/npy.h"
#include "onnx/container_file.h"
#include "onnx/tensor_file.h"

onr_status onr_tensor_borrow_on(const char *where, onr_type type, int rank, const int64_t *sizes,
                                const void *data, onr_tensor **tensor)
{
    if (tensor) {
        *tensor = NULL;
    }
    return where && tensor ? device_borrow_tensor(where, type, rank, sizes, data, tensor)
                           : fail_for_null_argument();
}

onr_status onr_tensor_borrow_mutable(const char *where, onr_type type, int rank,
                                     const int64_t *sizes, void *data, onr_tensor **tensor)
{
    if (tensor) {
        *tensor = NULL;
    }
    return where && tensor ? device_borrow_mutable(where, type, rank, sizes, data, tensor)
                           : fail_for_null_argument();
}

onr_status onr_tensor_copy_to(const onr_tensor *source, const char *where, onr_tensor **tensor)
{
    if (tensor) {
        *tensor = NULL;
    }
    return source && where && tensor ? device_copy_tensor(source, where, tensor)
                                     : fail_for_null_argument();
}

/* ---- Files ---- */

static onr_status read_tensor(storage *file, const char *name, onr_tensor **tensor)
{
    if (name || bundle_matches(file)) {
        return bundle_read_once(file, name, tensor);
    }
    if (npy_matches(file)) {
        return npy_read(file, tensor);
    }
    return idx_matches(file) ? idx_read(file, tensor) : onnx_tensor_read(file, tensor);
}

static onr_status load_tensor(file_source from, const char *name, onr_tensor **tensor)
{
    storage *file = NULL;
    onr_status status = file_source_open(from, (void *)tensor, &file);
    status = status == ONR_OK ? read_tensor(file, name, tensor) : status;
    return file_source_close(status, from.path, file);
}

onr_status onr_tensor_load(const char *path, onr_tensor **tensor)
{
    return load_tensor((file_source){.path = path}, NULL, tensor);
}

onr_status onr_tensor_load_memory(const void *bytes, size_t size, onr_tensor **tensor)
{
    return load_tensor((file_source){NULL, bytes, size}, NULL, tensor);
}

onr_status onr_tensor_load_named(const char *path, const char *name, onr_tensor **tensor)
{
    onr_status status = check_source_and_result(name, (void *)tensor);
    return status == ONR_OK ? load_tensor((file_source){.path = path}, name, tensor) : status;
}

static onr_status load_container(file_source from, onr_type kind, onr_tensor **container)
{
    storage *file = NULL;
    onr_status status = file_source_open(from, (void *)container, &file);
    if (status == ONR_OK) {
        status =
            onr_type_is_container(kind)
                ? onnx_container_read(file, kind, container)
                : fail(ONR_ERROR_ARGUMENT, "%s is not a kind of container", onr_type_name(kind));
    }
    return file_source_close(status, from.path, file);
}

onr_status onr_container_load(const char *path, onr_type kind, onr_tensor **container)
{
    return load_container((file_source){.path = path}, kind, container);
}

onr_status onr_container_load_memory(const void *bytes, size_t size, onr_type kind,
                                     onr_tensor **container)
{
    return load_container((file_source){NULL, bytes, size}, kind, container);
}

onr_status onr_tensor_save(const onr_tensor *tensor, const char *name, const char *path)
{
    if (!tensor || !path) {
        return fail(ONR_ERROR_ARGUMENT, "the tensor to save, or its path, is NULL");
    }
    onr_status status = tensor_require_host(tensor);
    if (status != ONR_OK) {
        return status;
    }
    const bool is_container = onr_type_is_container(tensor->type);
    if (path_has_extension(path, ".pb")) {
        return (is_container ? onnx_container_write : onnx_tensor_write)(tensor, name, path);
    }
    if (is_container) {
        return fail(ONR_ERROR_ARGUMENT, "cannot write %s: only a .pb file holds a %s", path,
                    onr_type_name(tensor->type));
    }
    return npy_write(tensor, path);
}
