#include "cli/input/files/images.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "cli/folders.h"
#include "cli/input/files/standard_input.h"
#include "cli/input/preprocessing.h"
#include "cli/input/reshaping.h"
#include "cli/messages.h"
#include "cli/output/display.h"

bool is_image(const char *path)
{
    /* The library says which of these it can't read. */
    static const char *const extensions[] = {".png",  ".jpg",  ".jpeg", ".gif", ".bmp", ".tif",
                                             ".tiff", ".webp", ".pbm",  ".pgm", ".ppm", ".pnm",
                                             ".jp2",  ".j2k",  ".heic", ".avif"};
    return has_any_extension(path, extensions, COUNT_OF(extensions)) ||
           file_has_bytes(path, 0, "\x89PNG") || file_has_bytes(path, 0, "\xff\xd8\xff") ||
           standard_input_kind(path) == CONTENT_IMAGE;
}

bool has_image_flags(const image_settings *flags)
{
    return flags->preset || flags->filter || flags->resize.width || flags->crop.width ||
           flags->mean.count || flags->deviation.count || flags->crops_at_random ||
           flags->flips_at_random;
}

/* ---- The input's layout ---- */

typedef struct layout {
    /* A letter an axis: batch N, channels C, height H, width W, or P for all of a square's pixels.
     */
    const char *axes;
    int channels;
    extent size; /* A side is 0 where the model leaves it open. */
} layout;

static bool is_channel_count(int64_t size)
{
    return size == 1 || size == 3 || size == 4;
}

static const char *choose_axes(const onr_port *port, const dimension_list *known)
{
    int rank = onr_port_rank(port);
    if (rank < 2 || rank > 4) {
        return rank < 0 ? "NCHW" : NULL;
    }
    int64_t first = dimensions_find(known, port, rank == 4 ? 1 : 0);
    int64_t last = dimensions_find(known, port, rank - 1);
    if (rank == 2) {
        return first <= 1 && last > 0 ? "NP" : "HW";
    }
    bool ends_in_channels = last < 0
                                ? strcasestr(onr_port_size_name(port, rank - 1), "chan") != NULL
                                : is_channel_count(last);
    if (ends_in_channels && !is_channel_count(first)) {
        return rank == 4 ? "NHWC" : "HWC";
    }
    if (rank == 4) {
        return "NCHW";
    }
    return first < 0 && !strcasestr(onr_port_size_name(port, 0), "chan") ? "NHW" : "CHW";
}

bool takes_image_batches(const onr_port *port, const dimension_list *known)
{
    const char *axes = choose_axes(port, known);
    return axes && axes[0] == 'N';
}

/* False if no image has that size on that axis. */
static bool apply_size(layout *wanted, char axis, int64_t size)
{
    switch (axis) {
    case 'C':
        wanted->channels = is_channel_count(size) ? (int)size : 3;
        return size < 0 || is_channel_count(size);
    case 'H':
        wanted->size.height = size < 0 ? 0 : size;
        return size != 0 && size <= INT32_MAX;
    case 'W':
        wanted->size.width = size < 0 ? 0 : size;
        return size != 0 && size <= INT32_MAX;
    case 'P':
        wanted->size.width = wanted->size.height = (int64_t)sqrt((double)size);
        return size <= INT32_MAX && wanted->size.width * wanted->size.height == size;
    default:
        return true;
    }
}

static bool find_layout(const onr_port *port, const dimension_list *known,
                        const onr_picture_recipe *stored, layout *wanted)
{
    *wanted = (layout){.axes = choose_axes(port, known), .channels = 1};
    if (stored && wanted->axes && strlen(wanted->axes) == 4) {
        wanted->axes = stored->is_channels_last ? "NHWC" : "NCHW";
    }
    onr_type type = onr_port_type(port);
    bool is_suited = wanted->axes && type != ONR_TYPE_BOOL && type != ONR_TYPE_INT8;
    for (int axis = 0; is_suited && wanted->axes[axis]; axis++) {
        int64_t size = onr_port_rank(port) < 0 ? -1 : dimensions_find(known, port, axis);
        size = size < 0 && stored && wanted->axes[axis] == 'C' ? stored->channels : size;
        is_suited = apply_size(wanted, wanted->axes[axis], size);
    }
    return is_suited || refuse("input \"%s\" is %s, which an image cannot fill",
                               onr_port_name(port), port_text(port));
}

/* ---- The steps: the flags, then the preset, then what training did ---- */

static extent complete(extent partial, extent fallback)
{
    return (extent){.width = partial.width ? partial.width : fallback.width,
                    .height = partial.height ? partial.height : fallback.height};
}

static bool are_same_size(extent a, extent b)
{
    return a.width == b.width && a.height == b.height;
}

/* Flags override the preset one by one. */
static void apply_imagenet(image_settings *steps, extent wanted, bool is_floating)
{
    steps->crop = complete(steps->crop, complete(wanted, (extent){.width = 224, .height = 224}));
    if (!steps->resize.width) {
        int64_t side =
            steps->crop.width > steps->crop.height ? steps->crop.width : steps->crop.height;
        steps->resize = (extent){side * 256 / 224, side * 256 / 224, true};
    }
    if (is_floating && !steps->mean.count) {
        steps->mean = (channel_values){{0.485, 0.456, 0.406}, 3};
    }
    if (is_floating && !steps->deviation.count) {
        steps->deviation = (channel_values){{0.229, 0.224, 0.225}, 3};
    }
}

static channel_values list_channels(const double *values, int count)
{
    channel_values list = {.count = count};
    memcpy(list.values, values, sizeof list.values);
    return list;
}

/* Steps that did nothing are left out, so that they do not get in the way of a flag. */
static void apply_stored(image_settings *steps, const onr_picture_recipe *stored, extent wanted,
                         bool is_floating)
{
    const extent crop = {.width = stored->width, .height = stored->height};
    const extent resize = stored->short_side
                              ? (extent){stored->short_side, stored->short_side, true}
                              : (extent){stored->resized_width, stored->resized_height, false};
    const bool crops = resize.is_one_number || !are_same_size(crop, resize);
    if (!steps->resize.width && !steps->resize.height &&
        (crops || !are_same_size(resize, wanted))) {
        steps->resize = resize;
    }
    steps->crop = crops ? complete(steps->crop, crop) : steps->crop;
    if (!steps->filter && stored->filter == ONR_FILTER_BICUBIC) {
        steps->filter = "bicubic";
    }
    if (is_floating && !steps->mean.count) {
        steps->mean = list_channels(stored->mean, stored->channels);
    }
    if (is_floating && !steps->deviation.count) {
        steps->deviation = list_channels(stored->deviation, stored->channels);
    }
}

/* Gives the list a value for each channel. */
static bool spread(channel_values *list, const char *flag, int channels, double fallback)
{
    if (list->count > 1 && list->count != channels) {
        return refuse("%s has %d values, but the input has %s", flag, list->count,
                      count_text(channels, "channel"));
    }
    for (int channel = list->count; channel < channels; channel++) {
        list->values[channel] = list->count ? list->values[0] : fallback;
    }
    return true;
}

static bool settle_values(image_settings *steps, onr_type type, int channels)
{
    if (!onr_type_is_floating(type) && (steps->mean.count || steps->deviation.count)) {
        return refuse("--mean and --std need a floating-point input, and this one is %s",
                      onr_type_name(type));
    }
    for (int channel = 0; channel < steps->deviation.count; channel++) {
        if (steps->deviation.values[channel] == 0) {
            return refuse("--std cannot be 0");
        }
    }
    return spread(&steps->mean, steps->preset ? "the mean of --preset" : "--mean", channels, 0) &&
           spread(&steps->deviation, steps->preset ? "the std of --preset" : "--std", channels, 1);
}

static onr_type element_type(const onr_port *port)
{
    return onr_port_type(port) == ONR_TYPE_UNDEFINED ? ONR_TYPE_FLOAT32 : onr_port_type(port);
}

/* What 255 becomes before the mean and std. --mean and --std assume 0..1, whatever is stored. */
static bool choose_full_scale(const slot *input, const image_settings *steps, double *full_scale)
{
    const input_preprocessing *prepared = input->prepared;
    double scale = onr_type_is_floating(element_type(input->port)) ? prepared->scale : 1;
    if (scale == 0 && !steps->mean.count && !steps->deviation.count &&
        !preprocessing_scale_of_pixels(prepared, &scale)) {
        return false;
    }
    *full_scale = scale == 0 ? 1 : scale * UINT8_MAX;
    return true;
}

static onr_picture_recipe write_recipe(const image_settings *steps, const layout *wanted,
                                       double full_scale)
{
    /* Scaling the short side keeps the proportions, and stretching afterwards would undo that. */
    const bool crops_to_fit =
        steps->resize.is_one_number || (steps->resize.width && steps->crops_at_random);
    const extent crop = steps->crop.width || !crops_to_fit ? steps->crop : wanted->size;
    const bool is_bicubic = steps->filter && strcmp(steps->filter, "bicubic") == 0;
    onr_picture_recipe recipe = {
        .channels = wanted->channels,
        .is_channels_last = strstr(wanted->axes, "WC") != NULL,
        .height = crop.height,
        .width = crop.width,
        .short_side = steps->resize.is_one_number ? steps->resize.width : 0,
        .resized_height = steps->resize.height,
        .resized_width = steps->resize.width,
        .filter = is_bicubic ? ONR_FILTER_BICUBIC : ONR_FILTER_BILINEAR,
        .crops_at_random = steps->crops_at_random,
        .flips_at_random = steps->flips_at_random,
    };
    for (int channel = 0; channel < wanted->channels; channel++) {
        recipe.mean[channel] = steps->mean.values[channel] / full_scale;
        recipe.deviation[channel] = steps->deviation.values[channel] / full_scale;
    }
    return recipe;
}

static bool make_recipe(const slot *input, const image_settings *flags, const dimension_list *known,
                        layout *wanted, onr_picture_recipe *recipe)
{
    const onr_picture_recipe *stored = input->prepared->stored.image;
    const onr_type type = element_type(input->port);
    if (!find_layout(input->port, known, stored, wanted)) {
        return false;
    }
    image_settings steps = *flags;
    if (steps.preset) {
        apply_imagenet(&steps, wanted->size, onr_type_is_floating(type));
    }
    if (stored) {
        apply_stored(&steps, stored, wanted->size, onr_type_is_floating(type));
    }
    double full_scale = 1;
    if (!choose_full_scale(input, &steps, &full_scale) ||
        !settle_values(&steps, type, wanted->channels)) {
        return false;
    }
    *recipe = write_recipe(&steps, wanted, full_scale);
    return true;
}

/* ---- For a run ---- */

static sizes shape_in_layout(const layout *wanted, const onr_picture_recipe *recipe,
                             const onr_tensor *batch)
{
    const char *axes = recipe->is_channels_last ? "NHWC" : "NCHW";
    sizes shape = {.rank = (int)strlen(wanted->axes)};
    for (int axis = 0; axis < shape.rank; axis++) {
        const char *own = strchr(axes, wanted->axes[axis]);
        shape.of[axis] = own ? onr_tensor_shape(batch)[own - axes] : onr_tensor_count(batch);
    }
    return shape;
}

static bool prepare_image(const onr_tensor *image, const layout *wanted,
                          const onr_picture_recipe *recipe, slot *input)
{
    onr_tensor *batch = NULL;
    if (!succeeded(onr_image_prepare(image, recipe, wanted->size.height, wanted->size.width,
                                     element_type(input->port), &batch))) {
        return strstr(failure_message(), "cannot crop") &&
               refuse("%s; set a larger --resize", failure_message());
    }
    const sizes shape = shape_in_layout(wanted, recipe, batch);
    const bool is_made = reshaped_copy(batch, 0, &shape, &input->tensor);
    onr_tensor_release(batch);
    return is_made;
}

bool image_input_read(slot *input, const image_settings *flags, const dimension_list *known)
{
    layout wanted;
    onr_picture_recipe recipe;
    if (!make_recipe(input, flags, known, &wanted, &recipe)) {
        return refuse_within(input->path);
    }
    onr_tensor *image = NULL;
    if (!succeeded(onr_image_load(input->path, wanted.channels, &image))) {
        return false;
    }
    const bool is_made = prepare_image(image, &wanted, &recipe, input);
    onr_tensor_release(image);
    return is_made || refuse_within(input->path);
}

/* ---- For training ---- */

bool image_make_recipe(const slot *input, const image_settings *flags, onr_picture_recipe *recipe)
{
    layout wanted;
    if (!make_recipe(input, flags, &(dimension_list){0}, &wanted, recipe)) {
        return false;
    }
    const bool has_steps = recipe->height || recipe->resized_height || recipe->resized_width;
    if (!has_steps) {
        recipe->resized_height = wanted.size.height;
        recipe->resized_width = wanted.size.width;
    }
    /* The images of a batch must end at one size. */
    recipe->height = recipe->height ? recipe->height : recipe->resized_height;
    recipe->width = recipe->width ? recipe->width : recipe->resized_width;
    if (!recipe->height || !recipe->width) {
        return refuse(
            "the model takes images of any size, so choose one with --resize or --preset");
    }
    return has_steps || !recipe->crops_at_random ||
           refuse("--random-crop needs --preset, --resize or --crop, to leave a margin");
}
