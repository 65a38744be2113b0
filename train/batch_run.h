/* One batch on its way through the trainer. batch_data.c gathers its tensors, and batch.c runs it.
 */
#ifndef TRAIN_BATCH_RUN_H
#define TRAIN_BATCH_RUN_H

#include "train/data/image_batches.h"

/* For one of the losses. */
typedef struct term_targets {
    target_source given;
    sample_range checked; /* The samples whose targets must be in range. */
    batch_targets seen;
    label_summary labels;
} term_targets;

typedef struct batch_run {
    onr_trainer *trainer;
    const batch_job *job;
    step_description what;
    sample_range own; /* This rank's part of the job's samples. It is never empty. */
    double share;     /* How much that part counts in the batch's loss. */
    double weight;    /* How much the batch counts among those that are summed. */
    double unit;      /* The next value of metric_sums.unit. */
    image_batch images;
    term_targets terms[MOST_LOSSES];
    int64_t halvings; /* Of the loss scale. */
} batch_run;

/* Chooses this rank's samples, weighs them among those of `sums`, and sets the model's inputs and
 * the targets in `run->what`. */
onr_status batch_gather(batch_run *run, const metric_sums *sums);

#endif
