#include "formats/tokenizer/normalizer/charsmap.h"

#include <utf8proc.h>

#include "formats/byte_order.h"
#include "formats/tokenizer/characters.h"

enum {
    UNIT_SIZE = 4,
    /* In bytes. The characters of a longer grapheme are looked up one by one. */
    LONGEST_WHOLE_GRAPHEME = 5
};

/* False if it is not base64. */
static bool decode_base64(const char *digits, uint8_t *bytes, size_t *size)
{
    static const char alphabet[] =
        "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    uint32_t bits = 0;
    int bit_count = 0;
    for (; *digits && *digits != '='; digits++) {
        const char *digit = strchr(alphabet, *digits);
        if (!digit) {
            return false;
        }
        bits = (bits & 0xff) << 6 | (uint32_t)(digit - alphabet);
        bit_count += 6;
        if (bit_count >= 8) {
            bit_count -= 8;
            bytes[(*size)++] = (uint8_t)(bits >> bit_count);
        }
    }
    return true;
}

charsmap charsmap_read(field_reader *reader, const json_t *component)
{
    const onr_string digits = field_string(reader, component, "precompiled_charsmap", "");
    uint8_t *bytes = field_allocate(reader, digits.size + 1, 1);
    size_t size = 0;
    if (!bytes || digits.size == 0) {
        return (charsmap){0};
    }
    if (decode_base64(digits.bytes, bytes, &size) && size >= UNIT_SIZE) {
        const size_t trie_size = read_little_endian(bytes, UNIT_SIZE);
        const onr_string rest = {(const char *)bytes + UNIT_SIZE, size - UNIT_SIZE};
        if (trie_size <= rest.size && utf8_is_valid(substring(rest, trie_size, rest.size))) {
            return (charsmap){bytes + UNIT_SIZE, trie_size / UNIT_SIZE,
                              substring(rest, trie_size, rest.size)};
        }
    }
    field_fail(reader, ONR_ERROR_FORMAT, "its \"precompiled_charsmap\" is damaged");
    return (charsmap){0};
}

/* ---- The trie, in the layout of darts-clone ---- */

static uint32_t unit_at(const charsmap *map, size_t index)
{
    return index < map->unit_count
               ? (uint32_t)read_little_endian(map->units + index * UNIT_SIZE, UNIT_SIZE)
               : 0;
}

static uint32_t unit_offset(uint32_t unit)
{
    return unit >> 10 << (unit & 0x200 ? 8 : 0);
}

static uint32_t unit_label(uint32_t unit)
{
    return unit & 0x800000ffU;
}

static bool unit_has_leaf(uint32_t unit)
{
    return unit & 0x100;
}

static uint32_t unit_value(uint32_t unit)
{
    return unit & 0x7fffffffU;
}

/* The replacement of the shortest prefix that has one, or NULL. `tokenizers` gives it to all of the
 * key, where SentencePiece would take the longest prefix and keep the rest. */
static const char *find_replacement(const charsmap *map, onr_string key)
{
    size_t node = unit_offset(unit_at(map, 0));
    for (size_t i = 0; i < key.size && key.bytes[i]; i++) {
        node ^= (uint8_t)key.bytes[i];
        const uint32_t unit = unit_at(map, node);
        if (unit_label(unit) != (uint8_t)key.bytes[i]) {
            return NULL;
        }
        node ^= unit_offset(unit);
        if (unit_has_leaf(unit)) {
            const size_t offset = unit_value(unit_at(map, node));
            const bool is_valid = offset < map->replacements.size &&
                                  !utf8_is_continuation(map->replacements.bytes[offset]);
            return is_valid ? map->replacements.bytes + offset : NULL;
        }
    }
    return NULL;
}

/* ---- Graphemes ---- */

static size_t grapheme_end(onr_string input, size_t at)
{
    int32_t state = 0;
    int32_t last = next_character(input, &at);
    for (size_t next = at; next < input.size; at = next) {
        const int32_t code = next_character(input, &next);
        if ((last | code) < 0x80 ? last != '\r' || code != '\n'
                                 : utf8proc_grapheme_break_stateful(last, code, &state)) {
            break;
        }
        last = code;
    }
    return at;
}

void charsmap_append(const charsmap *map, onr_string input, text *out)
{
    size_t copied = 0;
    size_t grapheme = 0; /* Where the next one starts. */
    for (size_t at = 0, end = 0; at < input.size; at = end) {
        const char *replacement = NULL;
        (void)next_character(input, &end);
        if (at == grapheme) {
            grapheme = grapheme_end(input, at);
            if (grapheme > end && grapheme - at <= LONGEST_WHOLE_GRAPHEME) {
                replacement = find_replacement(map, substring(input, at, grapheme));
                end = replacement ? grapheme : end;
            }
        }
        replacement = replacement ? replacement : find_replacement(map, substring(input, at, end));
        if (replacement) {
            append_string(out, substring(input, copied, at));
            append_string(out, string_from(replacement));
            copied = end;
        }
    }
    append_string(out, substring(input, copied, input.size));
}
