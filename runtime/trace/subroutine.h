/* Subroutines: parts of a program that are traced and cached on their own.
 *
 * Segments form a tree, so a trace that followed every iteration of a loop, or every one of many
 * branches, would grow with the work or have too many paths. A subroutine has a tree of its own for
 * *one* iteration, which is replayed for as long as its guards hold, and the caller's trace goes on
 * from one point whichever way it went.
 *
 * An iteration maps a *state*, a list of values, to the next state. It also reads the caller's
 * values, where they lie. Its counter and the state's changing sizes are symbols. The final state
 * reaches the caller as new inputs, so no derivative passes through a call. */
#ifndef RUNTIME_TRACE_SUBROUTINE_H
#define RUNTIME_TRACE_SUBROUTINE_H

#include "runtime/trace/trace.h"

/* Replaces the state by the next, in a trace of its own. Returns a bool scalar that says whether
 * another iteration may follow. */
typedef value iteration_builder(void *argument, trace *inner, dim counter, value *state);

typedef struct subroutine {
    dim count; /* The most iterations, and at least 1. */
    int state_count;
    iteration_builder *build; /* Called only for an iteration that no cached path serves. */
    void *argument;
} subroutine;

/* Runs it, and replaces the initial state by the final one. A value of the state may be a container
 * or NULL. As forcing does, this ends a segment, and bails out of a dry run. No loop may be open.
 */
void trace_call(trace *t, const subroutine *called, value *state);

/* x, which belongs to this trace or to one of its callers, as a value of this one. */
value trace_import(trace *t, value x);

#endif
