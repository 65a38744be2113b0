/* A batch's targets: checked, and put in the form in which a loss takes them. */
#ifndef TRAIN_DATA_TARGETS_H
#define TRAIN_DATA_TARGETS_H

#include "train/data/samples.h"

typedef enum target_kind {
    TARGET_NONE,
    TARGET_AS_GIVEN,
    TARGET_FLOATS,
    TARGET_PROBABILITIES,
    TARGET_LABELS /* Class numbers. They are passed as floats, with -1 for one that is ignored. */
} target_kind;

/* A dataset's targets, and how a loss reads them. It borrows its tensors. */
typedef struct target_source {
    target_kind kind;
    const onr_tensor *samples;

    /* For labels. */
    int64_t ignore_index;
    bool takes_next_label; /* Each label is replaced by the next, and a row's last is ignored. */
    const onr_tensor *attention_mask; /* NULL, or shaped as the labels and 0 at their padding. */
    const onr_tensor *class_weights;  /* Or NULL. */
} target_source;

/* A job's targets as a loss is to see them: after any crop, or made from its texts. */
typedef struct batch_targets {
    target_source source;
    sample_range whole; /* The job's samples. */
    sample_range own;   /* This rank's part of them. */
} batch_targets;

/* Points them at a tensor that has the job's samples alone, in order. */
void batch_targets_replace(batch_targets *targets, const onr_tensor *samples);

/* The input that marks the padding of a language model's tokens, or NULL. */
const onr_tensor *dataset_attention_mask(const onr_dataset *data);

typedef struct label_summary {
    /* Of those that are not ignored; infinite if one is negative, and -1 if there are none. Only a
     * plan knows how many classes there are, so it is given this to compare. */
    double highest;
    int64_t ignored;
    double weight; /* The sum of the others' class weights, or else their number. */
} label_summary;

label_summary labels_summarise(const target_source *labels, const sample_range *chosen);

/* How much the chosen samples count in a mean over more of them: the weight of their labels,
 * the elements of another built-in loss's target, or else their own number. */
double targets_weigh(const target_source *targets, const sample_range *chosen);

/* Names the first label that is neither a class nor ignored. */
onr_status labels_check(const target_source *labels, const sample_range *chosen, int64_t classes);

/* Names the first sample with an element outside [0, 1]. */
onr_status probabilities_check(const target_source *probabilities, const sample_range *chosen);

/* Recycles `batch` to hold the chosen samples. Floats are of `float_type`. */
onr_status targets_gather(const target_source *targets, const sample_range *chosen,
                          onr_type float_type, onr_tensor **batch);

/* Recycles `positions` to list those of such a batch's labels that are not ignored. */
onr_status labels_locate(const onr_tensor *labels, onr_tensor **positions);

#endif
