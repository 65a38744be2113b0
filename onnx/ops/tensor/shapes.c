/* Operators that read a shape, or give the same elements another one. */
#include <inttypes.h>

#include "base/arithmetic.h"
#include "onnx/trace/call.h"

static int clamped_axis(int64_t axis, int rank)
{
    return (int)larger(0, smaller(axis < 0 ? axis + rank : axis, rank));
}

static value shape_of(const call *c)
{
    const shape *s = &input(c, 0)->shape;
    int start = clamped_axis(integer_attribute(c, "start", 0), s->rank);
    int end = clamped_axis(integer_attribute(c, "end", s->rank), s->rank);
    return ir_sizes(c->graph, (int)larger(end - start, 0), s->sizes + start);
}

static value size_of(const call *c)
{
    return ir_size(c->graph, element_count(input(c, 0)));
}

/* A zero stands for the input's size on the same axis, unless zeros are allowed. */
static dim size_or_copy(const call *c, dim wanted, int axis)
{
    const shape *source = &input(c, 0)->shape;
    bool is_own = axis < source->rank && wanted == source->sizes[axis];
    if (is_own || flag_attribute(c, "allowzero", false) || !dim_is(wanted, 0)) {
        return wanted;
    }
    if (axis >= source->rank) {
        graph_fail(c->graph, "the shape copies axis %d, which the input %s does not have", axis,
                   shape_text(source).characters);
        return wanted;
    }
    return source->sizes[axis];
}

static value reshape(const call *c)
{
    value x = input(c, 0);
    size_list wanted = sizes_argument(c, "shape", 1);
    shape target = {0};
    int inferred = -1;
    for (int axis = 0; axis < wanted.count; axis++) {
        dim size = wanted.items[axis];
        if (!dim_is_negative(size)) {
            shape_append(c->graph, &target, size_or_copy(c, size, axis));
        } else if (inferred < 0 && dim_is(size, -1)) {
            inferred = axis;
            shape_append(c->graph, &target, constant_size(c, 1));
        } else {
            return graph_fail(c->graph,
                              "the shape has the negative size %" PRId64 "; only one -1 is allowed",
                              size->present);
        }
    }
    if (inferred >= 0 && !graph_has_failed(c->graph)) {
        dim others = shape_product(c->graph, &target, 0, target.rank);
        if (dim_is(others, 0)) {
            return graph_fail(c->graph, "-1 cannot be inferred beside a size of zero");
        }
        target.sizes[inferred] = dim_divide_down(element_count(x), others);
    }
    return ir_reshape(x, &target);
}

/* The axis may also be the rank itself. */
static value flatten_at_axis(const call *c)
{
    value x = input(c, 0);
    int rank = x->shape.rank;
    bool is_past_last = integer_attribute(c, "axis", 1) == rank;
    return flatten(x, is_past_last ? rank : axis_attribute(c, "axis", 1, rank));
}

/* An empty list of axes is the same as none. */
static value squeeze(const call *c)
{
    value x = input(c, 0);
    const axis_set given = axis_set_argument(c, "axes", 1, x->shape.rank);
    axis_set axes = given;
    for (int axis = 0; given == 0 && axis < x->shape.rank; axis++) {
        axes |= dim_is(x->shape.sizes[axis], 1) ? axis_bit(axis) : 0;
    }
    return ir_squeeze(x, axes);
}

static value unsqueeze(const call *c)
{
    value x = input(c, 0);
    size_list axes = sizes_argument(c, "axes", 1);
    int rank = x->shape.rank + axes.count;
    if (rank > MAX_RANK) {
        return graph_fail_with(c->graph, ONR_ERROR_UNSUPPORTED, "rank %d is past the limit of %d",
                               rank, MAX_RANK);
    }
    return ir_unsqueeze(x, resolve_axes(c, &axes, rank).set);
}

static value expand(const call *c)
{
    value x = input(c, 0);
    shape wanted = shape_argument(c, 1);
    shape target = shapes_broadcast(c->graph, &x->shape, &wanted);
    return ir_broadcast(x, &target);
}

const operator_row shape_operators[] = {
    {OPERATOR("Expand", 8, ANY_TYPE, 2, 2, expand)},
    {OPERATOR("Flatten", 1, ANY_TYPE, 1, 1, flatten_at_axis), ATTRIBUTES(INT("axis"))},
    {OPERATOR("Reshape", 1, ANY_TYPE, 2, 2, reshape), .inputs_since = 5,
     ATTRIBUTES(INTS("shape", .before = 5), INT("allowzero", .since = 14),
                INTS("consumed_inputs", .before = 5))},
    {OPERATOR("Shape", 1, ANY_TYPE, 1, 1, shape_of), NO_DERIVATIVE,
     ATTRIBUTES(INT("start", .since = 15), INT("end", .since = 15))},
    {OPERATOR("Size", 1, ANY_TYPE, 1, 1, size_of), NO_DERIVATIVE},
    {OPERATOR("Squeeze", 1, ANY_TYPE, 1, 2, squeeze), .inputs_since = 13,
     ATTRIBUTES(INTS("axes", .before = 13))},
    {OPERATOR("Unsqueeze", 1, ANY_TYPE, 2, 2, unsqueeze), .inputs_since = 13,
     ATTRIBUTES(INTS("axes", .before = 13, REQUIRED))},
    {0},
};
