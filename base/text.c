#include "base/text.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

/* Returns where `size` more bytes go, or NULL. */
static char *extend(text *out, size_t size)
{
    if (out->has_failed || !array_reserve(&out->bytes, out->bytes.count + size + 1)) {
        out->has_failed = true;
        return NULL;
    }
    char *end = out->bytes.items + out->bytes.count;
    out->bytes.count += size;
    end[size] = '\0';
    return end;
}

void text_append(text *out, const void *bytes, size_t size)
{
    char *end = extend(out, size);
    if (end && size > 0) {
        memcpy(end, bytes, size);
    }
}

void text_print_list(text *out, const char *format, va_list arguments)
{
    va_list again;
    va_copy(again, arguments);
    int length = vsnprintf(NULL, 0, format, arguments);
    char *end = length < 0 ? NULL : extend(out, (size_t)length);
    if (end) {
        (void)vsnprintf(end, (size_t)length + 1, format, again);
    }
    va_end(again);
}

void text_print(text *out, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    text_print_list(out, format, arguments);
    va_end(arguments);
}

void text_quote(text *out, const char *name)
{
    text_print(out, "\"");
    for (const unsigned char *next = (const unsigned char *)name; *next; next++) {
        if (*next == '"' || *next == '\\') {
            text_print(out, "\\%c", *next);
        } else if (*next < ' ' || *next == 0x7f) {
            text_print(out, "\\x%02x", *next);
        } else {
            text_append(out, next, 1);
        }
    }
    text_print(out, "\"");
}

void text_print_sizes(text *out, int count, const int64_t *sizes)
{
    text_print(out, "[");
    for (int i = 0; i < count; i++) {
        text_print(out, "%s%" PRId64, i ? "," : "", sizes[i]);
    }
    text_print(out, "]");
}

bool text_equal(const text *a, const text *b)
{
    return a->bytes.count == b->bytes.count &&
           memcmp(text_string(a), text_string(b), a->bytes.count) == 0;
}

void text_clear(text *out)
{
    out->bytes.count = 0;
    out->has_failed = false;
    (void)extend(out, 0);
}

const char *text_string(const text *out)
{
    return out->bytes.items ? out->bytes.items : "";
}

onr_status text_finish(text *out, char **string)
{
    *string = NULL;
    if (!extend(out, 0)) {
        text_free(out);
        return fail_memory();
    }
    *string = out->bytes.items;
    *out = (text){0};
    return ONR_OK;
}

void text_free(text *out)
{
    array_free(&out->bytes);
    out->has_failed = false;
}

void onr_text_release(char *string)
{
    memory_free(string);
}
