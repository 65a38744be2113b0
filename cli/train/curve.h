/* Loss and accuracy over a whole run, in a fixed amount of memory, and their image. */
#ifndef CLI_TRAIN_CURVE_H
#define CLI_TRAIN_CURVE_H

#include <jansson.h>

#include "cli/output/progress.h"

enum {
    MOST_POINTS = 400
};

typedef struct point {
    double step; /* The last of those that it sums. */
    tally sums;
} point;

/* Zeroed, it is empty. When it is full, neighbours are merged. */
typedef struct curve {
    point points[MOST_POINTS];
    int count;
    int halvings;       /* Each point takes 2^halvings figures. */
    json_int_t in_last; /* How many the last has so far, or 0 if it is complete. */
} curve;

void curve_add(curve *line, const onr_progress *figures);

/* These are for checkpoints. What is missing reads as empty. */
json_t *tally_store(const tally *sums);
tally tally_restore(const json_t *stored);
json_t *curve_store(const curve *line);
void curve_restore(curve *line, const json_t *stored);

/* Writes SVG: a panel for the loss, and one for the accuracy if there is any. */
bool curves_plot(const curve *trained, const curve *held_out, const char *path);

#endif
