/* Profiled runs as a Chrome trace, which Perfetto and chrome://tracing show. The library gives each
 * step's duration but not its start, so a run's steps lie end to end from the start of the run. */
#ifndef CLI_OUTPUT_FILES_CHROME_TRACE_H
#define CLI_OUTPUT_FILES_CHROME_TRACE_H

#include "cli/output/profile.h"

/* A zeroed one is empty. Its memory is scratch. */
typedef struct chrome_trace {
    step_list totals; /* Each step's time and calls so far, without their strings. */
    struct chrome_trace_event *events;
    size_t event_count;
    size_t runs;
} chrome_trace;

/* Call it after each run since profiling started. Only the first runs are kept. */
void chrome_trace_add_run(chrome_trace *trace, step_reader *step_at, void *owner, double start_ms,
                          double end_ms);

bool chrome_trace_save(const chrome_trace *trace, const char *path);

#endif
