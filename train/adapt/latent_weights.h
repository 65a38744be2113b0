/* Tuning the integer weights of a QDQ model. Each gets a float copy, "NAME.latent", which is what
 * trains. The forward pass rounds an 8-bit weight's copy to its grid, and saving rounds them all.
 */
#ifndef TRAIN_ADAPT_LATENT_WEIGHTS_H
#define TRAIN_ADAPT_LATENT_WEIGHTS_H

#include "engine/model.h"

/* Sets NULL if the model is not to have any: see onr_adaptation_train_quantized(). */
onr_status model_with_latent_weights(const onr_model *quantized, onr_model **latent);

/* Saves the first model with the second's weights. The rest is as for onnx_model_save(). */
onr_status model_save_quantized(const onr_model *quantized, const onr_model *latent,
                                const onr_tensor *const *tensors, onr_metadata entry,
                                const char *path);

#endif
