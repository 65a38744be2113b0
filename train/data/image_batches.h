/* The part of a batch that comes from image files, and the masks and pixel maps that must get the
 * same augmentation (crop and flip) as those images. Such a map covers the whole image, at any
 * resolution, and is sampled by nearest neighbour, which never invents a class or blurs a mark for
 * "no data". */
#ifndef TRAIN_DATA_IMAGE_BATCHES_H
#define TRAIN_DATA_IMAGE_BATCHES_H

#include "train/batch.h"

/* For one job. It owns nothing. */
typedef struct image_batch {
    onr_trainer *trainer;
    const batch_job *job;
    uint64_t key; /* Decides the crops and flips. 0 for none. */

    /* The input that maps follow: the first that is images, or NULL. */
    const dataset_input *primary;
    image_loader *loader;
    image_geometry geometry; /* Of its first image. */
    bool has_maps;
} image_batch;

onr_status image_batch_begin(onr_trainer *trainer, const batch_job *job, image_batch *batch);

/* Replaces the targets of one of the losses, if they are maps, by augmented ones, which last until
 * the next job. It refuses others that the crops or flips would falsify. */
onr_status image_batch_targets(image_batch *batch, size_t term, batch_targets *targets);

/* If the input is images or a map, makes a batch of it, and points `*samples` and `*chosen`
 * at them until the next call. `decoded` is storage for their tensor header. */
onr_status image_batch_input(const image_batch *batch, const dataset_input *input, size_t index,
                             int64_t fixed_rows, onr_tensor *decoded, onr_tensor **samples,
                             sample_range *chosen);

#endif
