#include "base/tensor/number_text.h"

#include <errno.h>
#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/tensor/string_tensor.h"
#include "base/tensor/types.h"
#include "base/text.h"

enum {
    DOUBLE_DIGITS = 17
};

locale_t enter_plain_locale(void)
{
    locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    return plain ? uselocale(plain) : plain;
}

void return_to_locale(locale_t callers)
{
    freelocale(uselocale(callers));
}

/* ---- To text ---- */

static int print_real(char *buffer, onr_type type, double real)
{
    if (!isfinite(real)) {
        const char *infinity = real > 0 ? "INF" : "-INF";
        return snprintf(buffer, NUMBER_TEXT_BYTES, "%s", isnan(real) ? "NaN" : infinity);
    }
    /* With few digits, 100 would be 1e+02. */
    if (real == floor(real) && fabs(real) < 1e16) {
        return snprintf(buffer, NUMBER_TEXT_BYTES, "%.0f", real);
    }
    /* So many digits always survive, and %g drops the zeros that fewer would have saved. */
    const int safe_digits = type == ONR_TYPE_FLOAT64   ? DBL_DIG
                            : type == ONR_TYPE_FLOAT32 ? FLT_DIG
                                                       : 1;
    for (int digits = fabs(real) >= FLT_MIN ? safe_digits : 1;; digits++) {
        const int length = snprintf(buffer, NUMBER_TEXT_BYTES, "%.*g", digits, real);
        if (digits == DOUBLE_DIGITS || type_round(type, strtod(buffer, NULL)) == real) {
            return length;
        }
    }
}

static int print_element(char *buffer, const onr_tensor *numbers, int64_t index)
{
    if (type_holds_fractions(numbers->type)) {
        /* A compact float has so few digits that the shortest text would look like another number.
         */
        const onr_type type =
            onr_type_is_floating(numbers->type) ? numbers->type : ONR_TYPE_FLOAT32;
        return print_real(buffer, type, tensor_double(numbers, index));
    }
    const int64_t integer = tensor_integer(numbers, index);
    return numbers->type == ONR_TYPE_UINT64
               ? snprintf(buffer, NUMBER_TEXT_BYTES, "%" PRIu64, (uint64_t)integer)
               : snprintf(buffer, NUMBER_TEXT_BYTES, "%" PRId64, integer);
}

onr_status numbers_to_strings(const onr_tensor *numbers, onr_string *strings, char *buffer)
{
    locale_t callers = enter_plain_locale();
    if (!callers) {
        return fail_memory();
    }
    for (int64_t i = 0; i < numbers->count; i++) {
        strings[i] = (onr_string){buffer, (size_t)print_element(buffer, numbers, i)};
        buffer += strings[i].size + 1;
    }
    return_to_locale(callers);
    return ONR_OK;
}

/* ---- From text ---- */

static bool takes_whole_word(const text *word, const char *end)
{
    const char *start = text_string(word);
    return end != start && end + strspn(end, " \t\r\n") == start + word->bytes.count;
}

/* A double would lose the low digits of a large one. */
static bool read_integer(const text *word, onr_type type, void *element)
{
    const char *start = text_string(word);
    char *end = NULL;
    errno = 0;
    const int64_t integer =
        type == ONR_TYPE_UINT64 ? (int64_t)strtoull(start, &end, 10) : strtoll(start, &end, 10);
    store_integers(type, element, 1, 1, &integer);
    return errno == 0 && takes_whole_word(word, end);
}

static bool read_real(const text *word, onr_type type, void *element)
{
    char *end = NULL;
    const double real = strtod(text_string(word), &end);
    store_doubles(type, element, 1, 1, &real);
    return takes_whole_word(word, end);
}

static onr_status read_element(const text *word, onr_type type, void *element)
{
    if (word->has_failed) {
        return fail_memory();
    }
    if ((type_is_integer(type) && read_integer(word, type, element)) ||
        read_real(word, type, element)) {
        return ONR_OK;
    }
    return fail(ONR_ERROR_INPUT, "the string \"%.100s\" is not a number", text_string(word));
}

onr_status strings_to_numbers(const onr_tensor *strings, onr_type type, void *numbers)
{
    locale_t callers = enter_plain_locale();
    if (!callers) {
        return fail_memory();
    }
    /* A borrowed string has no terminator. */
    text word = {0};
    onr_status status = ONR_OK;
    for (int64_t i = 0; status == ONR_OK && i < strings->count; i++) {
        text_clear(&word);
        text_append(&word, tensor_strings(strings)[i].bytes, tensor_strings(strings)[i].size);
        status = read_element(&word, type, (char *)numbers + (size_t)i * onr_type_size(type));
    }
    text_free(&word);
    return_to_locale(callers);
    return status;
}
