/* Gives the model of `train` its new head, its adapters and its class names. */
#ifndef CLI_TRAIN_ADAPTING_H
#define CLI_TRAIN_ADAPTING_H

#include "cli/train/data.h"

/* Replaces the job's model, if anything is to change. `classes` may be empty. */
bool model_adapt(job *work, const settings *asked, const training_data *data);

#endif
