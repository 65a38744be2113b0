/* The characters of UTF-8 text. */
#ifndef ONNX_OPS_UTF8_H
#define ONNX_OPS_UTF8_H

#include "graph/host_call.h"

/* With no overlong form, no surrogate and nothing past U+10FFFF. */
bool utf8_is_valid(onr_string string);

/* Fails for the first element of a tensor of strings that is not. */
onr_status utf8_require(const onr_tensor *strings);

/* The bytes of the character that begins with this one. */
static inline size_t utf8_width(char first)
{
    unsigned char byte = (unsigned char)first;
    return 1U + (byte >= 0xc0) + (byte >= 0xe0) + (byte >= 0xf0);
}

/* Of valid text. */
int64_t utf8_length(onr_string string);

/* Maps each character of x by itself, by Unicode's simple case mappings. */
value utf8_change_case(value x, bool to_upper);

#endif
