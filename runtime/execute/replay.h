/* Follows cached segments for as long as their guards hold, into subroutines and out again. */
#ifndef RUNTIME_EXECUTE_REPLAY_H
#define RUNTIME_EXECUTE_REPLAY_H

#include "runtime/execute/session.h"

/* Runs the segments below `root`. Sets the one that ends the run or the iteration, or NULL if it
 * came to a point where none applies. */
onr_status replay_from(session *s, const segment *root, const segment **last);

/* Traces and runs the iteration that is due, and sets the segment that ends it. */
typedef onr_status iteration_tracer(void *argument, const segment **last);

/* Runs the subroutine of a call that has been entered. With no tracer it stops short at an
 * iteration that the cache cannot serve. */
onr_status replay_call(session *s, const segment *call, iteration_tracer *tracer, void *argument,
                       bool *is_done);

#endif
