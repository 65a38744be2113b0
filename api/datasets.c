/* The dataset handle. */
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "api/arguments.h"
#include "base/arithmetic.h"
#include "base/tensor/string_tensor.h"
#include "base/tensor/types.h"
#include "formats/image/preprocessing.h"
#include "formats/utf8.h"
#include "train/data/dataset.h"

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
    dataset_free(dataset);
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
    return sample_list_set(&dataset->inputs, name, samples);
}

onr_status onr_dataset_set_pictures(onr_dataset *dataset, const char *name, const onr_tensor *paths,
                                    const onr_picture_recipe *recipe)
{
    if (!paths || !recipe) {
        return fail_for_null_argument();
    }
    if (paths->type != ONR_TYPE_STRING || paths->rank != 1) {
        return fail(ONR_ERROR_ARGUMENT, "the paths of images must be a vector of strings");
    }
    if (recipe->height == 0 || recipe->width == 0) {
        return fail(ONR_ERROR_ARGUMENT, "the images of a batch need one height and width, not 0");
    }
    onr_status status = image_recipe_check(recipe);
    status = status == ONR_OK ? onr_dataset_set_input(dataset, name, paths) : status;
    if (status == ONR_OK) {
        sample_list_find(&dataset->inputs, name)->recipe = *recipe;
    }
    return status;
}

onr_status onr_dataset_set_scale(onr_dataset *dataset, const char *name, double scale)
{
    if (!dataset || !name) {
        return fail_for_null_argument();
    }
    dataset_input *input = sample_list_find(&dataset->inputs, name);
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
    dataset_input *input = sample_list_find(&dataset->inputs, name);
    const onr_status status =
        input ? check_columns(names, input->samples)
              : fail(ONR_ERROR_ARGUMENT, "the dataset has no input \"%s\"", name);
    if (!input || status != ONR_OK) {
        return status;
    }
    dataset_input_set_columns(input, names);
    return ONR_OK;
}

static onr_status check_target(const onr_tensor *samples)
{
    if (samples->device) {
        return tensor_require_host(samples);
    }
    if (samples->rank == 0) {
        return fail(ONR_ERROR_INPUT, "the target is a %s, with no axis for its samples",
                    noun_without_axes(samples));
    }
    return type_is_computable(samples->type)
               ? ONR_OK
               : fail(ONR_ERROR_INPUT, "the target must be numbers or bools, not %s",
                      onr_type_name(samples->type));
}

onr_status onr_dataset_set_target(onr_dataset *dataset, const onr_tensor *samples)
{
    if (!dataset || !samples) {
        return fail_for_null_argument();
    }
    const onr_status status = check_target(samples);
    if (status == ONR_OK) {
        tensor_replace(&dataset->target, samples);
    }
    return status;
}

onr_status onr_dataset_set_named_target(onr_dataset *dataset, const char *name,
                                        const onr_tensor *samples)
{
    if (!dataset || !name || !samples) {
        return fail_for_null_argument();
    }
    const onr_status status = check_target(samples);
    return status == ONR_OK ? sample_list_set(&dataset->named_targets, name, samples) : status;
}

onr_status onr_dataset_split(onr_dataset *dataset, double fraction, uint64_t seed,
                             onr_dataset **validation)
{
    if (validation) {
        *validation = NULL;
    }
    return dataset && validation ? dataset_split(dataset, fraction, seed, validation)
                                 : fail_for_null_argument();
}
