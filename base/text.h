/* Text or bytes built piece by piece. A zeroed text is empty and ready. Running out of memory
 * sticks, so that a writer checks once, at the end. */
#ifndef BASE_TEXT_H
#define BASE_TEXT_H

#include <stdarg.h>

#include "base/array.h"
#include "base/error.h"

typedef struct text {
    ARRAY(char) bytes; /* Always followed by a terminator, which the count leaves out. */
    bool has_failed;
} text;

void text_append(text *out, const void *bytes, size_t size);
void text_print(text *out, const char *format, ...) PRINTF_LIKE(2, 3);
void text_print_list(text *out, const char *format, va_list arguments) PRINTF_LIKE(2, 0);

/* Appends a name from a file in double quotes, with quotes, backslashes and controls escaped. */
void text_quote(text *out, const char *name);

/* Appends sizes as "[2,3,4]". */
void text_print_sizes(text *out, int count, const int64_t *sizes);

bool text_equal(const text *a, const text *b);

/* Empties it, and keeps its memory. */
void text_clear(text *out);

/* Never NULL. */
const char *text_string(const text *out);

/* Hands the string over, for memory_free(), and leaves the text empty. */
onr_status text_finish(text *out, char **string);

void text_free(text *out);

#endif
