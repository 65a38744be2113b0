/* Runs many samples in batches, and shows or saves the results of each. */
#ifndef CLI_COMMANDS_RUN_BATCHES_H
#define CLI_COMMANDS_RUN_BATCHES_H

#include "cli/job.h"
#include "cli/output/progress.h"

enum {
    DEFAULT_BATCH = 16
};

/* Set the first six fields. Its arrays are made beforehand, so scratch may be rewound after each
 * batch. */
typedef struct batch_run {
    const job *work;
    const settings *asked;
    const text_list *labels;
    size_t total;           /* Of the samples. */
    bool has_files;         /* Otherwise they are texts, which a saved table does not list. */
    const bool *has_length; /* NULL, or for each output whether its second axis is the tokens. */

    text_list done; /* The names of those that have run, and then room for the rest. */
    size_t skipped;
    /* For -o, each output of each sample that has run, owned: all of one output, then the next. */
    const onr_tensor **kept;
    json_t *reports;
    progress_meter meter;
    double batch_start_ms;
} batch_run;

/* `noun` is what a sample is called. */
void batches_start(batch_run *run, const char *noun);

/* Runs the context, whose inputs have `rows` rows. The first `count` are samples, whose names
 * follow those that are done. `lengths` has their numbers of tokens, or is NULL. */
bool batches_run(batch_run *run, size_t rows, size_t count, const int64_t *lengths);

/* If all is well, saves the results and ends the output, with the reports under `key`. Either way
 * it frees them. */
bool batches_finish(batch_run *run, bool is_well, const char *key);

#endif
