/* How shapes, quantities and tables look in text. Strings are scratch. */
#ifndef CLI_OUTPUT_DISPLAY_H
#define CLI_OUTPUT_DISPLAY_H

#include "cli/scratch.h"
#include "onnxrun.h"

/* "[2,3]". */
const char *sizes_text(int count, const int64_t *sizes);

/* "float32 [2,3]". */
const char *tensor_text(const onr_tensor *tensor);

/* "float32 [batch,?,3]". */
const char *port_text(const onr_port *port);

/* One element by its row-major index. Floats get `digits` significant digits. */
const char *element_text(const onr_tensor *tensor, int64_t index, int digits);

/* With each NUL spelled \x00. */
const char *string_text(onr_string string);

/* "25.6 M", with the unit straight after the prefix. */
const char *quantity_text(double quantity, const char *unit);

/* "1 input", "2 inputs". */
const char *count_text(int64_t count, const char *noun);

/* Text in aligned columns. Start one as `{.alignments = "llr"}`: a letter for each column. */
typedef struct text_table {
    const char *alignments;
    text_list cells;
} text_table;

/* Takes a string for each column, and makes them printable. */
void table_add_row(text_table *table, ...);
void table_print(const text_table *table, const char *indent);

#endif
