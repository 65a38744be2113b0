#include "generate/sequence.h"

#include <string.h>

#include "formats/utf8.h"

/* Points what callers see at the arrays, which may have moved. */
static void show(sequence *s, size_t piece_size)
{
    onr_sequence *shown = &s->shown;
    shown->prompt = s->ids.items;
    shown->tokens = s->ids.items + shown->prompt_count;
    shown->token_count = s->ids.count - shown->prompt_count;
    shown->text = (onr_string){text_string(&s->continuation), s->continuation.bytes.count};
    shown->piece = (onr_string){shown->text.bytes + shown->text.size - piece_size, piece_size};
}

/* A decoder may drop the space before a text's first word, which a continuation needs. So it reads
 * the prompt first, twice: the first time shows how much of that it holds back. */
static onr_status decode_prompt(sequence *s)
{
    onr_string piece = {0};
    onr_status status = onr_decoder_push(s->decoder, s->ids.items, s->ids.count, &piece);
    status = status == ONR_OK ? onr_decoder_finish(s->decoder, &piece) : status;
    s->prompt_bytes = piece.size;
    return status == ONR_OK ? onr_decoder_push(s->decoder, s->ids.items, s->ids.count, &piece)
                            : status;
}

onr_status sequence_open(sequence *s, const onr_tokenizer *tokenizer, const int64_t *ids,
                         size_t count)
{
    if (!array_reserve(&s->ids, count)) {
        return fail_memory();
    }
    memcpy(s->ids.items, ids, count * sizeof *ids);
    s->ids.count = s->shown.prompt_count = count;
    show(s, 0);
    if (!tokenizer) {
        return ONR_OK;
    }
    const onr_status status = onr_decoder_create(tokenizer, false, &s->decoder);
    return status == ONR_OK && !s->is_chat ? decode_prompt(s) : status;
}

void sequence_close(sequence *s)
{
    array_free(&s->ids);
    onr_decoder_release(s->decoder);
    text_free(&s->continuation);
}

static onr_status append_text(sequence *s, onr_string piece)
{
    size_t skipped = 0;
    while (skipped < piece.size &&
           (skipped < s->prompt_bytes || utf8_is_continuation(piece.bytes[skipped]))) {
        skipped++;
    }
    s->prompt_bytes -= skipped < s->prompt_bytes ? skipped : s->prompt_bytes;
    if (skipped < piece.size) {
        text_append(&s->continuation, piece.bytes + skipped, piece.size - skipped);
    }
    return s->continuation.has_failed ? fail_memory() : ONR_OK;
}

static onr_status decode_token(sequence *s, int64_t token, onr_finish_reason reason)
{
    onr_string piece = {0};
    onr_status status = ONR_OK;
    if (reason != ONR_FINISH_END_TOKEN) {
        status = onr_decoder_push(s->decoder, &token, 1, &piece);
        status = status == ONR_OK ? append_text(s, piece) : status;
    }
    if (status == ONR_OK && reason != ONR_FINISH_NONE) {
        status = onr_decoder_finish(s->decoder, &piece);
        status = status == ONR_OK ? append_text(s, piece) : status;
    }
    return status;
}

/* Gives the decoder the state that it had before a failure. */
static onr_status restore_decoder(sequence *s)
{
    const size_t first = s->is_chat ? s->shown.prompt_count : 0;
    onr_string piece = {0};
    const onr_status status = onr_decoder_finish(s->decoder, &piece);
    return status == ONR_OK
               ? onr_decoder_push(s->decoder, s->ids.items + first, s->ids.count - first, &piece)
               : status;
}

static onr_status append_decoded(sequence *s, int64_t token, onr_finish_reason reason)
{
    const size_t prompt_bytes = s->prompt_bytes;
    onr_status status = s->has_failed ? restore_decoder(s) : ONR_OK;
    status = status == ONR_OK ? decode_token(s, token, reason) : status;
    s->has_failed = status != ONR_OK;
    if (s->has_failed) {
        s->prompt_bytes = prompt_bytes;
        s->continuation.has_failed = false;
        s->continuation.bytes.count = s->shown.text.size;
        if (s->continuation.bytes.items) {
            s->continuation.bytes.items[s->shown.text.size] = '\0';
        }
    }
    return status;
}

onr_status sequence_append(sequence *s, int64_t token, onr_finish_reason reason)
{
    onr_status status = array_reserve(&s->ids, s->ids.count + 1) ? ONR_OK : fail_memory();
    status = status == ONR_OK && s->decoder ? append_decoded(s, token, reason) : status;
    if (status == ONR_OK) {
        s->ids.items[s->ids.count++] = token;
        s->shown.finish_reason = reason;
    }
    show(s, s->continuation.bytes.count - s->shown.text.size);
    return status;
}

void sequence_clear_piece(sequence *s)
{
    show(s, 0);
}
