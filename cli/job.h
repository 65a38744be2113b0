/* A model with its context: what every command but `ops` works on. A zeroed job can be closed. */
#ifndef CLI_JOB_H
#define CLI_JOB_H

#include "cli/messages.h"
#include "cli/output/report.h"
#include "cli/settings.h"

typedef struct job {
    const char *path;
    const char *file; /* That, or where it leads if the external data is there. */
    onr_model *model;
    onr_context *context;
    text_list data_files; /* The model's external data. Scratch. */
} job;

/* From the flags of every command. Release the options even after a failure. */
bool make_options(const settings *asked, onr_options **options);

bool names_builtin(const char *path);

/* `path` may also be "builtin:fashion-mnist", or lie in the archive that case_files.h has open. */
bool job_load(job *work, const char *path, onr_options *options);

/* Fails if an output would replace the model's external data. job_load() checks that too. */
bool job_guard_data(const job *work);

/* The command's operand, with any --adapters. */
bool job_open(job *work, const settings *asked, onr_options *options);

/* NULL if there is no such key. */
const char *model_metadata(const onr_model *model, const char *key);

/* NULL past the last. */
const onr_node *model_node(const onr_model *model, size_t index);

/* Fails, with a suggestion, if one of the names is not that of a tensor of the main graph. */
bool job_check_tensors(const job *work, const text_list *names);

/* Creates the context, to compute `outputs`, or the model's own if the list is empty. */
bool job_start(job *work, const text_list *outputs);

/* As succeeded(), and puts the model's path before the message. */
bool job_succeeded(const job *work, onr_status status);

void job_close(job *work);

enum {
    COUNTER_COUNT = ONR_COUNTER_KERNEL_COMPILES + 1
};

typedef struct counters {
    uint64_t values[COUNTER_COUNT];
    uint64_t allocations; /* Of other processes. */
} counters;

void counters_add(counters *total, const onr_model *model);

/* Ends a command's output. With --json that is the report, which is taken over either way. With
 * --stats the counters go in the report, or else to standard error. */
void finish_output(const settings *asked, json_t *report, const counters *total);

/* The same, with the counters of one job. */
void job_finish_output(const job *work, const settings *asked, json_t *report);

#endif
