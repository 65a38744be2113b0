/* A new last layer. Its nodes, but for a Resize, are of operators that mean the same in every opset
 * from 7 on. */
#ifndef TRAIN_ADAPT_HEAD_H
#define TRAIN_ADAPT_HEAD_H

#include "engine/model.h"
#include "onnx/write/editor.h"
#include "train/adapt/adaptation.h"

/* The tensor of features that a head reads. */
typedef struct head_input {
    const char *tensor;
    bool is_pooled;
    bool is_image; /* Each pixel gets its logits, along axis 1. */
    onr_type type;
    int rank;
    int64_t shape[MAX_RANK];

    const char *resized; /* The output of the Resize after the old layer, or NULL. */
    int64_t resized_shape[MAX_RANK];
} head_input;

/* Finds that tensor, and its type and shape by running the model on zeros. The name is borrowed
 * from one of the arguments. */
onr_status head_find_input(const onr_model *base, const onr_adaptation *wanted,
                           head_input *features);

/* The size that an input had in that run. */
int64_t head_trial_size(const onr_port *input, int axis);

/* The node of `features->resized`, or NULL, before the editor has removed it. */
const edited_node *head_find_resize(model_editor *editor, const head_input *features);

/* Adds the pooling, the dense layer and any Resize, and makes the logits the only output. */
void head_add(model_editor *editor, const onr_adaptation *wanted, const head_input *features,
              const edited_node *resize, uint64_t seed);

#endif
