/* Compares a computed tensor with a stored one. */
#ifndef CLI_COMPARISON_H
#define CLI_COMPARISON_H

#include "onnxrun.h"

/* Floats and complex numbers agree if |actual - expected| <= absolute + relative * |expected|, or
 * both are NaN. Other types must be equal. */
typedef struct tolerance {
    double relative;
    double absolute;
    bool is_strict; /* Otherwise `relative` is at least 2^-6 for bfloat16. */
} tolerance;

/* NULL if they agree in type, shape and values. Otherwise scratch text that says how they don't. */
const char *find_mismatch(const onr_tensor *actual, const onr_tensor *expected, tolerance allowed);

#endif
