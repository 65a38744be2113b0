#include "base/tensor/number_text.h"

#include <errno.h>
#include <float.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/arithmetic.h"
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

/* A number with a point before its last `places` digits, if there are any. */
static int print_decimal(char *buffer, bool is_negative, uint64_t digits, int places)
{
    char reversed[NUMBER_TEXT_BYTES];
    int count = 0;
    for (int place = 0; digits > 0 || place <= places; place++, digits /= 10) {
        if (place == places && place > 0) {
            reversed[count++] = '.';
        }
        reversed[count++] = (char)('0' + digits % 10);
    }
    if (is_negative) {
        reversed[count++] = '-';
    }
    for (int i = 0; i < count; i++) {
        buffer[i] = reversed[count - 1 - i];
    }
    buffer[count] = '\0';
    return count;
}

static int significant_bits(onr_type type)
{
    return type == ONR_TYPE_FLOAT64 ? DBL_MANT_DIG : type_random_bits(type);
}

/* For a number that is not whole, in exact integer arithmetic: it adds decimal places until the
 * rounded text is within half a unit in the last place. Returns 0 if the number is too small. */
static int print_fraction(char *buffer, onr_type type, double real)
{
    enum {
        MOST_FRACTION_BITS = 61 /* Five times such a fraction fits 64 bits. */
    };
    int exponent = 0;
    const double mantissa = frexp(fabs(real), &exponent);
    int shift = significant_bits(type) - exponent;
    if (fabs(real) < 1e-4 || shift > MOST_FRACTION_BITS) {
        return 0;
    }
    /* The number is digits + rest / 2^shift, and a unit in its last place is `unit` of the rest. */
    uint64_t rest = (uint64_t)ldexp(mantissa, significant_bits(type));
    uint64_t digits = rest >> shift;
    uint64_t unit = 1;
    for (int places = 1;; places++) {
        rest = (rest & ((1ULL << shift) - 1)) * 5;
        unit *= 5;
        const uint64_t one = 1ULL << --shift;
        digits = digits * 10 + (rest >> shift);
        const uint64_t below = rest & (one - 1);
        const bool rounds_up = 2 * below + digits % 2 > one;
        /* Below a power of two, numbers are twice as dense. */
        const uint64_t error = rounds_up ? 2 * (one - below) : (mantissa == 0.5 ? 4 : 2) * below;
        if (error < unit) {
            return print_decimal(buffer, real < 0, digits + rounds_up, places);
        }
    }
}

static int print_real(char *buffer, onr_type type, double real)
{
    if (!isfinite(real)) {
        const char *infinity = real > 0 ? "INF" : "-INF";
        return snprintf(buffer, NUMBER_TEXT_BYTES, "%s", isnan(real) ? "NaN" : infinity);
    }
    const bool is_whole = real == floor(real);
    /* With few digits, 100 would be 1e+02. */
    if (is_whole && fabs(real) < 1e16) {
        return print_decimal(buffer, signbit(real), (uint64_t)fabs(real), 0);
    }
    const int quick_length = is_whole ? 0 : print_fraction(buffer, type, real);
    if (quick_length > 0) {
        return quick_length;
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

enum {
    BLOCK = 256
};

/* Returns the end of the text. */
static char *print_block(onr_type type, const void *elements, int64_t count, onr_string *strings,
                         char *buffer)
{
    const bool is_real = type_holds_fractions(type);
    /* A compact float has so few digits that the shortest text would look like another number. */
    const onr_type read_as = onr_type_is_floating(type) ? type : ONR_TYPE_FLOAT32;
    union {
        double reals[BLOCK];
        int64_t integers[BLOCK];
    } wide;
    if (is_real) {
        load_doubles(type, elements, 1, count, wide.reals);
    } else {
        load_integers(type, elements, 1, count, wide.integers);
    }
    for (int64_t i = 0; i < count; i++) {
        const bool is_negative = type != ONR_TYPE_UINT64 && wide.integers[i] < 0;
        const uint64_t bits = (uint64_t)wide.integers[i];
        const int length =
            is_real ? print_real(buffer, read_as, wide.reals[i])
                    : print_decimal(buffer, is_negative, is_negative ? 0 - bits : bits, 0);
        strings[i] = (onr_string){buffer, (size_t)length};
        buffer += length + 1;
    }
    return buffer;
}

onr_status numbers_to_strings(const onr_tensor *numbers, onr_string *strings, char *buffer)
{
    locale_t callers = enter_plain_locale();
    if (!callers) {
        return fail_memory();
    }
    const int64_t size = (int64_t)onr_type_size(numbers->type);
    for (int64_t done = 0; done < numbers->count; done += BLOCK) {
        const int64_t count = smaller(BLOCK, numbers->count - done);
        buffer = print_block(numbers->type, (const char *)numbers->data + done * size, count,
                             strings + done, buffer);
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

/* The usual case: a few digits, and perhaps a point. They and their power of ten are exact doubles,
 * so the quotient is rounded as by strtod(). */
static bool read_short_decimal(onr_string word, double *real)
{
    const bool is_negative = word.size > 0 && word.bytes[0] == '-';
    size_t point = word.size;
    int64_t digits = 0;
    int64_t power = 1;
    if (word.size > DBL_DIG) {
        return false;
    }
    for (size_t i = is_negative; i < word.size; i++) {
        if (word.bytes[i] >= '0' && word.bytes[i] <= '9') {
            digits = digits * 10 + (word.bytes[i] - '0');
            power *= i > point ? 10 : 1;
        } else if (word.bytes[i] == '.' && point == word.size) {
            point = i;
        } else {
            return false;
        }
    }
    *real = (double)digits / (double)(is_negative ? -power : power);
    return word.size > (size_t)is_negative + (point < word.size);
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
        const onr_string given = tensor_strings(strings)[i];
        char *element = (char *)numbers + (size_t)i * onr_type_size(type);
        double real = 0;
        if (read_short_decimal(given, &real)) {
            store_doubles(type, element, 1, 1, &real);
        } else {
            text_clear(&word);
            text_append(&word, given.bytes, given.size);
            status = read_element(&word, type, element);
        }
    }
    text_free(&word);
    return_to_locale(callers);
    return status;
}
