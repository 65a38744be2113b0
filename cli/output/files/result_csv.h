/* Results as CSV: a row for each index of their first axis, and a header. */
#ifndef CLI_OUTPUT_FILES_RESULT_CSV_H
#define CLI_OUTPUT_FILES_RESULT_CSV_H

#include "cli/output/results.h"

/* The results stand side by side, so they must have as many rows. */
bool result_csv_save(const result_list *results, const char *path);

/* Fails with the reason if they make no table. */
bool result_csv_can_hold(const result_list *results);

#endif
