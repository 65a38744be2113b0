/* Builds f(x + step) and f(x - step), for central differences, as more nodes of its graph.
 *
 * The steps stay on the smooth piece that the point is on. Comparisons and indices keep the values
 * that they have at the point, and an element whose step would reach a kink or a jump follows the
 * node's JVP rule instead. Every other element is computed with no help from the rules. */
#ifndef DIAGNOSE_PERTURBATION_H
#define DIAGNOSE_PERTURBATION_H

#include "graph/walk.h"

/* Both are NULL for a node that does not move. */
typedef struct perturbed {
    value ahead;
    value behind;
} perturbed;

/* Those of autodiff that are checked. */
typedef struct derivative_modes {
    bool forward;
    bool reverse;
} derivative_modes;

typedef struct perturbation {
    value_list order; /* The floating-point nodes that y depends on through others, and y. */
    perturbed *nodes; /* For each of them, and then one that never moves. */
    value kinks;      /* A float64 scalar: how many elements followed a rule. */
} perturbation;

/* Moves each of `xs`, which like all else is float64, by its offset. False if the graph fails. */
bool perturbation_build(perturbation *s, value y, size_t count, const value *xs,
                        const value *offsets);
void perturbation_free(perturbation *s);

perturbed perturbation_find(const perturbation *s, value x);

/* Tests the rules of one node that moves against its own steps. The result is float64 [3]: the
 * errors of the JVP and of the VJP rule, and the most that rounding could explain.
 * `weights` is shaped as the node, and random. The error of a mode that is off means nothing. */
value perturbation_test_rules(const perturbation *s, value n, value weights,
                              derivative_modes modes);

#endif
