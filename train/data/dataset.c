#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/arithmetic.h"
#include "base/table.h"
#include "base/tensor/string_tensor.h"
#include "base/tensor/types.h"
#include "base/utf8.h"
#include "engine/model.h"
#include "formats/image/preprocessing.h"
#include "train/data/samples.h"

onr_status onr_dataset_create(onr_dataset **dataset)
{
    if (!dataset) {
        return fail_for_null_argument();
    }
    *dataset = memory_allocate(1, sizeof **dataset);
    return *dataset ? ONR_OK : fail_memory();
}

void onr_dataset_release(onr_dataset *dataset)
{
    if (!dataset) {
        return;
    }
    for (size_t i = 0; i < dataset->inputs.count; i++) {
        memory_free(dataset->inputs.items[i].name);
        onr_tensor_release(dataset->inputs.items[i].samples);
        onr_tensor_release(dataset->inputs.items[i].columns);
    }
    array_free(&dataset->inputs);
    onr_tensor_release(dataset->target);
    onr_tensor_release(dataset->subset);
    memory_free(dataset);
}

static dataset_input *find_input(const onr_dataset *dataset, const char *name)
{
    for (size_t i = 0; i < dataset->inputs.count; i++) {
        if (strcmp(dataset->inputs.items[i].name, name) == 0) {
            return &dataset->inputs.items[i];
        }
    }
    return NULL;
}

static const char *noun_without_axes(const onr_tensor *samples)
{
    return onr_type_is_container(samples->type) ? onr_type_name(samples->type) : "scalar";
}

onr_status onr_dataset_set_input(onr_dataset *dataset, const char *name, const onr_tensor *samples)
{
    if (!dataset || !name || !samples) {
        return fail_for_null_argument();
    }
    if (samples->device) {
        return tensor_require_host(samples);
    }
    if (samples->rank == 0) {
        return fail(ONR_ERROR_INPUT, "input \"%s\" is a %s, with no axis for its samples", name,
                    noun_without_axes(samples));
    }
    dataset_input *input = find_input(dataset, name);
    if (!input) {
        char *copy = memory_copy_string(name);
        if (!copy || !array_push(&dataset->inputs, (dataset_input){.name = copy, .scale = 1})) {
            memory_free(copy);
            return fail_memory();
        }
        input = &dataset->inputs.items[dataset->inputs.count - 1];
    }
    tensor_replace(&input->samples, samples);
    input->recipe = (onr_picture_recipe){0};
    return ONR_OK;
}

onr_status onr_dataset_set_pictures(onr_dataset *dataset, const char *name, const onr_tensor *paths,
                                    const onr_picture_recipe *steps)
{
    if (!paths || !steps) {
        return fail_for_null_argument();
    }
    if (paths->type != ONR_TYPE_STRING || paths->rank != 1) {
        return fail(ONR_ERROR_ARGUMENT, "the paths of images must be a vector of strings");
    }
    if (steps->height == 0 || steps->width == 0) {
        return fail(ONR_ERROR_ARGUMENT, "the images of a batch need one height and width, not 0");
    }
    onr_status status = image_recipe_check(steps);
    status = status == ONR_OK ? onr_dataset_set_input(dataset, name, paths) : status;
    if (status == ONR_OK) {
        find_input(dataset, name)->recipe = *steps;
    }
    return status;
}

onr_status onr_dataset_set_scale(onr_dataset *dataset, const char *name, double scale)
{
    if (!dataset || !name) {
        return fail_for_null_argument();
    }
    dataset_input *input = find_input(dataset, name);
    if (!input) {
        return fail(ONR_ERROR_ARGUMENT, "the dataset has no input \"%s\" to scale", name);
    }
    if (!isfinite(scale)) {
        return fail(ONR_ERROR_ARGUMENT, "the scale of input \"%s\" must be finite, not %g", name,
                    scale);
    }
    input->scale = scale;
    return ONR_OK;
}

static onr_status check_columns(const onr_tensor *names, const onr_tensor *samples)
{
    if (names->type != ONR_TYPE_STRING || names->rank != 1 ||
        samples->count / larger(samples->shape[0], 1) != names->count) {
        return fail(ONR_ERROR_ARGUMENT,
                    "the names of columns must be a vector of strings, one for each value of a "
                    "sample");
    }
    for (int64_t i = 0; i < names->count; i++) {
        const onr_string name = tensor_strings(names)[i];
        if (!utf8_is_valid(name) || (name.size > 0 && memchr(name.bytes, 0, name.size))) {
            return fail(ONR_ERROR_ARGUMENT, "the name of column %" PRId64 " is not UTF-8 text", i);
        }
    }
    return ONR_OK;
}

onr_status onr_dataset_set_columns(onr_dataset *dataset, const char *name, const onr_tensor *names)
{
    if (!dataset || !name || !names) {
        return fail_for_null_argument();
    }
    dataset_input *input = find_input(dataset, name);
    const onr_status status =
        input ? check_columns(names, input->samples)
              : fail(ONR_ERROR_ARGUMENT, "the dataset has no input \"%s\"", name);
    if (!input || status != ONR_OK) {
        return status;
    }
    tensor_replace(&input->columns, names);
    input->columns_hash = 1;
    for (int64_t i = 0; i < names->count; i++) {
        const onr_string column = tensor_strings(names)[i];
        input->columns_hash =
            hash_bytes(input->columns_hash, column.size ? column.bytes : "", column.size);
    }
    return ONR_OK;
}

onr_status onr_dataset_set_target(onr_dataset *dataset, const onr_tensor *samples)
{
    if (!dataset || !samples) {
        return fail_for_null_argument();
    }
    if (samples->device) {
        return tensor_require_host(samples);
    }
    if (samples->rank == 0) {
        return fail(ONR_ERROR_INPUT, "the target is a %s, with no axis for its samples",
                    noun_without_axes(samples));
    }
    if (!type_is_computable(samples->type)) {
        return fail(ONR_ERROR_INPUT, "the target must be numbers or bools, not %s",
                    onr_type_name(samples->type));
    }
    tensor_replace(&dataset->target, samples);
    return ONR_OK;
}

/* ---- Splitting ---- */

static onr_status copy_dataset(const onr_dataset *original, onr_dataset **copy)
{
    onr_status status = onr_dataset_create(copy);
    for (size_t i = 0; status == ONR_OK && i < original->inputs.count; i++) {
        const dataset_input *input = &original->inputs.items[i];
        status = onr_dataset_set_input(*copy, input->name, input->samples);
        if (status == ONR_OK) {
            (*copy)->inputs.items[i].scale = input->scale;
            (*copy)->inputs.items[i].recipe = input->recipe;
            (*copy)->inputs.items[i].columns = onr_tensor_retain(input->columns);
            (*copy)->inputs.items[i].columns_hash = input->columns_hash;
        }
    }
    return status == ONR_OK && original->target ? onr_dataset_set_target(*copy, original->target)
                                                : status;
}

/* Both parts keep the samples in their order. */
static onr_status divide_samples(const draw *all, int64_t taken, uint64_t seed,
                                 onr_tensor *parts[2])
{
    int64_t *tickets = memory_allocate((size_t)all->total, sizeof *tickets);
    onr_status status =
        tickets ? tensor_allocate(ONR_TYPE_INT64, 1, &(int64_t){all->total - taken}, &parts[0])
                : fail_memory();
    status = status == ONR_OK ? tensor_allocate(ONR_TYPE_INT64, 1, &taken, &parts[1]) : status;
    if (status == ONR_OK) {
        /* No epoch has this number. */
        shuffle_samples(tickets, all->total, seed, -1);
        int64_t *next[] = {parts[0]->data, parts[1]->data};
        for (int64_t i = 0; i < all->total; i++) {
            *next[tickets[i] < taken]++ = drawn_sample(all, i);
        }
    }
    memory_free(tickets);
    return status;
}

onr_status onr_dataset_split(onr_dataset *dataset, double fraction, uint64_t seed,
                             onr_dataset **held_out)
{
    if (held_out) {
        *held_out = NULL;
    }
    if (!dataset || !held_out) {
        return fail_for_null_argument();
    }
    draw all;
    onr_status status = dataset_draw_all(dataset, &all);
    const double taken = round(fraction * (double)all.total);
    if (status == ONR_OK && !(taken >= 1 && taken < (double)all.total)) {
        return fail(ONR_ERROR_ARGUMENT,
                    "a fraction of %g leaves one part of the %" PRId64 " samples empty", fraction,
                    all.total);
    }
    onr_tensor *parts[2] = {0};
    onr_dataset *copy = NULL;
    status = status == ONR_OK ? divide_samples(&all, (int64_t)taken, seed, parts) : status;
    status = status == ONR_OK ? copy_dataset(dataset, &copy) : status;
    if (status == ONR_OK) {
        tensor_replace(&dataset->subset, parts[0]);
        tensor_replace(&copy->subset, parts[1]);
        dataset->whole_count = copy->whole_count = dataset->inputs.items[0].samples->shape[0];
        *held_out = copy;
    } else {
        onr_dataset_release(copy);
    }
    onr_tensor_release(parts[0]);
    onr_tensor_release(parts[1]);
    return status;
}
