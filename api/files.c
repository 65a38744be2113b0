/* Tensors, tables, text, images and sound, to and from files. */
#include <string.h>
#include <strings.h>

#include "base/error.h"
#include "base/tensor/tensor.h"
#include "formats/audio/audio.h"
#include "formats/csv/csv.h"
#include "formats/gzip.h"
#include "formats/image/image.h"
#include "formats/image/preprocessing.h"
#include "formats/tensor/bundle.h"
#include "formats/tensor/idx.h"
#include "formats/tensor/npy.h"
#include "formats/text_file.h"
#include "onnx/container_file.h"
#include "onnx/tensor_file.h"

/* ---- Where bytes come from ---- */

/* A path, or else bytes. */
typedef struct source {
    const char *path;
    const void *bytes;
    size_t size;
} source;

/* `result` is the address of a pointer of any type. */
static onr_status check_arguments(const void *given, void *result)
{
    if (result) {
        memset(result, 0, sizeof(void *));
    }
    return given && result ? ONR_OK : fail(ONR_ERROR_ARGUMENT, "a path or other argument is NULL");
}

static onr_status start_reading(source from, void *result, storage **file)
{
    onr_status status = check_arguments(from.path ? from.path : from.bytes, result);
    if (status == ONR_OK) {
        status =
            from.path ? storage_open(from.path, file) : storage_copy(from.bytes, from.size, file);
    }
    return status == ONR_OK ? gzip_unwrap(file) : status;
}

/* Closes the file, and names it if reading its contents failed. */
static onr_status finish_reading(onr_status status, const char *path, storage *file)
{
    if (status != ONR_OK && file && path) {
        error_prefix("%s", path);
    }
    storage_release(file);
    return status;
}

static bool has_extension(const char *path, const char *extension)
{
    const char *dot = strrchr(path, '.');
    return dot && strcasecmp(dot, extension) == 0;
}

/* ---- Tensors and containers ---- */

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

static onr_status load_tensor(source from, const char *name, onr_tensor **tensor)
{
    storage *file = NULL;
    onr_status status = start_reading(from, (void *)tensor, &file);
    status = status == ONR_OK ? read_tensor(file, name, tensor) : status;
    return finish_reading(status, from.path, file);
}

onr_status onr_tensor_load(const char *path, onr_tensor **tensor)
{
    return load_tensor((source){.path = path}, NULL, tensor);
}

onr_status onr_tensor_load_memory(const void *bytes, size_t size, onr_tensor **tensor)
{
    return load_tensor((source){NULL, bytes, size}, NULL, tensor);
}

onr_status onr_tensor_load_named(const char *path, const char *name, onr_tensor **tensor)
{
    onr_status status = check_arguments(name, (void *)tensor);
    return status == ONR_OK ? load_tensor((source){.path = path}, name, tensor) : status;
}

static onr_status load_container(source from, onr_type kind, onr_tensor **container)
{
    storage *file = NULL;
    onr_status status = start_reading(from, (void *)container, &file);
    if (status == ONR_OK) {
        status =
            onr_type_is_container(kind)
                ? onnx_container_read(file, kind, container)
                : fail(ONR_ERROR_ARGUMENT, "%s is not a kind of container", onr_type_name(kind));
    }
    return finish_reading(status, from.path, file);
}

onr_status onr_container_load(const char *path, onr_type kind, onr_tensor **container)
{
    return load_container((source){.path = path}, kind, container);
}

onr_status onr_container_load_memory(const void *bytes, size_t size, onr_type kind,
                                     onr_tensor **container)
{
    return load_container((source){NULL, bytes, size}, kind, container);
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
    if (has_extension(path, ".pb")) {
        return (is_container ? onnx_container_write : onnx_tensor_write)(tensor, name, path);
    }
    if (is_container) {
        return fail(ONR_ERROR_ARGUMENT, "cannot write %s: only a .pb file holds a %s", path,
                    onr_type_name(tensor->type));
    }
    return npy_write(tensor, path);
}

/* ---- Bundles ---- */

static onr_status load_bundle(source from, onr_bundle **bundle)
{
    storage *file = NULL;
    onr_status status = start_reading(from, (void *)bundle, &file);
    status = status == ONR_OK ? bundle_open(file, bundle) : status;
    return finish_reading(status, from.path, file);
}

onr_status onr_bundle_load(const char *path, onr_bundle **bundle)
{
    return load_bundle((source){.path = path}, bundle);
}

onr_status onr_bundle_load_memory(const void *bytes, size_t size, onr_bundle **bundle)
{
    return load_bundle((source){NULL, bytes, size}, bundle);
}

onr_status onr_bundle_read(const onr_bundle *bundle, const char *name, onr_tensor **tensor)
{
    onr_status status = check_arguments(name ? bundle : NULL, (void *)tensor);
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
        has_extension(path, ".safetensors") ? &safetensors_format : &npz_format;
    onr_status status = check_members(tensors, names, count);
    return status == ONR_OK ? format->write(tensors, names, count, path)
                            : fail_within(status, "cannot write %s", path);
}

/* ---- Text ---- */

static onr_status load_csv(source from, const char *dialect, onr_csv **csv)
{
    storage *file = NULL;
    onr_status status = start_reading(from, (void *)csv, &file);
    status = status == ONR_OK ? csv_open(file, dialect, csv) : status;
    return finish_reading(status, from.path, file);
}

onr_status onr_csv_load(const char *path, const char *dialect, onr_csv **csv)
{
    return load_csv((source){.path = path}, dialect, csv);
}

onr_status onr_csv_load_memory(const void *bytes, size_t size, const char *dialect, onr_csv **csv)
{
    return load_csv((source){NULL, bytes, size}, dialect, csv);
}

static onr_status load_text(source from, char **string)
{
    storage *file = NULL;
    onr_status status = start_reading(from, (void *)string, &file);
    status = status == ONR_OK ? text_file_decode(file, string) : status;
    return finish_reading(status, from.path, file);
}

onr_status onr_text_load(const char *path, char **string)
{
    return load_text((source){.path = path}, string);
}

onr_status onr_text_load_memory(const void *bytes, size_t size, char **string)
{
    return load_text((source){NULL, bytes, size}, string);
}

onr_status onr_text_save(const char *string, const char *path)
{
    return string && path ? file_write(path, &(file_part){string, strlen(string)}, 1)
                          : fail(ONR_ERROR_ARGUMENT, "the text to save, or its path, is NULL");
}

/* ---- Images ---- */

static onr_status load_image(source from, int channels, onr_tensor **image)
{
    storage *file = NULL;
    onr_status status = start_reading(from, (void *)image, &file);
    if (status == ONR_OK) {
        status = image_decode(file->bytes, file->size, channels, IMAGE_UPRIGHT, image);
    }
    return finish_reading(status, from.path, file);
}

onr_status onr_image_load(const char *path, int channels, onr_tensor **image)
{
    return load_image((source){.path = path}, channels, image);
}

onr_status onr_image_load_memory(const void *bytes, size_t size, int channels, onr_tensor **image)
{
    return load_image((source){NULL, bytes, size}, channels, image);
}

onr_status onr_image_resize(const onr_tensor *original, int64_t height, int64_t width,
                            onr_filter filter, onr_tensor **image)
{
    onr_status status = check_arguments(original, (void *)image);
    status = status == ONR_OK ? tensor_require_host(original) : status;
    return status == ONR_OK ? image_resize(original, height, width, filter, image) : status;
}

static onr_status check_image(const onr_tensor *image, const onr_picture_recipe *recipe)
{
    if (image->type != ONR_TYPE_UINT8 || image->rank != 3 || image->count == 0 ||
        image->count / image->shape[2] > IMAGE_MAX_PIXELS || image->shape[2] != recipe->channels) {
        return fail(ONR_ERROR_ARGUMENT,
                    "the image must be uint8 [height, width, %d], with 1 to 2^28 pixels",
                    recipe->channels);
    }
    return tensor_require_host(image);
}

onr_status onr_image_prepare(const onr_tensor *image, const onr_picture_recipe *recipe,
                             int64_t height, int64_t width, onr_type type, onr_tensor **batch)
{
    onr_status status = check_arguments(recipe ? image : NULL, (void *)batch);
    status = status == ONR_OK ? image_recipe_check(recipe) : status;
    status = status == ONR_OK ? check_image(image, recipe) : status;
    if (status != ONR_OK) {
        return status;
    }
    image_geometry geometry;
    status = image_find_geometry(recipe, (image_size){image->shape[0], image->shape[1]},
                                 (image_size){height, width}, &geometry);
    status =
        status == ONR_OK ? image_recycle_batch(recipe, 1, geometry.result, type, batch) : status;
    status = status == ONR_OK ? image_prepare(image, recipe, &geometry, *batch, 0) : status;
    if (status != ONR_OK) {
        onr_tensor_release(*batch);
        *batch = NULL;
    }
    return status;
}

/* ---- Sound ---- */

static onr_status check_audio(const onr_tensor *sound, int64_t rate)
{
    if (!sound || sound->type != ONR_TYPE_FLOAT32 || sound->rank != 2 || sound->shape[0] == 0) {
        return fail(ONR_ERROR_ARGUMENT, "sound must be float32 [channels, frames]");
    }
    return rate > 0 && rate <= UINT32_MAX
               ? tensor_require_host(sound)
               : fail(ONR_ERROR_ARGUMENT, "a sample rate must be from 1 to 2^32 - 1");
}

static onr_status load_audio(source from, onr_tensor **sound, int64_t *rate)
{
    storage *file = NULL;
    onr_status status = start_reading(rate ? from : (source){0}, (void *)sound, &file);
    status = status == ONR_OK ? audio_decode(file, sound, rate) : status;
    return finish_reading(status, from.path, file);
}

onr_status onr_audio_load(const char *path, onr_tensor **sound, int64_t *rate)
{
    return load_audio((source){.path = path}, sound, rate);
}

onr_status onr_audio_load_memory(const void *bytes, size_t size, onr_tensor **sound, int64_t *rate)
{
    return load_audio((source){NULL, bytes, size}, sound, rate);
}

onr_status onr_audio_resample(const onr_tensor *original, int64_t rate, int64_t new_rate,
                              onr_tensor **sound)
{
    onr_status status = check_arguments(original, (void *)sound);
    status = status == ONR_OK ? check_audio(original, rate) : status;
    status = status == ONR_OK ? check_audio(original, new_rate) : status;
    if (status != ONR_OK) {
        return status;
    }
    return rate == new_rate ? tensor_copy_to(NULL, original, sound)
                            : audio_resample(original, rate, new_rate, sound);
}

onr_status onr_audio_save(const onr_tensor *sound, int64_t rate, const char *path)
{
    onr_status status =
        path ? check_audio(sound, rate) : fail(ONR_ERROR_ARGUMENT, "the path is NULL");
    return status == ONR_OK ? audio_save(sound, rate, path) : status;
}
