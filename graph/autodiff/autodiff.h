/* Automatic differentiation: reverse mode (VJP, backpropagation) and forward mode (JVP).
 * Derivatives are built as more nodes of the same graph, so either mode can be applied to the
 * result of either.
 *
 * Only floating-point values have derivatives. NULL stands for one that is zero because there is no
 * differentiable path. At a kink the derivative is PyTorch's. Errors stick to the graph. */
#ifndef GRAPH_AUTODIFF_AUTODIFF_H
#define GRAPH_AUTODIFF_AUTODIFF_H

#include "graph/walk.h"

/* x as a new node. Interning makes equal values one node, so independent variables that may be
 * equal (two zeroed weights, one tensor passed twice) each need this before anything is built on
 * them. */
value ir_variable(value x);

/* x, with derivatives through it multiplied by a factor for each mode. A factor of 0 is a
 * stop-gradient. */
value ir_scale_derivatives(value x, double forward, double reverse);

/* Reverse mode (VJP): the gradient of sum(y * cotangent) for each of `xs`. A NULL cotangent is all
 * ones. A scalar cotangent or tangent is broadcast. Composites that the model spells out in
 * primitives are recognised first, so that their closed-form derivatives are used. */
void ir_gradients(value y, value cotangent, size_t count, const value *xs, value *gradients);

/* Forward mode (JVP): the tangent of y, given one for each of `xs`. A tangent may be NULL. */
value ir_tangent(value y, size_t count, const value *xs, const value *tangents);

/* What the backward pass computes again, instead of keeping it from the forward pass. */
typedef enum recomputed_nodes {
    RECOMPUTE_NOTHING,
    RECOMPUTE_CHEAP,   /* Activations and norms whose operands are kept anyway. */
    RECOMPUTE_SEGMENTS /* All but what crosses about the square root of the layers' number of cuts.
                        */
} recomputed_nodes;

/* As ir_gradients_of_many(), below. */
void ir_gradients_recomputing(recomputed_nodes wanted, size_t y_count, const value *ys,
                              const value *cotangents, size_t count, const value *xs,
                              value *gradients);

/* The two modes for several ys at once. Here a NULL cotangent is zero. */
void ir_gradients_of_many(size_t y_count, const value *ys, const value *cotangents, size_t count,
                          const value *xs, value *gradients);
void ir_tangents_of_many(size_t y_count, const value *ys, size_t count, const value *xs,
                         const value *tangents, value *results);

/* For explaining a NULL gradient: the first node on the way from x to y that stops derivatives, or
 * NULL if y does not depend on x at all. */
value ir_find_barrier(value y, value x);

/* ---- One node at a time, for testing the JVP and VJP rules ---- */

/* The JVP of n, given a tangent for each operand, of which at least one is not NULL. */
value node_jvp(value n, const value *tangents);

/* The VJP of n: sets the cotangent of each wanted operand, and NULL for the others. */
void node_vjp(value n, value cotangent, const bool *is_wanted, value *cotangents);

/* Replaces each of `values` by the same computation with every floating-point value in float64. An
 * input keeps its type and is cast, so one that is to be perturbed should be float64 and be cast
 * down by the caller; that cast then vanishes. Origins and marks are kept. A host call keeps its
 * types too, unless it is a custom operator that depends on a mark. */
void ir_promote_to_double(size_t count, value *values);

/* Replaces each of `values` by the form that ir_gradients() and ir_tangent() would differentiate:
 * simplified, with composites recognised. Marks are kept. */
void ir_recognise(size_t count, value *values);

#endif
