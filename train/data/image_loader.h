/* Batches of images from files. While one batch trains, another thread prefetches and decodes the
 * next. */
#ifndef TRAIN_DATA_IMAGE_LOADER_H
#define TRAIN_DATA_IMAGE_LOADER_H

#include "base/os/thread.h"
#include "formats/image/preprocessing.h"
#include "train/data/samples.h"

/* What the trainer asks of a batch, beyond the recipe. */
typedef struct image_request {
    onr_type type;
    image_size size;    /* As for image_find_geometry(). */
    image_size resized; /* Unless it is zero, every image must have this size before its crop. */
    uint64_t key;       /* Decides the crops and flips, with the sample. 0 for none. */
} image_request;

/* The work of loading one batch. It holds a reference to the paths. */
typedef struct image_task {
    onr_tensor *paths;
    onr_picture_recipe recipe;
    onr_tensor *samples; /* int64: an index into the paths for each row. */
    image_request wanted;
    onr_tensor *batch;
    onr_status status;
} image_task;

/* Zeroed, it is ready. It must not move while it is busy. */
typedef struct image_loader {
    image_task present;
    image_task prefetched;
    pthread_t thread;
    unsigned lineage;
    bool is_busy;

    onr_tensor *measured_paths; /* A reference to those whose first image has this size. */
    image_size first_size;
    onr_tensor *augmented_input; /* Buffers for the masks and maps that follow the images. */
} image_loader;

/* Data augmentation: chooses the random crop and flip, as the recipe asks for this sample. */
void images_augment_geometry(const onr_picture_recipe *recipe, uint64_t key, int64_t sample,
                             image_geometry *geometry);

onr_status images_measure_first(image_loader *loader, const dataset_input *input, image_size wanted,
                                image_geometry *geometry);

/* Lends a batch of this many rows, until the next call. `next` is the range that is likely to
 * follow, and has no samples if none is. */
onr_status image_loader_take(image_loader *loader, const dataset_input *input,
                             const sample_range *chosen, const sample_range *next,
                             int64_t fixed_rows, const image_request *wanted,
                             const onr_tensor **batch);

void image_loader_free(image_loader *loader);

#endif
