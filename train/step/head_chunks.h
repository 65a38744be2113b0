/* A loss over a large vocabulary. Its logits would be the largest tensor of a step, so the head
 * that makes them is run on a chunk of rows at a time, forward and backward, and only on the rows
 * that have a label. */
#ifndef TRAIN_STEP_HEAD_CHUNKS_H
#define TRAIN_STEP_HEAD_CHUNKS_H

#include "train/step/loss.h"

/* Builds the loss of the [rows, classes] logits of these positions, and returns their cotangent. */
typedef value chunk_loss(void *argument, value logits, value positions);

/* If there are many classes, and they come from a matmul and then from nodes that treat each row
 * alike, calls `measure` for each chunk of `positions`, adds to the seeds, and returns true. */
bool head_run_in_chunks(value logits, value positions, chunk_loss *measure, void *argument,
                        loss_seeds *seeds);

#endif
