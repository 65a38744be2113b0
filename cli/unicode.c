#include "cli/unicode.h"

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli/messages.h"

static bool is_continuation(char byte)
{
    return ((unsigned char)byte & 0xc0) == 0x80;
}

/* The length of the first character, or 0 if it isn't valid. */
static size_t decode(const char *text, uint32_t *code)
{
    static const uint32_t smallest_of_length[] = {0, 0, 0x80, 0x800, 0x10000};
    *code = (unsigned char)text[0];
    if (*code < 0x80) {
        return 1;
    }
    if (*code < 0xc0 || *code >= 0xf8) {
        return 0;
    }
    size_t length = 2 + (*code >= 0xe0) + (*code >= 0xf0);
    *code &= 0x7fU >> length;
    for (size_t index = 1; index < length; index++) {
        if (!is_continuation(text[index])) {
            return 0;
        }
        *code = *code << 6 | ((unsigned char)text[index] & 0x3f);
    }
    bool is_surrogate = *code >= 0xd800 && *code <= 0xdfff;
    return *code < smallest_of_length[length] || *code > 0x10ffff || is_surrogate ? 0 : length;
}

static bool is_any(uint32_t code)
{
    (void)code;
    return true;
}

static bool is_harmless(uint32_t code)
{
    bool is_control = code < 0x20 || (code >= 0x7f && code < 0xa0);
    bool reorders = (code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
    /* XML has no way to hold these two. */
    bool is_no_character = code == 0xfffe || code == 0xffff;
    return !is_control && !reorders && !is_no_character;
}

static bool is_harmless_or_newline(uint32_t code)
{
    return code == '\n' || is_harmless(code);
}

static size_t measure_kept(const char *text, bool (*keeps)(uint32_t code))
{
    size_t kept = 0;
    while (text[kept]) {
        uint32_t code = 0;
        size_t length = decode(text + kept, &code);
        if (length == 0 || !keeps(code)) {
            break;
        }
        kept += length;
    }
    return kept;
}

static const char *escape(const char *text, bool (*keeps)(uint32_t code))
{
    if (!text[measure_kept(text, keeps)]) {
        return text;
    }
    char *escaped = scratch_allocate(strlen(text) + 1, strlen("\\xNN"));
    for (char *end = escaped; *text;) {
        size_t kept = measure_kept(text, keeps);
        end = mempcpy(end, text, kept);
        text += kept;
        if (*text) {
            end += sprintf(end, "\\x%02x", (unsigned char)*text++);
        }
    }
    return escaped;
}

bool is_utf8(const char *text)
{
    return !text[measure_kept(text, is_any)];
}

const char *as_utf8(const char *text)
{
    return escape(text, is_any);
}

const char *printable(const char *text)
{
    return escape(text, is_harmless);
}

const char *printable_lines(const char *text)
{
    return escape(text, is_harmless_or_newline);
}

size_t count_characters(const char *utf8)
{
    size_t count = 0;
    for (; *utf8; utf8++) {
        count += !is_continuation(*utf8);
    }
    return count;
}

/* ---- Composition ---- */

#define COMPOSITION_NEED "comparing names with accents or in other scripts needs utf8proc"

#ifdef HAVE_UTF8PROC

#include <utf8proc.h>

#include "cli/late_library.h"

#define UTF8PROC_FUNCTIONS(X) X(utf8proc_NFC)
LATE_LIBRARY(unicode, UTF8PROC_FUNCTIONS)

static bool compose(const char *text, const char **composed)
{
    if (!unicode.utf8proc_NFC && !load_unicode("libutf8proc.so.2", COMPOSITION_NEED) &&
        !load_unicode("libutf8proc.so.3", COMPOSITION_NEED)) {
        return false;
    }
    utf8proc_uint8_t *normal = unicode.utf8proc_NFC((const utf8proc_uint8_t *)text);
    if (!normal) {
        exit_for_memory();
    }
    *composed = text_format("%s", (const char *)normal);
    free(normal);
    return true;
}

#else

static bool compose(const char *text, const char **composed)
{
    (void)text;
    (void)composed;
    return refuse(COMPOSITION_NEED ", which this build lacks");
}

#endif

/* The combining marks start at U+0300, and all below is composed already. */
static bool is_always_composed(uint32_t code)
{
    return code < 0x300;
}

bool compose_text(const char *text, const char **composed)
{
    *composed = text;
    return !text[measure_kept(text, is_always_composed)] || !is_utf8(text) ||
           compose(text, composed);
}
