#include "graph/composites/taps.h"

bool exceeds_most_places(dim count)
{
    return dim_less(dim_constant(count->table, MOST_PLACES), count);
}

value clamp_with_flat_bounds(value x, value low, value high)
{
    value below_high = ir_where(ir_binary(OP_LESS_OR_EQUAL, high, x), high, x);
    return ir_where(ir_binary(OP_LESS_OR_EQUAL, x, low), low, below_high);
}

value cubic_weight(value distance, double a)
{
    value d = distance;
    value near = ir_plus(ir_multiply(ir_multiply(ir_plus(ir_times(d, a + 2), -(a + 3)), d), d), 1);
    value far =
        ir_times(ir_plus(ir_multiply(ir_plus(ir_multiply(ir_plus(d, -5), d), 8), d), -4), a);
    return ir_where(ir_binary(OP_LESS, d, ir_scalar(d, 1)), near,
                    ir_where(ir_binary(OP_LESS, d, ir_scalar(d, 2)), far, ir_scalar(d, 0)));
}

value places_along(value whole, dim size)
{
    value outside = ir_scalar(whole, -1);
    value is_inside = ir_binary(OP_AND, ir_binary(OP_LESS, outside, whole),
                                ir_binary(OP_LESS, whole, ir_size_like(whole, size)));
    return ir_cast(ir_where(is_inside, whole, outside), ONR_TYPE_INT64);
}

value nested_places(value outer, value inner, dim size)
{
    value outside = ir_scalar(inner, -1);
    value is_inside = ir_binary(OP_LESS, outside, ir_binary(OP_MINIMUM, outer, inner));
    return ir_where(is_inside, ir_add(ir_multiply(outer, ir_size_like(outer, size)), inner),
                    outside);
}

taps linear_taps(value positions, dim size)
{
    graph *g = positions->graph;
    /* Further out nothing changes, and an infinity would have no fraction. */
    value centres = clamp_with_flat_bounds(ir_unsqueeze(positions, axis_bit(positions->shape.rank)),
                                           ir_scalar(positions, -2), ir_size_like(positions, size));
    value below = ir_unary(OP_FLOOR, centres);
    value fraction = ir_subtract(centres, below);
    value steps = ir_iota(g, dim_constant(g->dims, 2));
    return (taps){places_along(ir_add(below, ir_cast(steps, below->type)), size),
                  ir_where(ir_cast(steps, ONR_TYPE_BOOL), fraction,
                           ir_subtract(ir_scalar(fraction, 1), fraction))};
}

value merge_axes_from(value x, int first)
{
    if (graph_has_failed(x->graph)) {
        return x;
    }
    shape merged = shape_from_dims(x->graph, first, x->shape.sizes);
    shape_append(x->graph, &merged, shape_product(x->graph, &x->shape, first, x->shape.rank));
    return ir_reshape(x, &merged);
}

static value merge_last_axes(value x)
{
    return merge_axes_from(x, x->shape.rank - 2);
}

static value as_columns(value x)
{
    return ir_unsqueeze(x, axis_bit(x->shape.rank));
}

static value as_rows(value x)
{
    return graph_has_failed(x->graph) ? x : ir_unsqueeze(x, axis_bit(x->shape.rank - 1));
}

taps cross_taps(taps outer, taps inner, dim size)
{
    if (!outer.places) {
        return inner;
    }
    value places = nested_places(as_columns(outer.places), as_rows(inner.places), size);
    taps crossed = {merge_last_axes(places), NULL};
    if (outer.weights && inner.weights) {
        crossed.weights =
            merge_last_axes(ir_multiply(as_columns(outer.weights), as_rows(inner.weights)));
    }
    return crossed;
}

/* Each image gets a last row of zeros, which the index -1 selects. */
value read_taps(value x, value images, value places)
{
    graph *g = x->graph;
    if (graph_has_failed(g)) {
        return &g->invalid;
    }
    value rows = ir_transpose(merge_axes_from(x, 2));
    dim zero = dim_constant(g->dims, 0);
    const dim before[] = {zero, zero, zero};
    const dim after[] = {zero, g->dims->one, zero};
    const value indices[] = {images, places};
    return ir_gather(ir_pad(rows, before, after, ir_scalar(x, 0)), 0, 2, indices);
}

value reduce_taps(opcode op, value x, value images, taps at)
{
    value terms = ir_multiply(read_taps(x, images, at.places), as_columns(at.weights));
    if (graph_has_failed(x->graph)) {
        return terms;
    }
    const axis_set axis = axis_bit(terms->shape.rank - 2);
    return ir_squeeze(ir_reduce(op, terms, axis), axis);
}
