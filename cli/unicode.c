#include "cli/unicode.h"

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <utf8proc.h>

#include "cli/messages.h"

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
        utf8proc_int32_t code = 0;
        const utf8proc_ssize_t length =
            utf8proc_iterate((const utf8proc_uint8_t *)text + kept, -1, &code);
        if (length < 0 || !keeps((uint32_t)code)) {
            break;
        }
        kept += (size_t)length;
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
    /* With no buffer and no options, this only counts. */
    const utf8proc_ssize_t count =
        utf8proc_decompose((const utf8proc_uint8_t *)utf8, 0, NULL, 0, UTF8PROC_NULLTERM);
    return count < 0 ? strlen(utf8) : (size_t)count;
}

/* The combining marks start at U+0300, and all below is composed already. */
static bool is_always_composed(uint32_t code)
{
    return code < 0x300;
}

const char *composed_text(const char *text)
{
    if (!text[measure_kept(text, is_always_composed)] || !is_utf8(text)) {
        return text;
    }
    char *normal = (char *)utf8proc_NFC((const utf8proc_uint8_t *)text);
    if (!normal) {
        exit_for_memory();
    }
    const char *composed = text_format("%s", normal);
    free(normal);
    return composed;
}
