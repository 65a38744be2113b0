/* Batches of pictures from files. While one batch trains, another thread decodes the next. */
#ifndef TRAIN_PICTURES_H
#define TRAIN_PICTURES_H

#include "base/thread.h"
#include "train/samples.h"

/* What one batch is to be. It holds a reference to the paths. */
typedef struct picture_order {
    onr_tensor *paths;
    onr_picture_recipe recipe;
    onr_tensor *samples; /* int64: an index into the paths for each row. */
    uint64_t key;        /* Decides the crops and flips, with the sample. 0 for none. */
    onr_tensor *batch;   /* float32. */
    onr_status status;
} picture_order;

/* Zeroed, it is ready. It must not move while it is busy. */
typedef struct picture_loader {
    picture_order present;
    picture_order ahead;
    pthread_t thread;
    unsigned lineage;
    bool is_busy;
} picture_loader;

onr_status picture_recipe_check(const onr_picture_recipe *recipe);

/* Lends a batch of this many rows, until the next call. `next` is the draw that is likely to
 * follow, and has no samples if none is. */
onr_status pictures_take(picture_loader *loader, const dataset_input *input, const draw *chosen,
                         const draw *next, int64_t fixed_rows, uint64_t key,
                         const onr_tensor **batch);

void picture_loader_free(picture_loader *loader);

#endif
