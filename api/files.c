/* Tensors and pictures, to and from files. */
#include <string.h>

#include "base/error.h"
#include "base/tensor.h"
#include "formats/gzip.h"
#include "formats/idx.h"
#include "formats/image.h"
#include "formats/npy.h"
#include "formats/npz.h"
#include "onnx/container_file.h"
#include "onnx/tensor_file.h"

static onr_status check_arguments(const void *source, onr_tensor **result)
{
    if (result) {
        *result = NULL;
    }
    return source && result ? ONR_OK
                            : fail(ONR_ERROR_ARGUMENT, "a path, name or tensor argument is NULL");
}

static onr_status read_tensor(storage *bytes, const char *array_name, onr_tensor **tensor)
{
    if (npz_matches(bytes)) {
        return npz_read(bytes, array_name, tensor);
    }
    if (array_name) {
        return fail(ONR_ERROR_FORMAT, "the file is not a .npz archive, so it has no array \"%s\"",
                    array_name);
    }
    if (npy_matches(bytes)) {
        return npy_read(bytes, tensor);
    }
    return idx_matches(bytes) ? idx_read(bytes, tensor) : onnx_tensor_read(bytes, tensor);
}

/* Closes the file, and names it if reading its contents failed. */
static onr_status finish_reading(onr_status status, const char *path, storage *bytes)
{
    if (status != ONR_OK && bytes) {
        error_prefix("%s", path);
    }
    storage_release(bytes);
    return status;
}

static onr_status open_unwrapped(const char *path, onr_tensor **result, storage **bytes)
{
    onr_status status = check_arguments(path, result);
    status = status == ONR_OK ? storage_open(path, bytes) : status;
    return status == ONR_OK ? gzip_unwrap(bytes) : status;
}

static onr_status load_tensor(const char *path, const char *array_name, onr_tensor **tensor)
{
    storage *bytes = NULL;
    onr_status status = open_unwrapped(path, tensor, &bytes);
    if (status == ONR_OK) {
        status = read_tensor(bytes, array_name, tensor);
    }
    return finish_reading(status, path, bytes);
}

onr_status onr_container_load(const char *path, onr_type kind, onr_tensor **container)
{
    storage *bytes = NULL;
    onr_status status = open_unwrapped(path, container, &bytes);
    if (status == ONR_OK) {
        status =
            onr_type_is_container(kind)
                ? onnx_container_read(bytes, kind, container)
                : fail(ONR_ERROR_ARGUMENT, "%s is not a kind of container", onr_type_name(kind));
    }
    return finish_reading(status, path, bytes);
}

onr_status onr_tensor_load(const char *path, onr_tensor **tensor)
{
    return load_tensor(path, NULL, tensor);
}

onr_status onr_tensor_load_named(const char *path, const char *name, onr_tensor **tensor)
{
    onr_status status = check_arguments(name, tensor);
    return status == ONR_OK ? load_tensor(path, name, tensor) : status;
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
    const char *extension = strrchr(path, '.');
    const bool is_container = onr_type_is_container(tensor->type);
    if (extension && strcmp(extension, ".pb") == 0) {
        return (is_container ? onnx_container_write : onnx_tensor_write)(tensor, name, path);
    }
    if (is_container) {
        return fail(ONR_ERROR_ARGUMENT, "cannot write %s: only a .pb file holds a %s", path,
                    onr_type_name(tensor->type));
    }
    return npy_write(tensor, path);
}

onr_status onr_image_load(const char *path, int channels, onr_tensor **image)
{
    storage *bytes = NULL;
    onr_status status = check_arguments(path, image);
    if (status == ONR_OK) {
        status = storage_open(path, &bytes);
    }
    if (status == ONR_OK) {
        status = image_decode(bytes->bytes, bytes->size, channels, IMAGE_UPRIGHT, image);
    }
    return finish_reading(status, path, bytes);
}

onr_status onr_image_resize(const onr_tensor *source, int64_t height, int64_t width,
                            onr_filter filter, onr_tensor **image)
{
    onr_status status = check_arguments(source, image);
    status = status == ONR_OK ? tensor_require_host(source) : status;
    return status == ONR_OK ? image_resize(source, height, width, filter, image) : status;
}
