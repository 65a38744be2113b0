/* Checkpoints: all of a trainer's state that training changes. docs/reference/formats.md has the
 * format. */
#ifndef TRAIN_CHECKPOINT_H
#define TRAIN_CHECKPOINT_H

#include "train/trainer.h"

/* As onr_trainer_save_checkpoint() and onr_trainer_load_checkpoint(). */
onr_status trainer_save_checkpoint(onr_trainer *trainer, const char *path, const char *note);
onr_status trainer_load_checkpoint(onr_trainer *trainer, const char *path, char **note);

/* The fingerprint of the trainer's model with other weights, given as for onnx_model_save(). */
onr_status trainer_fingerprint(onr_trainer *trainer, onr_tensor *const *changed,
                               int64_t *fingerprint);

#endif
