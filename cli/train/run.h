/* One run of `train`, for the files of this folder. A zeroed one can be closed. */
#ifndef CLI_TRAIN_RUN_H
#define CLI_TRAIN_RUN_H

#include "cli/job.h"
#include "cli/output/files/chrome_trace.h"
#include "cli/output/profile.h"
#include "cli/timing.h"
#include "cli/train/curve.h"
#include "cli/train/data.h"
#include "cli/train/log.h"

/* What the command knows of the steps so far. A checkpoint keeps it as its note. */
typedef struct history {
    int64_t epochs_wanted; /* INT64_MAX when the total steps decide. */
    metric_sums epoch;
    curve trained;
    curve validation;
    onr_early_stopping stopping;
} history;

typedef struct training {
    const settings *asked;
    job work;
    onr_trainer *trainer;
    training_data data;
    history past;
    step_log log;

    int64_t first_step; /* The steps that were done before this run, */
    int64_t last_step;  /* and those that are done now. */
    int64_t checkpoint_step;
    double plotted_ms;
    int stop_signal;
    bool has_failed; /* In the callback, which has recorded why. */

    /* For the report. */
    progress_meter meter;
    samples step_times; /* The latest. */
    json_t *losses;
    json_t *epochs;
    const char *plan;
    profile times;
    chrome_trace trace;
    double seconds;
    double peak_mb;
} training;

/* ---- checkpoints.c ---- */

/* The flag's, or else the output's with ".checkpoint" after it. */
const char *checkpoint_path(const training_settings *flags);

/* Whether any are written but for a signal or a failure. */
bool keeps_checkpoints(const training_settings *flags);

/* Obeys --resume. */
bool checkpoint_resume(training *run);

/* Renames a file that is not this run's, which a new checkpoint would otherwise replace. */
bool checkpoint_set_aside(const training_settings *flags);

bool checkpoint_save(training *run, const char *path);

/* For a run that has recorded a failure. If `saves`, it saves the steps that no checkpoint has yet,
 * wherever it can. It adds to the message how to go on, and returns false. */
bool fail_with_checkpoint(training *run, bool saves);

/* ---- loop.c ---- */

/* Trains until the end, a failure or a signal. The last two give false. */
bool training_fit(training *run);

/* The model, the adapters or both. */
bool training_save(const training *run);

/* Obeys --plot. */
bool training_plot(const training *run);

static inline bool stops_early(const training *run)
{
    return onr_early_stopping_should_stop(&run->past.stopping);
}

#endif
