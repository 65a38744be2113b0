/* In-place append to the state of a subroutine. A tensor that grows lies at the start of a buffer
 * with spare capacity, so a concat onto it need write only the new part. That changes nothing that
 * any other node can see. So such a concat is never stored: each segment that needs it does it. */
#ifndef RUNTIME_TRACE_GROWTH_H
#define RUNTIME_TRACE_GROWTH_H

#include "runtime/trace/tracing.h"

/* The first `length` positions of a buffer. */
value growth_start_of(value whole, int axis, dim length);

/* The growing tensor that x is, or NULL. */
growing_tensor *growth_find(const trace *t, value x);

/* The one that x appends to, if x fits in its buffer. Otherwise NULL. */
growing_tensor *growth_target(const trace *t, value x);

/* Adds to the outputs of the segment that is ending the updates that make its appends in place. */
void growth_add_updates(trace *t);

#endif
