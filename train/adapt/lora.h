/* LoRA: low-rank adapters. A layer y = x W becomes y = x W + (alpha / rank) x A' B', where A is
 * [rank, inputs] and B is [outputs, rank], as in PEFT. B starts at zero, so the model starts as it
 * was. */
#ifndef TRAIN_ADAPT_LORA_H
#define TRAIN_ADAPT_LORA_H

#include "train/adapt/adaptation.h"
#include "train/adapt/dense_layers.h"

/* An adapter's two weights are named after the weight that it adapts, and B directly follows A. */
#define LORA_A_SUFFIX ".lora_A"
#define LORA_B_SUFFIX ".lora_B"

/* Adapts the matching dense layers among the first `node_count` nodes. With `skips_mergeable`, a
 * layer whose adapter could be merged into its weight gets none. */
void lora_add(model_editor *editor, const onr_adaptation *wanted, uint64_t seed, size_t node_count,
              bool skips_mergeable);

/* A layer, or a part of a fused one, that gets an adapter. */
typedef struct lora_target {
    const dense_layer *layer;
    layer_part part;
    const char *stem; /* What the suffixes follow. For a part it is WEIGHT.q_proj or the like. */
} lora_target;

typedef ARRAY(lora_target) lora_targets;

/* Those that the patterns match, in the layers' order. The caller frees the list. */
lora_targets lora_choose(model_editor *editor, const onr_adaptation *wanted,
                         const layer_list *layers);

#endif
