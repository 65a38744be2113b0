#include "train/data/fingerprint.h"

#include <string.h>
#include <zlib.h>

#include "base/arithmetic.h"
#include "base/error.h"

/* Past these, evenly spaced pieces and files stand for the rest, so that a huge dataset starts at
 * once. */
enum {
    MAX_HASHED_BYTES = 256 << 20,
    PIECE_BYTES = 1 << 20,
    MAX_HASHED_FILES = 64
};

static uLong add_bytes(uLong sum, const void *bytes, size_t size)
{
    return size > 0 ? crc32_z(sum, bytes, size) : sum;
}

static uLong add_text(uLong sum, const char *characters, size_t size)
{
    return add_bytes(add_bytes(sum, characters, size), "", 1);
}

static uLong add_samples(uLong sum, const onr_tensor *samples)
{
    if (!samples || samples->count == 0) {
        return sum;
    }
    if (samples->type == ONR_TYPE_STRING) {
        const onr_string *strings = samples->data;
        for (int64_t i = 0; i < samples->count; i++) {
            sum = add_text(sum, strings[i].bytes, strings[i].size);
        }
        return sum;
    }
    const int64_t size = (int64_t)tensor_bytes(samples);
    const int64_t stride = divide_up(size, MAX_HASHED_BYTES) * PIECE_BYTES;
    for (int64_t start = 0; start < size; start += stride) {
        const char *piece = (const char *)samples->data + start;
        const size_t length = (size_t)smaller(PIECE_BYTES, size - start);
        sum = add_bytes(sum, piece, length);
        storage_drop_pages(samples->storage, piece, length);
    }
    return sum;
}

static onr_status add_file(uLong *sum, const char *path)
{
    storage *file = NULL;
    const onr_status status = storage_open(path, &file);
    if (status == ONR_OK) {
        *sum = add_bytes(*sum, file->bytes, file->size);
    }
    storage_release(file);
    return status;
}

/* A folder may be moved or named in another way, so only the last part of a path counts. */
static onr_status add_files(uLong *sum, const onr_tensor *paths)
{
    const onr_string *strings = paths->data;
    const int64_t stride = divide_up(paths->count, MAX_HASHED_FILES);
    onr_status status = ONR_OK;
    for (int64_t i = 0; status == ONR_OK && i < paths->count; i++) {
        char *path = memory_allocate(strings[i].size + 1, 1);
        if (!path) {
            return fail_memory();
        }
        if (strings[i].size > 0) {
            memcpy(path, strings[i].bytes, strings[i].size);
        }
        const char *slash = strrchr(path, '/');
        const char *name = slash ? slash + 1 : path;
        *sum = add_text(*sum, name, strlen(name));
        status = i % stride == 0 ? add_file(sum, path) : ONR_OK;
        memory_free(path);
    }
    return status;
}

static uLong add_recipe(uLong sum, const onr_picture_recipe *recipe)
{
    const int64_t choices[] = {
        recipe->channels,        recipe->is_channels_last, recipe->height,        recipe->width,
        recipe->short_side,      recipe->resized_height,   recipe->resized_width, recipe->filter,
        recipe->crops_at_random, recipe->flips_at_random};
    const size_t size = (size_t)recipe->channels * sizeof *recipe->mean;
    sum = add_bytes(sum, choices, sizeof choices);
    return add_bytes(add_bytes(sum, recipe->mean, size), recipe->deviation, size);
}

onr_status dataset_fingerprint(const onr_dataset *data, int64_t *fingerprint)
{
    /* A sum over the inputs, since they may be given in any order. */
    uint32_t total = (uint32_t)add_samples(add_samples(0, data->target), data->subset);
    const token_samples *tokens = &data->tokens;
    total += (uint32_t)add_samples(add_samples(add_samples(0, tokens->ids), tokens->marks),
                                   tokens->ends);
    for (size_t i = 0; i < data->named_targets.count; i++) {
        const dataset_input *target = &data->named_targets.items[i];
        total +=
            (uint32_t)add_samples(add_text(0, target->name, strlen(target->name)), target->samples);
    }
    onr_status status = ONR_OK;
    for (size_t i = 0; status == ONR_OK && i < data->inputs.count; i++) {
        const dataset_input *input = &data->inputs.items[i];
        uLong sum = add_text(0, input->name, strlen(input->name));
        sum = add_bytes(sum, &input->scale, sizeof input->scale);
        if (input->recipe.channels) {
            sum = add_recipe(sum, &input->recipe);
            status = add_files(&sum, input->samples);
        } else {
            sum = add_samples(sum, input->samples);
        }
        total += (uint32_t)sum;
    }
    *fingerprint = (int64_t)total + 1;
    return status;
}
