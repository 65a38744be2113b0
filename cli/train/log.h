/* A file with a line for each step: CSV, or JSON lines. A zeroed log writes nothing. */
#ifndef CLI_TRAIN_LOG_H
#define CLI_TRAIN_LOG_H

#include <stdio.h>

#include "onnxrun.h"

typedef struct step_log {
    const char *path;
    FILE *stream;
    bool is_csv;
} step_log;

bool log_check_name(const char *path);

/* Keeps the lines of the steps that are done, and drops any that a lost run wrote after them. */
bool log_open(step_log *log, const char *path, int64_t steps_done);

/* `validation` may be NULL. */
bool log_write(const step_log *log, const onr_progress *step, const onr_progress *validation);

void log_close(step_log *log);

#endif
