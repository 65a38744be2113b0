#include "cli/input/files/columns.h"

#include <ctype.h>
#include <string.h>

#include "cli/flags/flags.h"
#include "cli/messages.h"
#include "cli/output/report.h"
#include "cli/unicode.h"

/* ---- By an argument ---- */

bool find_column(const onr_csv *csv, const char *name, size_t *column)
{
    size_t alike = 0;
    for (size_t index = 0; index < onr_csv_column_count(csv); index++) {
        if (strcasecmp(onr_csv_column_name(csv, index), name) == 0) {
            *column = index;
            alike++;
        }
        if (strcmp(onr_csv_column_name(csv, index), name) == 0) {
            return true;
        }
    }
    return alike == 1;
}

static void add_column(column_list *columns, size_t column)
{
    columns->items = scratch_extend(columns->items, columns->count, sizeof column);
    columns->items[columns->count++] = column;
}

static bool refuse_column(const onr_csv *csv, const char *word)
{
    text_list names = {0};
    for (size_t index = 0; index < onr_csv_column_count(csv); index++) {
        text_list_add(&names, onr_csv_column_name(csv, index));
    }
    return refuse("there is no column \"%s\" among its %zu%s%s", word, names.count,
                  onr_csv_column_name(csv, 0)[0] ? "" : ", which have no header",
                  suggest(word, &names));
}

/* A name, a number from 1, or a range such as 2-785. */
static bool add_columns(const onr_csv *csv, const char *word, column_list *columns)
{
    size_t named = 0;
    if (word[0] && find_column(csv, word, &named)) {
        add_column(columns, named);
        return true;
    }
    int64_t first = 0;
    int64_t last = 0;
    const char *dash = strchr(word, '-');
    if (!parse_count(text_format("%.*s", (int)strcspn(word, "-"), word), &first) ||
        !parse_count(dash ? dash + 1 : word, &last) || first < 1 || last < first ||
        (size_t)last > onr_csv_column_count(csv)) {
        return refuse_column(csv, word);
    }
    for (int64_t number = first; number <= last; number++) {
        add_column(columns, (size_t)number - 1);
    }
    return true;
}

column_list columns_other_than(const onr_csv *csv, column_list taken)
{
    bool *is_taken = scratch_allocate(onr_csv_column_count(csv), sizeof *is_taken);
    for (size_t index = 0; index < taken.count; index++) {
        is_taken[taken.items[index]] = true;
    }
    column_list others = {0};
    for (size_t column = 0; column < onr_csv_column_count(csv); column++) {
        if (!is_taken[column]) {
            add_column(&others, column);
        }
    }
    return others;
}

bool columns_choose(const onr_csv *csv, const char *chosen, column_list *columns)
{
    *columns = chosen ? (column_list){0} : columns_other_than(csv, (column_list){0});
    bool is_valid = true;
    for (char *rest = chosen ? text_format("%s", chosen) : NULL; is_valid && rest;) {
        is_valid = add_columns(csv, strsep(&rest, ","), columns);
    }
    return is_valid;
}

/* ---- By the model's names ---- */

text_list column_names(const onr_csv *csv, column_list columns)
{
    text_list names = {0};
    const bool has_header = onr_csv_column_name(csv, 0)[0];
    for (size_t index = 0; has_header && index < columns.count; index++) {
        const char *name = onr_csv_column_name(csv, columns.items[index]);
        text_list_add(&names, text_format("%s", as_utf8(name)));
    }
    return names;
}

const char *names_text(const text_list *names)
{
    const size_t most_shown = 12;
    const bool is_cut = names->count > most_shown;
    const text_list shown = {names->items, is_cut ? most_shown : names->count};
    return text_format("%s%s", text_list_join(&shown, ", "), is_cut ? ", ..." : "");
}

typedef struct matching {
    const text_list *wanted;
    text_list given;
    size_t *places; /* Of each wanted name among the given, or SIZE_MAX. */
    bool *is_taken; /* For each given name. */
    size_t matched;
} matching;

static const char *make_key(const char *name, bool is_loose)
{
    if (!is_loose) {
        return as_utf8(name);
    }
    char *lower = text_format("%s", composed_text(as_utf8(name)));
    for (char *next = lower; *next; next++) {
        *next = (char)tolower((unsigned char)*next);
    }
    return lower;
}

/* Maps each key to the places of the free columns that have it. */
static json_t *index_free_columns(const matching *m, bool is_loose)
{
    json_t *by_key = json_object();
    for (size_t place = 0; place < m->given.count; place++) {
        if (m->is_taken[place]) {
            continue;
        }
        const char *key = make_key(m->given.items[place], is_loose);
        if (!json_object_get(by_key, key)) {
            json_object_set_new(by_key, key, json_array());
        }
        json_array_append_new(json_object_get(by_key, key), json_integer((json_int_t)place));
    }
    return by_key;
}

/* Columns of one name keep their order. A loose match ignores case and composition. */
static bool match_names(matching *m, bool is_loose)
{
    json_t *by_key = index_free_columns(m, is_loose);
    text_list keys = {0};
    for (size_t index = 0; index < m->wanted->count; index++) {
        if (m->places[index] != SIZE_MAX) {
            continue;
        }
        const char *key = make_key(m->wanted->items[index], is_loose);
        json_t *places = json_object_get(by_key, key);
        if (json_array_size(places) > 0) {
            m->places[index] = (size_t)json_integer_value(json_array_get(places, 0));
            m->is_taken[m->places[index]] = true;
            m->matched++;
            json_array_remove(places, 0);
            text_list_add(&keys, key);
        }
    }
    bool is_valid = true;
    for (size_t index = 0; is_valid && index < keys.count; index++) {
        is_valid = json_array_size(json_object_get(by_key, keys.items[index])) == 0 ||
                   refuse("several columns are called \"%s\"; choose among them by number, as "
                          "FILE:1-4",
                          keys.items[index]);
    }
    json_decref(by_key);
    return is_valid;
}

static bool refuse_missing(const matching *m)
{
    text_list missing = {0};
    for (size_t index = 0; index < m->wanted->count; index++) {
        if (m->places[index] == SIZE_MAX) {
            text_list_add(&missing, text_format("\"%s\"", m->wanted->items[index]));
        }
    }
    return refuse("it has no column%s %s, and training took %s; to use others in that order, "
                  "list them as FILE:NAME,NAME",
                  missing.count == 1 ? "" : "s", names_text(&missing), names_text(m->wanted));
}

static bool check_positions(const matching *m)
{
    for (size_t index = 0; index < m->wanted->count; index++) {
        if (m->places[index] != SIZE_MAX && m->places[index] != index) {
            return refuse("\"%s\" is chosen as column %zu, but training took %s",
                          m->wanted->items[index], m->places[index] + 1, names_text(m->wanted));
        }
    }
    return true;
}

bool columns_match(const onr_csv *csv, const text_list *wanted, bool are_chosen,
                   column_list *columns)
{
    matching m = {wanted, column_names(csv, *columns),
                  .places = scratch_allocate(wanted->count, sizeof *m.places),
                  .is_taken = scratch_allocate(columns->count, sizeof *m.is_taken)};
    if (wanted->count == 0 || m.given.count == 0) {
        return true;
    }
    for (size_t index = 0; index < wanted->count; index++) {
        m.places[index] = SIZE_MAX;
    }
    if (!match_names(&m, false) || (m.matched < wanted->count && !match_names(&m, true))) {
        return false;
    }
    if (m.matched < wanted->count) {
        return are_chosen ? check_positions(&m) : refuse_missing(&m);
    }
    for (size_t index = 0; index < wanted->count; index++) {
        m.places[index] = columns->items[m.places[index]];
    }
    *columns = (column_list){m.places, wanted->count};
    return true;
}

bool is_word(const char *cell)
{
    return cell && cell[strspn(cell, "0123456789+-.,eE ")];
}
