/* A new last layer. Its nodes are of operators that mean the same in every opset from 7 on. */
#ifndef TRAIN_ADAPT_HEAD_H
#define TRAIN_ADAPT_HEAD_H

#include "engine/model.h"
#include "onnx/write/editor.h"
#include "train/adapt/adaptation.h"

/* The tensor of features that a head reads. */
typedef struct head_input {
    const char *tensor;
    bool is_pooled;
    onr_type type;
    int rank;
    int64_t shape[MAX_RANK];
} head_input;

/* Finds that tensor, and its type and shape by running the model on zeros. The name is borrowed
 * from one of the arguments. */
onr_status head_find_input(const onr_model *base, const onr_adaptation *wanted,
                           head_input *features);

/* Adds the pooling and the dense layer, and makes the logits the only output. */
void head_add(model_editor *editor, const onr_adaptation *wanted, const head_input *features,
              uint64_t seed);

#endif
