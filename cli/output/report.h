/* The one JSON object that a command prints for --json. Values are jansson's, and each function
 * that takes one takes over its reference. */
#ifndef CLI_OUTPUT_REPORT_H
#define CLI_OUTPUT_REPORT_H

#include <jansson.h>

#include "cli/scratch.h"
#include "onnxrun.h"

/* Makes jansson end the program when memory runs out, so that no value is ever NULL. */
void report_initialize(void);

/* Bytes that aren't UTF-8 are spelled as \xNN. */
json_t *report_text(const char *text);

/* UTF-8, which may hold NULs. */
json_t *report_string(onr_string string);

/* JSON has no NaN or infinity, so they become "nan", "inf" and "-inf". */
json_t *report_float(double number);

json_t *report_texts(const text_list *texts);
json_t *report_element(const onr_tensor *tensor, int64_t index);
json_t *report_sizes(size_t count, const int64_t *sizes);

/* Reads JSON, and if it is not that says where. */
bool report_parse(const char *text, json_t **root);

void report_write(json_t *report, FILE *stream);

#endif
