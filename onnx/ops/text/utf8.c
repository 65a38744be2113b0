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

/* Returns false, and leaves no useful result, unless all the bytes are ASCII. */
static bool change_ascii(onr_string string, bool to_upper, utf8proc_uint8_t *changed)
{
    const uint8_t first_letter = to_upper ? 'a' : 'A';
    uint8_t all_bits = 0;
    for (size_t i = 0; i < string.size; i++) {
        const uint8_t byte = (uint8_t)string.bytes[i];
        const bool changes = (uint8_t)(byte - first_letter) <= 'z' - 'a';
        changed[i] = (uint8_t)(byte ^ changes * ('a' ^ 'A'));
        all_bits |= byte;
    }
    return all_bits < 0x80;
}

/* Returns the size of the result. */
static size_t change_characters(onr_string string, bool to_upper, utf8proc_uint8_t *changed)
{
    /* Unicode gives it no capital of one character, though utf8proc does. */
    const utf8proc_int32_t sharp_s = 0xdf;
    size_t size = 0;
    for (int32_t code = 0; string.size > 0 && utf8_take(&string, &code);) {
        if (code != sharp_s) {
            code = to_upper ? utf8proc_toupper(code) : utf8proc_tolower(code);
        }
        size += (size_t)utf8proc_encode_char(code, changed + size);
    }
    return size;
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
    utf8proc_uint8_t *changed = host_allocate(job, bytes + 1, 2);
    if (!changed) {
        return fail_memory();
    }
    for (int64_t i = 0; i < x->count; i++) {
        size_t size = strings[i].size;
        if (!change_ascii(strings[i], job->integers[0], changed)) {
            if (!utf8_is_valid(strings[i])) {
                return utf8_require(x);
            }
            size = change_characters(strings[i], job->integers[0], changed);
        }
        results[i] = (onr_string){(const char *)changed, size};
        changed += size;
    }
    return ONR_OK;
}

value utf8_change_case(value x, bool to_upper)
{
    static const host_function changer = {.name = "change_case", .run = change_case};
    return ir_host_call(x->graph, &(host_request){&changer, ONR_TYPE_STRING, &x->shape,
                                                  HOST_OPERANDS(x), HOST_INTEGERS(to_upper)});
}
