/* Tells one dataset from another, for resuming. docs/reference/formats.md says what goes into the
 * number. */
#ifndef TRAIN_DATA_FINGERPRINT_H
#define TRAIN_DATA_FINGERPRINT_H

#include "train/data/samples.h"

/* Never 0. It is kept in checkpoints, so it must stay the same for the same data. */
onr_status dataset_fingerprint(const onr_dataset *data, int64_t *fingerprint);

#endif
