/* The changes to make to a model for fine-tuning: a new head, LoRA adapters, standardized inputs
 * and metadata. */
#ifndef TRAIN_ADAPT_ADAPTATION_H
#define TRAIN_ADAPT_ADAPTATION_H

#include "base/arena.h"
#include "base/array.h"
#include "onnxrun.h"

typedef struct standardized_input {
    const char *name;
    size_t columns;
    const float *numbers; /* Each column's mean, and then what each is multiplied by. */
} standardized_input;

/* It owns its lists, and its strings lie in its arena. */
struct onr_adaptation {
    int64_t classes;      /* 0 for no new head. */
    const char *features; /* NULL for the input of the last layer. */
    onr_pooling pooling;

    int64_t rank;
    double alpha;
    ARRAY(const char *) patterns; /* None for no LoRA. */

    /* In a file of adapters before version 3, patterns match no modules, and a head in place of a
     * convolution is always pooled. */
    bool is_before_version_3;
    bool trains_quantized;
    ARRAY(standardized_input) standardized;

    ARRAY(onr_metadata) metadata;
    arena memory;
};

/* Each behaves as the onr_adaptation_ function of its name, but does not check for NULL. They check
 * ranges, since values also come from files of adapters. */
onr_status adaptation_create(onr_adaptation **adaptation);
onr_status adaptation_set_head(onr_adaptation *adaptation, int64_t classes, const char *features,
                               onr_pooling pooling);
onr_status adaptation_add_lora(onr_adaptation *adaptation, const char *pattern);
onr_status adaptation_set_lora_rank(onr_adaptation *adaptation, int64_t rank, double alpha);
onr_status adaptation_set_metadata(onr_adaptation *adaptation, const char *key, const char *string);

/* It copies all that `added` points to. */
onr_status adaptation_add_standardized(onr_adaptation *adaptation, standardized_input added);

void adaptation_free(onr_adaptation *adaptation);

/* Makes a read-only copy whose lists and strings all lie in `memory`, and is freed with that. */
onr_status adaptation_copy(const onr_adaptation *from, arena *memory, onr_adaptation *copy);

#endif
