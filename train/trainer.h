/* A trainer: the changing weights, the optimizer's state and the position in the data. It holds a
 * reference to its model, and owns all else. */
#ifndef TRAIN_TRAINER_H
#define TRAIN_TRAINER_H

#include "engine/text_inputs.h"
#include "train/confusion.h"
#include "train/data/image_loader.h"
#include "train/data/preprocessing.h"
#include "train/gradient_stream.h"
#include "train/step/step.h"

/* Metrics, summed over some batches. */
typedef struct metric_sums {
    int64_t batches;
    int64_t samples;
    double loss; /* Each batch's, times its weight. */
    double loss_weight;
    /* The labels that a weight of 1 stands for: those of the first batch that had any. So a sum of
     * gradients stays near the size of one, however many labels there are. */
    double unit;
    double correct;
    double labels;
    double seconds;
} metric_sums;

/* How far training has come. Shuffling, augmentation and dropout all follow from this. */
typedef struct training_position {
    int64_t seed;
    int64_t steps;
    int64_t epochs;      /* Passes over the data that have ended. */
    int64_t batches;     /* Trained on, in all. It numbers the masks of dropout. */
    int64_t next_sample; /* A place in this epoch's order. */
    int64_t samples;     /* The length of that order. */
    int64_t data;        /* The fingerprint of those samples, or 0 if it is not known. */
    int64_t halvings;    /* Of the loss scale. */
} training_position;

struct onr_trainer {
    onr_model *callers_model;
    onr_model *model; /* The same, but with the weights that its exporter merged separated again. */
    onr_model *quantized; /* NULL, or that model before its 8-bit weights got float copies. */
    cache *cache; /* Not the model's, since its plans hold weights that this trainer has frozen. */
    session *session;
    parameter_set parameters;
    objective goal;
    settings settings;

    rank_group ranks;
    bool may_overlap;
    gradient_stream stream;
    preprocessing_record preprocessing;

    training_position at;
    bool lacks_memory;   /* A step has not fitted the limit, so all later ones recompute. */
    bool is_resuming;    /* From a checkpoint, so the data must be what it was. */
    metric_sums pending; /* The batches of the step that is being accumulated. */
    onr_progress progress;
    confusion outcomes; /* Of the latest evaluation. */

    /* Kept from batch to batch, so that a steady step allocates nothing. */
    onr_tensor **batch; /* For the model's inputs, and then the extra ones. */
    size_t batch_count;
    ARRAY(const onr_tensor *) inputs;
    text selection;
    onr_tensor *made_targets[MOST_LOSSES]; /* From masks or texts. */
    input_maker *make_inputs;
    text_inputs text_ports; /* Zero until a batch needs them. */
    ARRAY(token_row) text_rows;
    image_loader *loaders;     /* For the model's inputs. */
    int64_t start_fingerprint; /* Of the model, and of its latest save; -1 until known. */
    int64_t saved_fingerprint;

    onr_parameter shown;
    onr_plan_step shown_step;
};

/* Each behaves as the onr_trainer_ function of its name, but does not check for NULL. */
onr_status trainer_create(const onr_model *model, input_maker *make, onr_trainer **trainer);
onr_status trainer_save(onr_trainer *trainer, const char *path);
onr_status trainer_save_adapters(onr_trainer *trainer, const char *path);

void trainer_free(onr_trainer *trainer);

#endif
