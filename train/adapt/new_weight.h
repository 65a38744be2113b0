/* The weights that a head or a LoRA adapter adds, and their initial values. */
#ifndef TRAIN_ADAPT_NEW_WEIGHT_H
#define TRAIN_ADAPT_NEW_WEIGHT_H

#include "onnx/write/editor.h"

typedef struct new_weight {
    const char *name;
    int rank;
    int64_t shape[2];
    /* The values are uniform within 1 / sqrt(fan_in) of zero, as in PyTorch's Linear. With 0 they
     * are all zero. */
    int64_t fan_in;
    bool is_for_transposed; /* See onnx_weight. */
} new_weight;

/* Adds it as float32, and returns its unique name, from which and the seed its values follow. */
const char *new_weight_add(model_editor *editor, uint64_t seed, new_weight wanted);

#endif
