/* A CSV file is any titles, perhaps a header, and then the data. A row is passed over only if it
 * could not be data, so that a slip in the first row is reported and not dropped. */
#include <ctype.h>
#include <stdio.h>

#include "formats/csv/csv.h"

#define CHOOSE_HEADER "choose \"header\" or \"no-header\""

/* A number, or one of the usual marks for a missing one. */
static bool is_datum(const char *cell)
{
    /* Such as #DIV/0! and #NAME?. */
    const bool is_spreadsheet_error = cell[0] == '#' && strpbrk(cell, "!?");
    return cell[0] && (csv_is_number(cell) || csv_is_missing(cell) || is_spreadsheet_error ||
                       strcmp(cell, "-") == 0 || strcmp(cell, "?") == 0);
}

static bool has_data(const csv_row *row)
{
    const char *cell = row->cells;
    for (size_t i = 0; i < row->span; i++, cell = csv_next_cell(cell)) {
        if (is_datum(cell)) {
            return true;
        }
    }
    return false;
}

static size_t count_leading_blanks(const csv_row *row)
{
    size_t count = 0;
    while (!row->cells[count]) {
        count++;
    }
    return count;
}

/* 0,1,2 or 1,2,3: what pandas and others write above columns that have no names. */
static bool is_numbering(const csv_row *row)
{
    const size_t blanks = count_leading_blanks(row);
    const char *cell = row->cells + blanks;
    const size_t first = cell[0] == '1';
    for (size_t i = 0; i < row->span - blanks; i++, cell = csv_next_cell(cell)) {
        char number[CSV_NUMBER_SIZE];
        (void)snprintf(number, sizeof number, "%zu", first + i);
        if (strcmp(cell, number) != 0) {
            return false;
        }
    }
    return row->span > 1;
}

static bool has_only_digits(const char *cell)
{
    return !cell[strspn(cell, "-0123456789")];
}

static bool every_cell(const onr_csv *csv, size_t first_row, bool (*is_fit)(const char *cell))
{
    for (size_t index = first_row; index < csv->rows.count; index++) {
        const char *cell = csv->rows.items[index].cells;
        for (size_t i = 0; i < csv->rows.items[index].span; i++, cell = csv_next_cell(cell)) {
            if (!is_fit(cell)) {
                return false;
            }
        }
    }
    return true;
}

/* ---- Titles and the header ---- */

static const csv_row *widest_row(const onr_csv *csv)
{
    const csv_row *widest = csv->rows.items;
    for (size_t index = 0; index < csv->rows.count; index++) {
        widest = csv->rows.items[index].span > widest->span ? &csv->rows.items[index] : widest;
    }
    return widest;
}

/* Whether the rows from this one on are mostly of numbers, or have some. */
static bool data_follows(const onr_csv *csv, size_t first_row)
{
    size_t count = 0;
    for (size_t index = first_row; index < csv->rows.count; index++) {
        count += has_data(&csv->rows.items[index]);
    }
    return 2 * count > csv->rows.count - first_row;
}

/* In one column, nothing but its place tells a title from the header. */
static size_t count_titles_of_one_column(const onr_csv *csv)
{
    const size_t most_titles = 3;
    size_t count = 0;
    while (count + 1 < csv->rows.count && count < most_titles &&
           !has_data(&csv->rows.items[count]) && !has_data(&csv->rows.items[count + 1])) {
        count++;
    }
    /* In a column of words, one number at the end proves nothing. */
    return csv->rows.count > count + 2 && every_cell(csv, count + 1, is_datum) ? count : 0;
}

/* Titles are narrower than the table. One with a number in it needs a header below it. */
static size_t count_titles(const onr_csv *csv)
{
    const csv_row *rows = csv->rows.items;
    const csv_row *widest = widest_row(csv);
    if (widest->span == 1) {
        return count_titles_of_one_column(csv);
    }
    size_t count = 0;
    bool are_words = true;
    while (rows[count].span < widest->span) {
        are_words &= !has_data(&rows[count++]);
    }
    const bool has_words_below = !has_data(&rows[count]) && data_follows(csv, count + 1);
    const bool are_single =
        count == 0 || rows[count - 1].span == count_leading_blanks(&rows[count - 1]) + 1;
    return has_words_below || (are_words && are_single && csv->said.header != 'n') ? count : 0;
}

static bool is_plain_name(const char *cell)
{
    return isalpha((unsigned char)cell[0]) && !strpbrk(cell, "0123456789");
}

/* Otherwise the blank above it may be a missing value, in a row of data such as ",1,2". */
static bool may_start_index(const csv_row *numbering, const csv_row *below)
{
    const char *index = below->cells + count_leading_blanks(below);
    const bool counts_from_zero = numbering->cells[count_leading_blanks(numbering)] == '0';
    return !is_datum(index) || strcmp(index, "1") == 0 ||
           (counts_from_zero && has_only_digits(index));
}

static onr_status find_header(const onr_csv *csv, bool *has_header)
{
    const csv_row *top = &csv->rows.items[csv->first_row];
    const bool has_more = csv->first_row + 1 < csv->rows.count;
    if (csv->said.header) {
        *has_header = csv->said.header == 'y';
        return ONR_OK;
    }
    /* Below a title, one cell that is not quite a number may be a slip in the first row. */
    if (!has_data(top) && csv->first_row > 0 && top->span == 1 && !is_plain_name(top->cells)) {
        return fail(
            ONR_ERROR_ARGUMENT,
            "line %zu, \"%.60s\", is no number, and may not be a header either; mend it, or "
            "choose \"header\"",
            top->line, top->cells);
    }
    if (!has_data(top)) {
        *has_header = true;
        return !has_more || data_follows(csv, csv->first_row + 1)
                   ? ONR_OK
                   : fail(ONR_ERROR_ARGUMENT,
                          "the rows hold text, so line %zu may or may not be a "
                          "header; " CHOOSE_HEADER,
                          top->line);
    }
    const bool is_numbered = has_more && is_numbering(top);
    const bool has_corner =
        is_numbered && count_leading_blanks(top) > count_leading_blanks(top + 1);
    *has_header = has_corner && may_start_index(top, top + 1);
    if (is_numbered && !*has_header &&
        (has_corner || !every_cell(csv, csv->first_row, has_only_digits))) {
        return fail(ONR_ERROR_ARGUMENT,
                    "line %zu may be data or the numbers of the columns; " CHOOSE_HEADER,
                    top->line);
    }
    return ONR_OK;
}

/* ---- Columns ---- */

static const char *separator_name(char separator)
{
    static const char *const names[] = {
        ['\t'] = "tabs", [' '] = "spaces", [','] = "commas", [';'] = "semicolons", ['|'] = "bars"};
    const size_t index = (unsigned char)separator;
    return index < COUNT_OF(names) && names[index] ? names[index] : "the separator";
}

static onr_status check_widths(const onr_csv *csv, const csv_row *top)
{
    const csv_row *widest = widest_row(csv);
    for (const csv_row *row = top; row < csv->rows.items + csv->rows.count; row++) {
        if (row->count < widest->span) {
            return fail(ONR_ERROR_FORMAT,
                        "line %zu has %zu cell%s but line %zu has %zu, when they are split at %s%s",
                        row->line, row->count, row->count == 1 ? "" : "s", widest->line,
                        widest->span, separator_name(csv->separator),
                        csv->separator == ',' && widest->span == 2
                            ? "; for one column with decimal commas, choose \"decimal-comma\""
                            : "");
        }
    }
    return ONR_OK;
}

/* Empty columns at the left are a margin. Under a header, one with no name holds row numbers. */
static onr_status find_columns(onr_csv *csv, const csv_row *header)
{
    csv->first_column = header ? count_leading_blanks(header) : SIZE_MAX;
    for (size_t index = csv->first_row; !header && index < csv->rows.count; index++) {
        const size_t blanks = count_leading_blanks(&csv->rows.items[index]);
        csv->first_column = blanks < csv->first_column ? blanks : csv->first_column;
    }
    csv->column_count = widest_row(csv)->span - csv->first_column;
    csv->names = header ? (const char **)memory_allocate(csv->column_count, sizeof(char *)) : NULL;
    const char *name = header ? header->cells + csv->first_column : NULL;
    for (size_t i = 0; csv->names && i < csv->column_count; i++, name = csv_next_cell(name)) {
        csv->names[i] = name;
    }
    return !header || csv->names ? ONR_OK : fail_memory();
}

/* ---- The decimal mark ---- */

static bool is_not_fraction_digits(const char *cell)
{
    return cell[0] != '0' || !cell[1];
}

/* A spreadsheet does not quote the decimal commas of a single column. */
static bool may_be_one_column(const onr_csv *csv)
{
    return csv->separator == ',' && !csv->said.separator && !csv->said.decimal_mark &&
           !csv->names && csv->column_count == 2 &&
           every_cell(csv, csv->first_row, has_only_digits) &&
           (csv->first_row > 0 || !every_cell(csv, csv->first_row, is_not_fraction_digits));
}

static bool suits_point(const char *cell)
{
    char plain[CSV_NUMBER_SIZE];
    return !strpbrk(cell, ".,") || csv_spell_number(cell, '.', plain) || !csv_is_number(cell);
}

static bool suits_comma(const char *cell)
{
    char plain[CSV_NUMBER_SIZE];
    return !strpbrk(cell, ".,") || csv_spell_number(cell, ',', plain) || !csv_is_number(cell);
}

/* If neither suits every number, the usual one is taken, and reading names a cell that differs. */
static void find_decimal_mark(onr_csv *csv)
{
    const bool can_be_point = every_cell(csv, csv->first_row, suits_point);
    const bool can_be_comma = every_cell(csv, csv->first_row, suits_comma);
    const bool is_comma = can_be_point == can_be_comma ? csv->separator == ';' : can_be_comma;
    csv->decimal_mark = csv->said.decimal_mark ? csv->said.decimal_mark : ".,"[is_comma];
    csv->is_mark_known = csv->said.decimal_mark || can_be_point != can_be_comma;
}

onr_status csv_find_layout(onr_csv *csv)
{
    if (csv->rows.count == 0) {
        return fail(ONR_ERROR_FORMAT, "it has no rows");
    }
    csv->first_row = count_titles(csv);
    const csv_row *top = &csv->rows.items[csv->first_row];
    bool has_header = false;
    onr_status status = check_widths(csv, top);
    status = status == ONR_OK ? find_header(csv, &has_header) : status;
    csv->first_row += has_header;
    if (status == ONR_OK && csv->first_row == csv->rows.count) {
        return fail(csv->said.header ? ONR_ERROR_FORMAT : ONR_ERROR_ARGUMENT,
                    "it has no rows below its header; if line %zu is data, choose \"no-header\"",
                    top->line);
    }
    status = status == ONR_OK ? find_columns(csv, has_header ? top : NULL) : status;
    if (status == ONR_OK && may_be_one_column(csv)) {
        return fail(ONR_ERROR_ARGUMENT, "it may be two columns, or one with decimal commas; choose "
                                        "\"comma\" or \"decimal-comma\"");
    }
    find_decimal_mark(csv);
    return status;
}
