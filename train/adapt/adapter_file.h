/* Files of adapters: what training has added to a model or changed in it. See
 * docs/reference/formats.md. */
#ifndef TRAIN_ADAPT_ADAPTER_FILE_H
#define TRAIN_ADAPT_ADAPTER_FILE_H

#include "engine/model.h"

/* `tensors` and `entry` are as for onnx_model_save(). */
onr_status model_save_adapters(const onr_model *model, const onr_tensor *const *tensors,
                               onr_metadata entry, const char *path);

/* As onr_model_load_adapters(). */
onr_status model_load_adapters(const onr_model *base, const char *path, onr_model **model);

#endif
