#include "formats/image/preprocessing.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/arithmetic.h"
#include "base/error.h"
#include "base/tensor/types.h"
#include "formats/image/codecs.h"

enum {
    LEVELS = UINT8_MAX + 1
};

static onr_status check_sides(const int64_t *sides, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (sides[i] < 0 || sides[i] > INT32_MAX) {
            return fail(ONR_ERROR_ARGUMENT, "an image cannot have a side of %" PRId64, sides[i]);
        }
    }
    return ONR_OK;
}

onr_status image_recipe_check(const onr_picture_recipe *recipe)
{
    if (recipe->channels != 1 && recipe->channels != 3 && recipe->channels != 4) {
        return fail(ONR_ERROR_ARGUMENT, "an image has 1, 3 or 4 channels, not %d",
                    recipe->channels);
    }
    if ((unsigned)recipe->filter > ONR_FILTER_BICUBIC) {
        return fail(ONR_ERROR_ARGUMENT, "there is no filter %d", (int)recipe->filter);
    }
    for (int channel = 0; channel < recipe->channels; channel++) {
        if (!isnormal(recipe->deviation[channel]) || !isfinite(recipe->mean[channel])) {
            return fail(ONR_ERROR_ARGUMENT,
                        "a mean and a deviation must be finite, and a deviation not 0");
        }
    }
    const int64_t sides[] = {recipe->height, recipe->width, recipe->resized_height,
                             recipe->resized_width, recipe->short_side};
    return check_sides(sides, COUNT_OF(sides));
}

/* ---- Geometry ---- */

static image_size complete(image_size partial, image_size fallback)
{
    return (image_size){partial.height ? partial.height : fallback.height,
                        partial.width ? partial.width : fallback.width};
}

onr_status image_find_geometry(const onr_picture_recipe *recipe, image_size source,
                               image_size wanted, image_geometry *geometry)
{
    image_size resized =
        complete((image_size){recipe->resized_height, recipe->resized_width}, source);
    if (recipe->short_side) {
        const int64_t shorter = smaller(source.height, source.width);
        resized = (image_size){recipe->short_side * source.height / shorter,
                               recipe->short_side * source.width / shorter};
    }
    const image_size cropped = complete((image_size){recipe->height, recipe->width}, resized);
    /* Halves round to even, as in torchvision. */
    *geometry = (image_geometry){.source = source,
                                 .resized = resized,
                                 .cropped = cropped,
                                 .result = complete(wanted, cropped),
                                 .top = llrint((double)(resized.height - cropped.height) / 2),
                                 .left = llrint((double)(resized.width - cropped.width) / 2)};
    if (resized.height < cropped.height || resized.width < cropped.width) {
        return fail(ONR_ERROR_INPUT,
                    "cannot crop %" PRId64 "x%" PRId64 " from %" PRId64 "x%" PRId64 " pixels",
                    cropped.width, cropped.height, resized.width, resized.height);
    }
    return check_sides((int64_t[]){wanted.height, wanted.width}, 2);
}

/* ---- Pixels ---- */

static onr_status resize(onr_tensor **image, image_size size, onr_filter filter)
{
    if (image_sizes_match(size, (image_size){(*image)->shape[0], (*image)->shape[1]})) {
        return ONR_OK;
    }
    onr_tensor *resized = NULL;
    const onr_status status = image_resize(*image, size.height, size.width, filter, &resized);
    onr_tensor_release(*image);
    *image = resized;
    return status;
}

static onr_status crop(onr_tensor **image, const image_geometry *geometry)
{
    if (image_sizes_match(geometry->cropped, geometry->resized)) {
        return ONR_OK;
    }
    const int64_t channels = (*image)->shape[2];
    const image_size size = geometry->cropped;
    onr_tensor *cropped = NULL;
    const onr_status status = image_allocate(size.height, size.width, channels, &cropped);
    for (int64_t y = 0; status == ONR_OK && y < size.height; y++) {
        const int64_t start = (geometry->top + y) * geometry->resized.width + geometry->left;
        memcpy((uint8_t *)cropped->data + y * size.width * channels,
               (const uint8_t *)(*image)->data + start * channels, (size_t)(size.width * channels));
    }
    onr_tensor_release(*image);
    *image = cropped;
    return status;
}

/* What each byte of a channel becomes, as elements of the type. */
static void tabulate_levels(const onr_picture_recipe *recipe, int channel, onr_type type,
                            void *levels)
{
    double reals[LEVELS];
    for (int level = 0; level < LEVELS; level++) {
        const double real = (level / 255.0 - recipe->mean[channel]) / recipe->deviation[channel];
        reals[level] = onr_type_is_floating(type) ? real : round(real);
    }
    store_doubles(type, levels, 1, LEVELS, reals);
}

/* Steps count elements. It is inlined so that a constant size makes each copy one move. */
static inline void look_up_line(const uint8_t *pixels, int64_t pixel_step, int64_t count,
                                const char *levels, size_t size, char *target, int64_t target_step)
{
    for (int64_t x = 0; x < count; x++) {
        memcpy(target + (size_t)(x * target_step) * size, levels + pixels[x * pixel_step] * size,
               size);
    }
}

static void normalise(const onr_tensor *image, const onr_picture_recipe *recipe, bool is_mirrored,
                      onr_type type, char *target)
{
    const int64_t height = image->shape[0];
    const int64_t width = image->shape[1];
    const int channels = recipe->channels;
    const size_t size = onr_type_size(type);
    const int64_t step = recipe->is_channels_last ? channels : 1;
    const int64_t pixel_step = is_mirrored ? -channels : channels;
    for (int channel = 0; channel < channels; channel++) {
        char levels[LEVELS * sizeof(double)];
        tabulate_levels(recipe, channel, type, levels);
        const int64_t first = recipe->is_channels_last ? channel : channel * height * width;
        for (int64_t y = 0; y < height; y++) {
            const uint8_t *pixels = (const uint8_t *)image->data +
                                    (y * width + (is_mirrored ? width - 1 : 0)) * channels +
                                    channel;
            char *line = target + (size_t)(first + y * width * step) * size;
            if (size == sizeof(float)) {
                look_up_line(pixels, pixel_step, width, levels, sizeof(float), line, step);
            } else {
                look_up_line(pixels, pixel_step, width, levels, size, line, step);
            }
        }
    }
}

onr_status image_recycle_batch(const onr_picture_recipe *recipe, int64_t rows, image_size size,
                               onr_type type, onr_tensor **batch)
{
    if (!type_is_convertible(type) || type == ONR_TYPE_STRING) {
        return fail(ONR_ERROR_INPUT, "an image cannot become %s", onr_type_name(type));
    }
    const int64_t planar[] = {rows, recipe->channels, size.height, size.width};
    const int64_t interleaved[] = {rows, size.height, size.width, recipe->channels};
    return tensor_recycle(type, 4, recipe->is_channels_last ? interleaved : planar, batch);
}

onr_status image_prepare(const onr_tensor *image, const onr_picture_recipe *recipe,
                         const image_geometry *geometry, onr_tensor *batch, int64_t row)
{
    onr_tensor *pixels = onr_tensor_retain(image);
    onr_status status = resize(&pixels, geometry->resized, recipe->filter);
    status = status == ONR_OK ? crop(&pixels, geometry) : status;
    status = status == ONR_OK ? resize(&pixels, geometry->result, recipe->filter) : status;
    if (status == ONR_OK) {
        normalise(pixels, recipe, geometry->is_mirrored, batch->type,
                  (char *)batch->data + (size_t)(row * pixels->count) * onr_type_size(batch->type));
    }
    onr_tensor_release(pixels);
    return status;
}
