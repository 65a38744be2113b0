#include "formats/csv/csv.h"

#include <math.h>
#include <stddef.h>

#include "base/tensor/number_text.h"
#include "base/tensor/string_tensor.h"
#include "base/tensor/types.h"
#include "formats/text_file.h"

/* ---- Opening ---- */

static const struct {
    const char *word;
    size_t field;
    char choice;
} dialect_words[] = {
    {"header", offsetof(csv_dialect, header), 'y'},
    {"no-header", offsetof(csv_dialect, header), 'n'},
    {"comma", offsetof(csv_dialect, separator), ','},
    {"semicolon", offsetof(csv_dialect, separator), ';'},
    {"tab", offsetof(csv_dialect, separator), '\t'},
    {"bar", offsetof(csv_dialect, separator), '|'},
    {"space", offsetof(csv_dialect, separator), ' '},
    {"decimal-point", offsetof(csv_dialect, decimal_mark), '.'},
    {"decimal-comma", offsetof(csv_dialect, decimal_mark), ','},
    {"totals", offsetof(csv_dialect, totals), 'y'},
    {"no-totals", offsetof(csv_dialect, totals), 'n'},
    {"keep-empty", offsetof(csv_dialect, empty_rows), 'y'},
    {"skip-empty", offsetof(csv_dialect, empty_rows), 'n'},
};

static onr_status apply_word(const char *word, size_t length, csv_dialect *said)
{
    for (size_t i = 0; i < COUNT_OF(dialect_words); i++) {
        if (strlen(dialect_words[i].word) == length &&
            strncmp(dialect_words[i].word, word, length) == 0) {
            ((char *)said)[dialect_words[i].field] = dialect_words[i].choice;
            return ONR_OK;
        }
    }
    return fail(ONR_ERROR_ARGUMENT,
                "\"%.*s\" says nothing of a CSV file; choose from header, no-header, comma, "
                "semicolon, tab, bar, space, decimal-point, decimal-comma, totals, no-totals, "
                "keep-empty and skip-empty",
                (int)length, word);
}

static onr_status parse_dialect(const char *words, csv_dialect *said)
{
    onr_status status = ONR_OK;
    for (words += strspn(words, ", "); status == ONR_OK && *words; words += strspn(words, ", ")) {
        const size_t length = strcspn(words, ", ");
        status = apply_word(words, length, said);
        words += length;
    }
    return status;
}

static bool is_workbook(const storage *file)
{
    return file->size >= 4 && (memcmp(file->bytes, "PK\3\4", 4) == 0 ||
                               memcmp(file->bytes, "\xd0\xcf\x11\xe0", 4) == 0);
}

onr_status csv_open(const storage *file, const char *dialect, onr_csv **opened)
{
    *opened = NULL;
    if (is_workbook(file)) {
        return fail(ONR_ERROR_FORMAT, "it is a workbook or a zip archive; save the sheet as CSV");
    }
    onr_csv *csv = memory_allocate(1, sizeof *csv);
    onr_status status = csv ? parse_dialect(dialect ? dialect : "", &csv->said) : fail_memory();
    status = status == ONR_OK ? text_file_decode(file, &csv->text) : status;
    status = status == ONR_OK ? csv_split(csv) : status;
    status = status == ONR_OK ? csv_find_layout(csv) : status;
    status = status == ONR_OK ? csv_restore_empty_rows(csv) : status;
    status = status == ONR_OK ? csv_check_totals(csv) : status;
    if (status != ONR_OK) {
        onr_csv_release(csv);
        return status;
    }
    *opened = csv;
    return ONR_OK;
}

void onr_csv_release(onr_csv *csv)
{
    if (csv) {
        memory_free(csv->text);
        memory_free((void *)csv->names);
        array_free(&csv->rows);
        array_free(&csv->empty_rows);
        memory_free(csv);
    }
}

int64_t onr_csv_row_count(const onr_csv *csv)
{
    return csv ? (int64_t)(csv->rows.count - csv->first_row) : 0;
}

size_t onr_csv_row_line(const onr_csv *csv, int64_t row)
{
    return row >= 0 && row < onr_csv_row_count(csv)
               ? csv->rows.items[csv->first_row + (size_t)row].line
               : 0;
}

size_t onr_csv_column_count(const onr_csv *csv)
{
    return csv ? csv->column_count : 0;
}

const char *onr_csv_column_name(const onr_csv *csv, size_t index)
{
    if (index >= onr_csv_column_count(csv)) {
        return NULL;
    }
    return csv->names ? csv->names[index] : "";
}

/* ---- Reading columns ---- */

static onr_status read_missing(const char *cell, onr_type type, void *element)
{
    if (type_holds_fractions(type) && isnan(type_round(type, NAN))) {
        store_doubles(type, element, 1, 1, &(double){NAN});
        return ONR_OK;
    }
    return cell[0] ? fail(ONR_ERROR_INPUT, "\"%s\" is not a number, and %s has no missing value",
                          cell, onr_type_name(type))
                   : fail(ONR_ERROR_INPUT, "the cell is empty, and %s has no missing value",
                          onr_type_name(type));
}

static onr_status read_number(const onr_csv *csv, const char *cell, onr_type type, void *element)
{
    char plain[CSV_NUMBER_SIZE];
    const char other_mark = csv->decimal_mark == '.' ? ',' : '.';
    if (!csv_spell_number(cell, csv->decimal_mark, plain)) {
        if (csv_is_missing(cell)) {
            return read_missing(cell, type, element);
        }
        return fail(ONR_ERROR_INPUT, "\"%.60s\" %s", cell,
                    csv_is_number(cell) ? "has another decimal mark than the rest of the file"
                                        : "is not a number");
    }
    if (!csv->is_mark_known && strchr(cell, other_mark) && !strchr(cell, csv->decimal_mark)) {
        return fail(ONR_ERROR_ARGUMENT,
                    "\"%.60s\" may be a fraction or thousands; choose \"decimal-point\" or "
                    "\"decimal-comma\"",
                    cell);
    }
    const char *trouble = csv_store_number(plain, type, element);
    return trouble
               ? fail(ONR_ERROR_INPUT, "as %s, \"%.60s\" %s", onr_type_name(type), cell, trouble)
               : ONR_OK;
}

static onr_status fail_at_cell(onr_status status, const onr_csv *csv, const csv_row *row,
                               size_t column)
{
    const char *name = onr_csv_column_name(csv, column);
    return name[0] ? fail_within(status, "line %zu, column \"%.60s\"", row->line, name)
                   : fail_within(status, "line %zu, column %zu", row->line, column + 1);
}

/* `cells` has room for every column. */
static onr_status read_rows(const onr_csv *csv, const size_t *columns, const char **cells,
                            onr_tensor *tensor)
{
    char *element = tensor->data;
    for (size_t index = csv->first_row; index < csv->rows.count; index++) {
        const csv_row *row = &csv->rows.items[index];
        cells[0] = row->cells;
        for (size_t i = 1; i < csv->first_column + csv->column_count; i++) {
            cells[i] = i < row->count ? csv_next_cell(cells[i - 1]) : "";
        }
        for (int64_t i = 0; i < tensor->shape[1]; i++, element += onr_type_size(tensor->type)) {
            const size_t column = columns ? columns[i] : (size_t)i;
            const char *cell = cells[csv->first_column + column];
            if (tensor->type == ONR_TYPE_STRING) {
                *(onr_string *)element = (onr_string){cell, strlen(cell)};
                continue;
            }
            onr_status status = read_number(csv, cell, tensor->type, element);
            if (status != ONR_OK) {
                return fail_at_cell(status, csv, row, column);
            }
        }
    }
    return tensor_own_strings(tensor);
}

static onr_status fill(const onr_csv *csv, const size_t *columns, onr_tensor *tensor)
{
    const char **cells =
        (const char **)memory_allocate(csv->first_column + csv->column_count, sizeof *cells);
    locale_t callers = enter_plain_locale();
    onr_status status = cells && callers ? read_rows(csv, columns, cells, tensor) : fail_memory();
    if (callers) {
        return_to_locale(callers);
    }
    memory_free((void *)cells);
    return status;
}

onr_status onr_csv_read(const onr_csv *csv, const size_t *columns, size_t count, onr_type type,
                        onr_tensor **tensor)
{
    if (!csv || !tensor) {
        return fail(ONR_ERROR_ARGUMENT, "%s: an argument is NULL", __func__);
    }
    *tensor = NULL;
    if (type != ONR_TYPE_STRING && !type_is_convertible(type)) {
        return fail(ONR_ERROR_UNSUPPORTED, "a CSV file cannot be read as %s", onr_type_name(type));
    }
    for (size_t i = 0; columns && i < count; i++) {
        if (columns[i] >= csv->column_count) {
            return fail(ONR_ERROR_ARGUMENT, "there is no column of index %zu, among %zu",
                        columns[i], csv->column_count);
        }
    }
    const int64_t shape[] = {onr_csv_row_count(csv),
                             (int64_t)(columns ? count : csv->column_count)};
    onr_status status = tensor_allocate(type, 2, shape, tensor);
    status = status == ONR_OK ? fill(csv, columns, *tensor) : status;
    if (status != ONR_OK) {
        onr_tensor_release(*tensor);
        *tensor = NULL;
    }
    return status;
}
