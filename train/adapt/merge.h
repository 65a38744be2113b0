/* Saves a model as standard ONNX, with its LoRA adapters merged into their weights. */
#ifndef TRAIN_ADAPT_MERGE_H
#define TRAIN_ADAPT_MERGE_H

#include "engine/model.h"

/* `tensors` and `entry` are as for onnx_model_save(). */
onr_status model_save_merged(const onr_model *model, const onr_tensor *const *tensors,
                             onr_metadata entry, const char *path);

#endif
