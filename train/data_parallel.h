/* Data-parallel training: several ranks train one model, each on its shard of every batch. They
 * communicate only by all-reduce sums, through the caller's function. */
#ifndef TRAIN_DATA_PARALLEL_H
#define TRAIN_DATA_PARALLEL_H

#include "train/data/samples.h"
#include "train/parameters.h"

/* Zeroed, it is a process on its own. */
typedef struct rank_group {
    int rank;
    int size;
    onr_reducer *reduce;
    void *argument;
    onr_tensor *numbers; /* For ranks_agree(). */
    onr_tensor *bucket;
    ARRAY(onr_tensor *) waiting; /* Borrowed. They are in the bucket, up to `filled`. */
    int64_t filled;
} rank_group;

void ranks_free(rank_group *ranks);

/* This rank's part of a batch, which may have no samples. */
sample_range ranks_share(const rank_group *ranks, const sample_range *whole);

/* Every rank gets the failure of the first that had one, and it is a failure if their hashes
 * differ. Otherwise it sums the metrics, and a weight has a sum of gradients if it has one on any
 * rank. */
onr_status ranks_agree(rank_group *ranks, onr_status own, uint64_t job_hash, double *metrics,
                       size_t count, parameter_set *set);

/* All-reduces a tensor of the host. */
onr_status ranks_sum_tensor(const rank_group *ranks, onr_tensor *numbers);

/* All-reduce some weights' state, with the small tensors together. Only the first allocates. The
 * sums are complete after the last. */
onr_status bucket_begin(rank_group *ranks, size_t most_tensors);
onr_status bucket_add(rank_group *ranks, onr_tensor *tensor);
onr_status bucket_flush(rank_group *ranks);

/* All-reduces the gradient accumulators, in buckets. */
onr_status ranks_sum_gradients(rank_group *ranks, parameter_set *set);

onr_status ranks_average_statistics(rank_group *ranks, parameter_set *set);

#endif
