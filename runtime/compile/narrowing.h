/* Lossless narrowing of float32 weights. A model that was trained in float16 or bfloat16 and
 * exported in float32 has weights that fit 16 bits exactly, and streams them twice as fast so.
 *
 * A NaN counts as inexact, since its payload would not survive every conversion. `file` holds the
 * floats, and may be NULL or deferred. If it cannot be read, they count as inexact too. */
#ifndef RUNTIME_COMPILE_NARROWING_H
#define RUNTIME_COMPILE_NARROWING_H

#include "base/tensor/storage.h"
#include "runtime/view.h"

/* A guess from a few samples. An ordinary weight fails at the first. */
bool narrowing_is_likely(const storage *file, view_extent floats);

/* Sets `halves` to a new block with the same numbers in a 16-bit `type`, or to NULL if neither type
 * holds them all. */
onr_status narrow_exactly(const storage *file, view_extent floats, pool *workers, void **halves,
                          onr_type *type);

#endif
