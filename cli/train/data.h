/* Makes data sets from the files that `train` is given. */
#ifndef CLI_TRAIN_DATA_H
#define CLI_TRAIN_DATA_H

#include "cli/job.h"
#include "cli/train/losses.h"

/* A zeroed one can be released. */
typedef struct training_data {
    onr_dataset *samples;
    onr_dataset *validation; /* NULL if there is none. */
    text_list classes;       /* Their names, if they have any. */
    loss_plan losses;
    const char *loss; /* That of --loss, or one that the data implies; or NULL. */
    bool has_masks;
    text_list tables; /* The inputs that are [batch, columns] of floats. */
} training_data;

bool training_data_read(training_data *data, const job *work, const settings *asked);
void training_data_release(training_data *data);

#endif
