/* What a model declares: its producer, inputs, outputs, operators and parameters. */
#ifndef CLI_OUTPUT_OVERVIEW_H
#define CLI_OUTPUT_OVERVIEW_H

#include "cli/job.h"

/* "Conv", or "com.example.Swirl" outside the default domain. Scratch. */
const char *operator_text(const char *domain, const char *name);

/* `cost` is the line on FLOPs. */
void print_overview(const job *work, const char *cost);

json_t *report_overview(const job *work);

#endif
