/* What adaptation.c, head.c and lora.c share. */
#ifndef TRAIN_ADAPT_ADAPTER_H
#define TRAIN_ADAPT_ADAPTER_H

#include "onnx/write/editor.h"
#include "train/adapt/adaptation.h"

typedef struct added_weight {
    const char *name;
    bool is_for_transposed; /* See onnx_weight. */
} added_weight;

typedef struct adapter {
    model_editor draft;
    const onr_adaptation *wanted;
    uint64_t seed;
    ARRAY(added_weight) added;
} adapter;

/* Adds a float32 weight to train, and returns its name. With `inputs` above zero it is uniform in
 * 1 / sqrt(inputs) either way, as in PyTorch's Linear, and otherwise it is zero. */
char *adapter_add_weight(adapter *a, const char *name, int rank, const int64_t *sizes,
                         int64_t inputs);

/* Returns x itself if the two types are one. */
const char *adapter_cast(adapter *a, const char *x, onr_type from, onr_type to, const char *name);

void head_add(adapter *a, const head_site *site);

/* Adapts nodes before `end`. */
void lora_add(adapter *a, size_t end, bool leaves_out_mergeable);

#endif
