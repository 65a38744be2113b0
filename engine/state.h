/* The tensors that a context carries from each run to an input of the next: recurrent state, and
 * the KV cache.
 *
 * Most are simply set as that input. One that a run makes by appending to the input or scattering
 * into it, as a KV cache is, moves into a backing *buffer*, with spare capacity if it grows. Later
 * runs read it there through strides and write only what is new.
 *
 * A request has a further input for each carry's buffer, after the model's, and the carried tensors
 * as its first outputs. */
#ifndef ENGINE_STATE_H
#define ENGINE_STATE_H

#include "onnx/load/model.h"
#include "runtime/execute/session.h"

typedef struct carry {
    const char *output; /* The model's own copy of the name. */
    size_t input;
    onr_tensor *initial;    /* What the caller set. */
    onr_tensor *idle;       /* A reserved buffer from before it started over, or NULL. */
    int axis;               /* Along which its buffer is longer. */
    bool is_reserved;       /* Its buffer grows only when carries_reserve() says so. */
    bool is_replaced_whole; /* A buffer was tried, and was of no use. */
} carry;

/* It owns all that it points to, but for the summary and the names. */
typedef struct input_state {
    const onnx_summary *summary;
    const device *place; /* Where the plans run. */
    /* The inputs and then the buffers, or NULL for none. An input that is in a buffer has only its
     * shape here, and no elements. */
    onr_tensor **tensors;
    table ports; /* The summary's inputs, by name. */
    ARRAY(carry) carries;
} input_state;

onr_status input_state_open(input_state *state, const onnx_summary *summary, const device *place);
void input_state_close(input_state *state);

onr_status input_state_find(const input_state *state, const char *name, size_t *input);

/* The tensor has been checked, or is NULL. */
void input_state_set(input_state *state, size_t input, const onr_tensor *tensor);

/* As onr_context_carry() and onr_context_reset(). A failure changes nothing. Here and below,
 * `output` is from onnx_model_tensor_name(). */
onr_status carries_set(input_state *state, const char *output, size_t input);
void carries_reset(input_state *state);

/* Gives a carried input, which is set, the room to grow to this length in the next run. So even the
 * first run is in place, and needs no plan of its own. Without the memory it is only slower. */
void carries_reserve(input_state *state, size_t input, int axis, int64_t length);

/* Cuts a carried input from `length` along an axis to its first `kept` positions. False, with
 * nothing changed, if it has another length or memory runs out. */
bool carries_truncate(input_state *state, size_t input, int axis, int64_t length, int64_t kept);

bool is_carried_output(const input_state *state, const char *output);

/* Appends all that a trace depends on, but for the names of the outputs. */
void carries_write_key(const input_state *state, text *key);

/* Around the trace of the model. `inputs` has a place for each buffer too. */
void carries_trace_inputs(const input_state *state, trace *t, value *inputs);
void carries_trace_outputs(const input_state *state, const value *inputs, value *outputs);

/* After a run. A failure changes nothing. */
onr_status carries_advance(input_state *state, session *s);

#endif
