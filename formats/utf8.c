#include "formats/utf8.h"

#include <string.h>
#include <utf8proc.h>

#include "base/error.h"

inline bool utf8_take(onr_string *rest, int32_t *code)
{
    const utf8proc_uint8_t *bytes = (const utf8proc_uint8_t *)rest->bytes;
    *code = bytes[0];
    const utf8proc_ssize_t size =
        *code < 0x80 ? 1 : utf8proc_iterate(bytes, (utf8proc_ssize_t)rest->size, code);
    if (size > 0) {
        *rest = (onr_string){rest->bytes + size, rest->size - (size_t)size};
    }
    return size > 0;
}

/* ---- Validity, by the Unicode standard's table of well-formed sequences. Whether a byte is right
 * depends only on the three before it, so a vector of them is checked at once. ---- */

enum {
    BLOCK_BYTES = 16,
    CONTEXT_BYTES = 3
};

typedef uint8_t block __attribute__((vector_size(BLOCK_BYTES)));

static block load_block(const char *bytes)
{
    block loaded;
    memcpy(&loaded, bytes, sizeof loaded);
    return loaded;
}

static inline block faults_at(const char *bytes)
{
    const block x = load_block(bytes);
    const block last = load_block(bytes - 1);
    const block is_misplaced = (block)(((last >= 0xc0) | (load_block(bytes - 2) >= 0xe0) |
                                        (load_block(bytes - 3) >= 0xf0)) ^
                                       ((x & 0xc0) == 0x80));
    const block is_overlong = (block)(((x & 0xfe) == 0xc0) | ((last == 0xe0) & (x < 0xa0)) |
                                      ((last == 0xf0) & (x < 0x90)));
    const block is_surrogate = (block)((last == 0xed) & (x >= 0xa0));
    const block is_too_high = (block)((x >= 0xf5) | ((last == 0xf4) & (x >= 0x90)));
    return is_misplaced | is_overlong | is_surrogate | is_too_high;
}

static size_t ascii_prefix(onr_string string)
{
    const uint64_t high_bits = 0x8080808080808080U;
    size_t size = 0;
    for (uint64_t word = 0; size + sizeof word <= string.size; size += sizeof word) {
        memcpy(&word, string.bytes + size, sizeof word);
        if (word & high_bits) {
            break;
        }
    }
    while (size < string.size && (uint8_t)string.bytes[size] < 0x80) {
        size++;
    }
    return size;
}

/* For a block at either end. Zeros stand for the bytes beyond, and so end the last character. */
static block faults_near_an_end(onr_string string, size_t at)
{
    char padded[CONTEXT_BYTES + BLOCK_BYTES] = {0};
    const size_t before = at < CONTEXT_BYTES ? at : CONTEXT_BYTES;
    const size_t after = string.size - at < BLOCK_BYTES ? string.size - at : BLOCK_BYTES;
    memcpy(padded + CONTEXT_BYTES - before, string.bytes + at - before, before + after);
    return faults_at(padded + CONTEXT_BYTES);
}

bool utf8_is_valid(onr_string string)
{
    size_t at = ascii_prefix(string);
    if (at == string.size) {
        return true;
    }
    block faults = {0};
    for (; at <= string.size; at += BLOCK_BYTES) {
        const bool is_inside = at >= CONTEXT_BYTES && at + BLOCK_BYTES <= string.size;
        faults |= is_inside ? faults_at(string.bytes + at) : faults_near_an_end(string, at);
    }
    uint64_t halves[2];
    memcpy(halves, &faults, sizeof halves);
    return (halves[0] | halves[1]) == 0;
}

onr_status utf8_check(onr_string string, onr_status failure)
{
    if (utf8_is_valid(string)) {
        return ONR_OK;
    }
    onr_string rest = string;
    for (int32_t code = 0; utf8_take(&rest, &code);) {
    }
    return fail(failure, "the text is not valid UTF-8: the byte at offset %zu is 0x%02x",
                string.size - rest.size, (uint8_t)rest.bytes[0]);
}

int64_t utf8_length(onr_string string)
{
    size_t at = ascii_prefix(string);
    if (at < string.size && !utf8_is_valid((onr_string){string.bytes + at, string.size - at})) {
        return -1;
    }
    int64_t length = (int64_t)at;
    for (; at < string.size; at++) {
        length += !utf8_is_continuation(string.bytes[at]);
    }
    return length;
}
