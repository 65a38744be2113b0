/* One prompt and its continuation, as tokens and as text that grows with them. */
#ifndef GENERATE_SEQUENCE_H
#define GENERATE_SEQUENCE_H

#include "base/text.h"

typedef struct sequence {
    onr_sequence shown;
    ARRAY(int64_t) ids; /* The prompt, and then the new tokens. */
    bool is_chat;
    uint64_t seed;
    onr_decoder *decoder; /* NULL if there is no tokenizer. */
    size_t prompt_bytes;  /* That the decoder has yet to give. */
    bool has_failed;      /* The decoder has then lost its place. */
    text continuation;
} sequence;

/* `s` is zeroed but for its `is_chat` and `seed`, and `tokenizer` may be NULL. Close it
 * even after a failure. */
onr_status sequence_open(sequence *s, const onr_tokenizer *tokenizer, const int64_t *ids,
                         size_t count);
void sequence_close(sequence *s);

/* Adds a token, and its text to the piece. A failure changes nothing. */
onr_status sequence_append(sequence *s, int64_t token, onr_finish_reason reason);

void sequence_clear_piece(sequence *s);

static inline bool is_unfinished(const sequence *s)
{
    return s->shown.finish_reason == ONR_FINISH_NONE;
}

#endif
