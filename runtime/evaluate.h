/* Runs part of a graph once, on the CPU and with no cache: for constants, and for tests. */
#ifndef RUNTIME_EVALUATE_H
#define RUNTIME_EVALUATE_H

#include "runtime/backend.h"

/* Computes `outputs` for the symbols' present values; ir_input(i) reads inputs[i]. The results are
 * the caller's to release. `workers` may be NULL. */
onr_status evaluate(const compiler *how, pool *workers, const onr_tensor *const *inputs,
                    const value *outputs, size_t count, onr_tensor **results);

/* The same for values that depend on constants alone: on the host, with no passes. */
onr_status evaluate_constants(const compiler *how, const value *outputs, size_t count,
                              onr_tensor **results);

#endif
