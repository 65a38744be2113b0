/* A dataset: tensors with one sample for each index of their first axis. It owns its names, and
 * holds a reference to each tensor. Zeroed, it is empty. */
#ifndef TRAIN_DATA_DATASET_H
#define TRAIN_DATA_DATASET_H

#include "base/array.h"
#include "engine/token_samples.h"

typedef struct dataset_input {
    char *name;
    onr_tensor *samples;
    double scale;
    onr_picture_recipe recipe; /* It has channels only if the samples are the paths of images. */
    onr_tensor *columns;       /* The names of a sample's values, or NULL. */
    uint64_t columns_hash;
} dataset_input;

typedef ARRAY(dataset_input) sample_list;

struct onr_dataset {
    sample_list inputs;
    sample_list named_targets; /* Each has only its name and its samples. */
    token_samples tokens;
    onr_tensor *target;  /* Or NULL. */
    onr_tensor *subset;  /* The int64 indices of the samples that it has, or NULL for all. */
    int64_t whole_count; /* What they are a subset of. */
};

/* It is an error if there are no samples, or if the tensors disagree. */
onr_status dataset_count_samples(const onr_dataset *data, int64_t *count);

/* Frees one that memory_allocate() gave, with all that it holds. */
void dataset_free(onr_dataset *dataset);

/* NULL if there is none. */
dataset_input *sample_list_find(const sample_list *list, const char *name);

/* Adds the name, or replaces its samples. They are on the host, and have at least one axis. */
onr_status sample_list_set(sample_list *list, const char *name, const onr_tensor *samples);

/* `names` is a vector of strings. */
void dataset_input_set_columns(dataset_input *input, const onr_tensor *names);

/* As onr_dataset_split(). */
onr_status dataset_split(onr_dataset *dataset, double fraction, uint64_t seed,
                         onr_dataset **validation);

#endif
