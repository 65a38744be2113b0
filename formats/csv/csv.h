/* CSV files as people and spreadsheets save them. What a file leaves open is found from its
 * contents where only one reading makes sense, and is otherwise an error.
 *
 *     split.c    the separator, quotes, rows and cells
 *     layout.c   titles, the header, and which columns hold data
 *     missing.c  missing values, and empty rows that are samples
 *     totals.c   rows of totals
 *     number.c   one cell as a number
 *     csv.c      the dialect, and reading columns
 */
#ifndef FORMATS_CSV_CSV_H
#define FORMATS_CSV_CSV_H

#include <string.h>

#include "base/array.h"
#include "base/error.h"
#include "base/tensor/tensor.h"

/* What the caller said of a file. Zero leaves a thing to be found. */
typedef struct csv_dialect {
    char separator; /* A space stands for any run of blanks. */
    char decimal_mark;
    char header; /* 'y' or 'n', as are the next two. */
    char totals;
    char empty_rows;
} csv_dialect;

typedef struct csv_row {
    const char *cells; /* One after another, each trimmed and with its terminator. */
    size_t count;
    size_t span; /* Up to the last that is not empty. */
    size_t line;
    bool is_quoted; /* Its first cell is. */
    bool is_padded; /* It starts with a space. */
} csv_row;

struct onr_csv {
    char *text; /* Holds the cells. */
    ARRAY(csv_row) rows;
    ARRAY(csv_row) empty_rows; /* Kept apart until the layout is known. */
    csv_dialect said;
    char separator;
    char decimal_mark;
    bool is_mark_known; /* Otherwise it is only the usual one beside that separator. */

    size_t first_row; /* Of the data. */
    size_t first_column;
    size_t column_count;
    const char **names; /* Of each column, or NULL with no header. */
};

/* `dialect` is as for onr_csv_load(). */
onr_status csv_open(const storage *file, const char *dialect, onr_csv **opened);

/* Sets the separator and the rows, rewriting the text. */
onr_status csv_split(onr_csv *csv);

/* Sets all the rest. */
onr_status csv_find_layout(onr_csv *csv);

/* Puts those that are samples among the rows. */
onr_status csv_restore_empty_rows(onr_csv *csv);

/* Refuses a row of totals, or drops the one that the dialect tells of. */
onr_status csv_check_totals(onr_csv *csv);

/* Empty, or a mark such as NA. */
bool csv_is_missing(const char *cell);

static inline const char *csv_next_cell(const char *cell)
{
    return cell + strlen(cell) + 1;
}

enum {
    CSV_NUMBER_SIZE = 400
};

/* Whether the cell is a number with this decimal mark. If so, `plain` is the same for strtod(). */
bool csv_spell_number(const char *cell, char decimal_mark, char plain[CSV_NUMBER_SIZE]);

/* With either mark. */
bool csv_is_number(const char *cell);

/* Stores what csv_spell_number() wrote, in the "C" locale. Returns why it cannot, or NULL. */
const char *csv_store_number(const char *plain, onr_type type, void *element);

#endif
