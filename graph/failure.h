/* The first error of a trace or a compilation. It sticks, so that builders need no status codes. */
#ifndef GRAPH_FAILURE_H
#define GRAPH_FAILURE_H

#include "base/error.h"

/* The ONNX node that something came from. It belongs to the model, which outlives every graph. */
typedef struct origin {
    const char *name;
    const char *operator_name;
} origin;

typedef struct failure {
    onr_status status;
    char *message; /* From memory_allocate(). */
} failure;

/* Does nothing if an error has already stuck. `place` may be NULL. */
void failure_record(failure *first, onr_status status, const origin *place, const char *message);

void failure_clear(failure *first);

/* Returns the status, and makes its message this thread's. */
onr_status failure_report(const failure *first);

/* Prefixes the node's name to this thread's message. `place` may be NULL. */
onr_status fail_at_origin(onr_status status, const origin *place);

#endif
