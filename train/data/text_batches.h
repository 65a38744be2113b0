/* The part of a batch that comes from a dataset's texts, padded on the right to the longest; and
 * the inputs of a decoder that arrays of tokens leave out. */
#ifndef TRAIN_DATA_TEXT_BATCHES_H
#define TRAIN_DATA_TEXT_BATCHES_H

#include "train/batch.h"

/* How many rows of the model's inputs a sample takes. */
static inline int64_t rows_of_sample(const onr_dataset *data)
{
    return data->tokens.ends ? data->tokens.ends->shape[1] : 1;
}

/* Whether the first loss takes its targets from the texts. */
static inline bool has_text_targets(const onr_dataset *data)
{
    return data->tokens.ends && data->tokens.task != ONR_TEXT_TASK_LABELLED;
}

/* Makes those: the tokens that are learnt, or [samples, 2, length] weights for pooling. They last
 * until the next job. */
onr_status text_batch_targets(onr_trainer *trainer, const batch_job *job, batch_targets *targets);

/* Fills what it can of the inputs that are NULL, with `rows` rows from the start of `own`. */
onr_status text_batch_inputs(onr_trainer *trainer, const batch_job *job, const sample_range *own,
                             int64_t rows, const onr_tensor **inputs);

#endif
