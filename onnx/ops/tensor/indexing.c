/* Operators that pick or set elements by their position. */
#include "graph/ops/host/complex.h"
#include "graph/ops/host/scatter.h"
#include "graph/ops/padding.h"
#include "onnx/trace/call.h"

static value gather(const call *c)
{
    value x = input(c, 0);
    value indices = as_indices(input(c, 1));
    return ir_gather(x, axis_attribute(c, "axis", 0, x->shape.rank), 1, &indices);
}

static value gather_elements(const call *c)
{
    value x = input(c, 0);
    return gather_along(x, as_indices(input(c, 1)), axis_attribute(c, "axis", 0, x->shape.rank));
}

/* Sets an index tensor for each axis that the tuples of input 1 address, and returns their count.
 */
static int tuple_indices(const call *c, value indices[MAX_RANK])
{
    value x = input(c, 0);
    value tuples = as_indices(input(c, 1));
    if (!require_rank(tuples, "the indices", 1, MAX_RANK)) {
        return 0;
    }
    int last = tuples->shape.rank - 1;
    int64_t batch_rank = integer_attribute(c, "batch_dims", 0);
    int64_t length = dim_value(tuples->shape.sizes[last]);
    if (batch_rank < 0 || batch_rank > last || length < 1 || length > x->shape.rank - batch_rank) {
        graph_fail(c->graph, "the indices %s%s do not suit the input %s",
                   shape_text(&tuples->shape).characters, batch_rank ? " and batch_dims" : "",
                   shape_text(&x->shape).characters);
        return 0;
    }
    for (int axis = 0; axis < batch_rank; axis++) {
        indices[axis] = positions_along(c->graph, x->shape.sizes[axis], axis, last);
    }
    for (int i = 0; i < length; i++) {
        value column = ir_slice(tuples, last, constant_size(c, i), constant_size(c, 1), 1);
        indices[batch_rank + i] = ir_squeeze(column, axis_bit(last));
    }
    return (int)(batch_rank + length);
}

static value gather_nd(const call *c)
{
    value indices[MAX_RANK];
    int count = tuple_indices(c, indices);
    return count ? ir_gather(input(c, 0), 0, count, indices) : &c->graph->invalid;
}

/* The updates are input 2, and have the shape of what these indices would gather. */
static value scatter(const call *c, int count, const value *indices)
{
    static const opcode ops[] = {OP_SCATTER_REPLACE, OP_SCATTER_ADD, OP_SCATTER_MULTIPLY,
                                 OP_SCATTER_MAXIMUM, OP_SCATTER_MINIMUM};
    value x = input(c, 0);
    value updates = input(c, 2);
    int reduction =
        nonempty_attribute(c, "reduction")
            ? choice_attribute(c, "reduction", CHOICES("none", "add", "mul", "max", "min"))
            : 0;
    const shape *expected = &ir_gather(x, 0, count, indices)->shape;
    if (!shapes_equal(&updates->shape, expected)) {
        return graph_fail(c->graph, "the updates are %s, but the indices call for %s",
                          shape_text(&updates->shape).characters, shape_text(expected).characters);
    }
    if (ops[reduction] != OP_SCATTER_REPLACE && (is_complex(x) || x->type == ONR_TYPE_STRING)) {
        return ir_host_scatter(ops[reduction], x, updates, count, indices);
    }
    return ir_scatter(ops[reduction], x, updates, 0, count, indices);
}

static value scatter_elements(const call *c)
{
    int rank = input(c, 0)->shape.rank;
    int axis = axis_attribute(c, "axis", 0, rank);
    value chosen = as_indices(input(c, 1));
    if (!require_rank(chosen, "the indices", rank, rank)) {
        return &c->graph->invalid;
    }
    value indices[MAX_RANK];
    element_indices(chosen, axis, indices);
    return scatter(c, rank, indices);
}

static value scatter_nd(const call *c)
{
    value indices[MAX_RANK];
    int count = tuple_indices(c, indices);
    return count ? scatter(c, count, indices) : &c->graph->invalid;
}

static value triangle(const call *c)
{
    value x = input(c, 0);
    if (!require_rank(x, "the input", 2, MAX_RANK)) {
        return &c->graph->invalid;
    }
    value k =
        input(c, 1) ? as_indices(as_scalar(input(c, 1))) : ir_integer(c->graph, ONR_TYPE_INT64, 0);
    return ir_triangle(x, k, flag_attribute(c, "upper", true));
}

const operator_row indexing_operators[] = {
    {OPERATOR("Gather", 1, ANY_TYPE, 2, 2, gather), ATTRIBUTES(INT("axis"))},
    {OPERATOR("GatherElements", 11, ANY_TYPE, 2, 2, gather_elements), ATTRIBUTES(INT("axis"))},
    {OPERATOR("GatherND", 11, ANY_TYPE, 2, 2, gather_nd),
     ATTRIBUTES(INT("batch_dims", .since = 12))},
    {OPERATOR("Scatter", 9, ANY_TYPE, 3, 3, scatter_elements), .before = 11,
     ATTRIBUTES(INT("axis"))},
    {OPERATOR("ScatterElements", 11, ANY_TYPE, 3, 3, scatter_elements),
     ATTRIBUTES(INT("axis"), STRING("reduction", .since = 16))},
    {OPERATOR("ScatterND", 11, ANY_TYPE, 3, 3, scatter_nd),
     ATTRIBUTES(STRING("reduction", .since = 16))},
    {OPERATOR("Trilu", 14, ANY_TYPE, 1, 2, triangle), ATTRIBUTES(INT("upper"))},
    {0},
};
