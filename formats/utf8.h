/* The characters of UTF-8 text. utf8proc decodes them. */
#ifndef FORMATS_UTF8_H
#define FORMATS_UTF8_H

#include "onnxrun.h"

/* Takes a character from the start of `rest`, which is not empty. False if it is malformed. */
bool utf8_take(onr_string *rest, int32_t *code);

/* The bytes of the first character of valid text that is not empty. */
static inline size_t utf8_first_size(onr_string string)
{
    const uint8_t lead = (uint8_t)string.bytes[0];
    const size_t size = 1U + (lead >= 0xc0) + (lead >= 0xe0) + (lead >= 0xf0);
    return size <= string.size ? size : 1;
}

bool utf8_is_valid(onr_string string);

/* Fails with this status if it is not valid, and says at which byte. */
onr_status utf8_check(onr_string string, onr_status failure);

/* The number of characters, or -1 if the text is not valid. */
int64_t utf8_length(onr_string string);

static inline bool utf8_is_continuation(char byte)
{
    return ((uint8_t)byte & 0xc0) == 0x80;
}

#endif
