/* Outcomes, as from outcome_create(), for people and for other programs. */
#ifndef CLI_VALIDATE_REPORTS_H
#define CLI_VALIDATE_REPORTS_H

#include "cli/output/report.h"
#include "cli/settings.h"

size_t count_passed(const json_t *outcomes);

/* A line on the terminal, unless the flags leave it out. */
void outcome_print(const json_t *outcome, const settings *asked);
void outcomes_print_total(const json_t *outcomes);

bool outcomes_save_junit(const json_t *outcomes, const char *path);
bool outcomes_save_markdown(const json_t *outcomes, const char *path);

#endif
