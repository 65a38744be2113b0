#include "train/data/image_loader.h"

#include <inttypes.h>
#include <string.h>

#include "base/error.h"
#include "base/table.h"
#include "formats/image/image.h"

/* ---- One image ---- */

static uint64_t random_bits(uint64_t key, int64_t sample, uint64_t purpose)
{
    return hash_word(hash_word(hash_word(key, (uint64_t)sample), key + purpose), 0);
}

void images_augment_geometry(const onr_picture_recipe *recipe, uint64_t key, int64_t sample,
                             image_geometry *geometry)
{
    if (key && recipe->crops_at_random) {
        const int64_t tops = geometry->resized.height - geometry->cropped.height + 1;
        const int64_t lefts = geometry->resized.width - geometry->cropped.width + 1;
        geometry->top = (int64_t)(random_bits(key, sample, 0) % (uint64_t)tops);
        geometry->left = (int64_t)(random_bits(key, sample, 1) % (uint64_t)lefts);
    }
    geometry->is_mirrored = key && recipe->flips_at_random && random_bits(key, sample, 2) >> 63;
}

static const char *path_of(const onr_tensor *paths, int64_t sample)
{
    const char *path = ((const onr_string *)paths->data)[sample].bytes;
    return path ? path : "";
}

static onr_status read_image(const char *path, int channels, onr_tensor **image)
{
    storage *file = NULL;
    onr_status status = storage_open(path, &file);
    if (status != ONR_OK) {
        return status;
    }
    status = image_decode(file->bytes, file->size, channels, IMAGE_UPRIGHT, image);
    storage_release(file);
    return status == ONR_OK ? ONR_OK : fail_within(status, "%s", path);
}

onr_status images_measure_first(image_loader *loader, const dataset_input *input, image_size wanted,
                                image_geometry *geometry)
{
    const char *path = path_of(input->samples, 0);
    if (loader->measured_paths != input->samples) {
        onr_tensor *image = NULL;
        const onr_status status = read_image(path, input->recipe.channels, &image);
        if (status != ONR_OK) {
            return status;
        }
        loader->first_size = (image_size){image->shape[0], image->shape[1]};
        tensor_replace(&loader->measured_paths, input->samples);
        onr_tensor_release(image);
    }
    const onr_status status =
        image_find_geometry(&input->recipe, loader->first_size, wanted, geometry);
    return status == ONR_OK ? ONR_OK : fail_within(status, "%s", path);
}

static onr_status prepare_row(image_task *task, int64_t row, const onr_tensor *image)
{
    const image_size source = {image->shape[0], image->shape[1]};
    const image_size common = task->wanted.resized;
    image_geometry geometry;
    onr_status status = image_find_geometry(&task->recipe, source, task->wanted.size, &geometry);
    if (status == ONR_OK && common.height && !image_sizes_match(geometry.resized, common)) {
        return fail(ONR_ERROR_INPUT,
                    "it is %" PRId64 "x%" PRId64 " before the crop and the first image is %" PRId64
                    "x%" PRId64 ", so masks of one size cannot follow both; resize the images to "
                    "one width and height",
                    geometry.resized.width, geometry.resized.height, common.width, common.height);
    }
    if (status == ONR_OK && row == 0) {
        status = image_recycle_batch(&task->recipe, task->samples->count, geometry.result,
                                     task->wanted.type, &task->batch);
    }
    if (status != ONR_OK) {
        return status;
    }
    images_augment_geometry(&task->recipe, task->wanted.key, tensor_integer(task->samples, row),
                            &geometry);
    return image_prepare(image, &task->recipe, &geometry, task->batch, row);
}

static onr_status load_row(image_task *task, int64_t row)
{
    const char *path = path_of(task->paths, tensor_integer(task->samples, row));
    onr_tensor *image = NULL;
    onr_status status = read_image(path, task->recipe.channels, &image);
    if (status != ONR_OK) {
        return status;
    }
    status = prepare_row(task, row, image);
    onr_tensor_release(image);
    return status == ONR_OK ? ONR_OK : fail_within(status, "%s", path);
}

/* ---- Batches ---- */

static void *run_task(void *argument)
{
    image_task *task = argument;
    task->status = ONR_OK;
    for (int64_t row = 0; task->status == ONR_OK && row < task->samples->count; row++) {
        task->status = load_row(task, row);
    }
    return NULL;
}

static onr_status set_up_task(image_task *task, const dataset_input *input,
                              const sample_range *chosen, int64_t fixed_rows,
                              const image_request *wanted)
{
    onr_tensor_release(task->paths);
    task->paths = onr_tensor_retain(input->samples);
    /* By bytes, since that is how it is compared. */
    memcpy(&task->recipe, &input->recipe, sizeof task->recipe);
    task->wanted = *wanted;
    const int64_t rows = fixed_rows ? fixed_rows : chosen->count;
    const onr_status status = tensor_recycle(ONR_TYPE_INT64, 1, &rows, &task->samples);
    for (int64_t row = 0; status == ONR_OK && row < rows; row++) {
        ((int64_t *)task->samples->data)[row] = sample_at(chosen, row);
    }
    return status;
}

static bool tasks_match(const image_task *a, const image_task *b)
{
    /* Padding can make a false difference, which only costs time. */
    const void *recipe = &a->recipe;
    const void *other = &b->recipe;
    return memcmp(recipe, other, sizeof a->recipe) == 0 && a->paths == b->paths &&
           a->wanted.key == b->wanted.key &&
           image_sizes_match(a->wanted.resized, b->wanted.resized) &&
           a->samples->count == b->samples->count &&
           memcmp(a->samples->data, b->samples->data, tensor_bytes(a->samples)) == 0;
}

/* Says whether a batch is ready. One that failed is made again, to get its message on this thread.
 */
static bool wait_for_thread(image_loader *loader)
{
    if (loader->is_busy && loader->lineage != thread_lineage()) {
        /* The process forked while the thread was writing its batch, which is not safe to free. */
        loader->prefetched.batch = NULL;
        loader->is_busy = false;
    }
    const bool was_busy = loader->is_busy;
    if (was_busy) {
        (void)pthread_join(loader->thread, NULL);
    }
    loader->is_busy = false;
    return was_busy && loader->prefetched.status == ONR_OK;
}

onr_status image_loader_take(image_loader *loader, const dataset_input *input,
                             const sample_range *chosen, const sample_range *next,
                             int64_t fixed_rows, const image_request *wanted,
                             const onr_tensor **batch)
{
    const bool is_ready = wait_for_thread(loader);
    image_task *present = &loader->present;
    present->status = set_up_task(present, input, chosen, fixed_rows, wanted);
    if (present->status == ONR_OK && is_ready && tasks_match(present, &loader->prefetched)) {
        onr_tensor *spare = present->batch;
        present->batch = loader->prefetched.batch;
        loader->prefetched.batch = spare;
    } else if (present->status == ONR_OK) {
        (void)run_task(present);
    }
    if (present->status == ONR_OK && next->count > 0 &&
        set_up_task(&loader->prefetched, input, next, fixed_rows, wanted) == ONR_OK) {
        loader->lineage = thread_lineage();
        loader->is_busy = thread_start(&loader->thread, run_task, &loader->prefetched);
    }
    *batch = present->batch;
    return present->status;
}

static void task_free(image_task *task)
{
    onr_tensor_release(task->paths);
    onr_tensor_release(task->samples);
    onr_tensor_release(task->batch);
}

void image_loader_free(image_loader *loader)
{
    (void)wait_for_thread(loader);
    task_free(&loader->present);
    task_free(&loader->prefetched);
    onr_tensor_release(loader->measured_paths);
    onr_tensor_release(loader->augmented_input);
}
