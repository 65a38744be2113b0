/* An estimate of how sparse a weight is, for a lowering whose accuracy depends on that. */
#ifndef RUNTIME_COMPILE_SPARSITY_H
#define RUNTIME_COMPILE_SPARSITY_H

#include "runtime/backend.h"

/* The share of zeros among a few scattered elements of x, for which lower_is_weight() holds. One
 * that cannot be read counts as zero. */
double lower_share_of_zeros(lowering *l, value x);

#endif
