#include "train/adapt/adaptation.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/error.h"

enum {
    DEFAULT_RANK = 8
};

onr_status adaptation_create(onr_adaptation **adaptation)
{
    *adaptation = memory_allocate(1, sizeof **adaptation);
    return *adaptation ? adaptation_set_lora_rank(*adaptation, DEFAULT_RANK, DEFAULT_RANK)
                       : fail_memory();
}

void adaptation_free(onr_adaptation *adaptation)
{
    if (adaptation) {
        array_free(&adaptation->patterns);
        array_free(&adaptation->metadata);
        array_free(&adaptation->standardized);
        arena_free(&adaptation->memory);
        memory_free(adaptation);
    }
}

static const char *copy_string(arena *memory, const char *string)
{
    return arena_copy_string(memory, string, strlen(string));
}

onr_status adaptation_set_head(onr_adaptation *adaptation, int64_t classes, const char *features,
                               onr_pooling pooling)
{
    if (classes < 1) {
        return fail(ONR_ERROR_ARGUMENT, "a head needs 1 or more classes, not %" PRId64, classes);
    }
    if ((unsigned)pooling > ONR_POOLING_NONE) {
        return fail(ONR_ERROR_ARGUMENT, "unknown pooling %d", (int)pooling);
    }
    const char *kept = features ? copy_string(&adaptation->memory, features) : NULL;
    if (features && !kept) {
        return fail_memory();
    }
    adaptation->classes = classes;
    adaptation->features = kept;
    adaptation->pooling = pooling;
    return ONR_OK;
}

onr_status adaptation_add_lora(onr_adaptation *adaptation, const char *pattern)
{
    const char *kept = copy_string(&adaptation->memory, pattern);
    return kept && array_push(&adaptation->patterns, kept) ? ONR_OK : fail_memory();
}

onr_status adaptation_set_lora_rank(onr_adaptation *adaptation, int64_t rank, double alpha)
{
    if (rank < 1 || !isfinite(alpha) || alpha <= 0) {
        return fail(ONR_ERROR_ARGUMENT,
                    "LoRA's rank and alpha must be more than 0, not %" PRId64 " and %g", rank,
                    alpha);
    }
    adaptation->rank = rank;
    adaptation->alpha = alpha;
    return ONR_OK;
}

onr_status adaptation_set_metadata(onr_adaptation *adaptation, const char *key, const char *string)
{
    const onr_metadata kept = {copy_string(&adaptation->memory, key),
                               copy_string(&adaptation->memory, string)};
    return kept.key && kept.value && array_push(&adaptation->metadata, kept) ? ONR_OK
                                                                             : fail_memory();
}

static bool copy_standardized(arena *memory, standardized_input *input)
{
    input->name = copy_string(memory, input->name);
    input->numbers = arena_copy(memory, input->numbers, 2 * input->columns, sizeof(float));
    return input->name && input->numbers;
}

onr_status adaptation_add_standardized(onr_adaptation *adaptation, standardized_input added)
{
    return copy_standardized(&adaptation->memory, &added) &&
                   array_push(&adaptation->standardized, added)
               ? ONR_OK
               : fail_memory();
}

onr_status adaptation_copy(const onr_adaptation *from, arena *memory, onr_adaptation *copy)
{
    const char **patterns =
        (const char **)arena_allocate(memory, from->patterns.count, sizeof *patterns);
    onr_metadata *metadata = arena_allocate(memory, from->metadata.count, sizeof *metadata);
    standardized_input *inputs = arena_allocate(memory, from->standardized.count, sizeof *inputs);
    *copy = (onr_adaptation){
        .classes = from->classes,
        .features = from->features ? copy_string(memory, from->features) : NULL,
        .pooling = from->pooling,
        .rank = from->rank,
        .alpha = from->alpha,
        .patterns = {.items = patterns, .count = from->patterns.count},
        .is_before_version_3 = from->is_before_version_3,
        .trains_quantized = from->trains_quantized,
        .standardized = {.items = inputs, .count = from->standardized.count},
        .metadata = {.items = metadata, .count = from->metadata.count},
    };
    bool has_memory = patterns && metadata && inputs && (copy->features || !from->features);
    for (size_t i = 0; has_memory && i < from->standardized.count; i++) {
        inputs[i] = from->standardized.items[i];
        has_memory = copy_standardized(memory, &inputs[i]);
    }
    for (size_t i = 0; has_memory && i < from->patterns.count; i++) {
        patterns[i] = copy_string(memory, from->patterns.items[i]);
        has_memory = patterns[i] != NULL;
    }
    for (size_t i = 0; has_memory && i < from->metadata.count; i++) {
        metadata[i].key = copy_string(memory, from->metadata.items[i].key);
        metadata[i].value = copy_string(memory, from->metadata.items[i].value);
        has_memory = metadata[i].key && metadata[i].value;
    }
    return has_memory ? ONR_OK : fail_memory();
}
