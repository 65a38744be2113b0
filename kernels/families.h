/* Dispatch from a node to its family of tuned kernels. These are the callbacks of a back end whose
 * `kernels` points to a `simd` table. */
#ifndef KERNELS_FAMILIES_H
#define KERNELS_FAMILIES_H

#include "runtime/backend.h"

bool tuned_has_kernel(const backend *self, value x);
bool tuned_can_fuse(const backend *self, value x);
bool tuned_takes_epilogue(const backend *self, value x);
bool tuned_takes_source(const group *fused, const group *source);
value tuned_expand(value x);

/* The part of tuned_takes_source() that holds at any precision. */
bool family_takes_source(const group *fused, const group *source);

void tuned_lower(const backend *self, lowering *l, const group *fused);

#endif
