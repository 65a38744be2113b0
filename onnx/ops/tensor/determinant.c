/* Det and Inverse. */
#include "graph/composites/linear_algebra.h"
#include "onnx/ops/microsoft/microsoft.h"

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
    return reshaped(ir_widen(x), shape_product(x->graph, &x->shape, 0, rank - 2), size, size);
}

static value determinant(const call *c)
{
    value x = square_matrices(input(c, 0));
    if (graph_has_failed(c->graph)) {
        return &c->graph->invalid;
    }
    shape result = input(c, 0)->shape;
    result.rank -= 2;
    if (dim_is(element_count(x), 0)) {
        return ir_broadcast(ir_scalar(input(c, 0), 1), &result);
    }
    return ir_reshape(ir_cast(ir_determinant(x), input(c, 0)->type), &result);
}

static value inverse(const call *c)
{
    value x = square_matrices(input(c, 0));
    if (graph_has_failed(c->graph) || dim_is(element_count(x), 0)) {
        return input(c, 0);
    }
    return ir_reshape(ir_cast(ir_inverse(x), input(c, 0)->type), &input(c, 0)->shape);
}

const operator_row determinant_operators[] = {
    {OPERATOR("Det", 11, FLOATING, 1, 1, determinant)},
    {MICROSOFT("Inverse", FLOATING, 1, 1, inverse)},
    {0},
};
