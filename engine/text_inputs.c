#include "engine/text_inputs.h"

#include <float.h>
#include <math.h>
#include <string.h>

#include "base/arithmetic.h"
#include "base/tensor/types.h"
#include "engine/roles.h"

/* ---- What each is for ---- */

static bool is_state(const onr_port *port)
{
    if (!type_holds_fractions(port->type) ||
        mentions(port->name, "encoder cross embed hidden_states pixel image feature bias")) {
        return false;
    }
    return port->rank >= 3 || (port->rank == 2 && mentions(port->name, "state"));
}

static input_kind kind_of(const onr_port *port, const onr_port *tokens)
{
    if (port == tokens) {
        return INPUT_TOKENS;
    }
    const bool is_of_other_half = mentions(port->name, "encoder decoder") && !is_cache(port);
    if (port->has_default || port->rank < 0 || !type_is_convertible(port->type) ||
        is_of_other_half) {
        return INPUT_OTHER;
    }
    if (is_cache_switch(port)) {
        return INPUT_CACHE_SWITCH;
    }
    if (is_mask(port)) {
        return port->rank >= 2 && port->rank <= 4 ? INPUT_MASK : INPUT_OTHER;
    }
    if (is_positions(port)) {
        return INPUT_POSITIONS;
    }
    if (is_token_types(port)) {
        return port->rank == 2 ? INPUT_TYPES : INPUT_OTHER;
    }
    if (is_lengths(port)) {
        return INPUT_LENGTHS;
    }
    if (mentions(port->name, "logits_to_keep") && port->rank == 0) {
        return INPUT_LOGITS_TO_KEEP;
    }
    return is_state(port) ? INPUT_CACHE : INPUT_OTHER;
}

static int find_batch_axis(const onr_port *past, const char *batch_name)
{
    for (int axis = 0; axis < past->rank; axis++) {
        const char *name = past->size_names[axis];
        if (past->sizes[axis] < 0 &&
            (mentions(name, "batch") || (name[0] && strcmp(name, batch_name) == 0))) {
            return axis;
        }
    }
    /* Keys and values may be stacked along the first. */
    const int usual = past->rank == 5 && past->sizes[0] >= 0;
    return past->sizes[usual] < 0 ? usual : -1;
}

/* Where no name says, it is the axis before the last, or else any that is dynamic. */
static int find_past_axis(const onr_port *past, int batch_axis)
{
    int found = named_past_axis(past);
    for (int i = 0; found < 0 && i < past->rank; i++) {
        const int axis = (2 * past->rank - 2 - i) % past->rank;
        if (past->sizes[axis] < 0 && axis != batch_axis &&
            !mentions(past->size_names[axis], "dim head")) {
            found = axis;
        }
    }
    return found;
}

/* Returns whether the declaration gives every size. */
static bool shape_cache(text_input *past, const onr_port *tokens)
{
    const onr_port *port = past->port;
    past->batch_axis = find_batch_axis(port, tokens->size_names[0]);
    past->past_axis = find_past_axis(port, past->batch_axis);
    bool is_known = true;
    for (int axis = 0; axis < port->rank; axis++) {
        /* Some models fold the heads into the batch. */
        const bool is_batch = axis == past->batch_axis && !mentions(port->size_names[axis], "head");
        past->empty_shape[axis] = axis == past->past_axis ? 0 : is_batch ? 1 : port->sizes[axis];
        is_known &= past->empty_shape[axis] >= 0;
    }
    return is_known;
}

static onr_status solve_cache_shapes(text_inputs *inputs, const onr_model *model, input_maker *make)
{
    onr_tensor **made = memory_allocate(inputs->count, sizeof(onr_tensor *));
    if (!made) {
        return fail_memory();
    }
    const onr_status status = make(model, &(const char *){"*:0"}, &(int64_t){1}, 1, 0, made);
    for (size_t i = 0; status == ONR_OK && i < inputs->count; i++) {
        text_input *input = &inputs->items[i];
        for (int axis = 0; input->kind == INPUT_CACHE && axis < input->port->rank; axis++) {
            if (input->empty_shape[axis] < 0) {
                input->empty_shape[axis] = made[i]->shape[axis];
            }
        }
        onr_tensor_release(made[i]);
    }
    memory_free((void *)made);
    return status;
}

onr_status text_inputs_open(text_inputs *inputs, const onr_model *model, input_maker *make)
{
    const onnx_summary *summary = model->summary;
    const onr_port *tokens = find_token_input(summary, false);
    if (!tokens) {
        return fail(ONR_ERROR_UNSUPPORTED, "the model has no input for [batch, length] tokens");
    }
    if (!type_is_integer(tokens->type) || tokens->rank != 2) {
        return fail(ONR_ERROR_UNSUPPORTED,
                    "the model takes no tokens: input \"%s\" is not integers [batch, length]",
                    tokens->name);
    }
    text_input *items = memory_allocate(summary->input_count, sizeof *items);
    if (!items) {
        return fail_memory();
    }
    *inputs = (text_inputs){items, summary->input_count, tokens, larger(tokens->sizes[0], 0),
                            larger(tokens->sizes[1], 0)};
    bool has_shapes = true;
    for (size_t i = 0; i < inputs->count; i++) {
        items[i].port = &summary->inputs[i];
        items[i].kind = kind_of(items[i].port, tokens);
        has_shapes &= items[i].kind != INPUT_CACHE || shape_cache(&items[i], tokens);
    }
    return has_shapes ? ONR_OK : solve_cache_shapes(inputs, model, make);
}

void text_inputs_close(text_inputs *inputs)
{
    for (size_t i = 0; i < inputs->count; i++) {
        onr_tensor_release(inputs->items[i].tensor);
    }
    memory_free(inputs->items);
}

const onr_port *text_inputs_find(const text_inputs *inputs, input_kind kind)
{
    for (size_t i = 0; i < inputs->count; i++) {
        if (inputs->items[i].kind == kind) {
            return inputs->items[i].port;
        }
    }
    return NULL;
}

onr_status text_inputs_check_known(const text_inputs *inputs)
{
    for (size_t i = 0; i < inputs->count; i++) {
        const onr_port *port = inputs->items[i].port;
        if (inputs->items[i].kind == INPUT_OTHER && !port->has_default &&
            port->type != ONR_TYPE_OPTIONAL) {
            return fail(ONR_ERROR_UNSUPPORTED,
                        "the model needs input \"%s\", which cannot be made from text", port->name);
        }
    }
    return ONR_OK;
}

/* ---- Their tensors ---- */

/* -1 if all rows share the input. */
static int row_axis(const text_input *input)
{
    const int rank = input->port->rank;
    /* Positions may have an axis of their own first, for multimodal rotary embeddings. */
    return input->kind == INPUT_POSITIONS ? rank - 2 : rank > 0 ? 0 : -1;
}

static int64_t dynamic_size(const text_input *input, const token_batch *batch, int axis)
{
    const int last = input->port->rank - 1;
    if (input->kind == INPUT_CACHE) {
        return input->empty_shape[axis] * (axis == input->batch_axis ? batch->row_count : 1);
    }
    if (input->kind == INPUT_CACHE_SWITCH) {
        return 1;
    }
    if (axis == row_axis(input)) {
        return batch->row_count;
    }
    if (input->kind == INPUT_MASK && axis == last) {
        return batch->past + batch->width;
    }
    return axis == last - (input->kind == INPUT_MASK) ? batch->width : 1;
}

static double mask_element(const onr_port *port, const token_batch *batch, const token_row *row,
                           int64_t query, int64_t key)
{
    const bool is_ahead = batch->is_causal && port->rank > 2 && key > batch->past + query;
    const bool is_seen = key >= row->mask_start && key < row->mask_end && !is_ahead;
    if (port->rank < 4 || !type_holds_fractions(port->type)) {
        return is_seen;
    }
    /* It is added to the scores. Half of the lowest number leaves room for that. */
    return is_seen ? 0 : port->type == ONR_TYPE_FLOAT16 ? -32752 : -FLT_MAX / 2;
}

/* `query` and `column` are indices along the last two axes. */
static double element(const text_input *input, const token_batch *batch, const token_row *row,
                      int64_t query, int64_t column)
{
    switch (input->kind) {
    case INPUT_TOKENS:
        return column < row->count ? (double)row->ids[column] : 0;
    case INPUT_TYPES:
        return column < row->count && row->type_ids ? (double)row->type_ids[column] : 0;
    case INPUT_MASK:
        return mask_element(input->port, batch, row, query, column);
    case INPUT_POSITIONS:
        return (double)(row->position + column);
    case INPUT_LENGTHS: {
        const int64_t named = named_length(input->port, batch->past, batch->past + batch->width);
        return (double)(named >= 0 ? named : row->mask_end - row->mask_start);
    }
    case INPUT_CACHE_SWITCH:
        return batch->past > 0;
    case INPUT_LOGITS_TO_KEEP:
        return batch->keeps_all_logits ? (double)batch->width : 1;
    default:
        return 1;
    }
}

static void fill_line(const text_input *input, const token_batch *batch, const token_row *row,
                      int64_t query, int64_t length, char *line)
{
    const onr_type type = input->port->type;
    double block[256];
    for (int64_t first = 0; first < length; first += (int64_t)COUNT_OF(block)) {
        const int64_t count = smaller(COUNT_OF(block), length - first);
        for (int64_t i = 0; i < count; i++) {
            block[i] = element(input, batch, row, query, first + i);
        }
        store_doubles(type, line + (size_t)first * onr_type_size(type), 1, count, block);
    }
}

static void fill(const text_input *input, const token_batch *batch, onr_tensor *tensor)
{
    const int axis = row_axis(input);
    const int last = tensor->rank - 1;
    const int64_t length = last > axis && last >= 0 ? tensor->shape[last] : 1;
    const int64_t queries = last >= 2 ? tensor->shape[last - 1] : 1;
    int64_t row_size = 1;
    for (int inner = axis + 1; axis >= 0 && inner <= last; inner++) {
        row_size *= tensor->shape[inner];
    }
    for (int64_t first = 0; first < tensor->count; first += length) {
        const int64_t row = axis >= 0 ? first / row_size % batch->row_count : 0;
        fill_line(input, batch, &batch->rows[row], first / length % queries, length,
                  element_address(tensor, first));
    }
}

onr_status text_input_make(const text_input *input, const token_batch *batch, onr_tensor **tensor)
{
    const onr_port *port = input->port;
    int64_t sizes[MAX_RANK] = {0};
    for (int axis = 0; axis < port->rank; axis++) {
        sizes[axis] = port->sizes[axis] >= 0 ? port->sizes[axis] : dynamic_size(input, batch, axis);
    }
    const onr_status status = tensor_recycle(port->type, port->rank, sizes, tensor);
    if (status != ONR_OK || (*tensor)->count == 0) {
        return status;
    }
    if (input->kind == INPUT_CACHE) {
        memset((*tensor)->data, 0, tensor_bytes(*tensor));
    } else {
        fill(input, batch, *tensor);
    }
    return ONR_OK;
}

onr_status text_inputs_feed(text_inputs *inputs, const token_batch *batch, onr_context *context)
{
    onr_status status = ONR_OK;
    for (size_t i = 0; status == ONR_OK && i < inputs->count; i++) {
        text_input *input = &inputs->items[i];
        if (input->kind == INPUT_OTHER || (input->kind == INPUT_CACHE && batch->past > 0)) {
            continue;
        }
        /* The tensor can be written again only if the context has let go of it. */
        input_state_set(&context->inputs, i, NULL);
        status = text_input_make(input, batch, &input->tensor);
        if (status == ONR_OK) {
            input_state_set(&context->inputs, i, input->tensor);
        }
    }
    return status;
}

onr_status text_inputs_check_padding(const text_inputs *inputs, const token_batch *batch)
{
    const bool can_pad = inputs->fixed_width > 0 || text_inputs_find(inputs, INPUT_MASK);
    for (int64_t i = 0; !can_pad && i < batch->row_count; i++) {
        if (batch->rows[i].mask_end < batch->width) {
            return fail(ONR_ERROR_INPUT,
                        "the model has no mask, so the texts of a batch must be equally long");
        }
    }
    return ONR_OK;
}

double pooling_weight(onr_text_pooling pooling, int64_t position, int64_t length)
{
    switch (pooling) {
    case ONR_TEXT_POOLING_MEAN:
        return 1 / (double)length;
    case ONR_TEXT_POOLING_MEAN_SQRT_LENGTH:
        return 1 / sqrt((double)length);
    case ONR_TEXT_POOLING_WEIGHTED_MEAN:
        return 2 * (double)(position + 1) / ((double)length * (double)(length + 1));
    case ONR_TEXT_POOLING_LAST:
        return position == length - 1;
    case ONR_TEXT_POOLING_MAX:
        return 1;
    default:
        return position == 0;
    }
}
