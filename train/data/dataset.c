#include "train/data/dataset.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/error.h"
#include "base/table.h"
#include "base/tensor/string_tensor.h"
#include "train/data/samples.h"

static void free_list(sample_list *list)
{
    for (size_t i = 0; i < list->count; i++) {
        memory_free(list->items[i].name);
        onr_tensor_release(list->items[i].samples);
        onr_tensor_release(list->items[i].columns);
    }
    array_free(list);
}

void dataset_free(onr_dataset *dataset)
{
    if (!dataset) {
        return;
    }
    free_list(&dataset->inputs);
    free_list(&dataset->named_targets);
    token_samples_release(&dataset->tokens);
    onr_tensor_release(dataset->target);
    onr_tensor_release(dataset->subset);
    memory_free(dataset);
}

dataset_input *sample_list_find(const sample_list *list, const char *name)
{
    for (size_t i = 0; i < list->count; i++) {
        if (strcmp(list->items[i].name, name) == 0) {
            return &list->items[i];
        }
    }
    return NULL;
}

onr_status sample_list_set(sample_list *list, const char *name, const onr_tensor *samples)
{
    dataset_input *input = sample_list_find(list, name);
    if (!input) {
        char *copy = memory_copy_string(name);
        if (!copy || !array_push(list, (dataset_input){.name = copy, .scale = 1})) {
            memory_free(copy);
            return fail_memory();
        }
        input = &list->items[list->count - 1];
    }
    tensor_replace(&input->samples, samples);
    input->recipe = (onr_picture_recipe){0};
    return ONR_OK;
}

void dataset_input_set_columns(dataset_input *input, const onr_tensor *names)
{
    tensor_replace(&input->columns, names);
    input->columns_hash = 1;
    for (int64_t i = 0; i < names->count; i++) {
        const onr_string column = tensor_strings(names)[i];
        input->columns_hash =
            hash_bytes(input->columns_hash, column.size ? column.bytes : "", column.size);
    }
}

/* The samples that the others are measured against. */
static dataset_input first_samples(const onr_dataset *data)
{
    return data->tokens.ends ? (dataset_input){(char *)"text", .samples = data->tokens.ends}
                             : data->inputs.items[0];
}

static onr_status check_lengths(const dataset_input *first, const sample_list *list,
                                const char *noun)
{
    for (size_t i = 0; i < list->count; i++) {
        const dataset_input *other = &list->items[i];
        if (other->samples->shape[0] != first->samples->shape[0]) {
            return fail(
                ONR_ERROR_INPUT, "input \"%s\" has %" PRId64 " samples but %s \"%s\" has %" PRId64,
                first->name, first->samples->shape[0], noun, other->name, other->samples->shape[0]);
        }
    }
    return ONR_OK;
}

onr_status dataset_count_samples(const onr_dataset *data, int64_t *count)
{
    if (data->inputs.count == 0 && !data->tokens.ends) {
        return fail(ONR_ERROR_INPUT, "the dataset has no input");
    }
    const dataset_input first = first_samples(data);
    *count = first.samples->shape[0];
    onr_status status = check_lengths(&first, &data->inputs, "input");
    status = status == ONR_OK ? check_lengths(&first, &data->named_targets, "target") : status;
    if (status != ONR_OK) {
        return status;
    }
    if (data->target && data->target->shape[0] != *count) {
        return fail(ONR_ERROR_INPUT,
                    "input \"%s\" has %" PRId64 " samples but the target has %" PRId64, first.name,
                    *count, data->target->shape[0]);
    }
    if (data->subset && *count != data->whole_count) {
        return fail(ONR_ERROR_INPUT, "the dataset has changed its length since it was split");
    }
    *count = data->subset ? data->subset->count : *count;
    return *count > 0 ? ONR_OK : fail(ONR_ERROR_INPUT, "the dataset has no samples");
}

/* ---- Splitting ---- */

static onr_status copy_list(const sample_list *original, sample_list *copy)
{
    onr_status status = ONR_OK;
    for (size_t i = 0; status == ONR_OK && i < original->count; i++) {
        const dataset_input *input = &original->items[i];
        status = sample_list_set(copy, input->name, input->samples);
        if (status == ONR_OK) {
            copy->items[i].scale = input->scale;
            copy->items[i].recipe = input->recipe;
            copy->items[i].columns = onr_tensor_retain(input->columns);
            copy->items[i].columns_hash = input->columns_hash;
        }
    }
    return status;
}

static onr_status copy_dataset(const onr_dataset *original, onr_dataset **copy)
{
    *copy = memory_allocate(1, sizeof **copy);
    if (!*copy) {
        return fail_memory();
    }
    (*copy)->target = onr_tensor_retain(original->target);
    (*copy)->tokens = original->tokens;
    (void)onr_tensor_retain(original->tokens.ids);
    (void)onr_tensor_retain(original->tokens.marks);
    (void)onr_tensor_retain(original->tokens.ends);
    const onr_status status = copy_list(&original->inputs, &(*copy)->inputs);
    return status == ONR_OK ? copy_list(&original->named_targets, &(*copy)->named_targets) : status;
}

/* Both parts keep the samples in their order. */
static onr_status divide_samples(const sample_range *all, int64_t taken, uint64_t seed,
                                 onr_tensor *parts[2])
{
    int64_t *permutation = memory_allocate((size_t)all->total, sizeof *permutation);
    onr_status status =
        permutation ? tensor_allocate(ONR_TYPE_INT64, 1, &(int64_t){all->total - taken}, &parts[0])
                    : fail_memory();
    status = status == ONR_OK ? tensor_allocate(ONR_TYPE_INT64, 1, &taken, &parts[1]) : status;
    if (status == ONR_OK) {
        /* Epoch -1 keeps this permutation independent of every epoch's shuffle. */
        shuffle_samples(permutation, all->total, seed, -1);
        int64_t *next[] = {parts[0]->data, parts[1]->data};
        for (int64_t i = 0; i < all->total; i++) {
            *next[permutation[i] < taken]++ = sample_at(all, i);
        }
    }
    memory_free(permutation);
    return status;
}

onr_status dataset_split(onr_dataset *dataset, double fraction, uint64_t seed,
                         onr_dataset **validation)
{
    sample_range all;
    onr_status status = dataset_all_samples(dataset, &all);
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
        dataset->whole_count = copy->whole_count = first_samples(dataset).samples->shape[0];
        *validation = copy;
    } else {
        dataset_free(copy);
    }
    onr_tensor_release(parts[0]);
    onr_tensor_release(parts[1]);
    return status;
}
