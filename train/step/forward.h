/* The first half of a step's graph: the model, with the trainer's weights, and its loss. */
#ifndef TRAIN_STEP_FORWARD_H
#define TRAIN_STEP_FORWARD_H

#include "train/step/step.h"

/* The request's input `index`, whose shape never changes; or NULL if it is not set. */
value step_fixed_input(const step_description *what, trace *t, size_t index);

/* Sets the nodes of each of the objective's terms, where the first's loss and start are those of
 * all together; and for each weight the next value of a running statistic as the model sees it, or
 * NULL. */
void forward_build(const step_description *what, trace *t, const value *model_inputs,
                   value *statistics, loss_seeds *seeds, loss_nodes *terms);

#endif
