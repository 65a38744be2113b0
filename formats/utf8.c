#include "formats/utf8.h"

#include <string.h>
#include <utf8proc.h>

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

int64_t utf8_length(onr_string string)
{
    const uint64_t high_bits = 0x8080808080808080U;
    int64_t length = 0;
    for (uint64_t word = 0; string.size >= sizeof word; length += sizeof word) {
        memcpy(&word, string.bytes, sizeof word);
        if (word & high_bits) {
            break;
        }
        string = (onr_string){string.bytes + sizeof word, string.size - sizeof word};
    }
    for (int32_t code = 0; string.size > 0; length++) {
        if (!utf8_take(&string, &code)) {
            return -1;
        }
    }
    return length;
}
