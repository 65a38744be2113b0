/* Reductions, and matmul. */
#include <inttypes.h>

#include "graph/build.h"
#include "graph/rules.h"

static void infer_reduce(node *n)
{
    if (n->is.op != OP_REDUCE_MINIMUM && n->is.op != OP_REDUCE_MAXIMUM) {
        (void)require_numeric(n);
    }
    for (int axis = 0; axis < n->shape.rank; axis++) {
        if (n->is.integers[0] & axis_bit(axis)) {
            n->shape.sizes[axis] = n->graph->dims->one;
        }
    }
}

const rules reduce_sum_rules = {.name = "reduce_sum", .infer = infer_reduce};
const rules reduce_mean_rules = {.name = "reduce_mean", .infer = infer_reduce};
const rules reduce_product_rules = {.name = "reduce_product", .infer = infer_reduce};
const rules reduce_minimum_rules = {.name = "reduce_minimum", .infer = infer_reduce};
const rules reduce_maximum_rules = {.name = "reduce_maximum", .infer = infer_reduce};

value ir_reduce(opcode op, value x, axis_set axes)
{
    if (axes >> x->shape.rank != 0) {
        return graph_fail(x->graph, "an axis to reduce is out of range for rank %d", x->shape.rank);
    }
    if (axes == 0) {
        return x;
    }
    return ir_node(x->graph, &(recipe){.op = op,
                                       .operand_count = 1,
                                       .operands = &x,
                                       .integer_count = 1,
                                       .integers = &(int64_t){axes}});
}

static void infer_arg_reduce(node *n)
{
    int64_t axis = n->is.integers[0];
    if (!require_axis(n, axis)) {
        return;
    }
    if (dim_is(n->shape.sizes[axis], 0)) {
        graph_fail(n->graph, "axis %" PRId64 " is empty, so no element can be chosen", axis);
    }
    n->type = ONR_TYPE_INT64;
    n->shape.sizes[axis] = n->graph->dims->one;
}

const rules arg_minimum_rules = {
    .name = "arg_minimum", .infer = infer_arg_reduce, .integers_label = "axis_and_last_wins"};
const rules arg_maximum_rules = {
    .name = "arg_maximum", .infer = infer_arg_reduce, .integers_label = "axis_and_last_wins"};

value ir_arg_reduce(opcode op, value x, int axis, bool last_wins)
{
    const int64_t integers[] = {axis, last_wins};
    return ir_node(x->graph, &(recipe){.op = op,
                                       .operand_count = 1,
                                       .operands = &x,
                                       .integer_count = 2,
                                       .integers = integers});
}

static void infer_matmul(node *n)
{
    value a = operand(n, 0);
    value b = operand(n, 1);
    if (!require_same_type(a, b) || !require_numeric(a)) {
        return;
    }
    int rank = a->shape.rank;
    if (!dim_equal(a->shape.sizes[rank - 1], b->shape.sizes[rank - 2])) {
        graph_fail(n->graph, "cannot multiply the matrices %s and %s: the inner sizes differ",
                   shape_text(&a->shape).characters, shape_text(&b->shape).characters);
        return;
    }
    shape a_batch = shape_from_dims(n->graph, rank - 2, a->shape.sizes);
    shape b_batch = shape_from_dims(n->graph, rank - 2, b->shape.sizes);
    n->shape = shapes_broadcast(n->graph, &a_batch, &b_batch);
    shape_append(n->graph, &n->shape, a->shape.sizes[rank - 2]);
    shape_append(n->graph, &n->shape, b->shape.sizes[rank - 1]);
}

const rules matmul_rules = {.name = "matmul", .infer = infer_matmul};

value ir_matmul(value a, value b)
{
    if (a->shape.rank == 0 || b->shape.rank == 0) {
        return graph_fail(a->graph, "a matrix product cannot take a scalar");
    }
    value right = b->shape.rank == 1 ? ir_unsqueeze(b, axis_bit(1)) : b;
    int rank = a->shape.rank > right->shape.rank ? a->shape.rank : right->shape.rank;
    const value operands[] = {ir_raise_rank(a, rank), ir_raise_rank(right, rank)};
    value product =
        ir_node(a->graph, &(recipe){.op = OP_MATMUL, .operand_count = 2, .operands = operands});
    if (graph_has_failed(a->graph)) {
        return &a->graph->invalid;
    }
    axis_set added = (a->shape.rank == 1 ? axis_bit(rank - 2) : 0) |
                     (b->shape.rank == 1 ? axis_bit(rank - 1) : 0);
    return ir_squeeze(product, added);
}
