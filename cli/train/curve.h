/* Loss and accuracy over a whole run, in a fixed amount of memory, and their plot. */
#ifndef CLI_TRAIN_CURVE_H
#define CLI_TRAIN_CURVE_H

#include <jansson.h>

#include "cli/output/progress.h"
#include "cli/scratch.h"

enum {
    MOST_POINTS = 400
};

typedef struct point {
    double step; /* The last of those that it sums. */
    metric_sums sums;
} point;

/* Zeroed, it is empty. When it is full, neighbours are merged. */
typedef struct curve {
    point points[MOST_POINTS];
    int count;
    int halvings;       /* Each point takes 2^halvings steps or evaluations. */
    json_int_t in_last; /* How many the last has so far, or 0 if it is complete. */
} curve;

void curve_add(curve *line, const onr_progress *metrics);

/* These are for checkpoints. What is missing reads as empty. */
json_t *metric_sums_store(const metric_sums *sums);
metric_sums metric_sums_restore(const json_t *stored);
json_t *curve_store(const curve *line);
void curve_restore(curve *line, const json_t *stored);

typedef struct confusion_matrix {
    onr_tensor *counts;     /* As from onr_trainer_read_confusion(). */
    const text_list *names; /* Of the classes, or empty. */
} confusion_matrix;

/* Writes SVG: a panel for the loss, and for the accuracy and the matrix if there are any. */
bool curves_plot(const curve *trained, const curve *validation, const confusion_matrix *confusion,
                 const char *path);

#endif
