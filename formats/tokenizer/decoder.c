/* Turns ids into tokens, and takes those through a tokenizer's decoder. */
#include "formats/tokenizer/components.h"

struct onr_decoder {
    onr_tokenizer *tokenizer;
    bool keeps_special;
    token_stream stream;
};

static onr_status fail_for_null(void)
{
    return fail(ONR_ERROR_ARGUMENT, "the tokenizer, the decoder, the ids or the result is NULL");
}

onr_status onr_decoder_create(const onr_tokenizer *tokenizer, bool keep_special,
                              onr_decoder **decoder)
{
    if (decoder) {
        *decoder = NULL;
    }
    if (!tokenizer || !decoder) {
        return fail_for_null();
    }
    onr_decoder *made = memory_allocate(1, sizeof *made);
    if (!made) {
        return fail_memory();
    }
    made->tokenizer = tokenizer_retain(tokenizer);
    made->keeps_special = keep_special;
    made->stream.steps = &tokenizer->decoder;
    *decoder = made;
    return ONR_OK;
}

void onr_decoder_release(onr_decoder *decoder)
{
    if (decoder) {
        token_stream_free(&decoder->stream);
        onr_tokenizer_release(decoder->tokenizer);
        memory_free(decoder);
    }
}

/* NULL if the id is skipped. */
static const onr_string *token_to_decode(const onr_decoder *decoder, int64_t id)
{
    const added_token *added = added_token_at(&decoder->tokenizer->added, id);
    if (!added) {
        return onr_tokenizer_token(decoder->tokenizer, id);
    }
    return decoder->keeps_special || !added->is_special ? &added->matched : NULL;
}

static onr_status decode(onr_decoder *decoder, const int64_t *ids, size_t count, bool finishes,
                         onr_string *piece)
{
    if (piece) {
        *piece = string_from("");
    }
    if (!decoder || !piece || (!ids && count > 0)) {
        return fail_for_null();
    }
    token_stream *stream = &decoder->stream;
    text_clear(&stream->out);
    stream->status = stream->out.has_failed ? fail_memory() : ONR_OK;
    for (size_t i = 0; stream->status == ONR_OK && i < count; i++) {
        const onr_string *token = token_to_decode(decoder, ids[i]);
        if (token) {
            token_stream_push(stream, *token);
        }
    }
    if (finishes) {
        token_stream_flush(stream);
    }
    const onr_status status = stream->status;
    if (status == ONR_OK) {
        *piece = text_contents(&stream->out);
    }
    if (finishes || status != ONR_OK) {
        token_stream_reset(stream);
    }
    return status;
}

onr_status onr_decoder_push(onr_decoder *decoder, const int64_t *ids, size_t count,
                            onr_string *piece)
{
    return decode(decoder, ids, count, false, piece);
}

onr_status onr_decoder_finish(onr_decoder *decoder, onr_string *piece)
{
    return decode(decoder, NULL, 0, true, piece);
}

onr_status onr_tokenizer_decode(const onr_tokenizer *tokenizer, const int64_t *ids, size_t count,
                                bool keep_special, char **string, size_t *size)
{
    if (!string) {
        return fail_for_null();
    }
    *string = NULL;
    onr_decoder *decoder = NULL;
    onr_string whole = {0};
    onr_status status = onr_decoder_create(tokenizer, keep_special, &decoder);
    status = status == ONR_OK ? decode(decoder, ids, count, true, &whole) : status;
    status = status == ONR_OK ? text_finish(&decoder->stream.out, string) : status;
    if (size) {
        *size = whole.size;
    }
    onr_decoder_release(decoder);
    return status;
}
