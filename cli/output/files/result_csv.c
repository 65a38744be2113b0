#include "cli/output/files/result_csv.h"

#include <inttypes.h>
#include <string.h>

#include "cli/elements.h"
#include "cli/messages.h"
#include "cli/output/display.h"
#include "cli/output/files/text_file.h"
#include "cli/unicode.h"

/* ---- Rows and columns ---- */

/* A classifier of scikit-learn gives its probabilities so, with the classes as keys. */
static bool is_list_of_maps(const onr_tensor *output)
{
    const onr_tensor *first = onr_container_item(output, 0);
    return onr_tensor_type(output) == ONR_TYPE_SEQUENCE && first &&
           onr_tensor_type(first) == ONR_TYPE_MAP;
}

static int64_t count_rows(const onr_tensor *output)
{
    if (is_list_of_maps(output)) {
        return (int64_t)onr_container_count(output);
    }
    return onr_tensor_rank(output) > 0 ? onr_tensor_shape(output)[0] : 1;
}

static const onr_tensor *keys_of_row(const onr_tensor *maps, size_t row)
{
    return onr_container_item(onr_container_item(maps, row), 0);
}

static int64_t count_columns(const onr_tensor *output)
{
    if (is_list_of_maps(output)) {
        return onr_tensor_count(keys_of_row(output, 0));
    }
    return count_rows(output) > 0 ? onr_tensor_count(output) / count_rows(output) : 1;
}

static bool has_same_keys(const onr_tensor *maps)
{
    bool is_same = true;
    for (size_t row = 1; is_same && row < onr_container_count(maps); row++) {
        const arena_mark mark = scratch_mark();
        is_same = onr_tensor_count(keys_of_row(maps, row)) == count_columns(maps);
        for (int64_t key = 0; is_same && key < count_columns(maps); key++) {
            is_same = strcmp(element_text(keys_of_row(maps, row), key, 0),
                             element_text(keys_of_row(maps, 0), key, 0)) == 0;
        }
        scratch_rewind(mark);
    }
    return is_same;
}

bool result_csv_can_hold(const result_list *results)
{
    for (size_t index = 0; index < results->count; index++) {
        const onr_tensor *output = results->tensors[index];
        const onr_type type = onr_tensor_type(output);
        if (is_list_of_maps(output)
                ? !has_same_keys(output)
                : onr_type_is_container(type) || kind_of(type) == ELEMENT_COMPLEX) {
            return refuse("output \"%s\" is %s, which CSV cannot hold; write JSON or .pb",
                          results->names[index], tensor_text(output));
        }
        if (count_rows(output) != count_rows(results->tensors[0])) {
            return refuse("outputs \"%s\" and \"%s\" differ in their rows, so they cannot share a "
                          "CSV file; use -o DIR --format csv",
                          results->names[0], results->names[index]);
        }
    }
    return true;
}

/* ---- Cells ---- */

typedef struct row_writer {
    FILE *stream;
    bool has_cells;
} row_writer;

static void start_cell(row_writer *row)
{
    fputs(row->has_cells ? "," : "", row->stream);
    row->has_cells = true;
}

/* A spreadsheet would run text that starts as a formula does, unless an apostrophe comes first. */
static void write_text(row_writer *row, const char *text)
{
    text = printable_lines(text);
    const char first = text[strspn(text, " \n")];
    start_cell(row);
    fputs(first && strchr("=+-@", first) ? "\"'" : "\"", row->stream);
    for (; *text; text++) {
        fputs(*text == '"' ? "\"" : "", row->stream);
        fputc(*text, row->stream);
    }
    fputc('"', row->stream);
}

static void write_values(row_writer *row, const onr_tensor *tensor, int64_t first, int64_t count)
{
    const onr_type type = onr_tensor_type(tensor);
    const char *start = (const char *)onr_tensor_data(tensor) + (size_t)first * onr_type_size(type);
    onr_tensor *part = NULL;
    onr_tensor *spelled = NULL;
    if (onr_tensor_borrow(type, 1, &count, start, &part) != ONR_OK ||
        onr_tensor_convert(part, ONR_TYPE_STRING, &spelled) != ONR_OK) {
        exit_for_memory();
    }
    for (int64_t index = 0; index < count; index++) {
        const onr_string cell = element_string(spelled, index);
        if (type == ONR_TYPE_STRING) {
            write_text(row, string_text(cell));
        } else {
            start_cell(row);
            fputs(cell.bytes, row->stream);
        }
    }
    onr_tensor_release(spelled);
    onr_tensor_release(part);
}

static const char *column_name(const result_list *results, size_t index, int64_t column)
{
    const onr_tensor *output = results->tensors[index];
    const char *name = results->names[index];
    const text_list *labels = result_labels(results, index);
    if (is_list_of_maps(output)) {
        const onr_tensor *keys = keys_of_row(output, 0);
        return text_format("%s[%s]", name,
                           onr_tensor_type(keys) == ONR_TYPE_STRING
                               ? string_text(element_string(keys, column))
                               : element_text(keys, column, 0));
    }
    if (labels && (int64_t)labels->count == count_columns(output)) {
        return labels->items[column];
    }
    return count_columns(output) == 1 ? name : text_format("%s[%" PRId64 "]", name, column);
}

static void write_header(const result_list *results, FILE *stream)
{
    row_writer row = {stream, false};
    if (results->files.count > 0) {
        write_text(&row, "file");
    }
    for (size_t index = 0; index < results->count; index++) {
        for (int64_t column = 0; column < count_columns(results->tensors[index]); column++) {
            write_text(&row, column_name(results, index, column));
        }
    }
    fputc('\n', stream);
}

static void write_row(const result_list *results, int64_t number, FILE *stream)
{
    row_writer row = {stream, false};
    if (results->files.count > 0) {
        write_text(&row, results->files.items[number]);
    }
    for (size_t index = 0; index < results->count; index++) {
        const onr_tensor *output = results->tensors[index];
        const int64_t columns = count_columns(output);
        if (is_list_of_maps(output)) {
            write_values(&row, onr_container_item(onr_container_item(output, (size_t)number), 1), 0,
                         columns);
        } else {
            write_values(&row, output, number * columns, columns);
        }
    }
    fputc('\n', stream);
}

bool result_csv_save(const result_list *results, const char *path)
{
    if (!result_csv_can_hold(results)) {
        return false;
    }
    text_file file;
    FILE *stream = text_file_begin(&file);
    write_header(results, stream);
    for (int64_t row = 0; row < count_rows(results->tensors[0]); row++) {
        const arena_mark mark = scratch_mark();
        write_row(results, row, stream);
        scratch_rewind(mark);
    }
    return text_file_save(&file, path);
}
