/* A subroutine's state, as a trace hands it over and takes it in.
 *
 * Its *form* is all that a trace may assume of it: the structure of its containers, and each
 * tensor's type, rank, fixed sizes and axis of growth. A size stays fixed until an iteration
 * changes it, and is a symbol from then on, so a few forms serve any number of iterations. */
#ifndef RUNTIME_TRACE_STATE_H
#define RUNTIME_TRACE_STATE_H

#include "runtime/trace/tracing.h"

typedef struct state_change {
    segment_end end; /* A call or a return. */
    int count;
    const value *before; /* For a call, the same as `after`. */
    const value *after;
    dim limit;       /* On the number of iterations. */
    value condition; /* For another iteration, or NULL. */
} state_change;

/* Ends a segment that hands over the new state, and runs it. */
void state_send(trace *t, const state_change *change);

/* Sets the values that the run was last handed, which take the next slots and symbols. Returns the
 * number of iterations so far. With `appends`, concats onto growing tensors are done in place. */
dim state_receive(trace *t, int count, value *values, bool appends);

#endif
