/* A function's values a small step either way from a point, as more nodes of its graph.
 *
 * The steps stay on the smooth piece that the point is on. Comparisons and indices keep the values
 * that they have at the point, and an element whose step would reach a kink or a jump follows the
 * node's forward rule instead. Every other element is computed with no help from the rules. */
#ifndef DIAGNOSE_PERTURBATION_H
#define DIAGNOSE_PERTURBATION_H

#include "graph/walk.h"

/* Both are NULL for a node that does not move. */
typedef struct stepped {
    value ahead;
    value behind;
} stepped;

typedef struct stepping {
    value_list order; /* The floating-point nodes that y depends on through others, and y. */
    stepped *nodes;   /* For each of them, and then one that never moves. */
    value kinks;      /* A float64 scalar: how many elements followed a rule. */
} stepping;

/* Moves each of `xs`, which like all else is float64, by its offset. False if the graph fails. */
bool stepping_build(stepping *s, value y, size_t count, const value *xs, const value *offsets);
void stepping_free(stepping *s);

stepped stepping_find(const stepping *s, value x);

/* Tests the rules of one node that moves against its own steps. The result is float64 [3]: the
 * errors of the forward and of the reverse rule, and the most that rounding could explain.
 * `weights` is shaped as the node, and random. */
value stepping_test_rules(const stepping *s, value n, value weights);

#endif
