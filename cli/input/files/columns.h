/* Chooses columns of a CSV file: by an argument, and by the names that a model was trained on.
 * Lists are scratch. */
#ifndef CLI_INPUT_FILES_COLUMNS_H
#define CLI_INPUT_FILES_COLUMNS_H

#include "cli/scratch.h"
#include "onnxrun.h"

typedef struct column_list {
    size_t *items;
    size_t count;
} column_list;

/* Case counts only where it tells two columns apart. */
bool find_column(const onr_csv *csv, const char *name, size_t *column);

/* `chosen` has names, numbers from 1 and ranges such as 2-785, with commas between. NULL is all. */
bool columns_choose(const onr_csv *csv, const char *chosen, column_list *columns);

column_list columns_other_than(const onr_csv *csv, column_list taken);

/* As UTF-8. The list is empty if there is no header. */
text_list column_names(const onr_csv *csv, column_list columns);

/* Leaves those of the wanted names, in that order. Columns that the user has chosen may stand in
 * for them by position. */
bool columns_match(const onr_csv *csv, const text_list *wanted, bool are_chosen,
                   column_list *columns);

/* Whether a cell has a character that no number has. NULL is no word. */
bool is_word(const char *cell);

/* "a, b, c", cut short if there are many. */
const char *names_text(const text_list *names);

#endif
