/* The caller's own tensors, into which a run puts results. The last plan writes straight into one
 * if it can, and otherwise the result is copied there once the plan has run. */
#ifndef RUNTIME_EXECUTE_TARGETS_H
#define RUNTIME_EXECUTE_TARGETS_H

#include "runtime/execute/session.h"

/* Before the last segment: sets the session's `targets`, which are by the plan's output. */
onr_status targets_assign(session *s, const segment *last);

/* Once its plan is bound and has its inputs: checks the targets, and sets the binding's
 * `lent_outputs` to those that need no copy. */
onr_status targets_lend(session *s, const segment *last, binding *bound);

/* Once the plan has run, copies its output to the target unless it is there. */
onr_status target_fill(const session *s, const segment *last, size_t output);

#endif
