/* Fails each allocation in turn, as SQLite's tests do.
 *
 * A *life* creates things, uses them and releases them, and makes each call through INSIST. A call
 * that is refused memory must say so, and must then succeed when it is made again. The life must
 * end with the same result as one that lacked nothing, and with all of its memory given back. */
#ifndef TESTS_HARDENING_STARVING_H
#define TESTS_HARDENING_STARVING_H

#include "onnxrun.h"

/* Returns a hash of its results. */
typedef uint64_t life(const char *argument);

/* Lives once for each allocation with that one refused, and once with all refused from there to the
 * end of the call. Returns NULL, or a description of the first fault. */
const char *starve(life *lived, const char *argument);

/* Whether the call should be made again. A status that is no lack of memory joins the result. */
bool starving_retries(onr_status status, const char *code);

#define INSIST(call) \
    do {             \
    } while (starving_retries((call), #call))

/* Loads the model at this path, and runs it at two sizes. */
life live_as_model;

#endif
