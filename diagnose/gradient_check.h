/* Compares both modes of autodiff with finite differences. docs/reference/autodiff.md explains how.
 */
#ifndef DIAGNOSE_GRADIENT_CHECK_H
#define DIAGNOSE_GRADIENT_CHECK_H

#include "engine/lazy/graph.h"

/* As onr_lazy_check_gradients(). It fills in the report of y's graph. */
onr_status gradient_check(const onr_lazy *y, const onr_lazy *const *variables, size_t count,
                          onr_check_mode mode);

#endif
