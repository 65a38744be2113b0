/* An adapted model: its base with a new head, LoRA adapters or metadata. It has only standard
 * operators, shares the base's weights, and keeps a record from which it can be built again. */
#ifndef TRAIN_ADAPT_ADAPTED_MODEL_H
#define TRAIN_ADAPT_ADAPTED_MODEL_H

#include "engine/model.h"
#include "train/adapt/head.h"

typedef struct adaptation_record {
    onr_adaptation changes;
    head_input features;    /* Zero without a new head. */
    bool separates_weights; /* Whether onnx_model_separate_weights() follows the changes. */
} adaptation_record;

/* As onr_model_adapt(). */
onr_status model_apply_adaptation(const onr_model *base, const onr_adaptation *changes,
                                  onr_model **model);

/* Builds the graph that a record describes. `skips_mergeable` is as for lora_add(). */
onr_status adapted_graph_build(const onr_model *base, const adaptation_record *record,
                               bool skips_mergeable, onnx_model **adapted);

/* Makes a model of such a graph, with a reference to the base and a copy of the record. It takes
 * over `source`, even after a failure. */
onr_status adapted_model_create(const onr_model *base, const adaptation_record *record,
                                onnx_model *source, onr_model **created);

/* `fresh`, an adaptation of the base, with each of its weights replaced by the tensor of that index
 * unless that is NULL. */
onr_status adapted_model_with_weights(const onr_model *base, const onr_model *fresh,
                                      onr_tensor *const *tensors, onr_model **created);

/* The model with onnx_model_separate_weights() applied, or another reference to it if that changes
 * nothing. */
onr_status model_separate_weights(const onr_model *model, onr_model **separated);

static inline bool model_has_lora(const onr_model *model)
{
    return model->adaptation && model->adaptation->changes.patterns.count > 0;
}

#endif
