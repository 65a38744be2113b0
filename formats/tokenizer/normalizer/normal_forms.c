#include "formats/tokenizer/normalizer/normal_forms.h"

#include <stdlib.h>
#include <utf8proc.h>

#include "formats/tokenizer/characters.h"

enum {
    LONGEST_DECOMPOSITION = 18,
    CODE_BITS = 21,
    CLASS_SHIFT = 56,
    /* The vowel before Hangul's final consonants, which utf8proc 2.8 takes for one and drops. */
    HANGUL_O_YAE = 0x11a7
};

static bool decompose(normal_form form, onr_string input, normal_form_scratch *scratch)
{
    const utf8proc_option_t options =
        UTF8PROC_DECOMPOSE | (form.is_compatible ? UTF8PROC_COMPAT : 0);
    scratch->codes.count = 0;
    for (size_t at = 0; at < input.size;) {
        if (!array_reserve(&scratch->codes, scratch->codes.count + LONGEST_DECOMPOSITION)) {
            return false;
        }
        scratch->codes.count += (size_t)utf8proc_decompose_char(
            next_character(input, &at), scratch->codes.items + scratch->codes.count,
            LONGEST_DECOMPOSITION, options, NULL);
    }
    return true;
}

static uint64_t combining_class(int32_t code)
{
    return (uint64_t)utf8proc_get_property(code)->combining_class;
}

static int compare_keys(const void *a, const void *b)
{
    const uint64_t first = *(const uint64_t *)a;
    const uint64_t second = *(const uint64_t *)b;
    return (first > second) - (first < second);
}

/* By class. Each key has the mark's place, which keeps the order within a class. */
static bool sort_marks(int32_t *marks, size_t count, normal_form_scratch *scratch)
{
    if (!array_reserve(&scratch->keys, count)) {
        return false;
    }
    uint64_t *keys = scratch->keys.items;
    for (size_t i = 0; i < count; i++) {
        keys[i] = combining_class(marks[i]) << CLASS_SHIFT | i << CODE_BITS | (uint64_t)marks[i];
    }
    qsort(keys, count, sizeof *keys, compare_keys);
    for (size_t i = 0; i < count; i++) {
        marks[i] = (int32_t)(keys[i] & ((1U << CODE_BITS) - 1));
    }
    return true;
}

static bool order_marks(normal_form_scratch *scratch)
{
    int32_t *codes = scratch->codes.items;
    for (size_t start = 0, end = 0; start < scratch->codes.count; start = ++end) {
        while (end < scratch->codes.count && combining_class(codes[end]) != 0) {
            end++;
        }
        if (end - start > 1 && !sort_marks(codes + start, end - start, scratch)) {
            return false;
        }
    }
    return true;
}

static void append_codes(normal_form form, int32_t *codes, size_t count, text *out)
{
    for (size_t start = 0, end = 1; start < count; start = end++) {
        while (end < count && codes[end] != HANGUL_O_YAE) {
            end++;
        }
        utf8proc_ssize_t size = (utf8proc_ssize_t)(end - start);
        if (form.is_composed) {
            size =
                utf8proc_normalize_utf32(codes + start, size, UTF8PROC_COMPOSE | UTF8PROC_STABLE);
        }
        for (utf8proc_ssize_t i = 0; i < size; i++) {
            append_character(out, codes[start + (size_t)i]);
        }
    }
}

static size_t skip_bytes(onr_string input, size_t at, bool are_ascii)
{
    while (at < input.size && ((uint8_t)input.bytes[at] < 0x80) == are_ascii) {
        at++;
    }
    return at;
}

/* ASCII is the same in each form, and combines with nothing before it. So only the other
 * characters are looked at, each run with the one before it. */
void normal_form_append(normal_form form, onr_string input, normal_form_scratch *scratch, text *out)
{
    for (size_t at = 0; at < input.size;) {
        const size_t others = skip_bytes(input, at, true);
        const size_t start = others > at && others < input.size ? others - 1 : others;
        const size_t end = skip_bytes(input, others, false);
        append_string(out, substring(input, at, start));
        if (!decompose(form, substring(input, start, end), scratch) || !order_marks(scratch)) {
            out->has_failed = true;
            return;
        }
        append_codes(form, scratch->codes.items, scratch->codes.count, out);
        at = end;
    }
}

void normal_form_scratch_free(normal_form_scratch *scratch)
{
    array_free(&scratch->codes);
    array_free(&scratch->keys);
}
