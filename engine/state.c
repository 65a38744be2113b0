#include "engine/state.h"

#include <string.h>

#include "base/arithmetic.h"
#include "base/os/pages.h"
#include "engine/inputs.h"
#include "graph/build.h"
#include "graph/ops/container.h"
#include "runtime/compile/cache_update.h"

enum {
    MIN_SPARE_LENGTH = 64
};

static size_t buffer_index(const input_state *state, const carry *c)
{
    return state->summary->input_count + (size_t)(c - state->carries.items);
}

static void set_carried(input_state *state, const carry *c, const onr_tensor *input,
                        const onr_tensor *backing)
{
    tensor_replace(&state->tensors[c->input], input);
    tensor_replace(&state->tensors[buffer_index(state, c)], backing);
}

static carry *carry_into(const input_state *state, size_t input)
{
    for (size_t i = 0; i < state->carries.count; i++) {
        if (state->carries.items[i].input == input) {
            return &state->carries.items[i];
        }
    }
    return NULL;
}

/* ---- Setting up ---- */

onr_status input_state_open(input_state *state, const onnx_summary *summary, const device *place)
{
    state->summary = summary;
    state->place = place;
    state->tensors = memory_allocate(2 * summary->input_count, sizeof(onr_tensor *));
    bool has_memory = state->tensors;
    for (size_t i = 0; has_memory && i < summary->input_count; i++) {
        has_memory = table_insert_named(&state->ports, (void *)&summary->inputs[i]);
    }
    return has_memory ? ONR_OK : fail_memory();
}

onr_status input_state_find(const input_state *state, const char *name, size_t *input)
{
    const onr_port *port = table_find_name(&state->ports, name);
    if (!port) {
        /* The linear search fails too, with a message that lists the inputs. */
        return input_find(state->summary, name, input);
    }
    *input = (size_t)(port - state->summary->inputs);
    return ONR_OK;
}

static void remove_carry(input_state *state, carry *removed)
{
    const carry *last = &state->carries.items[--state->carries.count];
    set_carried(state, removed, removed->initial, state->tensors[buffer_index(state, last)]);
    tensor_replace(&state->tensors[buffer_index(state, last)], NULL);
    onr_tensor_release(removed->initial);
    onr_tensor_release(removed->idle);
    *removed = *last;
}

void input_state_close(input_state *state)
{
    while (state->carries.count > 0) {
        remove_carry(state, state->carries.items);
    }
    for (size_t i = 0; state->tensors && i < state->summary->input_count; i++) {
        onr_tensor_release(state->tensors[i]);
    }
    memory_free((void *)state->tensors);
    table_free(&state->ports);
    array_free(&state->carries);
}

void input_state_set(input_state *state, size_t input, const onr_tensor *tensor)
{
    carry *c = carry_into(state, input);
    if (c) {
        /* Its pages are mapped already, which spares the next prompt a fault for each. */
        if (c->is_reserved && state->tensors[buffer_index(state, c)]) {
            tensor_replace(&c->idle, state->tensors[buffer_index(state, c)]);
        }
        tensor_replace(&c->initial, tensor);
        set_carried(state, c, tensor, NULL);
    } else {
        tensor_replace(&state->tensors[input], tensor);
    }
}

onr_status carries_set(input_state *state, const char *output, size_t input)
{
    if (output && !array_reserve(&state->carries, state->carries.count + 1)) {
        return fail_memory();
    }
    carry *earlier = carry_into(state, input);
    if (earlier) {
        remove_carry(state, earlier);
    }
    if (output) {
        state->carries.items[state->carries.count++] =
            (carry){output, input, .initial = onr_tensor_retain(state->tensors[input])};
    }
    return ONR_OK;
}

void carries_reset(input_state *state)
{
    for (size_t i = 0; i < state->carries.count; i++) {
        set_carried(state, &state->carries.items[i], state->carries.items[i].initial, NULL);
    }
}

bool is_carried_output(const input_state *state, const char *output)
{
    for (size_t i = 0; i < state->carries.count; i++) {
        if (state->carries.items[i].output == output) {
            return true;
        }
    }
    return false;
}

/* ---- Tracing ---- */

void carries_write_key(const input_state *state, text *key)
{
    for (size_t i = 0; i < state->carries.count; i++) {
        const carry *c = &state->carries.items[i];
        const size_t choices[] = {c->input, state->tensors[buffer_index(state, c)] ? c->axis : 0};
        text_append(key, choices, sizeof choices);
    }
}

static value start_of(value backing, int axis, value as_long_as)
{
    return ir_slice(backing, axis, dim_constant(backing->graph->dims, 0),
                    as_long_as->shape.sizes[axis], 1);
}

void carries_trace_inputs(const input_state *state, trace *t, value *inputs)
{
    for (size_t i = 0; i < state->carries.count; i++) {
        const carry *c = &state->carries.items[i];
        const size_t backing = buffer_index(state, c);
        if (state->tensors[backing]) {
            shape whole = inputs[c->input]->shape;
            whole.sizes[c->axis] = trace_input_size(t, backing, c->axis);
            inputs[backing] = trace_input(t, backing, &whole);
            inputs[c->input] = start_of(inputs[backing], c->axis, inputs[c->input]);
        }
        if (inputs[c->input]) {
            trace_note_carried(t, inputs[c->input]);
        }
    }
}

void carries_trace_outputs(const input_state *state, const value *inputs, value *outputs)
{
    for (size_t i = 0; i < state->carries.count && require_tensor(outputs[i]); i++) {
        const carry *c = &state->carries.items[i];
        value backing = inputs[buffer_index(state, c)];
        value x = outputs[i];
        value old = before_scatters(x);
        old = old->is.op == OP_CONCAT && old->is.integers[0] == c->axis ? operand(old, 0) : old;
        /* One that outgrows its buffer is an ordinary result, and gets a new buffer afterwards. */
        if (backing && old == inputs[c->input] &&
            !dim_less(backing->shape.sizes[c->axis], x->shape.sizes[c->axis])) {
            outputs[i] = ir_update(start_of(backing, c->axis, x), x);
        }
    }
}

/* ---- From one run to the next ---- */

/* The two are in one place, and differ only in their sizes along the axis. */
static onr_status copy_positions(const onr_tensor *target, const onr_tensor *source, int axis,
                                 int64_t length)
{
    size_t outer = 1;
    size_t inner = onr_type_size(source->type);
    for (int i = 0; i < source->rank; i++) {
        outer *= i < axis ? (size_t)source->shape[i] : 1;
        inner *= i > axis ? (size_t)source->shape[i] : 1;
    }
    const size_t size = (size_t)length * inner;
    const size_t target_pitch = (size_t)target->shape[axis] * inner;
    const size_t source_pitch = (size_t)source->shape[axis] * inner;
    if (size > 0 && target->device) {
        return target->device->copy_runs(target->device, target->data, target_pitch, source->data,
                                         source_pitch, size, outer);
    }
    for (size_t i = 0; size > 0 && i < outer; i++) {
        memcpy((char *)target->data + i * target_pitch,
               (const char *)source->data + i * source_pitch, size);
    }
    return ONR_OK;
}

/* Recycles *copy as a tensor in this place, with `capacity` positions along the axis, that starts
 * with `length` of the source's. */
static onr_status copy_start(const device *place, const onr_tensor *source, int axis,
                             int64_t length, int64_t capacity, onr_tensor **copy)
{
    int64_t sizes[MAX_RANK];
    memcpy(sizes, source->shape, sizeof sizes);
    sizes[axis] = capacity;
    onr_tensor *old = NULL;
    onr_status status = tensor_recycle_on(place, source->type, source->rank, sizes, copy);
    if (status == ONR_OK && !place) {
        pages_prefer_small((*copy)->data, (*copy)->storage->size);
    }
    if (status == ONR_OK && length > 0) {
        status = tensor_share_on(place, source, &old);
        status = status == ONR_OK ? copy_positions(*copy, old, axis, length) : status;
    }
    onr_tensor_release(old);
    return status;
}

/* Moves the start of `source` to a new buffer. Without the memory for that it returns false, and
 * the carry is only slower. */
static bool move_to_buffer(input_state *state, carry *c, const onr_tensor *source, int64_t length,
                           int64_t capacity)
{
    int64_t sizes[MAX_RANK];
    memcpy(sizes, source->shape, sizeof sizes);
    sizes[c->axis] = length;
    onr_tensor *extent = NULL;
    onr_tensor *backing = c->idle;
    c->idle = NULL;
    const bool has_moved =
        tensor_within(NULL, NULL, source->type, source->rank, sizes, &extent) == ONR_OK &&
        copy_start(state->place, source, c->axis, length, capacity, &backing) == ONR_OK;
    if (has_moved) {
        set_carried(state, c, extent, backing);
    }
    onr_tensor_release(extent);
    onr_tensor_release(backing);
    return has_moved;
}

static int64_t capacity_for(int64_t length, int64_t growth)
{
    return length + larger(larger(length / 2, 2 * growth), MIN_SPARE_LENGTH);
}

static void advance_in_buffer(input_state *state, carry *c, int64_t length)
{
    onr_tensor *extent = state->tensors[c->input];
    const onr_tensor *backing = state->tensors[buffer_index(state, c)];
    const int64_t growth = length - extent->shape[c->axis];
    extent->shape[c->axis] = length;
    /* Outgrowing it in a run would need another plan. */
    if (!c->is_reserved && length + growth > backing->shape[c->axis]) {
        (void)move_to_buffer(state, c, backing, length, capacity_for(length, growth));
    }
}

static bool can_have_buffer(const input_state *state, const carry *c, const onr_tensor *tensor)
{
    return tensor->type != ONR_TYPE_STRING &&
           state->summary->inputs[c->input].type != ONR_TYPE_OPTIONAL;
}

static int64_t first_capacity(const onr_tensor *old, const onr_tensor *result, int axis)
{
    const int64_t length = result->shape[axis];
    return length > old->shape[axis] ? capacity_for(length, 1) : length;
}

static void advance(input_state *state, carry *c, session *s, size_t index)
{
    const onr_tensor *result = session_result(s, index);
    const onr_tensor *old = state->tensors[c->input];
    const onr_tensor *backing = state->tensors[buffer_index(state, c)];
    if (!result) {
        advance_in_buffer(state, c, session_result_size(s, index, c->axis));
        return;
    }
    if (!backing) {
        c->axis = session_updated_axis(s, index, c->input);
    } else if (result->rank != old->rank || result->shape[c->axis] <= backing->shape[c->axis]) {
        /* It has not outgrown its buffer, so it was not made from it. */
        c->axis = -1;
        c->is_replaced_whole = true;
    }
    const bool was_empty = !backing && old && old->count == 0;
    const bool has_moved = old && c->axis >= 0 && can_have_buffer(state, c, result) &&
                           move_to_buffer(state, c, result, result->shape[c->axis],
                                          first_capacity(old, result, c->axis));
    if (!has_moved) {
        set_carried(state, c, result, NULL);
    }
    /* No later run makes a result like these, and a prompt's cache is too large to hold twice. */
    if (has_moved || was_empty) {
        session_drop_result(s, index);
    }
}

onr_status carries_advance(input_state *state, session *s)
{
    for (size_t i = 0; i < state->carries.count; i++) {
        const carry *c = &state->carries.items[i];
        const onr_tensor *result = session_result(s, i);
        onr_status status =
            result ? input_check(&state->summary->inputs[c->input], result) : ONR_OK;
        if (status != ONR_OK) {
            return fail_within(status, "\"%s\" cannot be carried", c->output);
        }
    }
    for (size_t i = 0; i < state->carries.count; i++) {
        advance(state, &state->carries.items[i], s, i);
    }
    return ONR_OK;
}

void carries_reserve(input_state *state, size_t input, int axis, int64_t length)
{
    carry *c = carry_into(state, input);
    const onr_tensor *old = state->tensors[input];
    const onr_tensor *backing = state->tensors[buffer_index(state, c)];
    c->is_reserved = true;
    if (backing ? axis == c->axis && length > backing->shape[axis]
                : !c->is_replaced_whole && can_have_buffer(state, c, old)) {
        c->axis = axis;
        (void)move_to_buffer(state, c, backing ? backing : old, old->shape[axis],
                             capacity_for(larger(length, old->shape[axis]), 1));
    }
}

bool carries_truncate(input_state *state, size_t input, int axis, int64_t length, int64_t kept)
{
    const carry *c = carry_into(state, input);
    onr_tensor *whole = state->tensors[input];
    const bool has_buffer = state->tensors[buffer_index(state, c)];
    if (whole->shape[axis] != length ||
        (has_buffer ? axis != c->axis : !can_have_buffer(state, c, whole))) {
        return false;
    }
    if (has_buffer) {
        whole->shape[axis] = kept;
        return true;
    }
    onr_tensor *start = NULL;
    if (copy_start(state->place, whole, axis, kept, kept, &start) != ONR_OK) {
        return false;
    }
    set_carried(state, c, start, NULL);
    onr_tensor_release(start);
    return true;
}
