/* LoRA: low-rank adapters. A layer y = x W becomes y = x W + (alpha / rank) x A' B', where A is
 * [rank, inputs] and B is [outputs, rank], as in PEFT. B starts at zero, so the model starts as it
 * was. */
#ifndef TRAIN_ADAPT_LORA_H
#define TRAIN_ADAPT_LORA_H

#include "onnx/write/editor.h"
#include "train/adapt/adaptation.h"

/* An adapter's two weights are named after the weight that it adapts, and B directly follows A. */
#define LORA_A_SUFFIX ".lora_A"
#define LORA_B_SUFFIX ".lora_B"

/* Adapts the matching dense layers among the first `node_count` nodes. With `skips_mergeable`, a
 * layer whose adapter could be merged into its weight gets none. */
void lora_add(model_editor *editor, const onr_adaptation *wanted, uint64_t seed, size_t node_count,
              bool skips_mergeable);

#endif
