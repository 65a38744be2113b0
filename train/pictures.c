#include "train/pictures.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/error.h"
#include "base/table.h"
#include "formats/image.h"

onr_status picture_recipe_check(const onr_picture_recipe *recipe)
{
    if (recipe->channels != 1 && recipe->channels != 3 && recipe->channels != 4) {
        return fail(ONR_ERROR_ARGUMENT, "a picture has 1, 3 or 4 channels, not %d",
                    recipe->channels);
    }
    const int64_t sides[] = {recipe->height, recipe->width, recipe->resized_height,
                             recipe->resized_width, recipe->short_side};
    for (size_t i = 0; i < COUNT_OF(sides); i++) {
        if (sides[i] < (i < 2) || sides[i] > INT32_MAX) {
            return fail(ONR_ERROR_ARGUMENT, "a picture cannot have a side of %" PRId64, sides[i]);
        }
    }
    for (int channel = 0; channel < recipe->channels; channel++) {
        if (!isnormal(recipe->deviation[channel]) || !isfinite(recipe->mean[channel])) {
            return fail(ONR_ERROR_ARGUMENT,
                        "a mean and a deviation must be finite, and a deviation not 0");
        }
    }
    return ONR_OK;
}

/* ---- One picture ---- */

static onr_status resize(const onr_picture_recipe *recipe, onr_tensor **image)
{
    const int64_t *old = (*image)->shape;
    int64_t height = recipe->resized_height ? recipe->resized_height : old[0];
    int64_t width = recipe->resized_width ? recipe->resized_width : old[1];
    if (recipe->short_side) {
        const int64_t shorter = old[0] < old[1] ? old[0] : old[1];
        height = recipe->short_side * old[0] / shorter;
        width = recipe->short_side * old[1] / shorter;
    }
    if (height < recipe->height || width < recipe->width) {
        return fail(ONR_ERROR_INPUT,
                    "cannot crop %" PRId64 "x%" PRId64 " from %" PRId64 "x%" PRId64 " pixels",
                    recipe->width, recipe->height, width, height);
    }
    if (height == old[0] && width == old[1]) {
        return ONR_OK;
    }
    onr_tensor *resized = NULL;
    const onr_status status = image_resize(*image, height, width, recipe->filter, &resized);
    onr_tensor_release(*image);
    *image = resized;
    return status;
}

static uint64_t random_bits(uint64_t key, int64_t sample, uint64_t purpose)
{
    return hash_word(hash_word(hash_word(key, (uint64_t)sample), key + purpose), 0);
}

/* The centre's halves round to even, as in torchvision. */
static int64_t crop_start(const picture_order *order, int64_t sample, int axis, int64_t room)
{
    return order->key && order->recipe.crops_at_random
               ? (int64_t)(random_bits(order->key, sample, (uint64_t)axis) % (uint64_t)(room + 1))
               : llrint((double)room / 2);
}

static void crop_and_normalise(const picture_order *order, int64_t sample, const onr_tensor *image,
                               float *target)
{
    const onr_picture_recipe *r = &order->recipe;
    const int64_t top = crop_start(order, sample, 0, image->shape[0] - r->height);
    const int64_t left = crop_start(order, sample, 1, image->shape[1] - r->width);
    const bool flips = order->key && r->flips_at_random && random_bits(order->key, sample, 2) >> 63;
    const int64_t step = r->is_channels_last ? r->channels : 1;
    for (int channel = 0; channel < r->channels; channel++) {
        float levels[UINT8_MAX + 1];
        for (int level = 0; level <= UINT8_MAX; level++) {
            levels[level] = (float)((level / 255.0 - r->mean[channel]) / r->deviation[channel]);
        }
        float *next = target + (r->is_channels_last ? channel : channel * r->height * r->width);
        for (int64_t y = 0; y < r->height; y++) {
            const uint8_t *row = element_address(
                image, ((top + y) * image->shape[1] + left) * r->channels + channel);
            for (int64_t x = 0; x < r->width; x++, next += step) {
                *next = levels[row[(flips ? r->width - 1 - x : x) * r->channels]];
            }
        }
    }
}

static onr_status load_picture(const picture_order *order, int64_t sample, float *target)
{
    const char *path = ((const onr_string *)order->paths->data)[sample].bytes;
    path = path ? path : "";
    storage *file = NULL;
    onr_status status = storage_open(path, &file);
    if (status != ONR_OK) {
        return status;
    }
    onr_tensor *image = NULL;
    status = image_decode(file->bytes, file->size, order->recipe.channels, IMAGE_UPRIGHT, &image);
    status = status == ONR_OK ? resize(&order->recipe, &image) : status;
    if (status == ONR_OK) {
        crop_and_normalise(order, sample, image, target);
    }
    onr_tensor_release(image);
    storage_release(file);
    return status == ONR_OK ? ONR_OK : fail_within(status, "%s", path);
}

/* ---- Batches ---- */

static void *fill_order(void *argument)
{
    picture_order *order = argument;
    const onr_picture_recipe *r = &order->recipe;
    const int64_t rows = order->samples->count;
    const int64_t planar[] = {rows, r->channels, r->height, r->width};
    const int64_t interleaved[] = {rows, r->height, r->width, r->channels};
    order->status = tensor_recycle(ONR_TYPE_FLOAT32, 4, r->is_channels_last ? interleaved : planar,
                                   &order->batch);
    for (int64_t row = 0; order->status == ONR_OK && row < rows; row++) {
        order->status =
            load_picture(order, tensor_integer(order->samples, row),
                         element_address(order->batch, row * (order->batch->count / rows)));
    }
    return NULL;
}

static onr_status place_order(picture_order *order, const dataset_input *input, const draw *chosen,
                              int64_t fixed_rows, uint64_t key)
{
    onr_tensor_release(order->paths);
    order->paths = onr_tensor_retain(input->samples);
    /* By bytes, since that is how it is compared. */
    memcpy(&order->recipe, &input->recipe, sizeof order->recipe);
    order->key = key;
    const int64_t rows = fixed_rows ? fixed_rows : chosen->count;
    const onr_status status = tensor_recycle(ONR_TYPE_INT64, 1, &rows, &order->samples);
    for (int64_t row = 0; status == ONR_OK && row < rows; row++) {
        ((int64_t *)order->samples->data)[row] = drawn_sample(chosen, row);
    }
    return status;
}

static bool orders_match(const picture_order *a, const picture_order *b)
{
    /* Padding can make a false difference, which only costs time. */
    const void *recipe = &a->recipe;
    const void *other = &b->recipe;
    return memcmp(recipe, other, sizeof a->recipe) == 0 && a->paths == b->paths &&
           a->key == b->key && a->samples->count == b->samples->count &&
           memcmp(a->samples->data, b->samples->data, tensor_bytes(a->samples)) == 0;
}

/* Says whether a batch is ready. One that failed is made again, to get its message on this thread.
 */
static bool wait_for_thread(picture_loader *loader)
{
    if (loader->is_busy && loader->lineage != thread_lineage()) {
        /* A fork caught the thread at work, so its batch cannot even be freed. */
        loader->ahead.batch = NULL;
        loader->is_busy = false;
    }
    const bool was_busy = loader->is_busy;
    if (was_busy) {
        (void)pthread_join(loader->thread, NULL);
    }
    loader->is_busy = false;
    return was_busy && loader->ahead.status == ONR_OK;
}

onr_status pictures_take(picture_loader *loader, const dataset_input *input, const draw *chosen,
                         const draw *next, int64_t fixed_rows, uint64_t key,
                         const onr_tensor **batch)
{
    const bool is_ready = wait_for_thread(loader);
    picture_order *present = &loader->present;
    present->status = place_order(present, input, chosen, fixed_rows, key);
    if (present->status == ONR_OK && is_ready && orders_match(present, &loader->ahead)) {
        onr_tensor *spare = present->batch;
        present->batch = loader->ahead.batch;
        loader->ahead.batch = spare;
    } else if (present->status == ONR_OK) {
        (void)fill_order(present);
    }
    if (present->status == ONR_OK && next->count > 0 &&
        place_order(&loader->ahead, input, next, fixed_rows, key) == ONR_OK) {
        loader->lineage = thread_lineage();
        loader->is_busy = thread_start(&loader->thread, fill_order, &loader->ahead);
    }
    *batch = present->batch;
    return present->status;
}

static void order_free(picture_order *order)
{
    onr_tensor_release(order->paths);
    onr_tensor_release(order->samples);
    onr_tensor_release(order->batch);
}

void picture_loader_free(picture_loader *loader)
{
    (void)wait_for_thread(loader);
    order_free(&loader->present);
    order_free(&loader->ahead);
}
