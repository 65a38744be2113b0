/* Fails each allocation in turn, as SQLite's tests do.
 *
 * A *scenario* creates things, uses them and releases them, and makes each call through
 * RETRY_ON_OOM. A call that is refused memory must say so, and must then succeed when it is made
 * again. The scenario must end with the same result as one that lacked nothing, and with all of its
 * memory given back. */
#ifndef TESTS_HARDENING_OOM_INJECTION_H
#define TESTS_HARDENING_OOM_INJECTION_H

#include "onnxrun.h"

/* Returns a hash of its results. */
typedef uint64_t scenario(const char *argument);

/* Runs it once for each allocation with that one refused, and once with all refused from there to
 * the end of the call. Returns NULL, or a description of the first fault. */
const char *fail_each_allocation(scenario *run, const char *argument);

/* Whether the call should be made again. A status that is no lack of memory joins the result. */
bool oom_should_retry(onr_status status, const char *code);

#define RETRY_ON_OOM(call) \
    do {                   \
    } while (oom_should_retry((call), #call))

/* Loads the model at this path, and runs it at two sizes. */
scenario scenario_model;

#endif
