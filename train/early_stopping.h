/* Tracks the best validation score, and how long ago it was. The caller owns the state. */
#ifndef TRAIN_EARLY_STOPPING_H
#define TRAIN_EARLY_STOPPING_H

#include "onnxrun.h"

/* As the public functions of the same names, with arguments that have been checked. */
void early_stopping_update(onr_early_stopping *stopping, const onr_progress *validation);
bool early_stopping_should_stop(const onr_early_stopping *stopping);

#endif
