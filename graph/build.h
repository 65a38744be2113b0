/* The node builders. Those of convolution and pooling are in graph/ops/window.h.
 *
 * Each checks its operands' types and shapes, so callers need not. Axes are never negative here:
 * pass an axis from a file through ir_axis() first. Builders skip no-ops, and small integer tensors
 * are computed as dims on the spot, so that shape arithmetic leaves no nodes. */
#ifndef GRAPH_BUILD_H
#define GRAPH_BUILD_H

#include "graph/graph.h"

/* Resolves an axis that may count from the end. Out of range, it fails the graph and gives 0. */
int ir_axis(graph *g, int64_t axis, int rank);

/* ---- Sources ---- */

value ir_input(graph *g, int64_t index, onr_type type, const shape *s);

/* Takes its own reference to the tensor. */
value ir_constant(graph *g, const onr_tensor *tensor);

value ir_number(graph *g, onr_type type, double number);
value ir_integer(graph *g, onr_type type, int64_t integer);

/* A constant of up to SMALL_CONSTANT_ELEMENTS, in another type. */
value ir_converted_constant(value x, onr_type type);

/* A scalar of the type of `like`. */
value ir_scalar(value like, double number);

/* A broadcast scalar with the type and shape of `like`. */
value ir_full_like(value like, double number);

/* Operators use draw_uniform(), and others trace_random(). */
value ir_random(value seed, int64_t stream, onr_type type, const shape *s);

/* An int64 vector, and an int64 scalar, that hold dims. */
value ir_sizes(graph *g, int count, const dim *sizes);
value ir_size(graph *g, dim size);

/* A dim as a scalar of this type, or of the type of `like`. */
value ir_size_as(graph *g, onr_type type, dim size);
value ir_size_like(value like, dim size);

/* The int64 vector 0, 1, ... count - 1. */
value ir_iota(graph *g, dim count);

/* If x is a small tensor of integers or bools that is known as dims, sets them and returns their
 * count. Otherwise returns -1. */
int ir_known_sizes(value x, dim sizes[SMALL_CONSTANT_ELEMENTS]);

/* Whether x is a constant with one element, or a view of one; if so, sets it. */
bool ir_known_scalar(value x, double *number);
bool ir_is_uniformly(value x, double wanted);

/* ---- Pointwise ---- */

/* `scalars` may be NULL for the row's defaults. */
value ir_pointwise(opcode op, const value *operands, const double *scalars);
value ir_unary(opcode op, value x);
value ir_binary(opcode op, value x, value y);
value ir_add(value x, value y);
value ir_subtract(value x, value y);
value ir_multiply(value x, value y);
value ir_divide(value x, value y);
value ir_where(value condition, value x, value y);
value ir_is_finite(value x);

/* The number is converted to the type of x. */
value ir_plus(value x, double number);
value ir_times(value x, double number);

/* ---- Casts ---- */

static inline bool is_half(onr_type type)
{
    return type == ONR_TYPE_FLOAT16 || type == ONR_TYPE_BFLOAT16;
}

/* A cast to a 16-bit float only says how the value is stored, and a back end may keep it wider. */
value ir_cast(value x, onr_type type);
bool is_storage_cast(value x);

/* The cast that always rounds, as ONNX's does. */
value ir_round(value x, onr_type type);

/* Casts a 16-bit float to float32, in which sums and exponentials lose less. Other types are
 * unchanged. */
value ir_widen(value x);
bool is_widening_cast(value x);

/* ---- Movement ---- */

/* Axis i of the result is axis order[i] of x. */
value ir_permute(value x, const int64_t *order);
value ir_swap_axes(value x, int first, int second);

/* The other axes keep their order. */
value ir_move_axis(value x, int from, int to);

/* Swaps the last two axes. */
value ir_transpose(value x);

/* Elements start, start + step, ... of one axis, `count` in all. They must lie inside it. */
value ir_slice(value x, int axis, dim start, dim count, int64_t step);

/* The elements at one position of an axis, without that axis. */
value ir_pick(value x, int axis, int64_t position);

value ir_flip(value x, int axis);

/* Shifts the elements by one along an axis: `first` comes in, and the last drops out. */
value ir_delay(value x, int axis, double first);

/* To exactly this shape, adding leading axes as needed. */
value ir_broadcast(value x, const shape *target);
value ir_reshape(value x, const shape *target);

/* Adds leading axes of size 1 up to this rank. */
value ir_raise_rank(value x, int rank);

/* `axes` are those of the result. */
value ir_unsqueeze(value x, axis_set axes);
value ir_squeeze(value x, axis_set axes);

/* A pad for each axis, before and after. A negative pad crops. */
value ir_pad(value x, const dim *before, const dim *after, value filler);
value ir_concat(int count, const value *parts, int axis);

/* NumPy's x[:, ..., i, j, ..., :]: the index tensors, broadcast together, stand for `count`
 * consecutive axes from `axis` on. Negative indices count from the end; one out of range fails the
 * run. */
value ir_gather(value x, int axis, int count, const value *indices);

/* A copy of x in which `updates`, broadcast to the shape that ir_gather() would give, are combined
 * with those elements or replace them. `op` is one of OP_SCATTER_.... */
value ir_scatter(opcode op, value x, value updates, int axis, int count, const value *indices);

/* The coordinates in this shape of a vector of row-major positions, with a row for each axis. */
value ir_coordinates(value positions, const shape *s);

/* The labels as int64. One that is negative, or not below `classes`, fails the run. */
value ir_check_labels(value labels, dim classes);

/* See onr_lazy_as_strided(). Bounds are checked by guards. */
value ir_as_strided(value x, const shape *sizes, const dim *strides, dim offset);
value ir_as_strided_scatter(value x, value source, const shape *sizes, const dim *strides,
                            dim offset);

/* Undoes a broadcast from `target`, by summing. */
value ir_sum_to(value x, const shape *target);

/* See OP_RELAY. The caller guarantees that `s` equals the shape of x, so no guard says so. */
value ir_relay(value x, const shape *s);

/* See OP_BARRIER. */
value ir_barrier(value x);

/* The output that makes a run write x into an input, or a slice of one: an in-place update where
 * that is safe. The run's result for it is NULL. Nothing is written until every step that can fail
 * has run. */
value ir_update(value input, value x);

/* ---- Reduction ---- */

/* `op` is one of OP_REDUCE_..., or of OP_ARG_.... Reduced axes stay, with size 1. */
value ir_reduce(opcode op, value x, axis_set axes);
value ir_arg_reduce(opcode op, value x, int axis, bool last_wins);

/* A scalar, from all the elements of x. */
value ir_reduce_all(opcode op, value x);

/* The int64 indices of the first `count` elements of an axis, were it sorted. Equal elements keep
 * their order in either direction, and NaN is the largest. */
value ir_sorted_order(value x, int axis, dim count, bool descends);

/* A cumulative sum or product. `op` is one of OP_CUMULATIVE_.... */
value ir_cumulative(opcode op, value x, int axis);

/* Along an axis, h[0] = terms[0] and h[i] = terms[i] + factors[i] h[i - 1]. */
value ir_recurrence(value terms, value factors, int axis);

/* NumPy's matmul, vectors included. */
value ir_matmul(value a, value b);

/* ---- Composites ---- */

value ir_softmax(value x, int axis);
value ir_log_softmax(value x, int axis);

/* Over the axes from `axis` on. `scale` and `bias` broadcast against x, and may be NULL. */
value ir_layer_norm(value x, value scale, value bias, int axis, double epsilon);
value ir_rms_norm(value x, value scale, int axis, double epsilon);

/* The plain form of ir_attend(). `mask` is added to the scores, and may be NULL. */
value ir_attention(value q, value k, value v, value mask, double scale, bool zeroes_masked_rows);

bool is_composite(opcode op);

/* The same value, built from simpler nodes. */
value ir_decompose(value composite);

/* A composite with several results is a node for each. These *siblings* differ only in their last
 * integer. Each stands alone, so passes need not know of them, and a back end with a kernel
 * computes all that are wanted in one step. */
static inline int result_index(value x)
{
    return (int)x->is.integers[x->is.integer_count - 1];
}

enum {
    MAX_SIBLING_INTEGERS = 4
};

/* The recipe of such a sibling, which borrows `integers`. */
recipe sibling_recipe(value x, int result, int64_t integers[MAX_SIBLING_INTEGERS]);

/* x where the condition holds, and zero elsewhere, even where x is NaN. */
static inline value only_where(value condition, value x)
{
    return ir_where(condition, x, ir_scalar(x, 0));
}

#endif
