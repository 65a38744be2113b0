/* The built-in losses as nodes, with PyTorch's meaning. Errors stick to the graph. */
#ifndef TRAIN_STEP_LOSS_H
#define TRAIN_STEP_LOSS_H

#include "graph/graph.h"

typedef struct loss_operands {
    value output;
    value target; /* As train/data/targets.h gives it. */
    bool has_labels;
    value scalars; /* See train/step/scalars.h. */
} loss_operands;

typedef struct loss_nodes {
    value loss; /* A scalar. */

    /* Where the backward pass starts: at the loss with no cotangent, or further in. */
    value start;
    value cotangent;

    /* NULL if the loss has no classes. Ignored labels count in `labels`, but never in `correct`. */
    value correct;
    dim labels;
    dim classes;
} loss_nodes;

/* If the output is a probability that this loss would have to undo, the logits that it came from.
 * `class_axis` is set to the axis of that softmax, or of the last layer's features, or to -1. */
value loss_find_logits(onr_loss kind, value output, int *class_axis);

/* `class_axis` is -1, or settles which axis has the classes where the shapes leave a doubt. */
loss_nodes loss_build(onr_loss kind, const loss_operands *given, int class_axis);

#endif
