#include "onnx/ops/text/utf8.h"

#include <inttypes.h>
#include <utf8proc.h>

#include "base/tensor/string_tensor.h"

onr_status utf8_require(const onr_tensor *strings)
{
    for (int64_t i = 0; i < strings->count; i++) {
        if (!utf8_is_valid(tensor_strings(strings)[i])) {
            return fail(ONR_ERROR_ARGUMENT, "string %" PRId64 " is not valid UTF-8", i);
        }
    }
    return ONR_OK;
}

static uint8_t changed_ascii(uint8_t byte, bool to_upper)
{
    const bool changes = (uint8_t)(byte - (to_upper ? 'a' : 'A')) <= 'z' - 'a';
    return (uint8_t)(byte ^ changes * ('a' ^ 'A'));
}

/* Returns the end of the result, or NULL if the string is malformed. */
static uint8_t *change_characters(onr_string string, bool to_upper, uint8_t *changed)
{
    /* Unicode gives it no capital of one character, though utf8proc does. */
    const utf8proc_int32_t sharp_s = 0xdf;
    for (size_t at = 0; at < string.size;) {
        if ((uint8_t)string.bytes[at] < 0x80) {
            *changed++ = changed_ascii((uint8_t)string.bytes[at++], to_upper);
            continue;
        }
        onr_string rest = {string.bytes + at, string.size - at};
        int32_t code = 0;
        if (!utf8_take(&rest, &code)) {
            return NULL;
        }
        if (code != sharp_s) {
            code = to_upper ? utf8proc_toupper(code) : utf8proc_tolower(code);
        }
        changed += utf8proc_encode_char(code, changed);
        at = string.size - rest.size;
    }
    return changed;
}

static onr_status change_case(const host_call *job)
{
    const onr_tensor *x = &job->operands[0];
    const onr_string *strings = tensor_strings(x);
    onr_string *results = job->result->data;
    size_t bytes = 0;
    for (int64_t i = 0; i < x->count && bytes <= (size_t)MAX_ELEMENTS; i++) {
        bytes += strings[i].size;
    }
    /* ASCII stays ASCII, and no other character can more than double. */
    uint8_t *changed = host_allocate(job, bytes + (size_t)x->count, 2);
    if (!changed) {
        return fail_memory();
    }
    for (int64_t i = 0; i < x->count; i++) {
        uint8_t *end = change_characters(strings[i], job->integers[0], changed);
        if (!end) {
            return utf8_require(x);
        }
        results[i] = (onr_string){(const char *)changed, (size_t)(end - changed)};
        *end = '\0';
        changed = end + 1;
    }
    return ONR_OK;
}

value utf8_change_case(value x, bool to_upper)
{
    static const host_function changer = {.name = "change_case", .run = change_case};
    return ir_host_call(x->graph, &(host_request){&changer, ONR_TYPE_STRING, &x->shape,
                                                  HOST_OPERANDS(x), HOST_INTEGERS(to_upper)});
}
