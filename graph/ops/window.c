#include "graph/ops/window.h"

#include <inttypes.h>
#include <string.h>

#include "graph/build.h"
#include "graph/rules.h"

/* The integers are the groups and then, for each axis, its kernel, stride and dilation. */
enum {
    INTEGERS_PER_AXIS = 3
};

window window_of(value x)
{
    window over = {.rank = x->is.integer_count / INTEGERS_PER_AXIS, .groups = x->is.integers[0]};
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

value window_node(opcode op, value x, value other, const window *over, const dim *spatial_sizes)
{
    const value operands[] = {x, other};
    bool is_pool = op == OP_MAX_POOL || op == OP_SUM_POOL;
    if (over->rank < 1 || x->shape.rank != over->rank + 2) {
        return graph_fail(x->graph, "the input %s needs a batch, a channel and %d spatial axes",
                          shape_text(&x->shape).characters, over->rank < 1 ? 1 : over->rank);
    }
    int64_t integers[1 + INTEGERS_PER_AXIS * MAX_SPATIAL_RANK];
    dim sizes[3 * MAX_SPATIAL_RANK];
    int count = 0;
    integers[count++] = is_pool ? 1 : over->groups;
    for (int axis = 0; axis < over->rank; axis++) {
        integers[count++] = over->kernel[axis];
        integers[count++] = over->strides[axis];
        integers[count++] = over->dilations[axis];
        sizes[axis] = over->pads_before[axis];
        sizes[over->rank + axis] = over->pads_after[axis];
        sizes[2 * over->rank + axis] = spatial_sizes ? spatial_sizes[axis] : NULL;
    }
    return ir_node(x->graph, &(recipe){.op = op,
                                       .operand_count = other ? 2 : 1,
                                       .operands = operands,
                                       .integer_count = count,
                                       .integers = integers,
                                       .size_count = (spatial_sizes ? 3 : 2) * over->rank,
                                       .sizes = sizes});
}

value ir_convolution(value x, value weight, const window *over)
{
    return window_node(OP_CONVOLUTION, x, weight, over, NULL);
}

value ir_convolution_input_gradient(value g, value weight, const window *over,
                                    const dim *spatial_sizes)
{
    return window_node(OP_CONVOLUTION_INPUT_GRADIENT, g, weight, over, spatial_sizes);
}

value ir_convolution_weight_gradient(value x, value g, const window *over)
{
    return window_node(OP_CONVOLUTION_WEIGHT_GRADIENT, x, g, over, NULL);
}

value ir_max_pool(value x, const window *over)
{
    return window_node(OP_MAX_POOL, x, NULL, over, NULL);
}

value ir_sum_pool(value x, const window *over)
{
    return window_node(OP_SUM_POOL, x, NULL, over, NULL);
}

/* ---- Shapes ---- */

static bool is_positive_int32(int64_t number)
{
    return number > 0 && number <= INT32_MAX;
}

static dim output_size(graph *g, const shape *input, const window *over, int axis, bool may_be_zero)
{
    dim size = input->sizes[2 + axis];
    if (!is_positive_int32(over->kernel[axis]) || !is_positive_int32(over->strides[axis]) ||
        !is_positive_int32(over->dilations[axis])) {
        graph_fail(g, "kernel sizes, strides and dilations must lie between 1 and 2^31 - 1");
        return size;
    }
    if (dim_is_negative(over->pads_before[axis]) || dim_is_negative(over->pads_after[axis]) ||
        dim_is_negative(size)) {
        graph_fail(g, "pads and sizes cannot be negative");
        return size;
    }
    int64_t span = (over->kernel[axis] - 1) * over->dilations[axis] + 1;
    dim padded = dim_add(size, dim_add(over->pads_before[axis], over->pads_after[axis]));
    dim room = dim_plus(padded, -span);
    if (dim_is_negative(room) &&
        (!may_be_zero || dim_is_negative(dim_plus(room, over->strides[axis])))) {
        graph_fail(g,
                   "the window spans %" PRId64 " elements, but axis %d of the input %s has only "
                   "%" PRId64 " with its pads",
                   span, 2 + axis, shape_text(input).characters, padded->present);
    }
    return dim_plus(dim_divide_down(room, dim_constant(g->dims, over->strides[axis])), 1);
}

static shape pooled_shape(graph *g, const shape *input, const window *over, bool may_be_empty)
{
    shape output = *input;
    for (int axis = 0; axis < over->rank; axis++) {
        output.sizes[2 + axis] = output_size(g, input, over, axis, may_be_empty);
    }
    return output;
}

shape window_pooled_shape(graph *g, const shape *input, const window *over)
{
    return pooled_shape(g, input, over, true);
}

static void check_weight(graph *g, const shape *input, const shape *weight, const window *over)
{
    shape_string shown = shape_text(weight);
    bool has_kernel = weight->rank == input->rank;
    for (int axis = 0; has_kernel && axis < over->rank; axis++) {
        has_kernel = dim_is(weight->sizes[2 + axis], over->kernel[axis]);
    }
    if (!has_kernel) {
        graph_fail(g, "the weight %s does not suit the input %s and the kernel's shape",
                   shown.characters, shape_text(input).characters);
        return;
    }
    if (!is_positive_int32(over->groups) ||
        (over->groups > 1 && dim_value(weight->sizes[0]) % over->groups != 0)) {
        graph_fail(g, "the weight %s cannot be split into %" PRId64 " groups", shown.characters,
                   over->groups);
        return;
    }
    dim expected = dim_times(weight->sizes[1], over->groups);
    if (!dim_equal(input->sizes[1], expected)) {
        graph_fail(g, "the input has %" PRId64 " channels but the weight %s expects %" PRId64,
                   input->sizes[1]->present, shown.characters, expected->present);
    }
}

static shape convolved_shape(const node *n, const shape *input, const shape *weight)
{
    window over = window_of(n);
    (void)(require_numeric(n) && require_same_type(operand(n, 0), operand(n, 1)));
    check_weight(n->graph, input, weight, &over);
    shape output = pooled_shape(n->graph, input, &over, false);
    output.sizes[1] = weight->sizes[0];
    return output;
}

static void infer_pool(node *n)
{
    window over = window_of(n);
    (void)require_numeric(n);
    n->shape = window_pooled_shape(n->graph, &operand(n, 0)->shape, &over);
}

static void infer_like_input(node *n)
{
    (void)require_same_type(n, operand(n, 1));
}

static void infer_convolution(node *n)
{
    n->shape = convolved_shape(n, &operand(n, 0)->shape, &operand(n, 1)->shape);
}

static void check_gradient(const node *n, const shape *input, const shape *weight, value g)
{
    shape output = convolved_shape(n, input, weight);
    if (!shapes_equal(&output, &g->shape)) {
        graph_fail(n->graph, "the weight %s takes the shape %s to %s, and not to %s",
                   shape_text(weight).characters, shape_text(input).characters,
                   shape_text(&output).characters, shape_text(&g->shape).characters);
    }
}

static void infer_input_gradient(node *n)
{
    window over = window_of(n);
    const shape *weight = &operand(n, 1)->shape;
    n->shape.sizes[1] = dim_times(weight->sizes[1], over.groups);
    for (int axis = 0; axis < over.rank; axis++) {
        n->shape.sizes[2 + axis] = n->is.sizes[2 * over.rank + axis];
    }
    check_gradient(n, &n->shape, weight, operand(n, 0));
}

static void infer_weight_gradient(node *n)
{
    window over = window_of(n);
    dim_table *dims = n->graph->dims;
    n->shape.sizes[0] = operand(n, 1)->shape.sizes[1];
    n->shape.sizes[1] = dim_divide_down(n->shape.sizes[1], dim_constant(dims, over.groups));
    for (int axis = 0; axis < over.rank; axis++) {
        n->shape.sizes[2 + axis] = dim_constant(dims, over.kernel[axis]);
    }
    check_gradient(n, &operand(n, 0)->shape, &n->shape, operand(n, 1));
}

/* ---- Derivatives ---- */

/* A convolution and its two gradients are one trilinear form of the input, the weight and the
 * output. Each node gives one of the three from the other two, and so does each VJP. */
static value convolution_vjp(value n, int index, value g)
{
    window over = window_of(n);
    value first = operand(n, 0);
    value second = operand(n, 1);
    if (n->is.op == OP_CONVOLUTION_INPUT_GRADIENT) {
        return index == 0 ? ir_convolution(g, second, &over)
                          : ir_convolution_weight_gradient(g, first, &over);
    }
    const dim *spatial_sizes = first->shape.sizes + 2;
    if (n->is.op == OP_CONVOLUTION_WEIGHT_GRADIENT) {
        return index == 0 ? ir_convolution_input_gradient(second, g, &over, spatial_sizes)
                          : ir_convolution(first, g, &over);
    }
    return index == 0 ? ir_convolution_input_gradient(g, second, &over, spatial_sizes)
                      : ir_convolution_weight_gradient(first, g, &over);
}

static bool has_no_window(value pool)
{
    bool has_none = false;
    for (int axis = 2; !has_none && axis < pool->shape.rank; axis++) {
        has_none = dim_is(pool->shape.sizes[axis], 0);
    }
    return has_none;
}

/* A sum pool is a depthwise convolution with ones. */
static value sum_pool_vjp(value n, int index, value g)
{
    value x = operand(n, index);
    window over = window_of(n);
    over.groups = dim_value(x->shape.sizes[1]);
    if (over.groups == 0 || has_no_window(n)) {
        return NULL;
    }
    int64_t sizes[MAX_RANK] = {over.groups, 1};
    memcpy(sizes + 2, over.kernel, (size_t)over.rank * sizeof(int64_t));
    shape weight = shape_from_sizes(n->graph, x->shape.rank, sizes);
    return ir_convolution_input_gradient(g, ir_broadcast(ir_scalar(g, 1), &weight), &over,
                                         x->shape.sizes + 2);
}

/* The maxima of x choose a linear map, which the JVP applies and the VJP transposes. The last
 * operand of any of the three nodes is what the map acts on. */
static value jvp_by_maxima(value n, const value *tangents)
{
    window over = window_of(n);
    value t = tangents[n->is.operand_count - 1];
    opcode op = n->is.op == OP_MAX_POOL ? OP_MAX_POOL_TANGENT : n->is.op;
    return t ? window_node(op, operand(n, 0), t, &over, NULL) : NULL;
}

static value vjp_by_maxima(value n, int index, value g)
{
    window over = window_of(n);
    opcode op = n->is.op == OP_MAX_POOL_GRADIENT ? OP_MAX_POOL_TANGENT : OP_MAX_POOL_GRADIENT;
    return index == n->is.operand_count - 1 && !has_no_window(n)
               ? window_node(op, operand(n, 0), g, &over, NULL)
               : NULL;
}

const rules convolution_rules = {"convolution", infer_convolution, bilinear_jvp,
                                 .vjp = convolution_vjp};
const rules convolution_input_gradient_rules = {"convolution_input_gradient", infer_input_gradient,
                                                bilinear_jvp, .vjp = convolution_vjp};
const rules convolution_weight_gradient_rules = {
    "convolution_weight_gradient", infer_weight_gradient, bilinear_jvp, .vjp = convolution_vjp};
const rules sum_pool_rules = {"sum_pool", infer_pool, linear_jvp, .vjp = sum_pool_vjp};
const rules max_pool_rules = {"max_pool", infer_pool, jvp_by_maxima, .vjp = vjp_by_maxima};
const rules max_pool_tangent_rules = {"max_pool_tangent", infer_pool, jvp_by_maxima,
                                      .vjp = vjp_by_maxima};
const rules max_pool_gradient_rules = {"max_pool_gradient", infer_like_input, jvp_by_maxima,
                                       .vjp = vjp_by_maxima};
