/* In-place append to a growing input, such as a KV cache. A back end tries this before its own
 * concat. */
#ifndef RUNTIME_COMPILE_APPEND_H
#define RUNTIME_COMPILE_APPEND_H

#include "runtime/backend.h"

/* If the concat's first part is the start of an input, and an update writes the whole back there,
 * this lowers it as copies of the other parts and returns true. The rest of such an input is spare
 * capacity, so nothing reads what is overwritten. */
bool lower_append(lowering *l, value concat);

#endif
