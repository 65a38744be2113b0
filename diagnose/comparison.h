/* Compares a computed tensor or container with an expected one. Both are on the host. */
#ifndef DIAGNOSE_COMPARISON_H
#define DIAGNOSE_COMPARISON_H

#include "base/text.h"

/* Whether they differ in type, shape or values. If so, it appends how to `mismatch`. */
bool find_mismatch(const onr_tensor *actual, const onr_tensor *expected, onr_tolerance allowed,
                   text *mismatch);

/* As onr_tensor_compare(). The report is one block, for memory_free(). */
onr_status comparison_create(const onr_tensor *actual, const onr_tensor *expected,
                             onr_tolerance allowed, onr_comparison **comparison);

#endif
