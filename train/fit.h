/* The training loop: single steps, epochs over a dataset, and evaluation. */
#ifndef TRAIN_FIT_H
#define TRAIN_FIT_H

#include "train/trainer.h"

/* Each behaves as the onr_trainer_ function of its name, with arguments that have been checked. */
onr_status trainer_step(onr_trainer *trainer, const onr_dataset *batch);
onr_status trainer_fit(onr_trainer *trainer, const onr_dataset *data, int64_t epochs,
                       onr_step_callback *callback, void *argument);
onr_status trainer_evaluate(onr_trainer *trainer, const onr_dataset *data);

#endif
