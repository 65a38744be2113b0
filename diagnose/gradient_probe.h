/* The three plans of a gradient check, all in double: a central difference with its JVP, the VJP,
 * and a test of each node's own rules. The direction, the step and the cotangent are inputs, so
 * nothing more is ever compiled.
 *
 * The elements of the checked variables are numbered as one vector, and so are those of y. A probe
 * owns a cache and a session; what its functions give is valid until its next run. */
#ifndef DIAGNOSE_GRADIENT_PROBE_H
#define DIAGNOSE_GRADIENT_PROBE_H

#include "diagnose/perturbation.h"
#include "engine/lazy/graph.h"

typedef struct checked_variable {
    const onr_lazy *variable;
    int64_t first; /* Its elements are those from here, up to but not including `end`. */
    int64_t end;
    bool is_idle; /* Known after the first difference. */
} checked_variable;

typedef struct probe {
    const onr_lazy *y;
    expression_list variables; /* All that y depends on. */
    checked_variable *checked;
    size_t checked_count;
    derivative_modes modes; /* Known after the first difference. */

    cache *cache;
    session *session;
    const onr_tensor **inputs;
    onr_tensor *direction;
    onr_tensor *step;
    onr_tensor *cotangent;              /* Zeros at first, and made by the first difference. */
    ARRAY(const origin *) tested_nodes; /* In the order of computing. */
} probe;

/* A probe must be closed whether or not it opened. */
onr_status probe_open(probe *p, const onr_lazy *y, const onr_lazy *const *variables, size_t count);

/* Adds its counters to those of the graph. */
void probe_close(probe *p);

typedef struct difference {
    int64_t count;
    const double *outputs;
    const double *spans;    /* y(x + step) - y(x - step). */
    const double *tangents; /* For the direction itself; zeros without forward mode. */
    int64_t kinks;
} difference;

onr_status probe_difference(probe *p, double step_size, difference *found);
onr_status probe_gradients(probe *p, const double **gradients);

/* See perturbation_test_rules(). */
typedef struct rule_errors {
    double by_mode[2]; /* Forward, reverse. */
    double rounding;
} rule_errors;

/* One for each of `tested_nodes`. */
onr_status probe_rules(probe *p, double step_size, const rule_errors **errors);

#endif
