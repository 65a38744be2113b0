/* Pad, concat and gather: movement that makes a new tensor. */
#include "base/types.h"
#include "graph/build.h"
#include "graph/rules.h"

/* ---- Pad ---- */

static void infer_pad(node *n)
{
    (void)require_same_type(operand(n, 0), operand(n, 1));
    int rank = n->shape.rank;
    for (int axis = 0; axis < rank; axis++) {
        dim pads = dim_add(n->is.sizes[axis], n->is.sizes[rank + axis]);
        n->shape.sizes[axis] = dim_add(n->shape.sizes[axis], pads);
    }
}

const rules pad_rules = {.name = "pad", .infer = infer_pad, .sizes_label = "pads"};

value ir_pad(value x, const dim *before, const dim *after, value filler)
{
    graph *g = x->graph;
    dim zero = dim_constant(g->dims, 0);
    int rank = x->shape.rank;
    dim pads[2 * MAX_RANK];
    bool adds_any = false;
    for (int axis = 0; axis < rank; axis++) {
        pads[axis] = dim_maximum(before[axis], zero);
        pads[rank + axis] = dim_maximum(after[axis], zero);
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

const rules concat_rules = {.name = "concat", .infer = infer_concat, .integers_label = "axis"};

value ir_concat(int count, const value *parts, int axis)
{
    return ir_node(parts[0]->graph, &(recipe){.op = OP_CONCAT,
                                              .operand_count = count,
                                              .operands = parts,
                                              .integer_count = 1,
                                              .integers = &(int64_t){axis}});
}

/* ---- Gather ---- */

static void infer_gather(node *n)
{
    const shape *from = &operand(n, 0)->shape;
    const shape *picks = &operand(n, 1)->shape;
    int first = (int)n->is.integers[0];
    n->shape.rank = first;
    for (int axis = 0; axis < picks->rank; axis++) {
        shape_append(n->graph, &n->shape, picks->sizes[axis]);
    }
    for (int axis = first + n->is.operand_count - 1; axis < from->rank; axis++) {
        shape_append(n->graph, &n->shape, from->sizes[axis]);
    }
}

const rules gather_rules = {.name = "gather", .infer = infer_gather, .integers_label = "axis"};

value ir_gather(value x, int axis, int count, const value *indices)
{
    graph *g = x->graph;
    if (axis < 0 || count < 1 || count > x->shape.rank - axis) {
        return graph_fail(g, "cannot index %d axes from axis %d of %s", count, axis,
                          shape_text(&x->shape).characters);
    }
    shape picks = indices[0]->shape;
    for (int i = 0; i < count; i++) {
        if (!type_is_integer(indices[i]->type)) {
            return graph_fail(g, "the indices are %s, not integers",
                              onr_type_name(indices[i]->type));
        }
        picks = shapes_broadcast(g, &picks, &indices[i]->shape);
    }
    value operands[1 + MAX_RANK] = {x};
    for (int i = 0; i < count; i++) {
        operands[1 + i] = ir_broadcast(ir_cast(indices[i], ONR_TYPE_INT64), &picks);
    }
    return ir_node(g, &(recipe){.op = OP_GATHER,
                                .operand_count = 1 + count,
                                .operands = operands,
                                .integer_count = 1,
                                .integers = &(int64_t){axis}});
}
