#include "base/utf8.h"

bool is_character(uint32_t code)
{
    return code < 0xd800 || (code > 0xdfff && code <= 0x10ffff);
}

static size_t encoded_width(uint32_t code)
{
    return 1 + (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
}

void utf8_append(text *out, uint32_t code)
{
    static const unsigned char leads[] = {0, 0, 0xc0, 0xe0, 0xf0};
    const size_t length = encoded_width(code);
    unsigned char bytes[4];
    for (size_t i = length - 1; i > 0; i--) {
        bytes[i] = 0x80 | (code & 0x3f);
        code >>= 6;
    }
    bytes[0] = (unsigned char)(leads[length] | code);
    text_append(out, bytes, length);
}

bool utf8_take(onr_string *rest, uint32_t *code)
{
    const unsigned char *bytes = (const unsigned char *)rest->bytes;
    const size_t length = utf8_width(rest->bytes[0]);
    if (length > rest->size) {
        return false;
    }
    bool is_valid = true;
    *code = length == 1 ? bytes[0] : bytes[0] & (0xffU >> length);
    for (size_t i = 1; i < length; i++) {
        is_valid &= (bytes[i] & 0xc0) == 0x80;
        *code = *code << 6 | (bytes[i] & 0x3f);
    }
    *rest = (onr_string){rest->bytes + length, rest->size - length};
    return is_valid && is_character(*code) && encoded_width(*code) == length;
}

bool utf8_is_valid(onr_string string)
{
    bool is_valid = true;
    for (uint32_t code = 0; is_valid && string.size > 0;) {
        is_valid = utf8_take(&string, &code);
    }
    return is_valid;
}

int64_t utf8_length(onr_string string)
{
    int64_t length = 0;
    for (size_t at = 0; at < string.size; at += utf8_width(string.bytes[at])) {
        length++;
    }
    return length;
}
