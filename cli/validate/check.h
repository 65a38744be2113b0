/* Checks one case, and describes the outcome as the JSON object that the reports are made from. */
#ifndef CLI_VALIDATE_CHECK_H
#define CLI_VALIDATE_CHECK_H

#include "cli/job.h"
#include "cli/validate/cases.h"

/* For all but the first, the reason is the recorded failure. */
typedef enum verdict {
    VERDICT_PASS,
    VERDICT_MISMATCH,
    VERDICT_UNSUPPORTED,
    VERDICT_BAD_DATA,
    VERDICT_ERROR
} verdict;

/* VERDICT_UNSUPPORTED if that is what the recorded failure says. */
verdict unless_unsupported(verdict otherwise);

/* A zeroed one can be closed. */
typedef struct checker {
    const settings *asked;
    onr_options *options;
    onr_options *other_options; /* Of --against, or NULL. */
    bool has_one_case; /* Then a --dim that the model lacks need not wait for the others. */
} checker;

/* The settings that --against asks for. */
bool settings_against(const settings *asked, settings *other);

bool checker_open(checker *c, const settings *asked);
void checker_close(checker *c);

/* With "name", "status", "model" and "message", and null for all that is measured. */
json_t *outcome_create(const char *name, const char *path, verdict result);

/* NULL if the device or the command line is at fault, and not the case. It adds to `total`. */
json_t *check_case(const checker *c, const test_case *item, counters *total);

#endif
