/* The determinant and the inverse decompose into Gaussian elimination, with a few nodes for each
 * row. */
#include "graph/composites/linear_algebra.h"

#include "graph/build.h"
#include "graph/rules.h"

/* ---- Elimination ---- */

/* With the number in place of a symbolic size, since it decides the count of nodes. */
static value with_fixed_size(value x)
{
    dim size = dim_constant(x->graph->dims, dim_value(x->shape.sizes[1]));
    return ir_reshape(x, &(shape){3, {x->shape.sizes[0], size, size}});
}

/* A row for each matrix. */
static value flattened(value x)
{
    dim length = shape_product(x->graph, &x->shape, 1, x->shape.rank);
    return ir_reshape(x, &(shape){2, {x->shape.sizes[0], length}});
}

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
    value place = ir_arg_reduce(OP_ARG_MAXIMUM, flattened(ir_unary(OP_ABS, x)), 1, false);
    value row = ir_divide(place, ir_size(g, size));
    value column = ir_binary(OP_REMAINDER, place, ir_size(g, size));
    *exchanges = ir_add(row, column);
    value indices[] = {ir_unsqueeze(ir_iota(g, x->shape.sizes[0]), axis_bit(1) | axis_bit(2)),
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

/* ---- The determinant ---- */

static value negated_if_odd(value x, value count)
{
    value is_even =
        ir_binary(OP_EQUAL, ir_binary(OP_BIT_AND, count, ir_scalar(count, 1)), ir_scalar(count, 0));
    return ir_where(is_even, x, ir_unary(OP_NEGATE, x));
}

static void infer_determinant(node *n)
{
    n->shape.rank = 1;
}

/* With full pivoting a pivot is zero only if everything left is, so the derivatives of these nodes
 * are the cofactors even of a singular matrix. The pivots tend to shrink, so their product is kept
 * in float64: on its way it may pass the range that holds the result. */
static value decompose_determinant(value n)
{
    value x = with_fixed_size(operand(n, 0));
    value product = ir_number(n->graph, ONR_TYPE_FLOAT64, 1);
    while (!graph_has_failed(n->graph) && x->shape.sizes[1]->present > 1) {
        value exchanges = NULL;
        x = pivoted(x, &exchanges);
        value pivots = first_line(first_line(x, 1), 2);
        value factors = ir_cast(flattened(pivots), product->type);
        product = ir_multiply(product, negated_if_odd(factors, exchanges));
        x = eliminated(x, pivots);
    }
    product = ir_multiply(product, ir_cast(flattened(x), product->type));
    return ir_reshape(ir_cast(product, n->type), &n->shape);
}

const rules determinant_rules = {"determinant", infer_determinant, jvp_by_decomposition,
                                 vjp_by_decomposition, .decompose = decompose_determinant};

value ir_determinant(value x)
{
    return ir_node(x->graph, &(recipe){.op = OP_DETERMINANT, .operand_count = 1, .operands = &x});
}

/* ---- The inverse ---- */

/* A step of Gauss-Jordan elimination, which clears the first column and drops it. The first
 * `unused` rows may give the pivot. Its row goes to the end, so those rows finish in the order of
 * the steps. */
static value without_first_column(value x, int64_t unused)
{
    graph *g = x->graph;
    value candidates =
        ir_slice(first_line(x, 2), 1, dim_constant(g->dims, 0), dim_constant(g->dims, unused), 1);
    value row = ir_arg_reduce(OP_ARG_MAXIMUM, flattened(ir_unary(OP_ABS, candidates)), 1, false);
    value indices[] = {ir_unsqueeze(ir_iota(g, x->shape.sizes[0]), axis_bit(1)),
                       with_first(row, x->shape.sizes[1])};
    x = ir_gather(x, 0, COUNT_OF(indices), indices);
    if (graph_has_failed(g)) {
        return x;
    }
    value pivots = first_line(first_line(x, 1), 2);
    value scaled = ir_divide(other_lines(first_line(x, 1), 2), pivots);
    return ir_concat(2, (value[]){eliminated(x, pivots), scaled}, 1);
}

static value decompose_inverse(value n)
{
    value x = with_fixed_size(operand(n, 0));
    int64_t unused = operand(n, 0)->shape.sizes[1]->present;
    value columns = ir_iota(n->graph, dim_constant(n->graph->dims, unused));
    value is_diagonal = ir_binary(OP_EQUAL, columns, ir_unsqueeze(columns, axis_bit(1)));
    x = ir_concat(2, (value[]){x, ir_broadcast(ir_cast(is_diagonal, x->type), &x->shape)}, 2);
    for (; unused > 0 && !graph_has_failed(n->graph); unused--) {
        x = without_first_column(x, unused);
    }
    return ir_reshape(x, &n->shape);
}

static value negated_between(value outer, value inner)
{
    return ir_unary(OP_NEGATE, ir_matmul(ir_matmul(outer, inner), outer));
}

static value inverse_jvp(value n, const value *tangents)
{
    return negated_between(n, tangents[0]);
}

static value inverse_vjp(value n, int index, value g)
{
    (void)index;
    return negated_between(ir_transpose(n), g);
}

const rules inverse_rules = {"inverse", NULL, inverse_jvp, inverse_vjp,
                             .decompose = decompose_inverse};

value ir_inverse(value x)
{
    return ir_node(x->graph, &(recipe){.op = OP_INVERSE, .operand_count = 1, .operands = &x});
}

/* ---- Distances ---- */

static void infer_squared_distances(node *n)
{
    n->shape.sizes[1] = operand(n, 1)->shape.sizes[0];
}

/* As |x|^2 - 2 x.y + |y|^2, which is a matmul. That cancels where features are large beside their
 * differences, as unscaled ones are, and so it is done in float64. Even then, rounding may leave
 * the distance between equal rows below zero. */
static value decompose_squared_distances(value n)
{
    value x = ir_cast(operand(n, 0), ONR_TYPE_FLOAT64);
    value y = ir_transpose(ir_cast(operand(n, 1), ONR_TYPE_FLOAT64));
    value lengths = ir_add(ir_reduce(OP_REDUCE_SUM, ir_multiply(x, x), axis_bit(1)),
                           ir_reduce(OP_REDUCE_SUM, ir_multiply(y, y), axis_bit(0)));
    value squares = ir_subtract(lengths, ir_times(ir_matmul(x, y), 2));
    return ir_cast(ir_unary(OP_RELU, squares), n->type);
}

const rules squared_distances_rules = {"squared_distances", infer_squared_distances,
                                       jvp_by_decomposition, vjp_by_decomposition,
                                       .decompose = decompose_squared_distances};

value ir_squared_distances(value x, value y)
{
    const value operands[] = {x, y};
    return ir_node(x->graph,
                   &(recipe){.op = OP_SQUARED_DISTANCES, .operand_count = 2, .operands = operands});
}
