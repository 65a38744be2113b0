/* Ending a run early, because it was cancelled or its time is up.
 *
 * A thread watches one signal at a time, so no function between the API and a kernel has to pass it
 * on. Once a stop is seen it holds for the rest of the watch. */
#ifndef BASE_STOP_H
#define BASE_STOP_H

#include <stdatomic.h>

#include "onnxrun.h"

/* Zeroed, it never stops anything. */
typedef struct stop_signal {
    atomic_bool is_cancelled; /* Any thread may set it. */
    double time_limit;        /* Seconds for each watch, or 0 for any number. */
} stop_signal;

onr_status stop_set_time_limit(stop_signal *signal, double seconds);

/* Starts the clock. NULL ends the watch. */
void stop_watch(const stop_signal *signal);

/* ONR_ERROR_CANCELLED, with the reason, if the work should stop. */
onr_status stop_check(void);

/* While this is allowed, a loop may give up and leave its results undefined. Whoever allows it must
 * call stop_check() before using them. */
void stop_allow_giving_up(bool is_allowed);

/* Whether such a loop should give up now. The second is for loops with tiny iterations, and looks
 * at the clock only now and then. */
bool stop_gives_up(void);
bool stop_gives_up_soon(void);

#endif
