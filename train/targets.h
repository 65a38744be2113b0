/* A batch's targets: checked, and put in the form in which a loss takes them. */
#ifndef TRAIN_TARGETS_H
#define TRAIN_TARGETS_H

#include "train/samples.h"

typedef enum target_kind {
    TARGET_NONE,
    TARGET_AS_GIVEN,
    TARGET_REALS,
    TARGET_PROBABILITIES,
    TARGET_LABELS /* Class numbers. They travel as reals, with -1 for one that is ignored. */
} target_kind;

typedef struct label_survey {
    /* Of those that are not ignored; infinite if one is negative, and -1 if there are none. Only a
     * plan knows how many classes there are, so it is given this to compare. */
    double highest;
    int64_t ignored;
} label_survey;

label_survey labels_survey(const onr_tensor *labels, const draw *chosen, int64_t ignore_index);

/* Names the first label that is neither a class nor ignored. */
onr_status labels_check(const onr_tensor *labels, const draw *chosen, int64_t ignore_index,
                        int64_t classes);

/* Names the first sample with an element outside [0, 1]. */
onr_status probabilities_check(const onr_tensor *probabilities, const draw *chosen);

/* Recycles `batch` to hold the drawn samples. Reals are of `real_type`. */
onr_status targets_gather(const onr_tensor *samples, const draw *chosen, target_kind kind,
                          onr_type real_type, int64_t ignore_index, onr_tensor **batch);

#endif
