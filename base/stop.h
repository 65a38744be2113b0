/* Ending a run early, because it was cancelled or interrupted, or its time is up.
 *
 * A thread watches one signal at a time, so no function between the API and a kernel has to pass it
 * on. Once a stop is seen it holds for the rest of the watch. */
#ifndef BASE_STOP_H
#define BASE_STOP_H

#include <stdatomic.h>

#include "onnxrun.h"

/* See onr_options_set_interrupt_check(). */
typedef struct interrupt_check {
    onr_interrupt_check *function; /* Or NULL. */
    void *argument;
} interrupt_check;

/* Zeroed, it never stops anything. */
typedef struct stop_signal {
    atomic_bool is_cancelled; /* Any thread may set it. */
    double time_limit;        /* Seconds for each watch, or 0 for any number. */
    interrupt_check interrupt;
    double interrupt_due; /* When to call that next, or 0 until the work has begun. */
    int open_series;
} stop_signal;

onr_status stop_set_time_limit(stop_signal *signal, double seconds);

/* Starts the clock. NULL ends the watch. */
void stop_watch(stop_signal *signal);

/* Between these, the watches of a signal count as one piece of work for its interrupt check, which
 * no short one would reach alone. They nest. */
void stop_begin_series(stop_signal *signal);
void stop_end_series(stop_signal *signal);

typedef enum stop_reason {
    STOP_NONE,
    STOP_CANCELLED,
    STOP_INTERRUPTED,
    STOP_OUT_OF_TIME
} stop_reason;

/* A thread's watch. */
typedef struct stop_state {
    stop_signal *signal;
    double deadline;
    stop_reason seen;
    bool may_give_up;
    unsigned calls;
} stop_state;

/* Around a call of the program's own code, which may start runs of its own on this thread. */
stop_state stop_suspend(void);
void stop_resume(stop_state suspended);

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
