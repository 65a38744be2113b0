/* What an adapted model remembers of its making, and saving such a model. */
#ifndef TRAIN_ADAPT_ADAPTED_MODEL_H
#define TRAIN_ADAPT_ADAPTED_MODEL_H

#include "engine/model.h"
#include "train/adapt/adaptation.h"

/* It holds the base, and owns the changes. */
typedef struct model_origin {
    onr_model *base;
    onr_adaptation *changes;
    head_site site;
    bool separates; /* The weights that the exporter merged, after the changes. */
} model_origin;

void model_origin_free(model_origin *made);

onr_status model_origin_apply(const model_origin *made, bool leaves_out_mergeable,
                              onnx_model **adapted);

/* The model with onnx_model_separate_weights() applied, or another reference to it if that changes
 * nothing. */
onr_status model_separate_weights(const onr_model *model, onr_model **separated);

static inline bool model_has_lora(const onr_model *model)
{
    return model->origin && model->origin->changes->patterns.count > 0;
}

/* In both, `tensors` and `entry` are as for onnx_model_save(). */
onr_status model_save_merged(const onr_model *model, const onr_tensor *const *tensors,
                             onr_metadata entry, const char *path);
onr_status model_save_adapters(const onr_model *model, const onr_tensor *const *tensors,
                               onr_metadata entry, const char *path);

#endif
