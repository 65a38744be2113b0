/* A model's inputs: checking tensors against their declarations, and presenting them to a trace. */
#ifndef ENGINE_INPUTS_H
#define ENGINE_INPUTS_H

#include "onnx/load/model.h"

/* Each error says what the model expected. */
onr_status input_find(const onnx_summary *summary, const char *name, size_t *index);
onr_status input_check(const onr_port *port, const onr_tensor *tensor);

/* `tensors` has one for each input, or NULL. This names all that are missing. */
onr_status inputs_check_complete(const onnx_summary *summary, const onr_tensor *const *tensors);

/* Sets a value for each tensor that is not NULL. Declared sizes are constants, and the others are
 * symbols. */
void inputs_trace(const onnx_summary *summary, const onr_tensor *const *tensors, trace *t,
                  value *values);

#endif
