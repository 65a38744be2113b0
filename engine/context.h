/* One caller's inference state: inputs, selected outputs, carried tensors and a session. It holds a
 * reference to its model. Each function behaves as the onr_context_ function of its name, but
 * does not check for NULL. */
#ifndef ENGINE_CONTEXT_H
#define ENGINE_CONTEXT_H

#include "engine/model.h"
#include "engine/state.h"

typedef ARRAY(const char *) name_list;

struct onr_context {
    onr_model *model;
    session *session;
    input_state inputs;
    /* All names are from onnx_model_tensor_name(). */
    name_list selected; /* With none, the outputs are the model's. */
    /* What runs compute: the carried tensors, the outputs, and during a run any others that have
     * targets. Its capacity allows for a carry into every input, and for the model's outputs. */
    name_list computed;
    ARRAY(output_target) targets; /* Each with a reference to its tensor. */
    text key;                     /* Identifies what is computed in the plan cache. */
    int64_t run_count;
    bool has_results;
    bool keeps_outputs_on_device;
    /* Cuts each output [batch, length, width] to its last position, so that no other is computed.
     */
    bool keeps_last_position;
    /* Then replaces each row of it by the int64 index of its first highest element, or by -1 if it
     * holds a NaN. */
    bool keeps_best_index;
    onr_plan_step step;
};

onr_status context_create(const onr_model *model, onr_context **context);
void context_free(onr_context *context);

onr_status context_set_input(onr_context *context, const char *name, const onr_tensor *tensor);
onr_status context_select_outputs(onr_context *context, const char *const *names, size_t count);
onr_status context_set_output(onr_context *context, const char *name, onr_tensor *tensor);
onr_status context_carry(onr_context *context, const char *output, const char *input);

onr_status context_run(onr_context *context);
onr_status context_prepare(onr_context *context);

size_t context_output_count(const onr_context *context);
const char *context_output_name(const onr_context *context, size_t index);
const onr_tensor *context_output(const onr_context *context, size_t index);

#endif
