/* Inputs that are rows of text: CSV files, and literals such as "101,2023,102". */
#ifndef CLI_INPUT_FILES_CSV_H
#define CLI_INPUT_FILES_CSV_H

#include "cli/input/ports.h"

/* If the slot's path is FILE.csv, FILE.csv:COLUMNS or a literal, sets its `csv`. */
bool csv_input_open(const port_list *ports, const char *dialect, slot *file);

/* Gives each port that takes one value a row the column of its name, and counts them. */
bool csv_input_spread(port_list *ports, const slot *file, size_t *count);

/* Makes the slot's tensor from its `csv`, in the type and rank of its port. Its preprocessing says
 * which columns the model knows. */
bool csv_input_read(slot *input);

/* The same for training, with a sample in each row. If `target` names columns of the same file,
 * they are left out. It may be NULL. */
bool csv_input_read_samples(slot *input, const char *target);

/* Creates [rows, columns] from the columns that the slot's path chooses, for training. */
bool csv_input_read_cells(const slot *file, onr_type type, onr_tensor **cells);

#endif
