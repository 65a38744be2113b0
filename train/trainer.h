/* What a trainer is, for the files api/trainer*.c. It holds its model, and owns all else. */
#ifndef TRAIN_TRAINER_H
#define TRAIN_TRAINER_H

#include "engine/model.h"
#include "train/data/image_loader.h"
#include "train/data/preprocessing.h"
#include "train/data_parallel.h"
#include "train/step.h"

/* Sums over some batches. */
typedef struct tally {
    int64_t batches;
    int64_t samples;
    double loss; /* Each batch's, times its weight. */
    double loss_weight;
    /* The labels that a weight of 1 stands for: those of the first batch that had any. So a sum of
     * gradients stays near the size of one, however many labels there are. */
    double unit;
    double hits;
    double answers;
    double seconds;
} tally;

/* How far training has come. All that is random follows from this. */
typedef struct position {
    int64_t seed;
    int64_t steps;
    int64_t epochs;      /* Passes over the data that have ended. */
    int64_t batches;     /* Trained on, in all. It numbers the masks of dropout. */
    int64_t next_sample; /* A place in this epoch's order. */
    int64_t samples;     /* The length of that order. */
    int64_t data;        /* The fingerprint of those samples, or 0 if it is not known. */
} position;

struct onr_trainer {
    onr_model *callers_model;
    onr_model *model; /* The same, but with the weights that its exporter merged apart. */
    cache *cache; /* Not the model's, since its plans hold weights that this trainer has frozen. */
    session *session;
    parameter_set parameters;
    objective goal;
    settings settings;

    rank_group ranks;
    preprocessing_record preprocessing;

    position at;
    bool is_resuming; /* From a checkpoint, so the data must be what it was. */
    tally pending;    /* The batches of the step that is being accumulated. */
    onr_progress progress;

    /* Kept from batch to batch, so that a steady step allocates nothing. */
    onr_tensor **batch; /* For the model's inputs, and then the extra ones. */
    size_t batch_count;
    ARRAY(const onr_tensor *) inputs;
    text selection;
    image_loader *loaders;     /* For the model's inputs. */
    int64_t start_fingerprint; /* Of the model, and of its latest save; -1 until known. */
    int64_t saved_fingerprint;

    onr_parameter shown;
    onr_plan_step shown_step;
};

typedef struct batch_job {
    const onr_dataset *data;
    draw samples;
    draw next;               /* The samples that are likely to follow, if any. */
    bool checks_all_targets; /* And not only the drawn ones, so that a long run fails at once. */

    /* The rest are zero for an evaluation. */
    bool trains;
    bool ends_step;
    double rate_factor;
} batch_job;

/* That of the model with other weights, given as for onnx_model_save(). */
onr_status trainer_fingerprint(onr_trainer *trainer, onr_tensor *const *changed,
                               int64_t *fingerprint);

/* The batch size that the model declares for these inputs, or 0 if it is dynamic. */
onr_status trainer_fixed_batch_size(const onr_trainer *trainer, const onr_dataset *data,
                                    int64_t *size);

/* Runs one batch and adds its figures to `sums`. A failure changes neither those nor any state,
 * except that several ranks lose the batches of the step so far. */
onr_status trainer_run_batch(onr_trainer *trainer, const batch_job *job, tally *sums);

#endif
