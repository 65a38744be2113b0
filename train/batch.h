/* One batch of training or evaluation: gathering it, running the plan, and reading the metrics. */
#ifndef TRAIN_BATCH_H
#define TRAIN_BATCH_H

#include "train/trainer.h"

typedef struct batch_job {
    const onr_dataset *data;
    sample_range samples;
    sample_range next;       /* The samples that are likely to follow, if any. */
    bool checks_all_targets; /* And not only the batch's, so that a long run fails at once. */

    /* The rest are zero for an evaluation. */
    bool trains;
    bool ends_step;
    double rate_factor;
} batch_job;

/* The batch size that the model declares for these inputs, or 0 if it is dynamic. */
onr_status trainer_fixed_batch_size(const onr_trainer *trainer, const onr_dataset *data,
                                    int64_t *size);

/* Runs one batch and adds its metrics to `sums`. A failure changes neither those nor any state,
 * except that several ranks lose the batches of the step so far. */
onr_status trainer_run_batch(onr_trainer *trainer, const batch_job *job, metric_sums *sums);

#endif
