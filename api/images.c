/* Loading, resizing and preprocessing images. */
#include "api/arguments.h"
#include "api/file_source.h"
#include "base/error.h"
#include "base/tensor/tensor.h"
#include "formats/image/image.h"
#include "formats/image/preprocessing.h"

static onr_status load_image(file_source from, int channels, onr_tensor **image)
{
    storage *file = NULL;
    onr_status status = file_source_open(from, (void *)image, &file);
    if (status == ONR_OK) {
        status = image_decode(file->bytes, file->size, channels, IMAGE_UPRIGHT, image);
    }
    return file_source_close(status, from.path, file);
}

onr_status onr_image_load(const char *path, int channels, onr_tensor **image)
{
    return load_image((file_source){.path = path}, channels, image);
}

onr_status onr_image_load_memory(const void *bytes, size_t size, int channels, onr_tensor **image)
{
    return load_image((file_source){NULL, bytes, size}, channels, image);
}

onr_status onr_mask_load(const char *path, onr_tensor **mask)
{
    storage *file = NULL;
    onr_status status = file_source_open((file_source){.path = path}, (void *)mask, &file);
    status = status == ONR_OK ? mask_decode(file->bytes, file->size, mask) : status;
    return file_source_close(status, path, file);
}

onr_status onr_image_resize(const onr_tensor *original, int64_t height, int64_t width,
                            onr_filter filter, onr_tensor **image)
{
    onr_status status = check_source_and_result(original, (void *)image);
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
    onr_status status = check_source_and_result(image, (void *)batch);
    if (!recipe) {
        return fail_for_null_argument();
    }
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
