#include "cli/input/files/csv.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <unistd.h>

#include "cli/elements.h"
#include "cli/folders.h"
#include "cli/input/files/columns.h"
#include "cli/input/files/tensors.h"
#include "cli/input/preprocessing.h"
#include "cli/input/reshaping.h"
#include "cli/messages.h"
#include "cli/output/display.h"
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
    if (strstr(rows, ",,")) {
        return refuse("%s: a value is empty; write nan for a missing one", file->path);
    }
    return succeeded(onr_csv_load_memory(rows, strlen(rows),
                                         "no-header comma decimal-point no-totals skip-empty",
                                         &file->csv)) ||
           refuse_within(file->path);
}

static bool has_known_name(const onr_csv *csv, const port_list *ports, const char *chosen)
{
    size_t column = 0;
    bool is_known =
        chosen && find_column(csv, text_format("%.*s", (int)strcspn(chosen, ","), chosen), &column);
    for (size_t index = 0; index < ports->count; index++) {
        is_known |= find_column(csv, onr_port_name(ports->slots[index].port), &column);
    }
    return is_known;
}

static bool advise_on_dialect(void)
{
    return strstr(failure_message(), "choose \"") && refuse("%s with --csv", failure_message());
}

bool csv_input_open(const port_list *ports, const char *dialect, slot *file)
{
    const char *chosen = NULL;
    const char *path = split_part_name(file->path, &chosen);
    if (!names_csv(path)) {
        return !is_literal(file->path) || open_literal(file);
    }
    const onr_status status = onr_csv_load(path, dialect, &file->csv);
    if (succeeded(status)) {
        return true;
    }
    /* A first row that names an input, or a column that was asked for, is a header. */
    const char *with_header = text_format("header %s", dialect ? dialect : "");
    return (status == ONR_ERROR_ARGUMENT && onr_csv_load(path, with_header, &file->csv) == ONR_OK &&
            has_known_name(file->csv, ports, chosen)) ||
           advise_on_dialect();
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
    const bool fits = shape_for_csv(port, batch > 0 ? batch : rows, columns, shape) &&
                      shape->rank > 0 && shape->of[0] == (batch > 0 ? batch : rows);
    shape->of[0] = rows;
    return fits;
}

static bool fit_to_port(const onr_tensor *cells, bool holds_samples, slot *input)
{
    const int64_t rows = onr_tensor_shape(cells)[0];
    const int64_t columns = onr_tensor_shape(cells)[1];
    sizes shape;
    if (!(holds_samples ? shape_for_samples : shape_for_csv)(input->port, rows, columns, &shape)) {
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

/* A model cannot learn from NaN, but a tree model, say, can predict from it. */
static bool check_missing(const slot *file, const onr_csv *csv, column_list columns,
                          const onr_tensor *cells, bool is_for_training)
{
    const bool has_floats = kind_of(onr_tensor_type(cells)) == ELEMENT_FLOAT;
    int64_t missing = 0;
    int64_t first = 0;
    for (int64_t start = 0; has_floats && start < onr_tensor_count(cells); start += ELEMENT_BLOCK) {
        double doubles[ELEMENT_BLOCK];
        const int64_t count = read_doubles(cells, start, ELEMENT_BLOCK, doubles);
        for (int64_t index = 0; index < count; index++) {
            first = isnan(doubles[index]) && missing++ == 0 ? start + index : first;
        }
    }
    if (missing == 0 || is_literal(file->path)) {
        return true;
    }
    const size_t column = columns.items[(size_t)first % columns.count];
    const char *name = onr_csv_column_name(csv, column);
    const char *place =
        text_format("line %zu, column %s", onr_csv_row_line(csv, first / (int64_t)columns.count),
                    name[0] ? text_format("\"%s\"", name) : text_format("%zu", column + 1));
    if (is_for_training) {
        return refuse("%s: the value is missing%s, and training cannot use that; fill it in, or "
                      "take the row out",
                      place, missing > 1 ? text_format(", the first of %" PRId64, missing) : "");
    }
    note("%s: NaN stands for %s, from %s", file->path, count_text(missing, "missing value"), place);
    return true;
}

static bool read_cells(const slot *file, const onr_csv *csv, column_list columns, onr_type type,
                       bool is_for_training, onr_tensor **cells)
{
    if (columns.count == 0) {
        return refuse("it has no columns but the target's");
    }
    return (succeeded(onr_csv_read(csv, columns.items, columns.count, type, cells)) ||
            advise_on_dialect()) &&
           check_missing(file, csv, columns, *cells, is_for_training);
}

static bool read_columns(const onr_csv *csv, column_list columns, bool holds_samples, slot *input)
{
    const onr_type declared = onr_port_type(input->port);
    onr_tensor *cells = NULL;
    const bool is_read = read_cells(input, csv, columns, declared ? declared : ONR_TYPE_FLOAT32,
                                    holds_samples, &cells) &&
                         check_encoding(cells) && fit_to_port(cells, holds_samples, input);
    onr_tensor_release(cells);
    input->columns = column_names(csv, columns);
    return is_read || refuse_within(input->path);
}

static bool columns_of(const onr_csv *csv, const char *argument, column_list *columns)
{
    const char *chosen = NULL;
    const char *path = split_part_name(argument, &chosen);
    return columns_choose(csv, chosen, columns) || refuse_within(path);
}

static const char *header_text(const slot *input, size_t offered)
{
    const text_list *wanted = &input->prepared->columns;
    const char *name = onr_csv_column_name(input->csv, 0);
    if (wanted->count == 0) {
        return name[0] ? text_format("below a header that starts with \"%s\"", name)
                       : "with no header";
    }
    if (!name[0]) {
        return text_format("with no header, as the columns %s", names_text(wanted));
    }
    const size_t others = offered - input->columns.count;
    return text_format(
        "from the columns %s%s", names_text(&input->columns),
        others ? text_format(", and left out %s", count_text((int64_t)others, "other")) : "");
}

static bool read_and_note(slot *input, column_list columns, bool holds_samples)
{
    const char *chosen = NULL;
    const char *path = split_part_name(input->path, &chosen);
    const size_t offered = columns.count;
    if (!(columns_match(input->csv, &input->prepared->columns, chosen != NULL, &columns) ||
          refuse_within(path)) ||
        !read_columns(input->csv, columns, holds_samples, input)) {
        return false;
    }
    if (!is_literal(input->path)) {
        note("%s: read %s, %s", input->path, tensor_text(input->tensor),
             header_text(input, offered));
    }
    return true;
}

bool csv_input_read(slot *input)
{
    column_list columns = {0};
    return columns_of(input->csv, input->path, &columns) && read_and_note(input, columns, false);
}

bool csv_input_read_samples(slot *input, const char *target)
{
    const char *part = NULL;
    const bool has_targets =
        target && is_same_file(split_part_name(target, &part), input->path) && part;
    column_list columns = {0};
    return columns_of(input->csv, has_targets ? target : input->path, &columns) &&
           read_and_note(input, has_targets ? columns_other_than(input->csv, columns) : columns,
                         true);
}

bool csv_input_read_cells(const slot *file, onr_type type, onr_tensor **cells)
{
    column_list columns = {0};
    return columns_of(file->csv, file->path, &columns) &&
           (read_cells(file, file->csv, columns, type, true, cells) || refuse_within(file->path));
}

static bool takes_one_column(const port_list *ports, const onr_port *port)
{
    bool is_narrow = true;
    for (int axis = 1; axis < onr_port_rank(port); axis++) {
        const int64_t size = onr_port_size(port, axis);
        is_narrow &= size == 1 || (size < 0 && ports->count > 1);
    }
    /* A model's only input, if it is a vector of a fixed size, takes a whole row. */
    return is_narrow &&
           (onr_port_rank(port) != 1 || onr_port_size(port, 0) < 2 || ports->count > 1);
}

bool csv_input_spread(port_list *ports, const slot *file, size_t *count)
{
    const char *chosen = NULL;
    (void)split_part_name(file->path, &chosen);
    bool is_valid = true;
    for (size_t index = 0; is_valid && !chosen && index < ports->count; index++) {
        slot cells = {.port = ports->slots[index].port, .path = file->path};
        size_t column = 0;
        if (takes_one_column(ports, cells.port) &&
            find_column(file->csv, onr_port_name(cells.port), &column)) {
            ++*count;
            is_valid =
                read_columns(file->csv, (column_list){&column, 1}, ports->holds_samples, &cells) &&
                ports_place_by_name(ports, &cells);
            slot_release(&cells);
        }
    }
    if (is_valid && *count > 0) {
        note("%s: read %s of %s", file->path, count_text(onr_csv_row_count(file->csv), "row"),
             count_text((int64_t)*count, "named column"));
    }
    return is_valid;
}
