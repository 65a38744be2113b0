/* Det and Inverse, by Gaussian elimination with a few nodes for each row.
 *
 * Det uses full pivoting. So a pivot is zero only if everything left is, and the derivatives of
 * these nodes are the cofactors even of a singular matrix. */
#include "onnx/ops/microsoft/microsoft.h"

/* [matrices, size]: the position `chosen`, and then the others in order. */
static value with_first(value chosen, dim size)
{
    value positions = ir_iota(chosen->graph, size);
    value is_moved = ir_binary(OP_LESS_OR_EQUAL, positions, chosen);
    value others = ir_where(is_moved, ir_plus(positions, -1), positions);
    return ir_where(ir_binary(OP_EQUAL, positions, ir_scalar(positions, 0)), chosen, others);
}

/* Brings the largest element of each of [matrices, size, size] to the top left. Sets `exchanges`,
 * [matrices, 1], to how many times neighbouring rows or columns changed places. */
static value pivoted(value x, value *exchanges)
{
    graph *g = x->graph;
    dim size = x->shape.sizes[1];
    value place = ir_arg_reduce(OP_ARG_MAXIMUM, flatten(ir_unary(OP_ABS, x), 1), 1, false);
    value row = ir_divide(place, ir_size(g, size));
    value column = ir_binary(OP_REMAINDER, place, ir_size(g, size));
    *exchanges = ir_add(row, column);
    value indices[] = {positions_along(g, x->shape.sizes[0], 0, 3),
                       ir_unsqueeze(with_first(row, size), axis_bit(2)),
                       ir_unsqueeze(with_first(column, size), axis_bit(1))};
    return ir_gather(x, 0, COUNT_OF(indices), indices);
}

static value first_line(value x, int axis)
{
    dim one = x->graph->dims->one;
    return ir_slice(x, axis, dim_plus(one, -1), one, 1);
}

static value other_lines(value x, int axis)
{
    return ir_slice(x, axis, x->graph->dims->one, dim_plus(x->shape.sizes[axis], -1), 1);
}

/* What is left below and right of the pivots, once their columns are cleared. */
static value eliminated(value x, value pivots)
{
    value is_zero = ir_binary(OP_EQUAL, pivots, ir_scalar(x, 0));
    value lower = other_lines(x, 1);
    value factors = ir_divide(first_line(lower, 2), ir_where(is_zero, ir_scalar(x, 1), pivots));
    return ir_subtract(other_lines(lower, 2),
                       ir_multiply(factors, other_lines(first_line(x, 1), 2)));
}

static value negated_if_odd(value x, value count)
{
    value is_even =
        ir_binary(OP_EQUAL, ir_binary(OP_BIT_AND, count, ir_scalar(count, 1)), ir_scalar(count, 0));
    return ir_where(is_even, x, ir_unary(OP_NEGATE, x));
}

/* x as [matrices, size, size]. */
static value square_matrices(value x)
{
    if (!require_rank(x, "the input", 2, MAX_RANK)) {
        return &x->graph->invalid;
    }
    const int rank = x->shape.rank;
    dim size = x->shape.sizes[rank - 2];
    if (!dim_equal(size, x->shape.sizes[rank - 1])) {
        return graph_fail(x->graph, "the matrices of %s are not square",
                          shape_text(&x->shape).characters);
    }
    dim count = shape_product(x->graph, &x->shape, 0, rank - 2);
    size = dim_is(count, 0) ? size : dim_constant(x->graph->dims, dim_value(size));
    return reshaped(ir_widen(x), count, size, size);
}

/* The pivots tend to shrink, so their product is kept in float64: on its way it may pass the range
 * that holds the result. */
static value determinant(const call *c)
{
    graph *g = c->graph;
    value x = square_matrices(input(c, 0));
    if (graph_has_failed(g)) {
        return &g->invalid;
    }
    shape result = input(c, 0)->shape;
    result.rank -= 2;
    value product = ir_number(g, ONR_TYPE_FLOAT64, 1);
    int64_t rows = dim_is(x->shape.sizes[0], 0) ? 0 : dim_value(x->shape.sizes[1]);
    if (rows == 0) {
        return ir_broadcast(ir_cast(product, input(c, 0)->type), &result);
    }
    for (; rows > 1 && !graph_has_failed(g); rows--) {
        value exchanges = NULL;
        x = pivoted(x, &exchanges);
        value pivots = first_line(first_line(x, 1), 2);
        value factors = ir_cast(flatten(pivots, 1), product->type);
        product = ir_multiply(product, negated_if_odd(factors, exchanges));
        x = eliminated(x, pivots);
    }
    product = ir_multiply(product, ir_cast(flatten(x, 1), product->type));
    return ir_reshape(ir_cast(product, input(c, 0)->type), &result);
}

/* A step of Gauss-Jordan elimination, which clears the first column and drops it. The first
 * `unused` rows may give the pivot. Its row goes to the end, so those rows finish in the order of
 * the steps. */
static value without_first_column(value x, int64_t unused)
{
    graph *g = x->graph;
    value candidates =
        ir_slice(first_line(x, 2), 1, dim_constant(g->dims, 0), dim_constant(g->dims, unused), 1);
    value row = ir_arg_reduce(OP_ARG_MAXIMUM, flatten(ir_unary(OP_ABS, candidates), 1), 1, false);
    value indices[] = {positions_along(g, x->shape.sizes[0], 0, 2),
                       with_first(row, x->shape.sizes[1])};
    x = ir_gather(x, 0, COUNT_OF(indices), indices);
    if (graph_has_failed(g)) {
        return x;
    }
    value pivots = first_line(first_line(x, 1), 2);
    value scaled = ir_divide(other_lines(first_line(x, 1), 2), pivots);
    return ir_concat(2, (value[]){eliminated(x, pivots), scaled}, 1);
}

/* A singular matrix gives infinities and NaN. */
static value inverse(const call *c)
{
    value x = square_matrices(input(c, 0));
    if (graph_has_failed(c->graph) || dim_is(element_count(x), 0)) {
        return input(c, 0);
    }
    value diagonals = diagonal_numbers(x);
    value identity = ir_cast(ir_binary(OP_EQUAL, diagonals, ir_scalar(diagonals, 0)), x->type);
    int64_t unused = dim_value(x->shape.sizes[1]);
    x = ir_concat(2, (value[]){x, ir_broadcast(identity, &x->shape)}, 2);
    for (; unused > 0 && !graph_has_failed(c->graph); unused--) {
        x = without_first_column(x, unused);
    }
    return ir_reshape(ir_cast(x, input(c, 0)->type), &input(c, 0)->shape);
}

const operator_row determinant_operators[] = {
    {OPERATOR("Det", 11, FLOATING, 1, 1, determinant)},
    {MICROSOFT("Inverse", FLOATING, 1, 1, inverse)},
    {0},
};
