#include "graph/window.h"

#include <inttypes.h>

#include "graph/rules.h"

/* The integers are the groups and then, for each axis, its kernel, stride and dilation. */
enum {
    INTEGERS_PER_AXIS = 3
};

window window_of(value x)
{
    window over = {.rank = x->is.size_count / 2, .groups = x->is.integers[0]};
    for (int axis = 0; axis < over.rank; axis++) {
        const int64_t *integers = &x->is.integers[1 + INTEGERS_PER_AXIS * axis];
        over.kernel[axis] = integers[0];
        over.strides[axis] = integers[1];
        over.dilations[axis] = integers[2];
        over.pads_before[axis] = x->is.sizes[axis];
        over.pads_after[axis] = x->is.sizes[over.rank + axis];
    }
    return over;
}

static value slide(opcode op, int operand_count, const value *operands, const window *over)
{
    value x = operands[0];
    if (over->rank < 1 || x->shape.rank != over->rank + 2) {
        return graph_fail(x->graph, "the input %s needs a batch, a channel and %d spatial axes",
                          shape_text(&x->shape).characters, over->rank < 1 ? 1 : over->rank);
    }
    int64_t integers[1 + INTEGERS_PER_AXIS * MAX_SPATIAL_RANK];
    dim pads[2 * MAX_SPATIAL_RANK];
    int count = 0;
    integers[count++] = op == OP_CONVOLUTION ? over->groups : 1;
    for (int axis = 0; axis < over->rank; axis++) {
        integers[count++] = over->kernel[axis];
        integers[count++] = over->strides[axis];
        integers[count++] = over->dilations[axis];
        pads[axis] = over->pads_before[axis];
        pads[over->rank + axis] = over->pads_after[axis];
    }
    return ir_node(x->graph, &(recipe){.op = op,
                                       .operand_count = operand_count,
                                       .operands = operands,
                                       .integer_count = count,
                                       .integers = integers,
                                       .size_count = 2 * over->rank,
                                       .sizes = pads});
}

static bool is_positive_and_modest(int64_t number)
{
    return number > 0 && number <= INT32_MAX;
}

static dim output_size(node *n, const window *over, int axis)
{
    dim size = n->shape.sizes[2 + axis];
    if (!is_positive_and_modest(over->kernel[axis]) ||
        !is_positive_and_modest(over->strides[axis]) ||
        !is_positive_and_modest(over->dilations[axis])) {
        graph_fail(n->graph, "kernel sizes, strides and dilations must lie between 1 and 2^31 - 1");
        return size;
    }
    if (dim_is_negative(over->pads_before[axis]) || dim_is_negative(over->pads_after[axis])) {
        graph_fail(n->graph, "pads cannot be negative");
        return size;
    }
    int64_t span = (over->kernel[axis] - 1) * over->dilations[axis] + 1;
    dim padded = dim_add(size, dim_add(over->pads_before[axis], over->pads_after[axis]));
    dim room = dim_plus(padded, -span);
    if (dim_is_negative(room)) {
        graph_fail(n->graph,
                   "the window spans %" PRId64 " elements, but axis %d of the input %s has only "
                   "%" PRId64 " with its pads",
                   span, 2 + axis, shape_text(&operand(n, 0)->shape).characters, padded->present);
    }
    return dim_plus(dim_divide_down(room, dim_constant(n->graph->dims, over->strides[axis])), 1);
}

static void infer_pool(node *n)
{
    (void)require_numeric(n);
    window over = window_of(n);
    for (int axis = 0; axis < over.rank; axis++) {
        n->shape.sizes[2 + axis] = output_size(n, &over, axis);
    }
}

static void check_weight(value x, value weight, const window *over)
{
    graph *g = x->graph;
    shape_string shown = shape_text(&weight->shape);
    bool has_kernel = weight->shape.rank == x->shape.rank;
    for (int axis = 0; has_kernel && axis < over->rank; axis++) {
        has_kernel = dim_is(weight->shape.sizes[2 + axis], over->kernel[axis]);
    }
    if (!has_kernel) {
        graph_fail(g, "the weight %s does not suit the input %s and the kernel's shape",
                   shown.characters, shape_text(&x->shape).characters);
        return;
    }
    if (!is_positive_and_modest(over->groups) ||
        (over->groups > 1 && dim_value(weight->shape.sizes[0]) % over->groups != 0)) {
        graph_fail(g, "the weight %s cannot be split into %" PRId64 " groups", shown.characters,
                   over->groups);
        return;
    }
    dim expected = dim_times(weight->shape.sizes[1], over->groups);
    if (!dim_equal(x->shape.sizes[1], expected)) {
        graph_fail(g, "the input has %" PRId64 " channels but the weight %s expects %" PRId64,
                   x->shape.sizes[1]->present, shown.characters, expected->present);
    }
}

static void infer_convolution(node *n)
{
    value x = operand(n, 0);
    value weight = operand(n, 1);
    window over = window_of(n);
    (void)require_same_type(x, weight);
    check_weight(x, weight, &over);
    infer_pool(n);
    n->shape.sizes[1] = weight->shape.sizes[0];
}

const rules convolution_rules = {.name = "convolution", .infer = infer_convolution};
const rules max_pool_rules = {.name = "max_pool", .infer = infer_pool};
const rules sum_pool_rules = {.name = "sum_pool", .infer = infer_pool};

value ir_convolution(value x, value weight, const window *over)
{
    const value operands[] = {x, weight};
    return slide(OP_CONVOLUTION, 2, operands, over);
}

value ir_max_pool(value x, const window *over)
{
    return slide(OP_MAX_POOL, 1, &x, over);
}

value ir_sum_pool(value x, const window *over)
{
    return slide(OP_SUM_POOL, 1, &x, over);
}
