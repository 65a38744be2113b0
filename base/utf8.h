/* The characters of UTF-8 text. */
#ifndef BASE_UTF8_H
#define BASE_UTF8_H

#include "base/text.h"
#include "onnxrun.h"

/* No surrogate, and nothing past U+10FFFF. */
bool is_character(uint32_t code);

void utf8_append(text *out, uint32_t code);

/* Takes a character from the start of `rest`, which is not empty. False if it is malformed. */
bool utf8_take(onr_string *rest, uint32_t *code);

/* All characters, and none in an overlong form. */
bool utf8_is_valid(onr_string string);

/* The bytes of the character that begins with this one. */
static inline size_t utf8_width(char first)
{
    unsigned char byte = (unsigned char)first;
    return 1U + (byte >= 0xc0) + (byte >= 0xe0) + (byte >= 0xf0);
}

/* Of valid text. */
int64_t utf8_length(onr_string string);

#endif
