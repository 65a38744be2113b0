/* The optimization passes: rewrites that preserve a computation's values, to within rounding. Each
 * is linear in the graph's size, and leaves its errors stuck to the graph. */
#ifndef GRAPH_PASSES_PASSES_H
#define GRAPH_PASSES_PASSES_H

#include "graph/computation.h"

/* Drops no-ops, and puts what is left into the forms that recognise() expects. */
void simplify(computation *c);

/* Computes values that depend on constants alone. The results are the caller's to release. */
typedef onr_status constant_evaluator(const void *argument, const value *outputs, size_t count,
                                      onr_tensor **results);

/* Constant folding: computes what depends on constants alone, unless that would copy or enlarge a
 * weight. With `keeps_half_weights`, a large one is not even cast to float32. */
void fold_constants(computation *c, bool keeps_half_weights, constant_evaluator *evaluator,
                    const void *argument);

/* Pattern matching: finds the activations and composites that exporters spell out in primitives. */
void recognise(computation *c);

/* What simplify() and recognise() do to each node. */
rewrite_rule simplify_node;
rewrite_rule recognise_node;

/* The part of simplify_node() that rewrites other frameworks' spellings. */
value respell(value n);

/* Merges the scales and shifts after each convolution. Returns whether it found any, which leaves
 * constants to fold. */
bool fold_affine_chains(computation *c);

/* Where only one position along an axis of a node is read, computes only that position. A gather
 * of one known position becomes a view. */
void trim_unread_positions(computation *c);

/* Moves activations above reshapes, next to the matmuls that they can fuse with, and makes clips of
 * minima and maxima with a number. It would hide patterns from recognition, so it comes after. */
void hoist_activations(computation *c);

/* Makes arithmetic on 16-bit floats float32, so that those types are only storage. A value is then
 * rounded by ir_round(), and where it leaves the computation or passes to a loop or a host call. */
void widen_half_arithmetic(computation *c);

/* Mixed precision: runs float32 matmuls and convolutions in a 16-bit type, and stores the values
 * between them in it. They still accumulate in float32. */
void lower_precision(computation *c, onr_type type);

typedef bool composite_test(const void *argument, value composite);

/* QDQ fusion: turns matmuls and convolutions of dequantized values into int8 ones, with their
 * epilogues, where `keeps` accepts those. It comes before constant folding, which would dequantize
 * the smaller weights. */
void fuse_qdq(computation *c, composite_test *keeps, const void *argument);

/* The last step of that: pointwise operators from uint8 to uint8. */
void compute_in_int8(computation *c);

/* Replaces each composite that `keeps` does not accept by its decomposition, and each other node
 * by what `expand` makes of it, until nothing changes. `expand` may be NULL. */
void decompose(computation *c, composite_test *keeps, value (*expand)(value), const void *argument);

#endif
