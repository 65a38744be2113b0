/* Frees what passed between segments after its last use. That needs a front end that knows *all*
 * the values that it will use again, which one that takes derivatives does not. */
#ifndef RUNTIME_TRACE_LIVENESS_H
#define RUNTIME_TRACE_LIVENESS_H

#include "runtime/trace/trace.h"

/* Whether any slot has been filled since the last release. */
bool trace_has_new_slots(const trace *t);

/* The next segment first releases each slot that none of these values needs. They are replaced by
 * equal values with no history before those slots, and no other may be used again, but for the
 * inputs. Not for the trace of a subroutine. */
void trace_release_all_but(trace *t, size_t count, value *live);

#endif
