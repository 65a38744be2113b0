#include "generate/examples.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "formats/tokenizer/tokenizer.h"
#include "generate/chat.h"
#include "generate/generation_config.h"
#include "generate/recipe.h"

typedef struct collector {
    onr_text_model *model;
    token_samples made;
    integer_list ids;
    integer_list marks;
    integer_list ends;
    size_t start; /* Of the text that is being added. */
    bool lacks_memory;
    text joined;

    /* For completions. */
    generation_config config;
    onr_encoder *encoder; /* It neither pads nor cuts. */
    bool learns_any;
} collector;

static size_t length_so_far(const collector *c)
{
    return c->ids.count - c->start;
}

static void add_token(collector *c, int64_t id, int64_t mark)
{
    c->lacks_memory = c->lacks_memory || !array_push(&c->ids, id) || !array_push(&c->marks, mark);
}

static onr_status end_text(collector *c)
{
    if (c->lacks_memory || !array_push(&c->ends, (int64_t)c->ids.count)) {
        return fail_memory();
    }
    const bool is_empty = length_so_far(c) == 0;
    c->start = c->ids.count;
    return is_empty ? fail(ONR_ERROR_INPUT, "the text has no tokens") : ONR_OK;
}

static onr_string joined_text(const collector *c)
{
    return (onr_string){text_string(&c->joined), c->joined.bytes.count};
}

/* ---- Texts that are only read ---- */

static onr_status add_text(collector *c, const onr_string *first, const onr_string *pair)
{
    token_batch alone = {0};
    const onr_status status = text_model_encode(c->model, first, pair, 1, &alone);
    for (int64_t i = 0; status == ONR_OK && i < alone.rows->mask_end; i++) {
        add_token(c, alone.rows->ids[i], alone.rows->type_ids[i]);
    }
    return status == ONR_OK ? end_text(c) : status;
}

static onr_status add_embedded_text(collector *c, onr_string original)
{
    text_clear(&c->joined);
    recipe_prepare_text(c->model->config, original, &c->joined);
    const onr_string prepared = joined_text(c);
    return c->joined.has_failed ? fail_memory() : add_text(c, &prepared, NULL);
}

static onr_status begin_matching(collector *c, const onr_string *seconds)
{
    const onr_text_model *m = c->model;
    const onr_port *output = find_embedding_output(m->model->summary, m->facts.pooling);
    if (!seconds) {
        return fail(ONR_ERROR_ARGUMENT, "matching needs a second text for each");
    }
    if (!output || m->facts.pooling == ONR_TEXT_POOLING_MAX || m->inputs.fixed_rows > 0) {
        return fail(ONR_ERROR_UNSUPPORTED,
                    "matching needs an embedding model with a dynamic batch size, whose pooling is "
                    "not the maximum");
    }
    c->made.pooling = m->facts.pooling;
    c->made.output = output - m->model->summary->outputs;
    return m->facts.pooling == ONR_TEXT_POOLING_OUTPUT || m->has_chosen_pooling
               ? ONR_OK
               : recipe_check(m->config);
}

/* ---- Completions ---- */

static onr_status begin_completions(collector *c)
{
    const onr_text_model *m = c->model;
    onr_status status = generation_config_open(&c->config, m->model, m->tokenizer, INFINITY);
    status = status == ONR_OK ? onr_encoder_create(m->tokenizer, &c->encoder) : status;
    status = status == ONR_OK ? onr_encoder_set_truncation(c->encoder, 0) : status;
    return status == ONR_OK ? onr_encoder_set_padding(c->encoder, ONR_PADDING_NONE, 0, -1) : status;
}

static onr_status encode(collector *c, onr_string whole, bool adds_special)
{
    const onr_status status = onr_encoder_set_add_special(c->encoder, adds_special);
    return status == ONR_OK ? onr_encoder_encode(c->encoder, &whole, NULL, 1) : status;
}

/* Adds the latest encoding's tokens from `first` on. */
static void add_encoded(collector *c, size_t first, bool is_learnt)
{
    const onr_encoding *encoded = onr_encoder_result(c->encoder, 0);
    for (size_t i = first; i < encoded->length; i++) {
        add_token(c, encoded->ids[i], is_learnt);
    }
}

static bool encoding_continues_text(const collector *c)
{
    const onr_encoding *encoded = onr_encoder_result(c->encoder, 0);
    const size_t length = length_so_far(c);
    return length == 0 ||
           (encoded->length >= length &&
            memcmp(encoded->ids, c->ids.items + c->start, length * sizeof(int64_t)) == 0);
}

static onr_status end_completion(collector *c)
{
    const size_t most = (size_t)c->model->facts.max_length;
    if (!c->lacks_memory && most > 0 && length_so_far(c) > most) {
        c->ids.count = c->marks.count = c->start + most;
        c->model->facts.truncated_count++;
    }
    /* Nothing predicts the first token. */
    for (size_t i = c->start + 1; i < c->marks.count; i++) {
        c->learns_any |= c->marks.items[i];
    }
    return end_text(c);
}

static void add_end_token(collector *c)
{
    const int64_t *ends = c->config.end_tokens.items;
    bool has_ended = false;
    for (size_t i = 0; length_so_far(c) > 0 && i < c->config.end_tokens.count; i++) {
        has_ended |= c->ids.items[c->ids.count - 1] == ends[i];
    }
    if (!has_ended && c->config.end_tokens.count > 0) {
        add_token(c, ends[0], true);
    }
}

/* The prompt keeps the tokens that a generator would give it. The completion gets those that it has
 * after the prompt, unless a token would span the two. */
static onr_status add_completion(collector *c, onr_string prompt, const onr_string *completion)
{
    onr_status status = encode(c, prompt, true);
    if (status != ONR_OK) {
        return status;
    }
    add_encoded(c, 0, !completion);
    if (completion) {
        text_clear(&c->joined);
        text_append(&c->joined, prompt.bytes, prompt.size);
        text_append(&c->joined, completion->bytes, completion->size);
        status = c->joined.has_failed ? fail_memory() : encode(c, joined_text(c), true);
        const bool continues = status == ONR_OK && encoding_continues_text(c);
        status = status == ONR_OK && !continues ? encode(c, *completion, false) : status;
        if (status != ONR_OK) {
            return status;
        }
        const size_t first = continues ? length_so_far(c) : 0;
        if (length_so_far(c) == 0 && c->config.bos_id >= 0) {
            add_token(c, c->config.bos_id, false);
        }
        add_encoded(c, first, true);
    }
    add_end_token(c);
    return end_completion(c);
}

/* ---- Conversations ---- */

static onr_status add_chat_so_far(collector *c, const marked_text *chat, bool is_learnt)
{
    if (chat->whole.has_failed || chat->is_plain.has_failed) {
        return fail_memory();
    }
    const onr_status status = encoder_encode_marked(
        c->encoder, (onr_string){text_string(&chat->whole), chat->whole.bytes.count},
        (const bool *)text_string(&chat->is_plain));
    if (status == ONR_OK) {
        /* The last token so far may have merged with what follows it. */
        while (!encoding_continues_text(c)) {
            c->marks.count = --c->ids.count;
        }
        add_encoded(c, length_so_far(c), is_learnt);
    }
    return status;
}

/* Adds what comes before the message of this index, and then that message. */
static onr_status add_reply(collector *c, const chat_format *format, const onr_message *messages,
                            size_t index)
{
    marked_text chat = {0};
    onr_status status =
        chat_write(format, c->config.chat_template, c->config.bos_token, messages, index, &chat);
    status = status == ONR_OK ? add_chat_so_far(c, &chat, false) : status;
    status = status == ONR_OK ? chat_write_reply(format, &messages[index], &chat) : status;
    status = status == ONR_OK ? add_chat_so_far(c, &chat, true) : status;
    marked_text_free(&chat);
    return status;
}

static onr_status add_chat(collector *c, const chat_format *format, const onr_message *messages,
                           size_t count)
{
    const size_t most = (size_t)c->model->facts.max_length;
    onr_status status = ONR_OK;
    for (size_t i = 1; status == ONR_OK && i < count && !(most && length_so_far(c) > most); i++) {
        if (strcmp(messages[i].role, "assistant") == 0) {
            status = add_reply(c, format, messages, i);
        }
    }
    if (status == ONR_OK && length_so_far(c) == 0) {
        return fail(ONR_ERROR_INPUT, "the conversation has no reply with the role \"assistant\"");
    }
    return status == ONR_OK ? end_completion(c) : status;
}

/* ---- The whole ---- */

static onr_status as_tensor(const integer_list *list, int rank, const int64_t *sizes,
                            onr_tensor **tensor)
{
    const onr_status status = tensor_allocate(ONR_TYPE_INT64, rank, sizes, tensor);
    if (status == ONR_OK) {
        memcpy((*tensor)->data, list->items, tensor_bytes(*tensor));
    }
    return status;
}

static onr_status make_samples(collector *c, size_t count)
{
    if (count == 0) {
        return fail(ONR_ERROR_INPUT, "there are no texts");
    }
    if (c->made.task == ONR_TEXT_TASK_COMPLETION && !c->learns_any) {
        return fail(ONR_ERROR_INPUT,
                    "no sample has a token to learn within the greatest length, %" PRId64,
                    c->model->facts.max_length);
    }
    const int64_t tokens = (int64_t)c->ids.count;
    const int64_t texts[] = {(int64_t)count, (int64_t)(c->ends.count / count)};
    onr_status status = as_tensor(&c->ids, 1, &tokens, &c->made.ids);
    status = status == ONR_OK ? as_tensor(&c->marks, 1, &tokens, &c->made.marks) : status;
    return status == ONR_OK ? as_tensor(&c->ends, 2, texts, &c->made.ends) : status;
}

static onr_status finish(collector *c, onr_status status, size_t count, token_samples *samples)
{
    status = status == ONR_OK ? make_samples(c, count) : status;
    token_samples_release(status == ONR_OK ? samples : &c->made);
    *samples = status == ONR_OK ? c->made : *samples;
    array_free(&c->ids);
    array_free(&c->marks);
    array_free(&c->ends);
    text_free(&c->joined);
    generation_config_close(&c->config);
    onr_encoder_release(c->encoder);
    return status;
}

static onr_status add_sample(collector *c, const onr_string *first, const onr_string *second)
{
    if (c->made.task == ONR_TEXT_TASK_LABELLED) {
        return add_text(c, first, second);
    }
    if (c->made.task == ONR_TEXT_TASK_COMPLETION) {
        return add_completion(c, *first, second);
    }
    const onr_status status = add_embedded_text(c, *first);
    return status == ONR_OK && second ? add_embedded_text(c, *second) : status;
}

static onr_status name_sample(onr_status status, size_t index)
{
    return status == ONR_OK ? ONR_OK : fail_within(status, "sample %zu", index + 1);
}

onr_status examples_from_texts(onr_text_model *m, onr_text_task task, const onr_string *texts,
                               const onr_string *seconds, size_t count, token_samples *samples)
{
    if ((unsigned)task > ONR_TEXT_TASK_MATCHING) {
        return fail(ONR_ERROR_ARGUMENT, "there is no task %d", (int)task);
    }
    collector c = {m, .made.task = task};
    m->facts.truncated_count = 0;
    onr_status status = task == ONR_TEXT_TASK_COMPLETION ? begin_completions(&c)
                        : task == ONR_TEXT_TASK_MATCHING ? begin_matching(&c, seconds)
                                                         : ONR_OK;
    for (size_t i = 0; status == ONR_OK && i < count; i++) {
        status = name_sample(add_sample(&c, &texts[i], seconds ? &seconds[i] : NULL), i);
    }
    return finish(&c, status, count, samples);
}

onr_status examples_from_chats(onr_text_model *m, const onr_message *messages,
                               const size_t *lengths, size_t count, token_samples *samples)
{
    collector c = {m, .made.task = ONR_TEXT_TASK_COMPLETION};
    m->facts.truncated_count = 0;
    onr_status status = begin_completions(&c);
    status = status == ONR_OK ? onr_encoder_set_add_special(c.encoder, false) : status;
    const chat_format *format = chat_format_detect(c.config.chat_template, m->tokenizer);
    if (status == ONR_OK && !format) {
        status = fail(ONR_ERROR_UNSUPPORTED,
                      "the model's chat format is not ChatML, Llama 3 or Gemma; format the "
                      "conversations as prompts and completions");
    }
    for (size_t i = 0; status == ONR_OK && i < count; messages += lengths[i++]) {
        status = name_sample(add_chat(&c, format, messages, lengths[i]), i);
    }
    return finish(&c, status, count, samples);
}
