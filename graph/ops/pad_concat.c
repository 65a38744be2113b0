/* Pad and concat: the data movement that cannot be a view. */
#include "graph/build.h"
#include "graph/ops/padding.h"
#include "graph/rules.h"

/* ---- Pad ---- */

static void infer_pad(node *n)
{
    (void)require_same_type(operand(n, 0), operand(n, n->is.operand_count - 1));
    int rank = n->shape.rank;
    for (int axis = 0; axis < rank; axis++) {
        dim pads = dim_add(n->is.sizes[axis], n->is.sizes[rank + axis]);
        n->shape.sizes[axis] = dim_add(n->shape.sizes[axis], pads);
    }
}

static value pad_vjp(value n, int index, value g)
{
    value x = operand(n, 0);
    if (index == 1) {
        const value operands[] = {ir_full_like(x, 0), ir_scalar(x, 1)};
        value is_filler = graph_rebuild(n->graph, n, operands);
        return ir_sum_to(ir_multiply(g, is_filler), &operand(n, 1)->shape);
    }
    for (int axis = 0; axis < x->shape.rank; axis++) {
        g = ir_slice(g, axis, n->is.sizes[axis], x->shape.sizes[axis], 1);
    }
    return g;
}

const rules pad_rules = {
    .name = "pad", .infer = infer_pad, .sizes_label = "pads", .jvp = linear_jvp, .vjp = pad_vjp};

/* It decides on the sign, so that a pad that does not crop leaves no slice, which would cost a
 * copy. */
static dim added_by(dim pad)
{
    return dim_is_negative(pad) ? dim_constant(pad->table, 0) : pad;
}

value ir_pad(value x, const dim *before, const dim *after, value filler)
{
    graph *g = x->graph;
    dim zero = dim_constant(g->dims, 0);
    int rank = x->shape.rank;
    dim pads[2 * MAX_RANK];
    bool adds_any = false;
    for (int axis = 0; axis < rank; axis++) {
        pads[axis] = added_by(before[axis]);
        pads[rank + axis] = added_by(after[axis]);
        adds_any |= pads[axis] != zero || pads[rank + axis] != zero;
    }
    const value operands[] = {x, ir_reshape(filler, &g->invalid.shape)};
    value padded = !adds_any ? x
                             : ir_node(g, &(recipe){.op = OP_PAD,
                                                    .operand_count = 2,
                                                    .operands = operands,
                                                    .size_count = 2 * rank,
                                                    .sizes = pads});
    for (int axis = 0; axis < rank; axis++) {
        dim count = dim_add(x->shape.sizes[axis], dim_add(before[axis], after[axis]));
        padded = ir_slice(padded, axis, dim_subtract(pads[axis], before[axis]), count, 1);
    }
    return padded;
}

value ir_shift(value x, int axis, int64_t distance, double filler)
{
    dim before[MAX_RANK];
    dim after[MAX_RANK];
    for (int i = 0; i < MAX_RANK; i++) {
        before[i] = dim_constant(x->graph->dims, i == axis ? distance : 0);
        after[i] = dim_times(before[i], -1);
    }
    return ir_pad(x, before, after, ir_scalar(x, filler));
}

value ir_delay(value x, int axis, double first)
{
    return ir_shift(x, axis, 1, first);
}

/* ---- Padding from inside ---- */

/* The position within an axis of `size` that each position of the padded axis takes. */
static value pad_sources(graph *g, pad_mode mode, dim size, dim before, dim after)
{
    value positions =
        ir_subtract(ir_iota(g, dim_add(size, dim_add(before, after))), ir_size(g, before));
    if (mode == PAD_EDGE) {
        return ir_binary(OP_MINIMUM, ir_binary(OP_MAXIMUM, positions, ir_scalar(positions, 0)),
                         ir_size(g, dim_plus(size, -1)));
    }
    if (mode == PAD_WRAP) {
        /* A negative remainder counts from the end. */
        return ir_binary(OP_REMAINDER, positions, ir_size(g, size));
    }
    value period = ir_size(g, dim_maximum(dim_times(dim_plus(size, -1), 2), g->dims->one));
    value phase = ir_binary(OP_REMAINDER, ir_unary(OP_ABS, positions), period);
    return ir_binary(OP_MINIMUM, phase, ir_subtract(period, phase));
}

static value pad_by_gathers(value x, pad_mode mode, const dim *pads)
{
    const int rank = x->shape.rank;
    for (int axis = 0; axis < rank; axis++) {
        if (!dim_is_always(pads[axis], 0) || !dim_is_always(pads[rank + axis], 0)) {
            value sources =
                pad_sources(x->graph, mode, x->shape.sizes[axis], pads[axis], pads[rank + axis]);
            x = ir_gather(x, axis, 1, &sources);
        }
    }
    return x;
}

static value decompose_pad(value n)
{
    return pad_by_gathers(operand(n, 0), (pad_mode)n->is.integers[0], n->is.sizes);
}

const rules pad_from_inside_rules = {.name = "pad_from_inside",
                                     .infer = infer_pad,
                                     .decompose = decompose_pad,
                                     .integers_label = "mode",
                                     .sizes_label = "pads",
                                     .jvp = linear_jvp,
                                     .vjp = vjp_by_decomposition};

value ir_pad_from_inside(value x, pad_mode mode, const dim *before, const dim *after)
{
    const int rank = x->shape.rank;
    dim zero = dim_constant(x->graph->dims, 0);
    dim pads[2 * MAX_RANK];
    bool adds_any = false;
    bool has_elements = true;
    for (int axis = 0; axis < rank; axis++) {
        pads[axis] = added_by(before[axis]);
        pads[rank + axis] = added_by(after[axis]);
        dim start = dim_subtract(pads[axis], before[axis]);
        dim cropped = dim_add(start, dim_subtract(pads[rank + axis], after[axis]));
        dim size = dim_subtract(x->shape.sizes[axis], cropped);
        x = ir_slice(x, axis, start, size, 1);
        if (pads[axis] != zero || pads[rank + axis] != zero) {
            adds_any = true;
            has_elements &= !dim_is(size, 0);
        }
    }
    /* Where there is nothing to pad with, a gather fails the run. */
    if (!adds_any || !has_elements) {
        return pad_by_gathers(x, mode, pads);
    }
    return ir_node(x->graph, &(recipe){.op = OP_PAD_FROM_INSIDE,
                                       .operand_count = 1,
                                       .operands = &x,
                                       .integer_count = 1,
                                       .integers = &(int64_t){mode},
                                       .size_count = 2 * rank,
                                       .sizes = pads});
}

/* ---- Triangles ---- */

static value decompose_triangle(value n)
{
    value x = operand(n, 0);
    value k = operand(n, 1);
    const dim *sizes = x->shape.sizes + x->shape.rank - 2;
    value diagonals = ir_subtract(ir_iota(n->graph, sizes[1]),
                                  ir_unsqueeze(ir_iota(n->graph, sizes[0]), axis_bit(1)));
    value is_kept = n->is.integers[0] ? ir_binary(OP_LESS_OR_EQUAL, k, diagonals)
                                      : ir_binary(OP_LESS_OR_EQUAL, diagonals, k);
    return only_where(is_kept, x);
}

static value triangle_vjp(value n, int index, value g)
{
    (void)index;
    return ir_triangle(g, operand(n, 1), n->is.integers[0]);
}

const rules triangle_rules = {.name = "triangle",
                              .decompose = decompose_triangle,
                              .integers_label = "is_upper",
                              .jvp = linear_jvp,
                              .vjp = triangle_vjp};

value ir_triangle(value x, value diagonal, bool is_upper)
{
    return ir_node(x->graph, &(recipe){.op = OP_TRIANGLE,
                                       .operand_count = 2,
                                       .operands = (value[]){x, diagonal},
                                       .integer_count = 1,
                                       .integers = &(int64_t){is_upper}});
}

/* ---- Concat ---- */

static void infer_concat(node *n)
{
    value first = operand(n, 0);
    int axis = (int)n->is.integers[0];
    if (!require_axis(first, axis)) {
        return;
    }
    for (int i = 1; i < n->is.operand_count; i++) {
        value part = operand(n, i);
        shape expected = first->shape;
        expected.sizes[axis] = part->shape.sizes[axis];
        if (require_same_type(first, part) && !shapes_equal(&expected, &part->shape)) {
            graph_fail(n->graph, "cannot join the shapes %s and %s along axis %d",
                       shape_text(&first->shape).characters, shape_text(&part->shape).characters,
                       axis);
        }
        n->shape.sizes[axis] = dim_add(n->shape.sizes[axis], part->shape.sizes[axis]);
    }
}

static value concat_vjp(value n, int index, value g)
{
    int axis = (int)n->is.integers[0];
    dim start = dim_constant(n->graph->dims, 0);
    for (int i = 0; i < index; i++) {
        start = dim_add(start, operand(n, i)->shape.sizes[axis]);
    }
    return ir_slice(g, axis, start, operand(n, index)->shape.sizes[axis], 1);
}

const rules concat_rules = {.name = "concat",
                            .infer = infer_concat,
                            .integers_label = "axis",
                            .jvp = linear_jvp,
                            .vjp = concat_vjp};

value ir_concat(int count, const value *parts, int axis)
{
    return ir_node(parts[0]->graph, &(recipe){.op = OP_CONCAT,
                                              .operand_count = count,
                                              .operands = parts,
                                              .integer_count = 1,
                                              .integers = &(int64_t){axis}});
}
