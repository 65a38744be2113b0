/* The processes that train one model together, each on its share of every batch. All that they tell
 * each other is sums, by the caller's function. */
#ifndef TRAIN_DATA_PARALLEL_H
#define TRAIN_DATA_PARALLEL_H

#include "train/data/samples.h"
#include "train/parameters.h"

/* Zeroed, it is a process on its own. */
typedef struct team {
    int rank;
    int size;
    onr_reducer *reduce;
    void *argument;
    onr_tensor *numbers; /* For team_agree(). */
    onr_tensor *bucket;
} team;

void team_free(team *ranks);

/* This rank's part of a batch, which may have no samples. */
draw team_share(const team *ranks, const draw *whole);

/* Every rank gets the failure of the first that had one, and it is a failure if their hashes
 * differ. Otherwise it sums the figures, and a weight has a sum of gradients if it has one on any
 * rank. */
onr_status team_agree(team *ranks, onr_status own, uint64_t job_hash, double *figures, size_t count,
                      parameter_set *set);

/* Sums the accumulators. */
onr_status team_sum_gradients(team *ranks, parameter_set *set);

onr_status team_average_statistics(team *ranks, parameter_set *set);

#endif
