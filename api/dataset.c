#include <math.h>
#include <string.h>

#include "api/handles.h"
#include "base/types.h"
#include "train/samples.h"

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
    }
    array_free(&dataset->inputs);
    onr_tensor_release(dataset->target);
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

static void replace_tensor(onr_tensor **held, const onr_tensor *samples)
{
    onr_tensor *previous = *held;
    *held = onr_tensor_retain(samples);
    onr_tensor_release(previous);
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
    replace_tensor(&input->samples, samples);
    return ONR_OK;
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
    replace_tensor(&dataset->target, samples);
    return ONR_OK;
}
