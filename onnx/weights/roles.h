/* What the files that analyse a model's weights share. */
#ifndef ONNX_WEIGHTS_ROLES_H
#define ONNX_WEIGHTS_ROLES_H

#include "onnx/weights/provenance.h"

/* Whether all its elements are equal, as those of a fresh scale or bias are. */
bool tensor_is_uniform(const onr_tensor *tensor);

/* As onnx_model_analyse_weights(), but it ties none. */
onr_status analyse_weights(const onnx_model *model, const provenance *origins,
                           weight_analysis *analyses);

/* Sets the ties among weights that have been analysed. */
onr_status tie_weights(const onnx_model *model, const provenance *origins,
                       weight_analysis *analyses);

#endif
