/* Shows how training or a long run goes, on standard error: a bar on a terminal, and elsewhere a
 * plain line now and then. */
#ifndef CLI_OUTPUT_PROGRESS_H
#define CLI_OUTPUT_PROGRESS_H

#include "onnxrun.h"

/* Sums over steps, each weighted by its samples. A zeroed one is empty. */
typedef struct metric_sums {
    double samples;
    double loss;
    double accuracy; /* NaN if the loss has no classes. */
} metric_sums;

void metric_sums_add(metric_sums *sums, const onr_progress *step);

typedef struct progress_meter {
    const char *noun; /* For a step. */
    int64_t first_step;
    bool is_silent;
    bool is_bar;
    bool is_drawn;
    double shown_ms; /* When it last showed anything. */
    double first_ms; /* When the first step ended. That one compiles, so rates leave it out. */
    double samples;  /* Since then. */
    metric_sums recent;
} progress_meter;

progress_meter progress_start(const char *noun, bool is_silent);

/* A loss or accuracy that is NaN is left out. */
void progress_update(progress_meter *meter, const onr_progress *step);

/* Takes the bar away, so that something else can be printed. */
void progress_clear(progress_meter *meter);

#endif
