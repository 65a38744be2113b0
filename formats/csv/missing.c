/* Missing values: how they are spelled, and which empty rows are samples that have nothing else. */
#include <strings.h>

#include "formats/csv/csv.h"

bool csv_is_missing(const char *cell)
{
    /* Those of pandas, R, SQL and C on Windows, and Excel's #N/A in several languages. */
    static const char *const marks[] = {
        "",    "NA",  "N/A",  "<NA>", "null", "None",   "\\N",     "#N/A",    "#N/A N/A",
        "#NA", "#NV", "#N/D", "#N/B", "#I/T", "1.#IND", "-1.#IND", "1.#QNAN", "-1.#QNAN"};
    bool is_missing = false;
    for (size_t i = 0; !is_missing && i < COUNT_OF(marks); i++) {
        is_missing = strcasecmp(cell, marks[i]) == 0;
    }
    return is_missing;
}

/* ---- Empty rows ---- */

static bool has_empty_cells(const onr_csv *csv)
{
    for (size_t index = csv->first_row; index < csv->rows.count; index++) {
        const char *cell = csv->rows.items[index].cells;
        for (size_t i = 0; i < csv->first_column + csv->column_count;
             i++, cell = csv_next_cell(cell)) {
            if (i >= csv->first_column && !cell[0]) {
                return true;
            }
        }
    }
    return false;
}

static bool is_double_spaced(const onr_csv *csv)
{
    const csv_row *rows = csv->rows.items;
    /* A single gap between two rows does not show that the file is double-spaced. */
    bool is_spaced = csv->rows.count > 2;
    const size_t start = csv->rows.count > csv->first_row + 2 ? csv->first_row + 1 : csv->first_row;
    for (size_t i = start; is_spaced && i < csv->rows.count; i++) {
        is_spaced = rows[i].line > rows[i - 1].line + 1;
    }
    return is_spaced;
}

typedef enum row_meaning {
    ROW_IS_SPACE,
    ROW_IS_SAMPLE,
    ROW_IS_DOUBTFUL
} row_meaning;

/* `usual` is what an empty row between two others means in this file. */
static row_meaning judge_empty_row(const onr_csv *csv, const csv_row *row, row_meaning usual)
{
    const csv_row *first = &csv->rows.items[csv->first_row];
    if ((csv->first_row > 0 && row->line < first[-1].line) || row->count < csv->column_count) {
        return ROW_IS_SPACE;
    }
    if (csv->said.empty_rows) {
        return csv->said.empty_rows == 'y' ? ROW_IS_SAMPLE : ROW_IS_SPACE;
    }
    /* pandas quotes the missing value of a single column, so that it is not a blank line. */
    if (row->is_quoted && row->count == 1) {
        return ROW_IS_SAMPLE;
    }
    if (row->is_padded || row->line > csv->rows.items[csv->rows.count - 1].line) {
        return ROW_IS_SPACE;
    }
    if (row->line < first->line) {
        return csv->names && usual != ROW_IS_SPACE ? ROW_IS_DOUBTFUL : ROW_IS_SPACE;
    }
    return usual;
}

/* In one column, a spreadsheet has no other way to save an empty cell. Among several, an empty row
 * is layout, unless the file has missing values of that spelling elsewhere. */
static row_meaning usual_meaning(const onr_csv *csv)
{
    if (is_double_spaced(csv)) {
        return ROW_IS_SPACE;
    }
    if (csv->column_count == 1) {
        return ROW_IS_SAMPLE;
    }
    return has_empty_cells(csv) ? ROW_IS_DOUBTFUL : ROW_IS_SPACE;
}

/* Both lists are in the order of their lines. */
static onr_status merge_rows(onr_csv *csv, const csv_row *kept, size_t count)
{
    size_t full = csv->rows.count;
    if (!array_reserve(&csv->rows, full + count)) {
        return fail_memory();
    }
    csv_row *rows = csv->rows.items;
    for (csv->rows.count += count; count > 0;) {
        const size_t place = full + count - 1;
        rows[place] =
            full > 0 && rows[full - 1].line > kept[count - 1].line ? rows[--full] : kept[--count];
    }
    return ONR_OK;
}

onr_status csv_restore_empty_rows(onr_csv *csv)
{
    const row_meaning usual = csv->empty_rows.count > 0 ? usual_meaning(csv) : ROW_IS_SPACE;
    size_t kept = 0;
    for (size_t i = 0; i < csv->empty_rows.count; i++) {
        const csv_row row = csv->empty_rows.items[i];
        const row_meaning meaning = judge_empty_row(csv, &row, usual);
        if (meaning == ROW_IS_DOUBTFUL) {
            return fail(ONR_ERROR_ARGUMENT,
                        "line %zu is empty, and may be a sample whose values are missing; choose "
                        "\"keep-empty\" or \"skip-empty\"",
                        row.line);
        }
        csv->empty_rows.items[kept] = row;
        kept += meaning == ROW_IS_SAMPLE;
    }
    return merge_rows(csv, csv->empty_rows.items, kept);
}
