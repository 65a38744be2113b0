/* Choosing the samples of a batch from a dataset, and gathering them. Nothing here allocates. */
#ifndef TRAIN_DATA_SAMPLES_H
#define TRAIN_DATA_SAMPLES_H

#include "train/data/dataset.h"

/* How many elements are converted at a time, on the stack. */
enum {
    CHUNK_ELEMENTS = 256
};

/* The samples of one batch: `count` places of an order of all the samples, from `first` on. */
typedef struct sample_range {
    const int64_t *order; /* NULL for that of the tensors. */
    int64_t total;
    int64_t first;
    int64_t count;
} sample_range;

/* All the samples, in the dataset's own order. */
onr_status dataset_all_samples(const onr_dataset *data, sample_range *all);

/* Rows past the count go on through the order, and start it again at its end. */
static inline int64_t sample_at(const sample_range *chosen, int64_t row)
{
    int64_t place = (chosen->first + row) % chosen->total;
    return chosen->order ? chosen->order[place] : place;
}

/* Fills every row of `batch` with a sample, converted to its type and multiplied by `scale`. */
void gather_samples(const onr_tensor *samples, const sample_range *chosen, double scale,
                    onr_tensor *batch);

/* Puts before the latest error's message the first chosen sample that holds a NaN or an infinity,
 * if one does, and returns `status`. */
onr_status name_non_finite_sample(onr_status status, const onr_dataset *data,
                                  const sample_range *chosen);

/* Sets a permutation of 0 to count - 1 that depends on the seed and the epoch alone. */
void shuffle_samples(int64_t *order, int64_t count, uint64_t seed, int64_t epoch);

#endif
