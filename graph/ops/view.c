/* Views: permute, slice, broadcast and reshape. */
#include <inttypes.h>

#include "graph/build.h"
#include "graph/rules.h"

static recipe permute_recipe(const value *x, const int64_t *order)
{
    return (recipe){.op = OP_PERMUTE,
                    .operand_count = 1,
                    .operands = x,
                    .integer_count = (*x)->shape.rank,
                    .integers = order};
}

static recipe shaping_recipe(opcode op, const value *x, const shape *target)
{
    return (recipe){.op = op,
                    .operand_count = 1,
                    .operands = x,
                    .size_count = target->rank,
                    .sizes = target->sizes};
}

/* ---- Permute ---- */

static void infer_permute(node *n)
{
    axis_set seen = 0;
    for (int axis = 0; axis < n->shape.rank; axis++) {
        int64_t source = n->is.integers[axis];
        if (source < 0 || source >= n->shape.rank || (seen & axis_bit((int)source))) {
            graph_fail(n->graph, "the permutation must name each of the %d axes once",
                       n->shape.rank);
            return;
        }
        seen |= axis_bit((int)source);
        n->shape.sizes[axis] = operand(n, 0)->shape.sizes[source];
    }
}

static value permute_vjp(value n, int index, value g)
{
    (void)index;
    int64_t inverse[MAX_RANK];
    for (int axis = 0; axis < n->shape.rank; axis++) {
        inverse[n->is.integers[axis]] = axis;
    }
    return ir_permute(g, inverse);
}

const rules permute_rules = {.name = "permute",
                             .infer = infer_permute,
                             .integers_label = "order",
                             .jvp = linear_jvp,
                             .vjp = permute_vjp};

value ir_permute(value x, const int64_t *order)
{
    recipe wanted = permute_recipe(&x, order);
    return ir_node(x->graph, &wanted);
}

value ir_swap_axes(value x, int first, int second)
{
    if (!require_axis(x, first) || !require_axis(x, second)) {
        return &x->graph->invalid;
    }
    int64_t order[MAX_RANK];
    for (int axis = 0; axis < MAX_RANK; axis++) {
        order[axis] = axis;
    }
    order[first] = second;
    order[second] = first;
    return ir_permute(x, order);
}

value ir_move_axis(value x, int from, int to)
{
    for (int axis = from; axis != to; axis += from < to ? 1 : -1) {
        x = ir_swap_axes(x, axis, from < to ? axis + 1 : axis - 1);
    }
    return x;
}

value ir_transpose(value x)
{
    return ir_swap_axes(x, x->shape.rank - 2, x->shape.rank - 1);
}

/* ---- Slice ---- */

/* Kernels do not check a view's bounds, so they are guarded here. */
static bool lies_inside(dim start, dim count, int64_t step, dim size)
{
    dim last = dim_add(start, dim_times(dim_plus(count, -1), step));
    return !dim_is_negative(count) &&
           range_lies_inside(step > 0 ? start : last, step > 0 ? last : start, count, size);
}

static void infer_slice(node *n)
{
    int rank = n->shape.rank;
    for (int axis = 0; axis < rank; axis++) {
        dim start = n->is.sizes[axis];
        dim count = n->is.sizes[rank + axis];
        int64_t step = n->is.integers[axis];
        if (step == 0 || !lies_inside(start, count, step, n->shape.sizes[axis])) {
            graph_fail(n->graph,
                       "%" PRId64 " elements from %" PRId64 " in steps of %" PRId64
                       " do not fit axis %d of %s",
                       count->present, start->present, step, axis,
                       shape_text(&operand(n, 0)->shape).characters);
        }
        n->shape.sizes[axis] = count;
    }
}

/* Puts the elements of one axis back among zeros, `step` apart. */
static value spread(value g, int axis, dim start, int64_t step, dim size)
{
    graph *owner = g->graph;
    shape whole = g->shape;
    whole.sizes[axis] = size;
    value steps =
        ir_multiply(ir_iota(owner, g->shape.sizes[axis]), ir_integer(owner, ONR_TYPE_INT64, step));
    value places = ir_add(steps, ir_size(owner, start));
    return ir_scatter(OP_SCATTER_ADD, ir_broadcast(ir_scalar(g, 0), &whole), g, axis, 1, &places);
}

static value slice_vjp(value n, int index, value g)
{
    const shape *whole = &operand(n, index)->shape;
    dim before[MAX_RANK];
    dim after[MAX_RANK];
    for (int axis = 0; axis < whole->rank; axis++) {
        before[axis] = n->is.sizes[axis];
        if (n->is.integers[axis] != 1) {
            g = spread(g, axis, before[axis], n->is.integers[axis], whole->sizes[axis]);
            before[axis] = dim_constant(n->graph->dims, 0);
        }
        after[axis] = dim_subtract(whole->sizes[axis], dim_add(before[axis], g->shape.sizes[axis]));
    }
    return ir_pad(g, before, after, ir_scalar(g, 0));
}

const rules slice_rules = {.name = "slice",
                           .infer = infer_slice,
                           .integers_label = "steps",
                           .sizes_label = "starts_then_counts",
                           .jvp = linear_jvp,
                           .vjp = slice_vjp};

value ir_slice(value x, int axis, dim start, dim count, int64_t step)
{
    graph *g = x->graph;
    if (!require_axis(x, axis)) {
        return &g->invalid;
    }
    /* A step past any size takes one element at most, and would only overflow the strides. */
    if (step > INT32_MAX || step < -INT32_MAX) {
        step = dim_less(g->dims->one, count) ? step : 1;
    }
    int rank = x->shape.rank;
    int64_t steps[MAX_RANK];
    dim sizes[2 * MAX_RANK];
    for (int i = 0; i < rank; i++) {
        steps[i] = i == axis ? step : 1;
        sizes[i] = i == axis ? start : dim_constant(g->dims, 0);
        sizes[rank + i] = i == axis ? count : x->shape.sizes[i];
    }
    return ir_node(g, &(recipe){.op = OP_SLICE,
                                .operand_count = 1,
                                .operands = &x,
                                .integer_count = rank,
                                .integers = steps,
                                .size_count = 2 * rank,
                                .sizes = sizes});
}

value ir_flip(value x, int axis)
{
    dim length = x->shape.sizes[axis];
    return ir_slice(x, axis, dim_plus(length, -1), length, -1);
}

static bool slice_takes_all(value slice)
{
    bool takes_all = shapes_identical(&slice->shape, &operand(slice, 0)->shape);
    for (int axis = 0; axis < slice->shape.rank; axis++) {
        takes_all &= slice->is.integers[axis] == 1;
    }
    return takes_all;
}

/* ---- Broadcast and reshape ---- */

static bool take_target_shape(node *n)
{
    n->shape = shape_from_dims(n->graph, n->is.size_count, n->is.sizes);
    for (int axis = 0; axis < n->shape.rank; axis++) {
        if (dim_is_negative(n->shape.sizes[axis])) {
            graph_fail(n->graph, "the shape %s has a negative size",
                       shape_text(&n->shape).characters);
            return false;
        }
    }
    return true;
}

static void infer_broadcast(node *n)
{
    const shape *from = &operand(n, 0)->shape;
    bool fits = take_target_shape(n) && from->rank == n->shape.rank;
    for (int axis = 0; fits && axis < from->rank; axis++) {
        dim size = from->sizes[axis];
        fits = dim_is_always(size, 1) || dim_equal(size, n->shape.sizes[axis]) || dim_is(size, 1);
    }
    if (!fits) {
        graph_fail(n->graph, "the shape %s does not broadcast to %s", shape_text(from).characters,
                   shape_text(&n->shape).characters);
    }
}

static value broadcast_vjp(value n, int index, value g)
{
    return ir_sum_to(g, &operand(n, index)->shape);
}

const rules broadcast_rules = {
    .name = "broadcast", .infer = infer_broadcast, .jvp = linear_jvp, .vjp = broadcast_vjp};

value ir_broadcast(value x, const shape *target)
{
    value raised = ir_raise_rank(x, target->rank);
    recipe wanted = shaping_recipe(OP_BROADCAST, &raised, target);
    return ir_node(x->graph, &wanted);
}

static void infer_reshape(node *n)
{
    value x = operand(n, 0);
    if (take_target_shape(n) && !dim_equal(element_count(x), element_count(n))) {
        graph_fail(n->graph, "cannot reshape %s to %s", shape_text(&x->shape).characters,
                   shape_text(&n->shape).characters);
    }
}

static value reshape_vjp(value n, int index, value g)
{
    return ir_reshape(g, &operand(n, index)->shape);
}

const rules reshape_rules = {
    .name = "reshape", .infer = infer_reshape, .jvp = linear_jvp, .vjp = reshape_vjp};

value ir_reshape(value x, const shape *target)
{
    recipe wanted = shaping_recipe(OP_RESHAPE, &x, target);
    return ir_node(x->graph, &wanted);
}

value ir_unsqueeze(value x, axis_set axes)
{
    graph *g = x->graph;
    int rank = x->shape.rank + __builtin_popcount(axes);
    if (rank <= MAX_RANK && axes >> rank != 0) {
        return graph_fail(g, "an axis to insert is out of range for rank %d", rank);
    }
    shape target = {0};
    int next = 0;
    for (int axis = 0; axis < rank && !graph_has_failed(g); axis++) {
        bool is_new = (axes & axis_bit(axis)) || next == x->shape.rank;
        shape_append(g, &target, is_new ? g->dims->one : x->shape.sizes[next++]);
    }
    return ir_reshape(x, &target);
}

value ir_raise_rank(value x, int rank)
{
    return rank > x->shape.rank ? ir_unsqueeze(x, axes_between(0, rank - x->shape.rank)) : x;
}

value ir_squeeze(value x, axis_set axes)
{
    shape target = {0};
    for (int axis = 0; axis < x->shape.rank; axis++) {
        if (!(axes & axis_bit(axis))) {
            shape_append(x->graph, &target, x->shape.sizes[axis]);
        } else if (!dim_is(x->shape.sizes[axis], 1)) {
            return graph_fail(x->graph, "cannot squeeze axis %d of %s, whose size is not 1", axis,
                              shape_text(&x->shape).characters);
        }
    }
    return ir_reshape(x, &target);
}

value ir_pick(value x, int axis, int64_t position)
{
    dim_table *dims = x->graph->dims;
    value part = ir_slice(x, axis, dim_constant(dims, position), dims->one, 1);
    return ir_squeeze(part, axis_bit(axis));
}

/* ---- Local simplification ---- */

/* Merges two consecutive views of one kind. The inner one is already simplified, so there is no
 * third. */
static value join_views(value outer, value inner)
{
    value source = operand(inner, 0);
    if (outer->is.op != OP_PERMUTE) {
        return graph_rebuild(outer->graph, outer, &source);
    }
    int64_t order[MAX_RANK];
    for (int axis = 0; axis < outer->shape.rank; axis++) {
        order[axis] = inner->is.integers[outer->is.integers[axis]];
    }
    recipe wanted = permute_recipe(&source, order);
    return graph_intern(outer->graph, &wanted);
}

static bool does_nothing(value x)
{
    if (x->is.op == OP_SLICE) {
        return slice_takes_all(x);
    }
    if (x->is.op != OP_PERMUTE) {
        return is_view(x->is.op) && shapes_identical(&x->shape, &operand(x, 0)->shape);
    }
    bool is_identity = true;
    for (int axis = 0; axis < x->shape.rank; axis++) {
        is_identity &= x->is.integers[axis] == axis;
    }
    return is_identity;
}

value tidy_view(value x)
{
    if (x->is.op != OP_SLICE && operand(x, 0)->is.op == x->is.op) {
        x = join_views(x, operand(x, 0));
    }
    return does_nothing(x) ? operand(x, 0) : x;
}
