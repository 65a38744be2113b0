/* In-place updates of a KV cache, or any other state that a run changes only in part. Its new value
 * is scatters into a concat onto the old one, where either may be absent, and an update writes that
 * back to the input that holds the old one. A back end tries these before it makes a result. */
#ifndef RUNTIME_COMPILE_CACHE_UPDATE_H
#define RUNTIME_COMPILE_CACHE_UPDATE_H

#include "runtime/backend.h"

/* What x is made from by replacing some elements, or x itself. */
value before_scatters(value x);

/* If the concat is of that kind, this lowers it as copies of the new parts and returns true. They
 * go to the input's spare capacity, so nothing reads what is overwritten. */
bool lower_append(lowering *l, value concat);

/* If the scatter is of that kind and nothing else reads what it overwrites, this puts its result
 * where its data is and returns true. The result's blocks are then dense, and so is the whole
 * unless the indices start at its first axis. */
bool lower_scatter_in_place(lowering *l, value scatter);

#endif
