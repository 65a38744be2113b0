/* A tensor at a glance: its type, shape, range and first values. */
#ifndef CLI_OUTPUT_SUMMARY_H
#define CLI_OUTPUT_SUMMARY_H

#include "cli/output/report.h"

void print_heading(const char *name, const onr_tensor *tensor);
void print_values(const onr_tensor *tensor);

/* With at most this many values, or items. */
json_t *report_summary(const char *name, const onr_tensor *tensor, int64_t most);

#endif
