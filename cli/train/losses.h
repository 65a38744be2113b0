/* The flags that shape the loss: --add-loss and --class-weights. Lists are scratch. */
#ifndef CLI_TRAIN_LOSSES_H
#define CLI_TRAIN_LOSSES_H

#include "cli/settings.h"

typedef struct added_loss {
    const char *argument; /* It names the loss's target in a dataset. */
    double weight;
    const char *loss;
    const char *output;
    const char *target; /* NULL for the first loss's, or for none. */
    text_list classes;  /* Their names, once a target has given any. */
} added_loss;

typedef struct loss_plan {
    added_loss *added;
    size_t added_count;
    double *class_weights;
    size_t class_count;
} loss_plan;

bool losses_parse(const settings *asked, loss_plan *plan);

/* Obeys "--class-weights balanced". `classes` is 0 if the labels must tell. */
bool losses_balance(const settings *asked, const onr_tensor *labels, int64_t classes,
                    loss_plan *plan);

/* After the first loss has been set. */
bool losses_apply(const loss_plan *plan, onr_trainer *trainer);

#endif
