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
    onr_string *results = job->result->data;
    const onr_status status = utf8_require(x);
    for (int64_t i = 0; status == ONR_OK && i < x->count; i++) {
        /* ASCII stays ASCII, and no other character can more than double. */
        utf8proc_uint8_t *changed = host_allocate(job, tensor_strings(x)[i].size + 1, 2);
        if (!changed) {
            return fail_memory();
        }
        size_t size = change_characters(tensor_strings(x)[i], job->integers[0], changed);
        results[i] = (onr_string){(const char *)changed, size};
    }
    return status;
}

value utf8_change_case(value x, bool to_upper)
{
    static const host_function changer = {.name = "change_case", .run = change_case};
    return ir_host_call(x->graph, &(host_request){&changer, ONR_TYPE_STRING, &x->shape,
                                                  HOST_OPERANDS(x), HOST_INTEGERS(to_upper)});
}
