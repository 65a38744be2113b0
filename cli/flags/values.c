#include "cli/flags/values.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

/* ---- Values ---- */

bool parse_count(const char *text, int64_t *count)
{
    char *end = NULL;
    errno = 0;
    *count = strtoll(text, &end, 10);
    return isdigit((unsigned char)text[0]) && !*end && errno == 0;
}

/* Returns what follows the number, or NULL. */
static const char *scan_float(const char *text, double *number)
{
    char *end = NULL;
    *number = strtod(text, &end);
    return end != text && isfinite(*number) ? end : NULL;
}

static bool store_text(const flag *row, const char *text, void *field)
{
    (void)row;
    *(const char **)field = text;
    return text[0] != '\0';
}

static bool store_item(const flag *row, const char *text, void *field)
{
    (void)row;
    text_list_add(field, text);
    return text[0] != '\0';
}

static bool store_any_item(const flag *row, const char *text, void *field)
{
    (void)store_item(row, text, field);
    return true;
}

static bool store_choice(const flag *row, const char *text, void *field)
{
    return store_text(row, text, field) && !strchr(text, '|') &&
           strstr(text_format("|%s|", row->placeholder), text_format("|%s|", text));
}

static bool store_count(const flag *row, const char *text, void *field)
{
    (void)row;
    return parse_count(text, field);
}

static bool store_positive(const flag *row, const char *text, void *field)
{
    const int64_t *count = field;
    return store_count(row, text, field) && *count > 0 && *count <= INT32_MAX;
}

static bool store_float(const flag *row, const char *text, void *field)
{
    (void)row;
    const char *rest = scan_float(text, field);
    return rest && !*rest && *(double *)field >= 0;
}

static bool store_fraction(const flag *row, const char *text, void *field)
{
    const double *fraction = field;
    return store_float(row, text, field) && *fraction > 0 && *fraction < 1;
}

static bool store_extent(const flag *row, const char *text, void *field)
{
    extent *size = field;
    const char *cross = strchr(text, 'x');
    size->is_one_number = !cross;
    return store_positive(row, text_format("%.*s", (int)strcspn(text, "x"), text), &size->width) &&
           store_positive(row, cross ? cross + 1 : text, &size->height);
}

static bool store_channels(const flag *row, const char *text, void *field)
{
    (void)row;
    channel_values *list = field;
    for (list->count = 0; list->count < MOST_CHANNELS; text++) {
        text = scan_float(text, &list->values[list->count++]);
        if (!text || *text != ',') {
            return text && !*text;
        }
    }
    return false;
}

const value_kind a_text = {store_text, NULL, FILE_NONE};
const value_kind a_list = {store_item, NULL, FILE_NONE};
const value_kind a_list_of_texts = {store_any_item, .expectation = "some text"};
const value_kind a_choice = {store_choice, NULL, FILE_NONE};
const value_kind a_count = {store_count, "a whole number, 0 or more", FILE_NONE};
const value_kind a_positive = {store_positive, "a whole number from 1 to 2147483647", FILE_NONE};
const value_kind a_float = {store_float, "a number, 0 or more", FILE_NONE};
const value_kind a_fraction = {store_fraction, "a fraction between 0 and 1, such as 0.1",
                               FILE_NONE};
const value_kind an_extent = {store_extent, "a size such as 224, or 640x480", FILE_NONE};
const value_kind a_channel_list = {
    store_channels, "a number, or one for each channel as in 0.5,0.5,0.5", FILE_NONE};

/* ---- Values that name files. cli/file_guard.h checks them by their roles. ---- */

static bool store_file_name(const flag *row, const char *text, void *field)
{
    return store_text(row, text, field) && strcmp(text, "-") != 0;
}

const value_kind an_input = {store_text, NULL, FILE_READ};
const value_kind an_input_list = {store_item, NULL, FILE_READ};
const value_kind an_output = {store_text, NULL, FILE_WRITTEN};
/* It may be written many times or read back, which standard output cannot. */
const value_kind a_rewritten_output = {store_file_name, "the name of a file", FILE_WRITTEN};

/* ---- Values for onr_trainer_set() ---- */

static bool store_number(const flag *row, double number, void *field)
{
    given_number *stored = field;
    stored->flag = row->name;
    stored->number = number;
    return true;
}

static bool store_on(const flag *row, const char *text, void *field)
{
    (void)text;
    return store_number(row, 1, field);
}

static bool store_off(const flag *row, const char *text, void *field)
{
    (void)text;
    return store_number(row, 0, field);
}

static bool store_float_number(const flag *row, const char *text, void *field)
{
    double number = 0;
    return store_float(row, text, &number) && store_number(row, number, field);
}

static bool store_group_number(const flag *row, const char *text, void *field)
{
    const char *sign = strrchr(text, '=');
    if (!sign) {
        return store_float_number(row, text, field);
    }
    given_number *stored = field;
    stored->groups = scratch_extend(stored->groups, stored->group_count, sizeof *stored->groups);
    group_number *added = &stored->groups[stored->group_count++];
    added->pattern = text_format("%.*s", (int)(sign - text), text);
    return store_float(row, sign + 1, &added->number);
}

static bool store_positive_number(const flag *row, const char *text, void *field)
{
    int64_t count = 0;
    return store_positive(row, text, &count) && store_number(row, (double)count, field);
}

static bool store_whole_number(const flag *row, const char *text, void *field)
{
    int64_t size = 0;
    bool is_negative = text[0] == '-';
    return parse_count(text + is_negative, &size) &&
           store_number(row, (double)(is_negative ? -size : size), field);
}

/* Fills two numbers that lie side by side. */
static bool store_number_pair(const flag *row, const char *text, void *field)
{
    channel_values pair = {0};
    return store_channels(row, text, &pair) && pair.count == 2 &&
           store_number(row, pair.values[0], field) &&
           store_number(row, pair.values[1], (given_number *)field + 1);
}

_Static_assert(ONR_SETTING_BETA2 == ONR_SETTING_BETA1 + 1, "--betas fills both");

const value_kind turns_on = {store_on, NULL, FILE_NONE};
const value_kind turns_off = {store_off, NULL, FILE_NONE};
const value_kind a_float_number = {store_float_number, "a number, 0 or more", FILE_NONE};
const value_kind a_group_number = {store_group_number, "a number, 0 or more, or GLOB=NUMBER",
                                   FILE_NONE};
const value_kind a_positive_number = {store_positive_number, "a whole number from 1 to 2147483647",
                                      FILE_NONE};
const value_kind a_whole_number = {store_whole_number, "a whole number", FILE_NONE};
const value_kind a_number_pair = {store_number_pair, "two numbers, as in 0.9,0.999", FILE_NONE};
