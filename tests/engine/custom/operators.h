/* Custom operators of the domain "test", which count their calls.
 *
 *     Pair(x, s?) <k = 1>      k x^2 s, and the sum of x; with both derivatives
 *     Stretch(x)               2n + 1 ones, for a vector of n; it refuses more than 100
 *     Positives(x)             those elements of a float32 vector; the shape depends on the data
 *     Label(words)             each string with the node's name and attributes after it
 */
#ifndef TESTS_ENGINE_CUSTOM_OPERATORS_H
#define TESTS_ENGINE_CUSTOM_OPERATORS_H

#include "tests/api/formulas.h"

/* The first fields change Pair. Zeroed, it is right. */
typedef struct operator_state {
    bool lacks_vjp;
    bool lacks_jvp;
    bool refuses_double;
    double vjp_error;
    double jvp_error;
    const char *failure; /* Of compute. */

    int shape_calls;
    int compute_calls;
    int vjp_calls;
} operator_state;

/* The caller releases them. They ask for one thread. */
onr_options *options_with_operators(operator_state *state);
onr_status add_operators(onr_options *options, operator_state *state);

#endif
