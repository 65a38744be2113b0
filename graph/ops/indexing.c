/* Gather and scatter, which are each other's transposes, and the strided views built from them. */
#include <inttypes.h>

#include "base/tensor/types.h"
#include "graph/build.h"
#include "graph/rules.h"

/* The part that gather and scatter nodes share. */
typedef struct indexing {
    int axis;
    int count;
    const value *indices;
} indexing;

static indexing indexing_of(value n)
{
    int first = n->is.op == OP_GATHER ? 1 : 2;
    return (indexing){(int)n->is.integers[0], n->is.operand_count - first, n->is.operands + first};
}

static value gather_by(value x, indexing by)
{
    return ir_gather(x, by.axis, by.count, by.indices);
}

static value scatter_by(opcode op, value x, value updates, indexing by)
{
    return ir_scatter(op, x, updates, by.axis, by.count, by.indices);
}

static shape gathered_shape(value x, indexing by)
{
    const shape *picks = &by.indices[0]->shape;
    shape result = shape_from_dims(x->graph, by.axis, x->shape.sizes);
    for (int axis = 0; axis < picks->rank; axis++) {
        shape_append(x->graph, &result, picks->sizes[axis]);
    }
    for (int axis = by.axis + by.count; axis < x->shape.rank; axis++) {
        shape_append(x->graph, &result, x->shape.sizes[axis]);
    }
    return result;
}

/* `updates` is NULL for a gather. */
static value index_node(opcode op, value x, value updates, indexing by)
{
    graph *g = x->graph;
    if (by.axis < 0 || by.count < 1 || by.count > x->shape.rank - by.axis) {
        return graph_fail(g, "cannot index %d axes from axis %d of %s", by.count, by.axis,
                          shape_text(&x->shape).characters);
    }
    shape picks = by.indices[0]->shape;
    for (int i = 0; i < by.count; i++) {
        if (!type_is_integer(by.indices[i]->type)) {
            return graph_fail(g, "the indices are %s, not integers",
                              onr_type_name(by.indices[i]->type));
        }
        picks = shapes_broadcast(g, &picks, &by.indices[i]->shape);
    }
    value operands[2 + MAX_RANK] = {x};
    int first = updates ? 2 : 1;
    for (int i = 0; i < by.count; i++) {
        operands[first + i] = ir_broadcast(ir_cast(by.indices[i], ONR_TYPE_INT64), &picks);
    }
    if (updates) {
        shape wanted = gathered_shape(x, (indexing){by.axis, by.count, operands + first});
        operands[1] = ir_broadcast(updates, &wanted);
    }
    return ir_node(g, &(recipe){.op = op,
                                .operand_count = first + by.count,
                                .operands = operands,
                                .integer_count = 1,
                                .integers = &(int64_t){by.axis}});
}

value ir_gather(value x, int axis, int count, const value *indices)
{
    return index_node(OP_GATHER, x, NULL, (indexing){axis, count, indices});
}

value ir_scatter(opcode op, value x, value updates, int axis, int count, const value *indices)
{
    return index_node(op, x, updates, (indexing){axis, count, indices});
}

value ir_coordinates(value positions, const shape *s)
{
    graph *g = positions->graph;
    value rest = ir_unsqueeze(positions, axis_bit(0));
    if (s->rank == 0) {
        return ir_slice(rest, 0, dim_constant(g->dims, 0), dim_constant(g->dims, 0), 1);
    }
    value rows[MAX_RANK];
    for (int axis = s->rank - 1; axis > 0; axis--) {
        value size = ir_size(g, s->sizes[axis]);
        value quotient = ir_divide(rest, size);
        rows[axis] = ir_subtract(rest, ir_multiply(quotient, size));
        rest = quotient;
    }
    rows[0] = rest;
    return s->rank == 1 ? rest : ir_concat(s->rank, rows, 0);
}

/* ---- Rules ---- */

static void infer_gather(node *n)
{
    n->shape = gathered_shape(operand(n, 0), indexing_of(n));
}

static void infer_scatter(node *n)
{
    if (require_same_type(n, operand(n, 1)) && n->is.op != OP_SCATTER_REPLACE &&
        !type_is_computable(n->type)) {
        graph_fail_with(n->graph, ONR_ERROR_UNSUPPORTED,
                        "elements of %s can be replaced, but not combined", onr_type_name(n->type));
    }
}

static value gather_vjp(value n, int index, value g)
{
    return scatter_by(OP_SCATTER_ADD, ir_full_like(operand(n, index), 0), g, indexing_of(n));
}

static value scatter_add_vjp(value n, int index, value g)
{
    return index == 0 ? g : gather_by(g, indexing_of(n));
}

/* A mask of the updates that no later one overwrites: each scatters its own index, and checks
 * whether that is still there. */
static value survivors(value n)
{
    graph *g = n->graph;
    indexing by = indexing_of(n);
    value picks = by.indices[0];
    value numbers = ir_reshape(ir_iota(g, element_count(picks)), &picks->shape);
    shape places = shape_from_dims(g, by.count, n->shape.sizes + by.axis);
    int trailing = n->shape.rank - by.axis - by.count;
    by.axis = 0;
    value winners = ir_broadcast(ir_scalar(numbers, 0), &places);
    value stayed =
        ir_binary(OP_EQUAL, gather_by(scatter_by(n->is.op, winners, numbers, by), by), numbers);
    return ir_unsqueeze(stayed, axes_between(picks->shape.rank, picks->shape.rank + trailing));
}

static value scatter_replace_vjp(value n, int index, value g)
{
    value zero = ir_scalar(g, 0);
    return index == 0 ? scatter_by(n->is.op, g, zero, indexing_of(n))
                      : ir_where(survivors(n), gather_by(g, indexing_of(n)), zero);
}

/* t times the derivative of a product by each update that goes into it. */
static value times_other_factors(value n, value t)
{
    const indexing by = indexing_of(n);
    const factor_parts old = split_factors(operand(n, 0));
    const factor_parts own = split_factors(operand(n, 1));
    const factor_parts all = {
        gather_by(scatter_by(OP_SCATTER_MULTIPLY, old.nonzero, own.nonzero, by), by),
        gather_by(scatter_by(OP_SCATTER_ADD, old.zero_count, own.zero_count, by), by),
        gather_by(scatter_by(OP_SCATTER_ADD, old.zeros, own.zeros, by), by)};
    return ir_multiply(t, product_of_others(own, all));
}

static value scatter_multiply_jvp(value n, const value *tangents)
{
    const indexing by = indexing_of(n);
    value sum = tangents[0]
                    ? scatter_by(n->is.op, ir_broadcast(tangents[0], &n->shape), operand(n, 1), by)
                    : ir_full_like(n, 0);
    return tangents[1] ? scatter_by(OP_SCATTER_ADD, sum, times_other_factors(n, tangents[1]), by)
                       : sum;
}

static value scatter_multiply_vjp(value n, int index, value g)
{
    const indexing by = indexing_of(n);
    return index == 0 ? scatter_by(n->is.op, g, operand(n, 1), by)
                      : times_other_factors(n, gather_by(g, by));
}

/* A mask of where operand `index` of a minimum or maximum is the result. */
static value wins_at(value n, int index)
{
    return ir_binary(OP_EQUAL, operand(n, index), index == 0 ? n : gather_by(n, indexing_of(n)));
}

/* Ties split the derivative evenly, counting the original element. A NaN result has no winner. */
static value share_among_winners(value n, value t)
{
    value winners = scatter_by(OP_SCATTER_ADD, ir_cast(wins_at(n, 0), n->type),
                               ir_cast(wins_at(n, 1), n->type), indexing_of(n));
    return ir_divide(t, ir_binary(OP_MAXIMUM, winners, ir_scalar(n, 1)));
}

static value where_it_wins(value n, int index, value t)
{
    return t ? ir_where(wins_at(n, index), t, ir_scalar(n, 0)) : ir_full_like(operand(n, index), 0);
}

static value scatter_extreme_jvp(value n, const value *tangents)
{
    return share_among_winners(n, scatter_by(OP_SCATTER_ADD, where_it_wins(n, 0, tangents[0]),
                                             where_it_wins(n, 1, tangents[1]), indexing_of(n)));
}

static value scatter_extreme_vjp(value n, int index, value g)
{
    value gradient = share_among_winners(n, g);
    return where_it_wins(n, index, index == 0 ? gradient : gather_by(gradient, indexing_of(n)));
}

const rules gather_rules = {"gather", infer_gather, linear_jvp, gather_vjp,
                            .integers_label = "axis"};
const rules scatter_add_rules = {"scatter_add", infer_scatter, linear_jvp, scatter_add_vjp,
                                 .integers_label = "axis"};
const rules scatter_multiply_rules = {"scatter_multiply", infer_scatter, scatter_multiply_jvp,
                                      scatter_multiply_vjp, .integers_label = "axis"};
const rules scatter_minimum_rules = {"scatter_minimum", infer_scatter, scatter_extreme_jvp,
                                     scatter_extreme_vjp, .integers_label = "axis"};
const rules scatter_maximum_rules = {"scatter_maximum", infer_scatter, scatter_extreme_jvp,
                                     scatter_extreme_vjp, .integers_label = "axis"};
const rules scatter_replace_rules = {"scatter_replace", infer_scatter, linear_jvp,
                                     scatter_replace_vjp, .integers_label = "axis"};

/* ---- Labels ---- */

const rules check_labels_rules = {"check_labels", .has_no_derivative = true,
                                  .sizes_label = "classes"};

value ir_check_labels(value labels, dim classes)
{
    return graph_intern(labels->graph,
                        &(recipe){.op = OP_CHECK_LABELS,
                                  .operand_count = 1,
                                  .operands = &(value){ir_cast(labels, ONR_TYPE_INT64)},
                                  .size_count = 1,
                                  .sizes = &classes});
}

/* ---- Strided views ---- */

static void check_reach(value x, const shape *sizes, const dim *strides, dim offset)
{
    graph *g = x->graph;
    dim zero = dim_constant(g->dims, 0);
    dim lowest = offset;
    dim highest = offset;
    for (int axis = 0; axis < sizes->rank; axis++) {
        if (dim_is_negative(sizes->sizes[axis])) {
            graph_fail(g, "the shape %s has a negative size", shape_text(sizes).characters);
        }
        dim reach = dim_multiply(dim_plus(sizes->sizes[axis], -1), strides[axis]);
        lowest = dim_add(lowest, dim_minimum(reach, zero));
        highest = dim_add(highest, dim_maximum(reach, zero));
    }
    if (!range_lies_inside(lowest, highest, shape_product(g, sizes, 0, sizes->rank),
                           element_count(x))) {
        graph_fail(g,
                   "the view reaches from element %" PRId64 " to %" PRId64
                   ", outside a tensor of %" PRId64 " elements",
                   lowest->present, highest->present, element_count(x)->present);
    }
}

/* The row-major index in x of each element of the view. */
static value strided_places(value x, const shape *sizes, const dim *strides, dim offset)
{
    graph *g = x->graph;
    check_reach(x, sizes, strides, offset);
    value places = ir_size(g, offset);
    for (int axis = 0; axis < sizes->rank; axis++) {
        value steps = ir_multiply(ir_iota(g, sizes->sizes[axis]), ir_size(g, strides[axis]));
        places = ir_add(ir_unsqueeze(places, axis_bit(axis)), steps);
    }
    return places;
}

static value flattened(value x)
{
    shape flat = shape_from_dims(x->graph, 1, &(dim){element_count(x)});
    return ir_reshape(x, &flat);
}

value ir_as_strided(value x, const shape *sizes, const dim *strides, dim offset)
{
    value places = strided_places(x, sizes, strides, offset);
    return ir_gather(flattened(x), 0, 1, &places);
}

value ir_as_strided_scatter(value x, value source, const shape *sizes, const dim *strides,
                            dim offset)
{
    value places = strided_places(x, sizes, strides, offset);
    if (!shapes_equal(&source->shape, sizes)) {
        return graph_fail(x->graph, "the source has the shape %s, but the view has %s",
                          shape_text(&source->shape).characters, shape_text(sizes).characters);
    }
    return ir_reshape(ir_scatter(OP_SCATTER_REPLACE, flattened(x), source, 0, 1, &places),
                      &x->shape);
}
