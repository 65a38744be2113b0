#include "onnx/ops/text/utf8.h"

#include <inttypes.h>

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

#ifdef HAVE_UTF8PROC

#include <utf8proc.h>

#include "base/os/shared_library.h"

#define UTF8PROC_FUNCTIONS(X) \
    X(utf8proc_iterate) X(utf8proc_encode_char) X(utf8proc_tolower) X(utf8proc_toupper)

LOADED_LIBRARY(unicode, UTF8PROC_FUNCTIONS, "libutf8proc.so.3", "libutf8proc.so.2");

/* Returns the size of the result. */
static size_t change_characters(onr_string string, bool to_upper, utf8proc_uint8_t *changed)
{
    /* Unicode gives it no capital of one character, though utf8proc does. */
    const utf8proc_int32_t sharp_s = 0xdf;
    size_t size = 0;
    for (size_t at = 0; at < string.size; at += utf8_width(string.bytes[at])) {
        utf8proc_int32_t character = 0;
        (void)unicode.utf8proc_iterate((const utf8proc_uint8_t *)string.bytes + at,
                                       (utf8proc_ssize_t)(string.size - at), &character);
        if (character != sharp_s) {
            character = (to_upper ? unicode.utf8proc_toupper : unicode.utf8proc_tolower)(character);
        }
        size += (size_t)unicode.utf8proc_encode_char(character, changed + size);
    }
    return size;
}

static onr_status change_case(const host_call *job)
{
    const onr_tensor *x = &job->operands[0];
    onr_string *results = job->result->data;
    onr_status status = library_require(&unicode_library, "changes of case need utf8proc");
    if (status == ONR_OK) {
        status = utf8_require(x);
    }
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

#else

static onr_status change_case(const host_call *job)
{
    (void)job;
    return fail(ONR_ERROR_UNSUPPORTED,
                "this build cannot change or ignore case: it was made without utf8proc");
}

#endif

value utf8_change_case(value x, bool to_upper)
{
    static const host_function changer = {.name = "change_case", .run = change_case};
    return ir_host_call(x->graph, &(host_request){&changer, ONR_TYPE_STRING, &x->shape,
                                                  HOST_OPERANDS(x), HOST_INTEGERS(to_upper)});
}
