#include "generate/generator.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/arithmetic.h"
#include "base/os/cpu.h"
#include "base/random.h"
#include "engine/roles.h"
#include "formats/tokenizer/tokenizer.h"

static double setting(const onr_generator *g, onr_generation_setting which)
{
    return generation_config_get(&g->config, which);
}

static int64_t limit(const onr_generator *g, onr_generation_setting which)
{
    return (int64_t)fmin(setting(g, which), (double)MAX_ELEMENTS);
}

static int64_t context_length(const onr_generator *g)
{
    return (int64_t)fmin((double)limit(g, ONR_GENERATION_CONTEXT_LENGTH), g->model.capacity);
}

/* ---- Creating ---- */

/* An encoder has the inputs of a decoder without a cache, and would generate nonsense. */
static onr_status refuse_encoder(const onr_generator *g)
{
    const onr_port *logits = g->model.logits;
    const int64_t width = logits->rank > 0 ? logits->sizes[logits->rank - 1] : -1;
    const int64_t vocabulary = g->tokenizer ? onr_tokenizer_vocabulary_size(g->tokenizer) : 0;
    if (width >= 0 && width < vocabulary / 2) {
        return fail(ONR_ERROR_UNSUPPORTED,
                    "output \"%s\" has %" PRId64 " values for a vocabulary of %" PRId64
                    ", so this is no language model for that tokenizer",
                    logits->name, width, vocabulary);
    }
    const char *architecture =
        json_string_value(json_array_get(config_find(g->config.files, "model.architectures"), 0));
    if (!g->model.has_cache && architecture && mentions(architecture, "formaskedlm")) {
        return fail(ONR_ERROR_UNSUPPORTED, "%s fills in masks, and cannot generate text",
                    architecture);
    }
    return ONR_OK;
}

static onr_status open_tokenizer(onr_generator *g, const onr_tokenizer *tokenizer)
{
    g->tokenizer = tokenizer_retain(tokenizer);
    onr_status status = onr_encoder_create(tokenizer, &g->encoder);
    status = status == ONR_OK ? onr_encoder_set_truncation(g->encoder, 0) : status;
    return status == ONR_OK ? onr_encoder_set_padding(g->encoder, ONR_PADDING_NONE, 0, -1) : status;
}

onr_status generator_create(const onr_model *model, const onr_tokenizer *tokenizer,
                            input_maker *make, onr_generator **generator)
{
    onr_generator *g = memory_allocate(1, sizeof *g);
    if (!g) {
        return fail_memory();
    }
    onr_status status = language_model_open(&g->model, model, make);
    if (status == ONR_OK) {
        status = generation_config_open(&g->config, model, tokenizer, g->model.capacity);
    }
    status = status == ONR_OK && tokenizer ? open_tokenizer(g, tokenizer) : status;
    status = status == ONR_OK ? refuse_encoder(g) : status;
    status = status == ONR_OK ? generator_set_chat_format(g, NULL) : status;
    if (status != ONR_OK) {
        generator_free(g);
        return status;
    }
    g->random_state = model->seed;
    g->facts.has_cache = g->model.has_cache;
    g->facts.chat_template = g->config.chat_template;
    g->facts.bos_token = g->config.bos_token;
    g->facts.eos_token = g->config.eos_token;
    *generator = g;
    return ONR_OK;
}

void generator_free(onr_generator *g)
{
    if (!g) {
        return;
    }
    generator_clear(g);
    array_free(&g->sequences);
    array_free(&g->scheduled);
    array_free(&g->rows);
    array_free(&g->cached);
    sampler_free(&g->sampler);
    onr_encoder_release(g->encoder);
    onr_tokenizer_release(g->tokenizer);
    generation_config_close(&g->config);
    language_model_close(&g->model);
    memory_free(g);
}

onr_status generator_set_chat_format(onr_generator *g, const char *name)
{
    const chat_format *format = chat_format_detect(g->config.chat_template, g->tokenizer);
    const onr_status status = name ? chat_format_named(name, &format) : ONR_OK;
    if (status == ONR_OK) {
        g->format = format;
        g->facts.chat_format = format ? format->name : NULL;
        g->turn_end = token_id(g->tokenizer, format ? format->turn_end : g->config.eos_token);
    }
    return status;
}

/* ---- Adding sequences ---- */

static onr_status check_prompt(const onr_generator *g, const int64_t *ids, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (ids[i] < 0 || ids[i] > INT32_MAX) {
            return fail(ONR_ERROR_INPUT, "%" PRId64 " is not a token's id", ids[i]);
        }
    }
    if (count >= (size_t)context_length(g)) {
        return fail(ONR_ERROR_INPUT,
                    "the prompt has %zu tokens, which leaves no room in the context limit of "
                    "%" PRId64,
                    count, context_length(g));
    }
    return count > 0 ? ONR_OK : fail(ONR_ERROR_INPUT, "the prompt is empty");
}

static onr_status add_sequence(onr_generator *g, const int64_t *ids, size_t count, bool is_chat)
{
    if (count == 0 && g->config.bos_id >= 0) {
        ids = &g->config.bos_id;
        count = 1;
    }
    onr_status status = check_prompt(g, ids, count);
    if (status != ONR_OK) {
        return status;
    }
    uint64_t random_state = g->random_state;
    sequence added = {.is_chat = is_chat, .seed = random_next(&random_state)};
    status = sequence_open(&added, g->tokenizer, ids, count);
    status = status != ONR_OK || array_push(&g->sequences, added) ? status : fail_memory();
    if (status != ONR_OK) {
        sequence_close(&added);
        return status;
    }
    g->random_state = random_state;
    return ONR_OK;
}

onr_status generator_add_tokens(onr_generator *g, const int64_t *ids, size_t count)
{
    return add_sequence(g, ids, count, false);
}

static onr_status require_tokenizer(const onr_generator *g)
{
    return g->tokenizer
               ? ONR_OK
               : fail(ONR_ERROR_ARGUMENT, "the generator has no tokenizer, so it takes only ids");
}

/* `is_plain` is NULL for a text, and otherwise marks a conversation. */
static onr_status add_encoded(onr_generator *g, onr_string prompt, const bool *is_plain)
{
    onr_status status = require_tokenizer(g);
    status = status == ONR_OK ? onr_encoder_set_add_special(g->encoder, !is_plain) : status;
    if (status != ONR_OK) {
        return status;
    }
    status = is_plain ? encoder_encode_marked(g->encoder, prompt, is_plain)
                      : onr_encoder_encode(g->encoder, &prompt, NULL, 1);
    if (status != ONR_OK) {
        return fail_within(status, "the prompt");
    }
    const onr_encoding *encoded = onr_encoder_result(g->encoder, 0);
    return add_sequence(g, encoded->ids, encoded->length, is_plain != NULL);
}

onr_status generator_add_text(onr_generator *g, onr_string prompt)
{
    return add_encoded(g, prompt, NULL);
}

static onr_status add_marked(onr_generator *g, const marked_text *chat)
{
    if (chat->whole.has_failed || chat->is_plain.has_failed) {
        return fail_memory();
    }
    return add_encoded(g, (onr_string){text_string(&chat->whole), chat->whole.bytes.count},
                       (const bool *)text_string(&chat->is_plain));
}

onr_status generator_add_chat(onr_generator *g, const onr_message *messages, size_t count)
{
    onr_status status = require_tokenizer(g);
    if (status == ONR_OK && !g->format) {
        return fail(ONR_ERROR_UNSUPPORTED, "%s",
                    g->config.chat_template
                        ? "the model's chat template is not ChatML, Llama 3 or Gemma; render it "
                          "with onnxrun's Python package, or write it out as a plain prompt"
                        : "the model has no chat template, nor the tokens of ChatML, Llama 3 or "
                          "Gemma; give it a plain prompt, or name a chat format");
    }
    marked_text chat = {0};
    if (status == ONR_OK) {
        status = chat_write(g->format, g->config.chat_template, g->config.bos_token, messages,
                            count, &chat);
    }
    status = status == ONR_OK ? add_marked(g, &chat) : status;
    marked_text_free(&chat);
    return status;
}

onr_status generator_add_formatted_chat(onr_generator *g, const onr_string *parts, size_t count)
{
    marked_text chat = {0};
    for (size_t i = 0; i < count; i++) {
        marked_text_append(&chat, parts[i], i % 2 == 1);
    }
    const onr_status status = add_marked(g, &chat);
    marked_text_free(&chat);
    return status;
}

void generator_clear(onr_generator *g)
{
    for (size_t i = 0; i < g->sequences.count; i++) {
        sequence_close(&g->sequences.items[i]);
    }
    g->sequences.count = g->scheduled.count = 0;
    g->facts.prefill_tokens = g->facts.decode_tokens = 0;
    g->facts.prefill_seconds = g->facts.decode_seconds = 0;
}

/* ---- Scheduling ---- */

static sequence *sequence_of_row(const onr_generator *g, size_t row)
{
    return &g->sequences.items[g->scheduled.items[row]];
}

/* The column after a row's last token. */
static int64_t end_of_row(const onr_generator *g, size_t row)
{
    return g->rows.items[row].start + (int64_t)sequence_of_row(g, row)->ids.count;
}

/* The first column for which a row needs a new token, or INT64_MAX if none does. */
static int64_t next_end(const onr_generator *g)
{
    int64_t end = INT64_MAX;
    for (size_t row = 0; row < g->scheduled.count; row++) {
        end = is_unfinished(sequence_of_row(g, row)) ? smaller(end, end_of_row(g, row)) : end;
    }
    return end;
}

/* The last token is always computed, for its logits. */
static size_t reusable_columns(const onr_generator *g, const sequence *s)
{
    size_t count = 0;
    while (count < g->cached.count && count + 1 < s->ids.count &&
           g->cached.items[count] == s->ids.items[count]) {
        count++;
    }
    return count;
}

/* Makes a batch of the first sequences that are unfinished. */
static onr_status schedule(onr_generator *g)
{
    const int64_t fixed = g->model.inputs.fixed_rows;
    const size_t most = (size_t)smaller(limit(g, ONR_GENERATION_BATCH_SIZE),
                                        fixed > 0 ? fixed : (int64_t)g->sequences.count);
    g->scheduled.count = 0;
    if (!array_reserve(&g->scheduled, most) || !array_reserve(&g->rows, most)) {
        return fail_memory();
    }
    int64_t longest = 0;
    for (size_t i = 0; i < g->sequences.count && g->scheduled.count < most; i++) {
        if (is_unfinished(&g->sequences.items[i])) {
            g->scheduled.items[g->scheduled.count++] = i;
            longest = larger(longest, (int64_t)g->sequences.items[i].ids.count);
        }
    }
    for (size_t row = 0; row < g->scheduled.count; row++) {
        const int64_t length = (int64_t)sequence_of_row(g, row)->ids.count;
        g->rows.items[row].start = g->model.padding == PADDING_NONE ? 0 : longest - length;
    }
    const size_t reused = g->scheduled.count == 1 ? reusable_columns(g, sequence_of_row(g, 0)) : 0;
    language_model_rewind(&g->model, (int64_t)reused);
    g->cached.count = (size_t)g->model.columns;
    g->step_count = 0;
    return ONR_OK;
}

/* Only the cache's reuse depends on this, so it may run out of memory. */
static void record_cached(onr_generator *g)
{
    const sequence *s = sequence_of_row(g, 0);
    while (g->scheduled.count == 1 && g->cached.count < (size_t)g->model.columns) {
        if (!array_push(&g->cached, s->ids.items[g->cached.count])) {
            return;
        }
    }
}

/* ---- A step ---- */

static onr_finish_reason reason_after(const onr_generator *g, const sequence *s, int64_t token)
{
    bool is_end = s->is_chat && token == g->turn_end;
    for (size_t i = 0; i < g->config.end_tokens.count; i++) {
        is_end |= token == g->config.end_tokens.items[i];
    }
    if (is_end && setting(g, ONR_GENERATION_IGNORE_EOS) == 0) {
        return ONR_FINISH_END_TOKEN;
    }
    if ((int64_t)s->shown.token_count + 1 >= limit(g, ONR_GENERATION_MAX_TOKENS)) {
        return ONR_FINISH_MAX_TOKENS;
    }
    return (int64_t)s->ids.count + 1 >= context_length(g) ? ONR_FINISH_CONTEXT_LENGTH
                                                          : ONR_FINISH_NONE;
}

static onr_status extend_row(onr_generator *g, size_t row)
{
    const sampling how = {setting(g, ONR_GENERATION_TEMPERATURE), setting(g, ONR_GENERATION_TOP_K),
                          setting(g, ONR_GENERATION_TOP_P),
                          setting(g, ONR_GENERATION_REPETITION_PENALTY)};
    sequence *s = sequence_of_row(g, row);
    int64_t token = 0;
    const onr_status status = sampler_choose(
        &g->sampler, &how, language_model_logits(&g->model, (int64_t)row), s->ids.items,
        s->ids.count, random_next(&(uint64_t){s->seed + s->ids.count}), &token);
    return status == ONR_OK ? sequence_append(s, token, reason_after(g, s, token)) : status;
}

/* Points the rows at their tokens, and returns how many of prompts lie between the cache and `end`.
 */
static int64_t refresh_rows(onr_generator *g, int64_t end)
{
    int64_t prompt_tokens = 0;
    for (size_t row = 0; row < g->scheduled.count; row++) {
        const sequence *s = sequence_of_row(g, row);
        model_row *own = &g->rows.items[row];
        own->ids = is_unfinished(s) ? s->ids.items : NULL;
        prompt_tokens += s->shown.token_count == 0 ? end - larger(own->start, g->model.columns) : 0;
    }
    return prompt_tokens;
}

static onr_status extend_batch(onr_generator *g)
{
    const double start = cpu_clock() - g->model.compile_seconds;
    const int64_t end = next_end(g);
    const int64_t prompt_tokens = refresh_rows(g, end);
    /* The prompt and the first token may each need a plan. */
    const bool may_compile = g->step_count++ < 2;
    language_model_set_greedy(&g->model, setting(g, ONR_GENERATION_TEMPERATURE) == 0 &&
                                             setting(g, ONR_GENERATION_REPETITION_PENALTY) == 1);
    onr_status status =
        language_model_advance(&g->model, g->rows.items, (int64_t)g->scheduled.count, end,
                               limit(g, ONR_GENERATION_CHUNK_SIZE), may_compile);
    record_cached(g);
    int64_t decoded = 0;
    for (size_t row = 0; status == ONR_OK && row < g->scheduled.count; row++) {
        if (g->rows.items[row].ids && end_of_row(g, row) == end) {
            decoded += sequence_of_row(g, row)->shown.token_count > 0;
            status = extend_row(g, row);
        }
    }
    const double seconds = cpu_clock() - g->model.compile_seconds - start;
    if (decoded > 0) {
        g->facts.decode_tokens += decoded;
        g->facts.decode_seconds += seconds;
    } else if (status == ONR_OK) {
        g->facts.prefill_tokens += prompt_tokens;
        g->facts.prefill_seconds += seconds;
    }
    return status;
}

onr_status generator_step(onr_generator *g)
{
    for (size_t i = 0; i < g->sequences.count; i++) {
        sequence_clear_piece(&g->sequences.items[i]);
    }
    if (generator_is_finished(g)) {
        return ONR_OK;
    }
    /* Padding takes up columns too, so a short row may need a new batch to reach the limit. */
    onr_status status = next_end(g) > context_length(g) ? schedule(g) : ONR_OK;
    status = status == ONR_OK ? extend_batch(g) : status;
    if (status != ONR_OK) {
        g->scheduled.count = 0;
    }
    return status;
}

bool generator_is_finished(const onr_generator *g)
{
    for (size_t i = 0; i < g->sequences.count; i++) {
        if (is_unfinished(&g->sequences.items[i])) {
            return false;
        }
    }
    return true;
}
