#include "generate/text_model.h"

#include <inttypes.h>
#include <math.h>

#include "base/arithmetic.h"
#include "generate/recipe.h"

static int64_t default_max_length(const onr_text_model *m)
{
    double length = config_limit(m->config, "sentence.max_seq_length");
    if (isinf(length)) {
        /* RoBERTa has two positions more than it can use, which only its tokenizer knows. */
        length = fmin(config_context_length(m->config),
                      config_limit(m->config, "tokenizer.model_max_length"));
    }
    length = m->inputs.fixed_width > 0 ? fmin(length, (double)m->inputs.fixed_width) : length;
    return isinf(length) ? 0 : (int64_t)length;
}

static onr_status initialize(onr_text_model *m, const onr_tokenizer *tokenizer, input_maker *make)
{
    onr_status status = text_inputs_open(&m->inputs, m->model, make);
    status = status == ONR_OK ? config_open(m->model, &m->config) : status;
    status = status == ONR_OK ? recipe_read(m->config, m->model, &m->facts) : status;
    status = status == ONR_OK ? onr_encoder_create(tokenizer, &m->encoder) : status;
    if (status != ONR_OK) {
        return status;
    }
    const int64_t width = m->inputs.fixed_width;
    m->facts.tokens = m->inputs.tokens;
    m->facts.can_pad = width > 0 || text_inputs_find(&m->inputs, INPUT_MASK);
    status = onr_encoder_set_padding(m->encoder, ONR_PADDING_RIGHT, (size_t)width, -1);
    return status == ONR_OK ? text_model_set_max_length(m, default_max_length(m)) : status;
}

onr_status text_model_create(const onr_model *model, const onr_tokenizer *tokenizer,
                             input_maker *make, onr_text_model **created)
{
    onr_text_model *m = memory_allocate(1, sizeof *m);
    if (!m) {
        return fail_memory();
    }
    m->model = model_retain(model);
    m->tokenizer = tokenizer;
    const onr_status status = initialize(m, tokenizer, make);
    if (status != ONR_OK) {
        text_model_free(m);
        return status;
    }
    *created = m;
    return ONR_OK;
}

void text_model_free(onr_text_model *m)
{
    if (m) {
        context_free(m->context);
        array_free(&m->rows);
        json_decref(m->config);
        onr_encoder_release(m->encoder);
        text_inputs_close(&m->inputs);
        model_release(m->model);
        memory_free(m);
    }
}

onr_status text_model_set_max_length(onr_text_model *m, int64_t max_length)
{
    const int64_t fixed = m->inputs.fixed_width;
    if (max_length < 0) {
        return fail(ONR_ERROR_ARGUMENT, "the greatest length cannot be negative");
    }
    if (fixed > 0 && (max_length == 0 || max_length > fixed)) {
        return fail(ONR_ERROR_ARGUMENT, "the model takes at most %" PRId64 " tokens", fixed);
    }
    const onr_status status = onr_encoder_set_truncation(m->encoder, (size_t)max_length);
    m->facts.max_length = status == ONR_OK ? max_length : m->facts.max_length;
    return status;
}

static token_row row_of(const onr_encoding *encoded)
{
    int64_t length = 0;
    while (length < (int64_t)encoded->length && encoded->attention_mask[length]) {
        length++;
    }
    return (token_row){encoded->ids, encoded->type_ids, (int64_t)encoded->length,
                       .mask_end = length};
}

onr_status text_model_encode(onr_text_model *m, const onr_string *texts, const onr_string *pairs,
                             size_t count, token_batch *batch)
{
    const int64_t fixed = m->inputs.fixed_rows;
    if (count == 0) {
        return fail(ONR_ERROR_INPUT, "there are no texts");
    }
    if (fixed > 0 && count > (size_t)fixed) {
        return fail(ONR_ERROR_INPUT, "the model takes batches of %" PRId64 ", not of %zu", fixed,
                    count);
    }
    const size_t row_count = fixed > 0 ? (size_t)fixed : count;
    onr_status status = array_reserve(&m->rows, row_count) ? ONR_OK : fail_memory();
    status = status == ONR_OK ? onr_encoder_encode(m->encoder, texts, pairs, count) : status;
    if (status != ONR_OK) {
        return status;
    }
    token_row *rows = m->rows.items;
    for (size_t i = 0; i < row_count; i++) {
        /* The last text fills up a batch of a fixed size. */
        const onr_encoding *encoded = onr_encoder_result(m->encoder, i < count ? i : count - 1);
        rows[i] = row_of(encoded);
        m->facts.truncated_count += i < count && encoded->truncated > 0;
    }
    *batch = (token_batch){rows, (int64_t)row_count, .width = rows[0].count,
                           .is_causal = text_inputs_find(&m->inputs, INPUT_CACHE) != NULL};
    return text_inputs_check_padding(&m->inputs, batch);
}

onr_status text_model_make_inputs(onr_text_model *m, const onr_string *texts,
                                  const onr_string *pairs, size_t count, onr_tensor **inputs,
                                  int64_t *lengths)
{
    onr_tensor **made = memory_allocate(m->inputs.count, sizeof(onr_tensor *));
    if (!made) {
        return fail_memory();
    }
    token_batch batch = {0};
    m->facts.truncated_count = 0;
    onr_status status = text_model_encode(m, texts, pairs, count, &batch);
    for (size_t i = 0; status == ONR_OK && i < m->inputs.count; i++) {
        if (!inputs[i] && m->inputs.items[i].kind != INPUT_OTHER) {
            status = text_input_make(&m->inputs.items[i], &batch, &made[i]);
        }
    }
    for (size_t i = 0; i < m->inputs.count; i++) {
        if (status != ONR_OK) {
            onr_tensor_release(made[i]);
        } else if (made[i]) {
            inputs[i] = made[i];
        }
    }
    for (size_t i = 0; status == ONR_OK && lengths && i < count; i++) {
        lengths[i] = batch.rows[i].mask_end;
    }
    memory_free((void *)made);
    return status;
}
