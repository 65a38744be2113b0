/* The reference kernels: one plain loop for each primitive, for every element type and any strides,
 * computing in double or 64-bit integers. They are the fallback, and the oracle in tests. */
#ifndef KERNELS_REFERENCE_REFERENCE_H
#define KERNELS_REFERENCE_REFERENCE_H

#include "runtime/backend.h"

/* It fuses nothing and decomposes every composite. */
extern const backend reference_backend;

/* Lowers any lone node that is not a composite. */
void reference_lower(lowering *l, value x);

#endif
