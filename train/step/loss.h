/* The built-in losses as nodes, with PyTorch's meaning. Errors stick to the graph. */
#ifndef TRAIN_STEP_LOSS_H
#define TRAIN_STEP_LOSS_H

#include "graph/walk.h"

typedef struct loss_operands {
    value output;
    value target; /* As train/data/targets.h gives it. */
    bool has_labels;
    value scalars;       /* See train/step/scalars.h. */
    value class_weights; /* A vector, or NULL. */
    value labelled;      /* NULL, or the int64 positions of the labels that are not ignored. */
} loss_operands;

/* Where the backward pass starts: some values, with a cotangent for each. The caller frees them. */
typedef struct loss_seeds {
    value_list values;
    value_list cotangents;
    value scale; /* NULL, or the loss scale: see train/loss_scale.h. */
} loss_seeds;

/* The first applies the scale, and the second takes a cotangent that has it already. */
void seeds_add(loss_seeds *seeds, value x, value cotangent);
void seeds_add_scaled(loss_seeds *seeds, value x, value cotangent);
value seeds_scale(const loss_seeds *seeds, value cotangent);

typedef struct loss_nodes {
    value loss;  /* A scalar. */
    value start; /* A value that every gradient passes through. */

    /* NULL if the loss has no classes. Ignored labels count in `labels`, but never in `correct`. */
    value correct;
    dim labels;
    dim classes;
    /* NULL, or [2, count]: some labels' classes, or -1, and the classes that were predicted. */
    value outcomes;
} loss_nodes;

/* If the output is a probability that this loss would have to undo, the logits that it came from.
 * `class_axis` is set to the axis of that softmax, or of the last layer's features, or to -1. */
value loss_find_logits(onr_loss kind, value output, int *class_axis);

/* `class_axis` is -1, or settles which axis has the classes where the shapes leave a doubt. It adds
 * to the seeds. */
loss_nodes loss_build(onr_loss kind, const loss_operands *given, int class_axis, loss_seeds *seeds);

#endif
