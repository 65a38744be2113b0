/* Matmul: its builder, shape rule and VJP. */
#include "graph/build.h"
#include "graph/rules.h"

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

static value as_matrix(value x)
{
    int last = x->shape.rank - 1;
    const dim sizes[] = {shape_product(x->graph, &x->shape, 0, last), x->shape.sizes[last]};
    shape matrix = shape_from_dims(x->graph, 2, sizes);
    return ir_reshape(x, &matrix);
}

static bool is_one_matrix(value x)
{
    return dim_is_always(shape_product(x->graph, &x->shape, 0, x->shape.rank - 2), 1);
}

static bool is_stored_transposed(value x)
{
    while (x->is.op == OP_RESHAPE || x->is.op == OP_MARK) {
        x = operand(x, 0);
    }
    return x->is.op == OP_PERMUTE && x->shape.rank == 2;
}

static value matmul_vjp(value n, int index, value g)
{
    value a = operand(n, 0);
    value b = operand(n, 1);
    if (index == 0) {
        return ir_sum_to(ir_matmul(g, ir_transpose(b)), &a->shape);
    }
    if (!is_one_matrix(b)) {
        return ir_sum_to(ir_matmul(ir_transpose(a), g), &b->shape);
    }
    /* For a weight, the sum over the batch is folded into the inner dimension of one matmul, whose
     * result has the weight's memory layout. */
    value gradient = is_stored_transposed(b)
                         ? ir_transpose(ir_matmul(ir_transpose(as_matrix(g)), as_matrix(a)))
                         : ir_matmul(ir_transpose(as_matrix(a)), as_matrix(g));
    return ir_reshape(gradient, &b->shape);
}

const rules matmul_rules = {
    .name = "matmul", .infer = infer_matmul, .jvp = bilinear_jvp, .vjp = matmul_vjp};

value ir_matmul(value a, value b)
{
    if (a->shape.rank == 0 || b->shape.rank == 0) {
        return graph_fail(a->graph, "a matmul cannot take a scalar");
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
