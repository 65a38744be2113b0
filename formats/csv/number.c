#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <strings.h>

#include "base/tensor/types.h"
#include "formats/csv/csv.h"

enum {
    GROUP_DIGITS = 3
};

static const char digits[] = "0123456789";

static bool skip(const char **next, const char *word)
{
    const bool is_there = strncmp(*next, word, strlen(word)) == 0;
    *next += is_there ? strlen(word) : 0;
    return is_there;
}

static size_t copy_digits(const char **next, char **plain)
{
    const size_t count = strspn(*next, digits);
    *plain = mempcpy(*plain, *next, count);
    *next += count;
    return count;
}

static void copy_sign(const char **next, char **plain)
{
    if (skip(next, "-") || skip(next, "\u2212")) {
        *(*plain)++ = '-';
    } else {
        (void)skip(next, "+");
    }
}

/* A thousands separator: the other mark, an apostrophe, or a space that does not break. */
static bool skip_group_mark(const char **next, char decimal_mark)
{
    return skip(next, decimal_mark == '.' ? "," : ".") || skip(next, "'") || skip(next, "\u2019") ||
           skip(next, "\u00a0") || skip(next, "\u202f");
}

static bool copy_mantissa(const char **next, char decimal_mark, char **plain)
{
    const bool starts_with_zero = **next == '0';
    size_t count = copy_digits(next, plain);
    const bool may_group = count >= 1 && count <= GROUP_DIGITS && !starts_with_zero;
    while (may_group && **next && skip_group_mark(next, decimal_mark)) {
        if (copy_digits(next, plain) != GROUP_DIGITS) {
            return false;
        }
    }
    if (**next == decimal_mark) {
        ++*next;
        *(*plain)++ = '.';
        count += copy_digits(next, plain);
    }
    return count > 0;
}

static bool spell_word(const char *word, char *plain)
{
    static const char *const words[][2] = {
        {"nan", "nan"}, {"inf", "inf"}, {"infinity", "inf"}, {"true", "1"}, {"false", "0"},
    };
    for (size_t i = 0; i < COUNT_OF(words); i++) {
        if (strcasecmp(word, words[i][0]) == 0) {
            memcpy(plain, words[i][1], strlen(words[i][1]) + 1);
            return true;
        }
    }
    return false;
}

bool csv_spell_number(const char *cell, char decimal_mark, char plain[CSV_NUMBER_SIZE])
{
    if (strlen(cell) >= CSV_NUMBER_SIZE) {
        return false;
    }
    copy_sign(&cell, &plain);
    if (isalpha((unsigned char)*cell)) {
        return spell_word(cell, plain);
    }
    bool is_number = copy_mantissa(&cell, decimal_mark, &plain);
    if (*cell == 'e' || *cell == 'E') {
        *plain++ = *cell++;
        copy_sign(&cell, &plain);
        is_number &= copy_digits(&cell, &plain) > 0;
    }
    *plain = '\0';
    return is_number && !*cell;
}

bool csv_is_number(const char *cell)
{
    char plain[CSV_NUMBER_SIZE];
    return csv_spell_number(cell, '.', plain) || csv_spell_number(cell, ',', plain);
}

static const char out_of_range[] = "is out of range";

static const char *read_integer(const char *plain, onr_type type, int64_t *integer)
{
    char *end = NULL;
    errno = 0;
    const bool is_unsigned = type == ONR_TYPE_UINT64 && plain[0] != '-';
    *integer = is_unsigned ? (int64_t)strtoull(plain, &end, 10) : strtoll(plain, &end, 10);
    const char *rest = end + (*end == '.');
    if (end != plain && !rest[strspn(rest, "0")]) {
        return errno || (type == ONR_TYPE_UINT64 && !is_unsigned && *integer) ? out_of_range : NULL;
    }
    const double real = strtod(plain, NULL);
    if (real != floor(real)) {
        return "is not a whole number";
    }
    /* From this size on, a spreadsheet shows a whole number with an exponent, and saves just that.
     */
    if (fabs(real) >= 1e11) {
        return "may have lost digits; write it out in full";
    }
    *integer = (int64_t)real;
    return type == ONR_TYPE_UINT64 && real < 0 ? out_of_range : NULL;
}

const char *csv_store_number(const char *plain, onr_type type, void *element)
{
    if (type_holds_fractions(type)) {
        const double real = strtod(plain, NULL);
        store_doubles(type, element, 1, 1, &real);
        const bool is_word = isalpha((unsigned char)plain[plain[0] == '-']);
        return is_word || isfinite(type_round(type, real)) ? NULL : out_of_range;
    }
    int64_t integer = 0;
    const char *trouble = read_integer(plain, type, &integer);
    int64_t kept = 0;
    store_integers(type, element, 1, 1, &integer);
    load_integers(type, element, 1, 1, &kept);
    return trouble || kept == integer ? trouble : out_of_range;
}
