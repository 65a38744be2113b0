#include "cli/pictures.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "cli/display.h"
#include "cli/folders.h"
#include "cli/messages.h"

bool is_picture(const char *path)
{
    /* The library says which of these it can't read. */
    static const char *const extensions[] = {".png",  ".jpg",  ".jpeg", ".gif", ".bmp", ".tif",
                                             ".tiff", ".webp", ".pbm",  ".pgm", ".ppm", ".pnm",
                                             ".jp2",  ".j2k",  ".heic", ".avif"};
    return has_any_extension(path, extensions, COUNT_OF(extensions)) ||
           file_has_bytes(path, 0, "\x89PNG") || file_has_bytes(path, 0, "\xff\xd8\xff");
}

bool has_picture_flags(const picture_settings *flags)
{
    return flags->preset || flags->filter || flags->resize.width || flags->crop.width ||
           flags->mean.count || flags->deviation.count || flags->crops_at_random ||
           flags->flips_at_random;
}

/* ---- What the input wants ---- */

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

bool takes_picture_batches(const onr_port *port, const dimension_list *known)
{
    const char *axes = choose_axes(port, known);
    return axes && axes[0] == 'N';
}

/* False if no picture has that size on that axis. */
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

static bool find_layout(const onr_port *port, const dimension_list *known, layout *wanted)
{
    *wanted = (layout){.axes = choose_axes(port, known), .channels = 1};
    onr_type type = onr_port_type(port);
    bool is_suited = wanted->axes && type != ONR_TYPE_BOOL && type != ONR_TYPE_INT8;
    for (int axis = 0; is_suited && wanted->axes[axis]; axis++) {
        int64_t size = onr_port_rank(port) < 0 ? -1 : dimensions_find(known, port, axis);
        is_suited = apply_size(wanted, wanted->axes[axis], size);
    }
    return is_suited || refuse("input \"%s\" is %s, which a picture cannot fill",
                               onr_port_name(port), port_text(port));
}

/* ---- Resizing and cropping ---- */

static extent size_of(const onr_tensor *image)
{
    return (extent){.height = onr_tensor_shape(image)[0], .width = onr_tensor_shape(image)[1]};
}

static extent complete(extent partial, extent fallback)
{
    return (extent){.width = partial.width ? partial.width : fallback.width,
                    .height = partial.height ? partial.height : fallback.height};
}

static onr_filter filter_called(const char *name)
{
    return name && strcmp(name, "bicubic") == 0 ? ONR_FILTER_BICUBIC : ONR_FILTER_BILINEAR;
}

static bool resize(onr_tensor **image, extent size, const char *filter_name)
{
    extent old = size_of(*image);
    if (size.is_one_number && old.width < old.height) {
        size.height = size.width * old.height / old.width;
    } else if (size.is_one_number) {
        size.width = size.height * old.width / old.height;
    }
    if (size.width == old.width && size.height == old.height) {
        return true;
    }
    onr_tensor *resized = NULL;
    if (!succeeded(onr_image_resize(*image, size.height, size.width, filter_called(filter_name),
                                    &resized))) {
        return false;
    }
    onr_tensor_release(*image);
    *image = resized;
    return true;
}

static bool crop(onr_tensor **image, extent size)
{
    extent old = size_of(*image);
    if (size.width > old.width || size.height > old.height) {
        return refuse("cannot crop %" PRId64 "x%" PRId64 " from %" PRId64 "x%" PRId64
                      " pixels; set a larger --resize",
                      size.width, size.height, old.width, old.height);
    }
    int64_t channels = onr_tensor_shape(*image)[2];
    int64_t shape[] = {size.height, size.width, channels};
    onr_tensor *cropped = NULL;
    if (!succeeded(onr_tensor_create(ONR_TYPE_UINT8, 3, shape, &cropped))) {
        return false;
    }
    /* Halves round to even, as in torchvision. */
    int64_t top = llrint((double)(old.height - size.height) / 2);
    int64_t left = llrint((double)(old.width - size.width) / 2);
    const uint8_t *source = onr_tensor_data(*image);
    uint8_t *target = onr_tensor_mutable_data(cropped);
    for (int64_t row = 0; row < size.height; row++) {
        memcpy(target + row * size.width * channels,
               source + ((top + row) * old.width + left) * channels, size.width * channels);
    }
    onr_tensor_release(*image);
    *image = cropped;
    return true;
}

static bool fit(onr_tensor **image, const picture_settings *steps, extent wanted)
{
    if (steps->resize.width && !resize(image, steps->resize, steps->filter)) {
        return false;
    }
    /* Scaling the short side keeps the proportions, and stretching afterwards would undo that. */
    extent kept = steps->crop.width || !steps->resize.is_one_number ? steps->crop : wanted;
    if ((kept.width || kept.height) && !crop(image, complete(kept, size_of(*image)))) {
        return false;
    }
    return resize(image, complete(wanted, size_of(*image)), steps->filter);
}

/* Flags override the preset one by one. */
static void apply_imagenet(picture_settings *steps, extent wanted, bool is_floating)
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

/* ---- Values ---- */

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

static bool settle_values(picture_settings *steps, onr_type type, int channels)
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

static int64_t axis_size(char axis, const int64_t *image_shape)
{
    static const char image_axes[] = "HWC";
    if (axis == 'N' || axis == 'P') {
        return axis == 'N' ? 1 : image_shape[0] * image_shape[1];
    }
    return image_shape[strchr(image_axes, axis) - image_axes];
}

static bool make_tensor(const onr_tensor *image, const layout *wanted,
                        const picture_settings *steps, onr_type type, onr_tensor **tensor)
{
    int rank = (int)strlen(wanted->axes);
    int64_t shape[ONR_MAX_RANK];
    for (int axis = 0; axis < rank; axis++) {
        shape[axis] = axis_size(wanted->axes[axis], onr_tensor_shape(image));
    }
    onr_tensor *reals = NULL;
    if (!succeeded(onr_tensor_create(ONR_TYPE_FLOAT64, rank, shape, &reals))) {
        return false;
    }
    const uint8_t *pixels = onr_tensor_data(image);
    double *values = onr_tensor_mutable_data(reals);
    int64_t area = onr_tensor_count(image) / wanted->channels;
    bool is_planar = strstr(wanted->axes, "CH") != NULL;
    double full_scale = onr_type_is_floating(type) ? 255 : 1;
    for (int64_t index = 0; index < onr_tensor_count(image); index++) {
        int64_t channel = index % wanted->channels;
        values[is_planar ? channel * area + index / wanted->channels : index] =
            (pixels[index] / full_scale - steps->mean.values[channel]) /
            steps->deviation.values[channel];
    }
    bool is_converted = succeeded(onr_tensor_convert(reals, type, tensor));
    onr_tensor_release(reals);
    return is_converted;
}

static onr_type element_type(const onr_port *port)
{
    return onr_port_type(port) == ONR_TYPE_UNDEFINED ? ONR_TYPE_FLOAT32 : onr_port_type(port);
}

/* `steps` starts as the flags. */
static bool settle_steps(const onr_port *port, const dimension_list *known, layout *wanted,
                         picture_settings *steps)
{
    if (!find_layout(port, known, wanted)) {
        return false;
    }
    if (steps->preset) {
        apply_imagenet(steps, wanted->size, onr_type_is_floating(element_type(port)));
    }
    return settle_values(steps, element_type(port), wanted->channels);
}

bool picture_read(slot *input, const picture_settings *flags, const dimension_list *known)
{
    layout wanted;
    picture_settings steps = *flags;
    if (!settle_steps(input->port, known, &wanted, &steps)) {
        return refuse_within(input->path);
    }
    onr_tensor *image = NULL;
    if (!succeeded(onr_image_load(input->path, wanted.channels, &image))) {
        return false;
    }
    bool is_made = fit(&image, &steps, wanted.size) &&
                   make_tensor(image, &wanted, &steps, element_type(input->port), &input->tensor);
    onr_tensor_release(image);
    return is_made || refuse_within(input->path);
}

/* ---- For training ---- */

/* The pictures of a batch must end at one size. */
static bool choose_recipe_sizes(const picture_settings *steps, extent wanted,
                                onr_picture_recipe *recipe)
{
    const extent kept = complete(steps->crop, complete(wanted, steps->resize));
    if (!kept.width || !kept.height) {
        return refuse(
            "the model takes pictures of any size, so choose one with --resize or --preset");
    }
    if ((wanted.width && wanted.width != kept.width) ||
        (wanted.height && wanted.height != kept.height)) {
        return refuse("--crop must be the model's own size in training");
    }
    const bool crops = steps->crop.width || steps->resize.is_one_number ||
                       (steps->resize.width && steps->crops_at_random);
    if (steps->crops_at_random && !crops) {
        return refuse("--random-crop needs --preset, --resize or --crop, to leave a margin");
    }
    const extent resized = crops ? steps->resize : kept;
    recipe->height = kept.height;
    recipe->width = kept.width;
    recipe->short_side = crops && resized.is_one_number ? resized.width : 0;
    recipe->resized_height = resized.height;
    recipe->resized_width = resized.width;
    return true;
}

bool picture_make_recipe(const onr_port *port, const picture_settings *flags,
                         onr_picture_recipe *recipe)
{
    layout wanted;
    picture_settings steps = *flags;
    if (!settle_steps(port, &(dimension_list){0}, &wanted, &steps)) {
        return false;
    }
    *recipe = (onr_picture_recipe){
        .channels = wanted.channels,
        .is_channels_last = strstr(wanted.axes, "WC") != NULL,
        .filter = filter_called(steps.filter),
        .crops_at_random = steps.crops_at_random,
        .flips_at_random = steps.flips_at_random,
    };
    for (int channel = 0; channel < wanted.channels; channel++) {
        recipe->mean[channel] = steps.mean.values[channel];
        recipe->deviation[channel] =
            onr_type_is_floating(element_type(port)) ? steps.deviation.values[channel] : 1.0 / 255;
    }
    return choose_recipe_sizes(&steps, wanted.size, recipe);
}
