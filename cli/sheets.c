#include "cli/sheets.h"

#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "cli/display.h"
#include "cli/elements.h"
#include "cli/flags.h"
#include "cli/folders.h"
#include "cli/reshaping.h"
#include "cli/tensor_files.h"
#include "cli/unicode.h"

/* ---- Opening ---- */

static bool is_literal(const char *argument)
{
    static const char *const words[] = {"true", "false", "nan", "inf"};
    const char *rest = argument;
    for (size_t skipped = 1; skipped > 0; rest += skipped) {
        skipped = strspn(rest, "0123456789+-.eE,;[] ");
        for (size_t index = 0; skipped == 0 && index < COUNT_OF(words); index++) {
            const size_t length = strlen(words[index]);
            skipped = strncasecmp(rest, words[index], length) == 0 ? length : 0;
        }
    }
    return !*rest && argument[0] != 'e' && access(argument, F_OK) != 0;
}

/* Rows end at ";", or as in [[1,2],[3,4]]. */
static bool open_literal(slot *file)
{
    char *rows = scratch_allocate(strlen(file->path) + 1, 1);
    char *end = rows;
    for (const char *next = file->path; *next; next++) {
        if (*next == ';' || *next == ']') {
            *end++ = '\n';
            next += strspn(next + 1, ", ");
        } else if (*next != '[') {
            *end++ = *next;
        }
    }
    return succeeded(onr_csv_load_memory(rows, strlen(rows), "no-header comma decimal-point",
                                         &file->sheet)) ||
           refuse_within(file->path);
}

/* Case counts only where it tells two columns apart. */
static bool find_column(const onr_csv *sheet, const char *name, size_t *column)
{
    size_t alike = 0;
    for (size_t index = 0; index < onr_csv_column_count(sheet); index++) {
        if (strcasecmp(onr_csv_column_name(sheet, index), name) == 0) {
            *column = index;
            alike++;
        }
        if (strcmp(onr_csv_column_name(sheet, index), name) == 0) {
            return true;
        }
    }
    return alike == 1;
}

static bool has_known_name(const onr_csv *sheet, const port_list *ports, const char *chosen)
{
    size_t column = 0;
    bool is_known =
        chosen &&
        find_column(sheet, text_format("%.*s", (int)strcspn(chosen, ","), chosen), &column);
    for (size_t index = 0; index < ports->count; index++) {
        is_known |= find_column(sheet, onr_port_name(ports->slots[index].port), &column);
    }
    return is_known;
}

static bool advise_on_dialect(void)
{
    return strstr(failure_message(), "choose \"") && refuse("%s with --csv", failure_message());
}

bool sheet_open(const port_list *ports, const char *dialect, slot *file)
{
    const char *chosen = NULL;
    const char *path = split_part_name(file->path, &chosen);
    if (!names_sheet(path)) {
        return !is_literal(file->path) || open_literal(file);
    }
    const onr_status status = onr_csv_load(path, dialect, &file->sheet);
    if (succeeded(status)) {
        return true;
    }
    /* A first row that names an input, or a column that was asked for, is a header. */
    const char *with_header = text_format("header %s", dialect ? dialect : "");
    return (status == ONR_ERROR_ARGUMENT &&
            onr_csv_load(path, with_header, &file->sheet) == ONR_OK &&
            has_known_name(file->sheet, ports, chosen)) ||
           advise_on_dialect();
}

/* ---- Choosing columns ---- */

typedef struct column_list {
    size_t *items;
    size_t count;
} column_list;

static void add_column(column_list *columns, size_t column)
{
    columns->items = scratch_extend(columns->items, columns->count, sizeof column);
    columns->items[columns->count++] = column;
}

static bool refuse_column(const onr_csv *sheet, const char *word)
{
    text_list names = {0};
    for (size_t index = 0; index < onr_csv_column_count(sheet); index++) {
        text_list_add(&names, onr_csv_column_name(sheet, index));
    }
    return refuse("there is no column \"%s\" among its %zu%s%s", word, names.count,
                  onr_csv_column_name(sheet, 0)[0] ? "" : ", which have no header",
                  suggest(word, &names));
}

/* A name, a number from 1, or a range such as 2-785. */
static bool add_columns(const onr_csv *sheet, const char *word, column_list *columns)
{
    size_t named = 0;
    if (word[0] && find_column(sheet, word, &named)) {
        add_column(columns, named);
        return true;
    }
    int64_t first = 0;
    int64_t last = 0;
    const char *dash = strchr(word, '-');
    if (!parse_count(text_format("%.*s", (int)strcspn(word, "-"), word), &first) ||
        !parse_count(dash ? dash + 1 : word, &last) || first < 1 || last < first ||
        (size_t)last > onr_csv_column_count(sheet)) {
        return refuse_column(sheet, word);
    }
    for (int64_t number = first; number <= last; number++) {
        add_column(columns, (size_t)number - 1);
    }
    return true;
}

static bool choose_columns(const onr_csv *sheet, const char *chosen, column_list *columns)
{
    bool is_sound = true;
    for (char *rest = chosen ? text_format("%s", chosen) : NULL; is_sound && rest;) {
        is_sound = add_columns(sheet, strsep(&rest, ","), columns);
    }
    return is_sound;
}

/* ---- Reading ---- */

static bool check_encoding(const onr_tensor *cells)
{
    const bool has_strings = onr_tensor_type(cells) == ONR_TYPE_STRING;
    for (int64_t index = 0; has_strings && index < onr_tensor_count(cells); index++) {
        const char *cell = element_string(cells, index).bytes;
        if (cell && !is_utf8(cell)) {
            return refuse("\"%s\" is not UTF-8; save the file in that encoding", cell);
        }
    }
    return true;
}

static bool shape_for_samples(const onr_port *port, int64_t rows, int64_t columns, sizes *shape)
{
    const int64_t batch = onr_port_rank(port) > 0 ? onr_port_size(port, 0) : -1;
    const bool fits = shape_for_sheet(port, batch > 0 ? batch : rows, columns, shape) &&
                      shape->rank > 0 && shape->of[0] == (batch > 0 ? batch : rows);
    shape->of[0] = rows;
    return fits;
}

static bool fit_to_port(const onr_tensor *cells, bool holds_samples, slot *input)
{
    const int64_t rows = onr_tensor_shape(cells)[0];
    const int64_t columns = onr_tensor_shape(cells)[1];
    sizes shape;
    if (!(holds_samples ? shape_for_samples : shape_for_sheet)(input->port, rows, columns,
                                                               &shape)) {
        return refuse("%s of %s cannot fill input \"%s\", which is %s%s", count_text(rows, "row"),
                      count_text(columns, "column"), onr_port_name(input->port),
                      port_text(input->port),
                      is_literal(input->path) ? ""
                      : columns == 2 ? "; choose columns as FILE:NAME,NAME, or if the commas are "
                                       "decimal marks add --csv decimal-comma"
                                     : "; choose columns as FILE:NAME,NAME or FILE:1-4");
    }
    return reshaped_copy(cells, 0, &shape, &input->tensor);
}

static bool read_columns(const onr_csv *sheet, column_list columns, bool holds_samples, slot *input)
{
    const onr_type declared = onr_port_type(input->port);
    onr_tensor *cells = NULL;
    const bool is_read = (succeeded(onr_csv_read(sheet, columns.items, columns.count,
                                                 declared ? declared : ONR_TYPE_FLOAT32, &cells)) ||
                          advise_on_dialect()) &&
                         check_encoding(cells) && fit_to_port(cells, holds_samples, input);
    onr_tensor_release(cells);
    return is_read || refuse_within(input->path);
}

/* The list is empty if the argument chooses none. */
static bool columns_of(const onr_csv *sheet, const char *argument, column_list *columns)
{
    const char *chosen = NULL;
    const char *path = split_part_name(argument, &chosen);
    return choose_columns(sheet, chosen, columns) || refuse_within(path);
}

static bool read_and_tell(slot *input, column_list columns, bool holds_samples)
{
    if (!read_columns(input->sheet, columns, holds_samples, input)) {
        return false;
    }
    const size_t count = columns.items ? columns.count : onr_csv_column_count(input->sheet);
    for (size_t index = 0; index < count; index++) {
        const size_t column = columns.items ? columns.items[index] : index;
        text_list_add(&input->columns,
                      text_format("%s", onr_csv_column_name(input->sheet, column)));
    }
    const char *name = onr_csv_column_name(input->sheet, 0);
    if (!is_literal(input->path)) {
        note("%s: read %s, %s", input->path, tensor_text(input->tensor),
             name[0] ? text_format("below a header that starts with \"%s\"", name)
                     : "with no header");
    }
    return true;
}

bool sheet_read(slot *input)
{
    column_list columns = {0};
    return columns_of(input->sheet, input->path, &columns) && read_and_tell(input, columns, false);
}

static column_list other_columns(const onr_csv *sheet, column_list taken)
{
    bool *is_taken = scratch_allocate(onr_csv_column_count(sheet), sizeof *is_taken);
    for (size_t index = 0; index < taken.count; index++) {
        is_taken[taken.items[index]] = true;
    }
    column_list others = {0};
    for (size_t column = 0; column < onr_csv_column_count(sheet); column++) {
        if (!is_taken[column]) {
            add_column(&others, column);
        }
    }
    return others;
}

bool sheet_read_samples(slot *input, const char *target)
{
    const char *part = NULL;
    const bool has_answers = target && is_same_file(split_part_name(target, &part), input->path);
    column_list columns = {0};
    return columns_of(input->sheet, has_answers ? target : input->path, &columns) &&
           read_and_tell(input, has_answers ? other_columns(input->sheet, columns) : columns, true);
}

bool sheet_read_cells(const slot *file, onr_type type, onr_tensor **cells)
{
    column_list columns = {0};
    return columns_of(file->sheet, file->path, &columns) &&
           (succeeded(onr_csv_read(file->sheet, columns.items, columns.count, type, cells)) ||
            advise_on_dialect() || refuse_within(file->path));
}

static bool takes_one_column(const port_list *ports, const onr_port *port)
{
    bool is_narrow = true;
    for (int axis = 1; axis < onr_port_rank(port); axis++) {
        const int64_t size = onr_port_size(port, axis);
        is_narrow &= size == 1 || (size < 0 && ports->count > 1);
    }
    /* A vector that has room for a whole row is not one of its cells. */
    return is_narrow &&
           (onr_port_rank(port) != 1 || onr_port_size(port, 0) < 2 || ports->count > 1);
}

bool sheet_spread(port_list *ports, const slot *file, size_t *count)
{
    const char *chosen = NULL;
    (void)split_part_name(file->path, &chosen);
    bool is_sound = true;
    for (size_t index = 0; is_sound && !chosen && index < ports->count; index++) {
        slot cells = {.port = ports->slots[index].port, .path = file->path};
        size_t column = 0;
        if (takes_one_column(ports, cells.port) &&
            find_column(file->sheet, onr_port_name(cells.port), &column)) {
            ++*count;
            is_sound = read_columns(file->sheet, (column_list){&column, 1}, ports->holds_samples,
                                    &cells) &&
                       ports_place_by_name(ports, &cells);
            slot_release(&cells);
        }
    }
    if (is_sound && *count > 0) {
        note("%s: read %s of %s", file->path, count_text(onr_csv_row_count(file->sheet), "row"),
             count_text((int64_t)*count, "named column"));
    }
    return is_sound;
}
