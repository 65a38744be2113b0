/* Operators that pick elements by their position. */
#include "onnx/call.h"

static value gather(const call *c)
{
    value x = input(c, 0);
    value indices = as_indices(input(c, 1));
    return ir_gather(x, axis_attribute(c, "axis", 0, x->shape.rank), 1, &indices);
}

static value gather_elements(const call *c)
{
    value x = input(c, 0);
    value chosen = as_indices(input(c, 1));
    int rank = x->shape.rank;
    int axis = axis_attribute(c, "axis", 0, rank);
    require_rank(chosen, "the indices", rank, rank);
    value indices[MAX_RANK] = {chosen};
    for (int i = 0; i < rank; i++) {
        indices[i] =
            i == axis ? chosen : positions_along(c->graph, chosen->shape.sizes[i], i, rank);
    }
    return ir_gather(x, 0, rank, indices);
}

static value gather_nd(const call *c)
{
    value x = input(c, 0);
    value tuples = as_indices(input(c, 1));
    if (!require_rank(tuples, "the indices", 1, MAX_RANK)) {
        return &c->graph->invalid;
    }
    int last = tuples->shape.rank - 1;
    int64_t batch_rank = integer_attribute(c, "batch_dims", 0);
    int64_t length = dim_value(tuples->shape.sizes[last]);
    if (batch_rank < 0 || batch_rank > last || length < 1 || length > x->shape.rank - batch_rank) {
        return graph_fail(c->graph, "the indices %s and batch_dims do not suit the input %s",
                          shape_text(&tuples->shape).characters, shape_text(&x->shape).characters);
    }
    value indices[MAX_RANK];
    for (int axis = 0; axis < batch_rank; axis++) {
        indices[axis] = positions_along(c->graph, x->shape.sizes[axis], axis, last);
    }
    for (int i = 0; i < length; i++) {
        value column = ir_slice(tuples, last, constant_size(c, i), constant_size(c, 1), 1);
        indices[batch_rank + i] = ir_squeeze(column, axis_bit(last));
    }
    return ir_gather(x, 0, (int)(batch_rank + length), indices);
}

static value triangle(const call *c)
{
    value x = input(c, 0);
    value diagonals = diagonal_numbers(x);
    value k = input(c, 1) ? as_indices(as_scalar(input(c, 1))) : ir_scalar(diagonals, 0);
    value is_kept = flag_attribute(c, "upper", true) ? ir_binary(OP_LESS_OR_EQUAL, k, diagonals)
                                                     : ir_binary(OP_LESS_OR_EQUAL, diagonals, k);
    return ir_where(is_kept, x, ir_scalar(x, 0));
}

const operator_row indexing_operators[] = {
    {OPERATOR("Gather", 1, ANY_TYPE, 2, 2, gather), ATTRIBUTES(INT("axis"))},
    {OPERATOR("GatherElements", 11, ANY_TYPE, 2, 2, gather_elements), ATTRIBUTES(INT("axis"))},
    {OPERATOR("GatherND", 11, ANY_TYPE, 2, 2, gather_nd),
     ATTRIBUTES(INT("batch_dims", .since = 12))},
    {OPERATOR("Trilu", 14, ANY_TYPE, 1, 2, triangle), ATTRIBUTES(INT("upper"))},
    {0},
};
