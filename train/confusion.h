/* What an evaluation predicted for each class: the counts behind F1 and the confusion matrix. */
#ifndef TRAIN_CONFUSION_H
#define TRAIN_CONFUSION_H

#include "base/tensor/tensor.h"

/* Zeroed, or with no classes, it is empty. */
typedef struct confusion {
    int64_t classes;
    onr_tensor *counts; /* Owned float64, which adds up over the ranks. */
} confusion;

/* `outcomes` is as in loss_nodes. Its labels have been checked. NULL adds nothing. */
onr_status confusion_add(confusion *tally, int64_t classes, const onr_tensor *outcomes);

/* As in onr_progress. */
double confusion_f1(const confusion *tally, bool is_binary);

/* As onr_trainer_read_confusion(). */
onr_status confusion_export(const confusion *tally, onr_tensor **matrix);

#endif
