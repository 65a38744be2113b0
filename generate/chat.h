/* The chat formats that are written without running a model's Jinja template. The template only
 * tells which it is, and any default system message. */
#ifndef GENERATE_CHAT_H
#define GENERATE_CHAT_H

#include "base/text.h"

/* A turn is `before_role`, the role, `after_role`, the content, `turn_end` and `after_turn`. */
typedef struct chat_format {
    const char *name;
    const char *start; /* Of the conversation. NULL if the template decides. */
    const char *before_role;
    const char *after_role;
    const char *turn_end;
    const char *after_turn;
    const char *assistant;
    bool trims;
    bool lacks_system; /* A system message then starts the first turn. */
} chat_format;

onr_status chat_format_named(const char *name, const chat_format **format);

/* By the template, or if that is NULL by the tokenizer's tokens. NULL if it is none of them. */
const chat_format *chat_format_detect(const char *template, const onr_tokenizer *tokenizer);

/* Text with a flag for each byte that must not be part of a special token. A zeroed one is empty.
 */
typedef struct marked_text {
    text whole;
    text is_plain;
} marked_text;

void marked_text_append(marked_text *out, onr_string part, bool is_plain);
void marked_text_free(marked_text *out);

/* Ends with the start of the assistant's turn. `template` and `bos_token` may be NULL. */
onr_status chat_write(const chat_format *format, const char *template, const char *bos_token,
                      const onr_message *messages, size_t count, marked_text *out);

/* Continues that with the assistant's words, up to the token that ends its turn. */
onr_status chat_write_reply(const chat_format *format, const onr_message *reply, marked_text *out);

#endif
