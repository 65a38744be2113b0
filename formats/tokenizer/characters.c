#include "formats/tokenizer/characters.h"

#include <utf8proc.h>

int32_t previous_character(onr_string string, size_t *at)
{
    do {
        --*at;
    } while (utf8_is_continuation(string.bytes[*at]));
    return next_character(string, &(size_t){*at});
}

void append_any_character(text *out, int32_t code)
{
    utf8proc_uint8_t bytes[4];
    text_append(out, bytes, (size_t)utf8proc_encode_char(code, bytes));
}

static bool is_between(int32_t code, int32_t first, int32_t last)
{
    return code >= first && code <= last;
}

static bool has_category(int32_t code, utf8proc_category_t first, utf8proc_category_t last)
{
    const utf8proc_category_t category = utf8proc_category(code);
    return category >= first && category <= last;
}

bool is_white_space(int32_t code)
{
    if (code < 0x1680) {
        return code == ' ' || is_between(code, '\t', '\r') || code == 0x85 || code == 0xa0;
    }
    return code <= 0x3000 && has_category(code, UTF8PROC_CATEGORY_ZS, UTF8PROC_CATEGORY_ZP);
}

bool is_letter_character(int32_t code)
{
    return code < 0x80 ? is_between(code | 0x20, 'a', 'z')
                       : has_category(code, UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_LO);
}

bool is_number_character(int32_t code)
{
    return code < 0x80 ? is_between(code, '0', '9')
                       : has_category(code, UTF8PROC_CATEGORY_ND, UTF8PROC_CATEGORY_NO);
}

bool is_mark_character(int32_t code)
{
    return code >= 0x80 && has_category(code, UTF8PROC_CATEGORY_MN, UTF8PROC_CATEGORY_ME);
}

bool is_punctuation_character(int32_t code)
{
    if (code < 0x80) {
        return is_between(code, '!', '~') && !is_letter_character(code) &&
               !is_number_character(code);
    }
    return has_category(code, UTF8PROC_CATEGORY_PC, UTF8PROC_CATEGORY_PO);
}

/* They are symbols, but Unicode counts them as alphabetic. */
static bool is_enclosed_letter(int32_t code)
{
    return is_between(code, 0x24b6, 0x24e9) || is_between(code, 0x1f130, 0x1f149) ||
           is_between(code, 0x1f150, 0x1f169) || is_between(code, 0x1f170, 0x1f189);
}

bool is_word_character(int32_t code)
{
    if (code < 0x80) {
        return is_letter_character(code) || is_number_character(code) || code == '_';
    }
    const bool is_joiner = is_between(code, 0x200c, 0x200d);
    return has_category(code, UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_NL) ||
           utf8proc_category(code) == UTF8PROC_CATEGORY_PC || is_joiner || is_enclosed_letter(code);
}

size_t skip_backward(onr_string string, size_t at, character_test *test)
{
    for (size_t before = at; before > 0 && test(previous_character(string, &before));) {
        at = before;
    }
    return at;
}

/* ---- GPT-2's alphabet. A byte that is printable in Latin-1 stands for itself, and the others take
 * the characters from U+0100 on, in order. ---- */

enum {
    FIRST_FOR_CONTROLS = 0x100, /* Bytes 0 to 0x20. */
    FIRST_FOR_DELETE = 0x121,   /* Bytes 0x7f to 0xa0. */
    FOR_SOFT_HYPHEN = 0x143     /* Byte 0xad. */
};

static int32_t character_for_byte(uint8_t byte)
{
    if (byte <= ' ') {
        return FIRST_FOR_CONTROLS + byte;
    }
    if (is_between(byte, 0x7f, 0xa0)) {
        return FIRST_FOR_DELETE + byte - 0x7f;
    }
    return byte == 0xad ? FOR_SOFT_HYPHEN : byte;
}

void byte_level_spell(onr_string bytes, text *out)
{
    if (!array_reserve(&out->bytes, out->bytes.count + 2 * bytes.size + 1)) {
        out->has_failed = true;
        return;
    }
    char *end = out->bytes.items + out->bytes.count;
    for (size_t i = 0; i < bytes.size; i++) {
        const int32_t code = character_for_byte((uint8_t)bytes.bytes[i]);
        if (code < 0x80) {
            *end++ = (char)code;
        } else {
            *end++ = (char)(0xc0 | code >> 6);
            *end++ = (char)(0x80 | (code & 0x3f));
        }
    }
    *end = '\0';
    out->bytes.count = (size_t)(end - out->bytes.items);
}

int byte_level_value(int32_t code)
{
    const int32_t byte = code < FIRST_FOR_CONTROLS ? code
                         : code < FIRST_FOR_DELETE ? code - FIRST_FOR_CONTROLS
                         : code < FOR_SOFT_HYPHEN  ? code - FIRST_FOR_DELETE + 0x7f
                                                   : 0xad;
    return character_for_byte((uint8_t)byte) == code ? byte : -1;
}
