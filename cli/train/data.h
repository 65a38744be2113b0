/* Makes data sets from the files that `train` is given. */
#ifndef CLI_TRAIN_DATA_H
#define CLI_TRAIN_DATA_H

#include "cli/settings.h"

/* A zeroed one can be released. */
typedef struct training_data {
    onr_dataset *samples;
    onr_dataset *validation; /* NULL if there is none. */
    text_list classes;       /* Their names, if they have any. */
} training_data;

bool training_data_read(training_data *data, const onr_model *model, const settings *asked);
void training_data_release(training_data *data);

#endif
