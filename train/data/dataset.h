/* A dataset: tensors with one sample for each index of their first axis. It owns its names, and
 * holds a reference to each tensor. Zeroed, it is empty. */
#ifndef TRAIN_DATA_DATASET_H
#define TRAIN_DATA_DATASET_H

#include "base/array.h"
#include "base/tensor/tensor.h"

typedef struct dataset_input {
    char *name;
    onr_tensor *samples;
    double scale;
    onr_picture_recipe recipe; /* It has channels only if the samples are the paths of images. */
    onr_tensor *columns;       /* The names of a sample's values, or NULL. */
    uint64_t columns_hash;
} dataset_input;

struct onr_dataset {
    ARRAY(dataset_input) inputs;
    onr_tensor *target;  /* Or NULL. */
    onr_tensor *subset;  /* The int64 indices of the samples that it has, or NULL for all. */
    int64_t whole_count; /* What they are a subset of. */
};

/* It is an error if there are no samples, or if the tensors disagree. */
onr_status dataset_count_samples(const onr_dataset *data, int64_t *count);

/* Frees one that memory_allocate() gave, with all that it holds. */
void dataset_free(onr_dataset *dataset);

/* NULL if there is none. */
dataset_input *dataset_find_input(const onr_dataset *dataset, const char *name);

/* Adds the input, or replaces its samples. They are on the host, and have at least one axis. */
onr_status dataset_set_input(onr_dataset *dataset, const char *name, const onr_tensor *samples);

/* `names` is a vector of strings. */
void dataset_input_set_columns(dataset_input *input, const onr_tensor *names);

/* As onr_dataset_split(). */
onr_status dataset_split(onr_dataset *dataset, double fraction, uint64_t seed,
                         onr_dataset **validation);

#endif
