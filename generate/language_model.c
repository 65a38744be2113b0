#include "generate/language_model.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/arithmetic.h"
#include "base/os/cpu.h"
#include "base/tensor/types.h"
#include "engine/roles.h"

/* ---- Recognising the model ---- */

static onr_status refuse_encoder_decoder(const onnx_summary *summary)
{
    for (size_t i = 0; i < summary->input_count; i++) {
        const onr_port *input = &summary->inputs[i];
        if (!input->has_default && mentions(input->name, "encoder cross decoder_input")) {
            return fail(ONR_ERROR_UNSUPPORTED,
                        "input \"%s\" is that of an encoder-decoder model, and generation is only "
                        "for decoder-only ones",
                        input->name);
        }
    }
    return ONR_OK;
}

static const onr_port *find_logits(const onnx_summary *summary)
{
    const onr_port *first = NULL;
    for (size_t i = 0; i < summary->output_count; i++) {
        const onr_port *output = &summary->outputs[i];
        if (!type_holds_fractions(output->type) || output->rank > 3 ||
            mentions(output->name, "present hidden embed pooler state")) {
            continue;
        }
        if (mentions(output->name, "logits")) {
            return output;
        }
        first = first ? first : output;
    }
    return first;
}

/* Whether `output` is `input` with one of its words replaced, as exporters name them. */
static bool is_named_after(const char *output, const char *input)
{
    static const char *const replacements[][2] = {{"past_key_values", "present"},
                                                  {"past", "present"},
                                                  {"past", "new"},
                                                  {"_in", "_out"},
                                                  {"in", "out"},
                                                  {"", "present_"},
                                                  {"", "new_"}};
    for (size_t i = 0; i < COUNT_OF(replacements); i++) {
        const char *old = replacements[i][0];
        const char *new = replacements[i][1];
        const char *word = strstr(input, old);
        const size_t before = word ? (size_t)(word - input) : 0;
        if (word && strncmp(output, input, before) == 0 &&
            strncmp(output + before, new, strlen(new)) == 0 &&
            strcmp(output + before + strlen(new), word + strlen(old)) == 0) {
            return true;
        }
    }
    return false;
}

static bool is_free_and_alike(const language_model *model, const onr_port *output,
                              const onr_port *past)
{
    const onr_context *context = model->context;
    return output != model->logits && output->type == past->type &&
           (output->rank < 0 || output->rank == past->rank) &&
           !is_carried_output(&context->inputs,
                              onnx_model_tensor_name(context->model->source, output->name));
}

/* By name, or else the next in order. */
static const onr_port *find_present(const language_model *model, const onr_port *past)
{
    const onnx_summary *summary = model->context->model->summary;
    for (size_t i = 0; i < summary->output_count; i++) {
        if (is_named_after(summary->outputs[i].name, past->name)) {
            return &summary->outputs[i];
        }
    }
    for (size_t i = 0; i < summary->output_count; i++) {
        if (is_free_and_alike(model, &summary->outputs[i], past)) {
            return &summary->outputs[i];
        }
    }
    return NULL;
}

static onr_status carry_caches(language_model *model)
{
    onr_status status = ONR_OK;
    for (size_t i = 0; status == ONR_OK && i < model->inputs.count; i++) {
        const onr_port *past = model->inputs.items[i].port;
        if (model->inputs.items[i].kind == INPUT_CACHE) {
            const onr_port *present = find_present(model, past);
            status = present ? context_carry(model->context, present->name, past->name)
                             : fail(ONR_ERROR_UNSUPPORTED,
                                    "no output gives the next value of input \"%s\"", past->name);
            model->has_cache = true;
        }
    }
    return status;
}

/* Padding would get into a recurrent state, or be counted by an input that all rows share. */
static bool hinders_padding(const text_input *input)
{
    switch (input->kind) {
    case INPUT_CACHE:
        return input->past_axis < 0;
    case INPUT_POSITIONS:
        return input->port->rank < 2;
    case INPUT_MASK:
        return input->port->rank != 2 || input->port->sizes[1] >= 0;
    default:
        return input->kind == INPUT_LENGTHS || input->kind == INPUT_CACHE_SWITCH;
    }
}

/* A bias on GroupQueryAttention's scores may be made from the mask in either style. */
static onr_status find_attention_bias(const onr_model *source, bool *has_bias)
{
    const size_t bias = 10;
    const onr_node *nodes = NULL;
    size_t count = 0;
    const onr_status status = onnx_model_nodes(source->source, &nodes, &count);
    for (size_t i = 0; status == ONR_OK && i < count; i++) {
        *has_bias |= strcmp(nodes[i].operator_name, "GroupQueryAttention") == 0 &&
                     nodes[i].input_count > bias && nodes[i].inputs[bias][0];
    }
    return status;
}

static onr_status choose_padding(language_model *model, const onr_model *source)
{
    const text_inputs *inputs = &model->inputs;
    bool is_hindered = !model->has_cache || !text_inputs_find(inputs, INPUT_MASK);
    for (size_t i = 0; i < inputs->count; i++) {
        is_hindered |= hinders_padding(&inputs->items[i]);
    }
    if (!uses_operator(source->summary, "GroupQueryAttention")) {
        const bool can_mask = !is_hindered && text_inputs_find(inputs, INPUT_POSITIONS);
        model->padding = can_mask ? PADDING_MASKED : PADDING_NONE;
        return ONR_OK;
    }
    const onr_status status = find_attention_bias(source, &is_hindered);
    model->padding = is_hindered ? PADDING_NONE : PADDING_OVERWRITTEN;
    return status;
}

static double find_capacity(const language_model *model)
{
    const onr_port *mask = text_inputs_find(&model->inputs, INPUT_MASK);
    const int64_t columns = !model->has_cache ? model->inputs.fixed_width
                            : mask            ? mask->sizes[mask->rank - 1]
                                              : 0;
    return columns > 0 ? (double)columns : INFINITY;
}

onr_status language_model_open(language_model *model, const onr_model *source, input_maker *make)
{
    onr_status status = refuse_encoder_decoder(source->summary);
    status = status == ONR_OK ? context_create(source, &model->context) : status;
    status = status == ONR_OK ? text_inputs_open(&model->inputs, source, make) : status;
    status = status == ONR_OK ? text_inputs_check_known(&model->inputs) : status;
    if (status != ONR_OK) {
        return status;
    }
    model->logits = find_logits(source->summary);
    if (!model->logits) {
        return fail(ONR_ERROR_UNSUPPORTED, "the model gives no logits, so it cannot generate text");
    }
    status = context_select_outputs(model->context, &model->logits->name, 1);
    status = status == ONR_OK ? carry_caches(model) : status;
    if (status == ONR_OK && model->has_cache && model->inputs.fixed_width > 1) {
        return fail(ONR_ERROR_UNSUPPORTED,
                    "the model takes exactly %" PRId64 " tokens after its cache, and not one",
                    model->inputs.fixed_width);
    }
    model->context->keeps_last_position = model->inputs.fixed_width == 0;
    model->capacity = find_capacity(model);
    return status == ONR_OK ? choose_padding(model, source) : status;
}

void language_model_close(language_model *model)
{
    text_inputs_close(&model->inputs);
    context_free(model->context);
    array_free(&model->rows);
}

/* ---- Running ---- */

void language_model_rewind(language_model *model, int64_t columns)
{
    bool is_kept = columns > 0;
    for (size_t i = 0; is_kept && columns < model->columns && i < model->inputs.count; i++) {
        const text_input *input = &model->inputs.items[i];
        is_kept =
            input->kind != INPUT_CACHE ||
            (input->past_axis >= 0 && carries_truncate(&model->context->inputs, i, input->past_axis,
                                                       model->columns, columns));
    }
    model->columns = is_kept ? smaller(columns, model->columns) : 0;
}

/* The column at which the next run stops. */
static int64_t next_stop(const language_model *model, const model_row *rows, int64_t row_count,
                         int64_t end, int64_t chunk)
{
    if (!model->has_cache) {
        return end;
    }
    /* A merged model's graph with a past was traced for one token, and may have no causal mask. */
    if (text_inputs_find(&model->inputs, INPUT_CACHE_SWITCH)) {
        chunk = model->columns == 0 ? end : 1;
    }
    int64_t stop = smaller(end, model->columns + (model->inputs.fixed_width == 1 ? 1 : chunk));
    for (int64_t i = 0; i < row_count; i++) {
        if (rows[i].ids && rows[i].start > model->columns) {
            stop = smaller(stop, rows[i].start);
        }
    }
    return stop;
}

static token_row describe_row(const language_model *model, model_row row, int64_t stop)
{
    const int64_t past = model->columns;
    const bool is_padding = !row.ids || row.start > past;
    const int64_t start = is_padding ? past : row.start;
    const int64_t mask_start = model->padding == PADDING_MASKED ? start : 0;
    if (is_padding && model->padding == PADDING_NONE) {
        return (token_row){.position = past, .mask_end = stop};
    }
    return (token_row){
        .ids = is_padding ? NULL : row.ids + (past - start),
        .count = is_padding ? 0 : stop - past,
        .position = past - start,
        .mask_start = mask_start,
        .mask_end = mask_start + (stop - start),
    };
}

static onr_status check_logits(const language_model *model)
{
    const onr_tensor *logits = context_output(model->context, 0);
    const bool suits = (logits->rank == 2 || logits->rank == 3) && logits->count > 0 &&
                       logits->shape[0] == (int64_t)model->rows.count &&
                       logits->shape[logits->rank - 1] <= INT32_MAX;
    return suits ? ONR_OK
                 : fail(ONR_ERROR_UNSUPPORTED, "output \"%s\" is not [batch, length, vocabulary]",
                        model->logits->name);
}

static void reserve_caches(language_model *model, int64_t columns)
{
    /* A merged model's first run makes its caches from nothing. */
    if (model->columns == 0 && text_inputs_find(&model->inputs, INPUT_CACHE_SWITCH)) {
        return;
    }
    for (size_t i = 0; i < model->inputs.count; i++) {
        const text_input *input = &model->inputs.items[i];
        if (input->kind == INPUT_CACHE && input->past_axis >= 0) {
            carries_reserve(&model->context->inputs, i, input->past_axis, columns);
        }
    }
}

/* `end` is where the last of this series of runs stops. */
static onr_status run_to(language_model *model, const model_row *rows, int64_t row_count,
                         int64_t stop, int64_t end, bool may_compile)
{
    for (int64_t i = 0; i < (int64_t)model->rows.count; i++) {
        model->rows.items[i] = describe_row(model, i < row_count ? rows[i] : (model_row){0}, stop);
    }
    const token_batch batch = {model->rows.items, (int64_t)model->rows.count, model->columns,
                               larger(stop - model->columns, model->inputs.fixed_width),
                               .is_causal = true};
    onr_status status = text_inputs_feed(&model->inputs, &batch, model->context);
    if (status == ONR_OK) {
        reserve_caches(model, end);
    }
    if (status == ONR_OK && may_compile) {
        const double start = cpu_clock();
        status = context_prepare(model->context);
        model->compile_seconds += cpu_clock() - start;
    }
    status = status == ONR_OK ? context_run(model->context) : status;
    if (status == ONR_ERROR_INPUT) {
        return fail_within(status,
                           "%" PRId64 " tokens may be past the model's context limit, or one of "
                           "them outside its vocabulary",
                           stop);
    }
    model->columns = status == ONR_OK && model->has_cache ? stop : model->columns;
    return status == ONR_OK ? check_logits(model) : status;
}

onr_status language_model_advance(language_model *model, const model_row *rows, int64_t row_count,
                                  int64_t end, int64_t chunk, bool may_compile)
{
    const size_t count = (size_t)larger(row_count, model->inputs.fixed_rows);
    if (!array_reserve(&model->rows, count)) {
        return fail_memory();
    }
    model->rows.count = count;
    onr_status status = ONR_OK;
    stop_begin_series(&model->context->session->stop);
    for (int64_t stop = 0; status == ONR_OK && stop < end;) {
        stop = next_stop(model, rows, row_count, end, chunk);
        status = run_to(model, rows, row_count, stop, end, may_compile);
    }
    stop_end_series(&model->context->session->stop);
    return status;
}

void language_model_set_greedy(language_model *model, bool is_greedy)
{
    model->context->keeps_best_index = is_greedy && model->context->inputs.place;
}

logit_row language_model_logits(const language_model *model, int64_t row)
{
    const onr_tensor *logits = context_output(model->context, 0);
    const int64_t count = logits->shape[logits->rank - 1];
    /* A model of a fixed width gives every position, and its padding comes last. */
    const int64_t positions = logits->rank == 3 ? logits->shape[1] : 1;
    const int64_t position = smaller(positions, model->rows.items[row].count) - 1;
    return (logit_row){logits->type, element_address(logits, (row * positions + position) * count),
                       count, model->context->keeps_best_index};
}
