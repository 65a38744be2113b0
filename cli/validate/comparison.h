/* Compares a computed tensor with a stored one. */
#ifndef CLI_VALIDATE_COMPARISON_H
#define CLI_VALIDATE_COMPARISON_H

#include "onnxrun.h"

/* Floats and complex numbers agree if |actual - expected| <= absolute + relative * |expected|, or
 * both are NaN. Other types must be equal. */
typedef struct tolerance {
    double relative;
    double absolute;
    bool is_strict; /* Otherwise `relative` is at least 2^-6 for bfloat16. */
    /* Adds `relative` times the root mean square of what is expected to `absolute`, for tensors
     * that nobody chose a tolerance for. An element near zero has the rounding error of its larger
     * terms. */
    bool is_scaled;
} tolerance;

/* NULL if they agree in type, shape and values. Otherwise scratch text that says how they don't. */
const char *find_mismatch(const onr_tensor *actual, const onr_tensor *expected, tolerance allowed);

/* The largest difference over the largest finite value that is expected. NaN unless both are floats
 * of one shape, or containers of such. */
double measure_error(const onr_tensor *actual, const onr_tensor *expected);

/* How much it proves that another value agrees with this one, from least to most. */
typedef enum evidence {
    EVIDENCE_EMPTY,
    EVIDENCE_ALL_NAN,
    EVIDENCE_NOT_FINITE,
    EVIDENCE_VALUES
} evidence;

/* Of a container, the most of any item, leaving out a map's keys. */
evidence weigh_evidence(const onr_tensor *value);

#endif
