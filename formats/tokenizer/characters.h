/* The characters of text that is known to be UTF-8, in the classes that `tokenizers` uses. */
#ifndef FORMATS_TOKENIZER_CHARACTERS_H
#define FORMATS_TOKENIZER_CHARACTERS_H

#include <string.h>

#include "base/text.h"
#include "formats/utf8.h"

static inline onr_string substring(onr_string string, size_t start, size_t end)
{
    return (onr_string){string.bytes + start, end - start};
}

static inline onr_string text_contents(const text *buffer)
{
    return (onr_string){text_string(buffer), buffer->bytes.count};
}

static inline bool string_starts_with(onr_string string, onr_string prefix)
{
    return string.size >= prefix.size && memcmp(string.bytes, prefix.bytes, prefix.size) == 0;
}

static inline bool strings_match(onr_string a, onr_string b)
{
    return a.size == b.size && string_starts_with(a, b);
}

static inline onr_string string_from(const char *terminated)
{
    return (onr_string){terminated, strlen(terminated)};
}

/* Reads the character at *at, which is before the end, and moves past it. */
static inline int32_t next_character(onr_string string, size_t *at)
{
    const uint8_t lead = (uint8_t)string.bytes[(*at)++];
    if (lead < 0x80) {
        return lead;
    }
    const int following = 1 + (lead >= 0xe0) + (lead >= 0xf0);
    int32_t code = lead & (0x3f >> following);
    for (int i = 0; i < following; i++) {
        code = code << 6 | (string.bytes[(*at)++] & 0x3f);
    }
    return code;
}

/* Reads the character before *at, which is past the start, and moves before it. */
int32_t previous_character(onr_string string, size_t *at);

static inline void append_string(text *out, onr_string string)
{
    text_append(out, string.bytes, string.size);
}

void append_any_character(text *out, int32_t code);

static inline void append_character(text *out, int32_t code)
{
    if (code < 0x80 && out->bytes.count + 2 <= out->bytes.capacity) {
        char *end = out->bytes.items + out->bytes.count++;
        end[0] = (char)code;
        end[1] = '\0';
    } else {
        append_any_character(out, code);
    }
}

typedef bool character_test(int32_t code);

bool is_white_space(int32_t code);
bool is_letter_character(int32_t code);
bool is_number_character(int32_t code);
bool is_mark_character(int32_t code);
/* With all of ASCII's symbols. */
bool is_punctuation_character(int32_t code);
/* The \w of Unicode's regular expressions. */
bool is_word_character(int32_t code);

/* The end of the run of such characters that starts at `at`. */
static inline size_t skip_forward(onr_string string, size_t at, character_test *test)
{
    for (size_t next = at; next < string.size && test(next_character(string, &next));) {
        at = next;
    }
    return at;
}

/* The start of the run that ends at `at`. */
size_t skip_backward(onr_string string, size_t at, character_test *test);

/* Byte-level tokenizers spell each byte as a printable character. */
void byte_level_spell(onr_string bytes, text *out);
/* -1 for a character that stands for no byte. */
int byte_level_value(int32_t code);

#endif
