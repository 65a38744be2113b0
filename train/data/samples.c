#include "train/data/samples.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/arithmetic.h"
#include "base/error.h"
#include "base/table.h"
#include "base/tensor/types.h"

onr_status dataset_all_samples(const onr_dataset *data, sample_range *all)
{
    *all = (sample_range){.order = data->subset ? data->subset->data : NULL};
    const onr_status status = dataset_count_samples(data, &all->total);
    all->count = all->total;
    return status;
}

static void copy_scaled(const onr_tensor *source, int64_t from, onr_tensor *target, int64_t to,
                        int64_t count, double scale)
{
    double values[CHUNK_ELEMENTS];
    for (int64_t done = 0; done < count; done += CHUNK_ELEMENTS) {
        int64_t length = smaller(CHUNK_ELEMENTS, count - done);
        load_doubles(source->type, element_address(source, from + done), 1, length, values);
        for (int64_t i = 0; i < length; i++) {
            values[i] *= scale;
        }
        store_doubles(target->type, element_address(target, to + done), 1, length, values);
    }
}

void gather_samples(const onr_tensor *samples, const sample_range *chosen, double scale,
                    onr_tensor *batch)
{
    int64_t width = samples->count / samples->shape[0];
    for (int64_t row = 0; width > 0 && row < batch->shape[0]; row++) {
        int64_t start = sample_at(chosen, row) * width;
        const void *source = element_address(samples, start);
        void *target = element_address(batch, row * width);
        if (scale != 1) {
            copy_scaled(samples, start, batch, row * width, width, scale);
        } else if (samples->type == batch->type) {
            memcpy(target, source, (size_t)width * onr_type_size(batch->type));
        } else {
            convert_elements(samples->type, source, 1, batch->type, target, 1, width);
        }
    }
}

/* -1 if there is none. */
static int64_t find_non_finite_sample(const onr_tensor *samples, const sample_range *chosen)
{
    const bool has_floats = samples && type_holds_fractions(samples->type);
    const int64_t width = has_floats ? samples->count / samples->shape[0] : 0;
    for (int64_t i = 0; i < chosen->count * width; i++) {
        const int64_t sample = sample_at(chosen, i / width);
        if (!isfinite(tensor_double(samples, sample * width + i % width))) {
            return sample;
        }
    }
    return -1;
}

onr_status name_non_finite_sample(onr_status status, const onr_dataset *data,
                                  const sample_range *chosen)
{
    for (size_t i = 0; i < data->inputs.count; i++) {
        const dataset_input *input = &data->inputs.items[i];
        const int64_t sample = find_non_finite_sample(input->samples, chosen);
        if (sample >= 0) {
            return fail_within(status,
                               "sample %" PRId64 " has a NaN or an infinity in input \"%s\"",
                               sample, input->name);
        }
    }
    const int64_t sample = find_non_finite_sample(data->target, chosen);
    return sample < 0
               ? status
               : fail_within(status, "sample %" PRId64 " has a NaN or an infinity in its target",
                             sample);
}

void shuffle_samples(int64_t *order, int64_t count, uint64_t seed, int64_t epoch)
{
    uint64_t key = hash_word(hash_word(0, seed), (uint64_t)epoch);
    for (int64_t i = 0; i < count; i++) {
        /* One round leaves neighbouring numbers related. */
        uint64_t random = hash_word(hash_word(hash_word(key, (uint64_t)i), key), 0);
        int64_t other = (int64_t)(random % (uint64_t)(i + 1));
        order[i] = order[other];
        order[other] = i;
    }
}
