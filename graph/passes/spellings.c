/* What exporters other than PyTorch's write in ways of their own: HardSwish through ReLU6, a scaled
 * cube, and an embedding as a matmul by one-hot rows. Each matcher gives NULL for no match. */
#include <math.h>

#include "base/tensor/types.h"
#include "graph/build.h"
#include "graph/passes/constants.h"
#include "graph/passes/passes.h"
#include "graph/rules.h"

/* If n is this commutative operator of x and something else, that other operand. */
static value beside(value n, opcode op, value x)
{
    if (!n || n->is.op != op) {
        return NULL;
    }
    return operand(n, 0) == x ? operand(n, 1) : operand(n, 1) == x ? operand(n, 0) : NULL;
}

/* The x of clip(x + 3, 0, 6). */
static value shifted_relu6_input(value n)
{
    const bool matches = n->is.op == OP_CLIP && n->is.doubles[0] == 0 && n->is.doubles[1] == 6 &&
                         operand(n, 0)->is.op == OP_ADD;
    for (int side = 0; matches && side < 2; side++) {
        if (ir_is_uniformly(operand(operand(n, 0), side), 3)) {
            return operand(operand(n, 0), 1 - side);
        }
    }
    return NULL;
}

/* The x of x / 6. */
static value dividend_by_six(value n)
{
    if (n->is.op == OP_DIVIDE) {
        return ir_is_uniformly(operand(n, 1), 6) ? operand(n, 0) : NULL;
    }
    for (int side = 0; n->is.op == OP_MULTIPLY && side < 2; side++) {
        double factor = 0;
        if (ir_known_scalar(operand(n, side), &factor) && fabs(6 * factor - 1) < 1e-6) {
            return operand(n, 1 - side);
        }
    }
    return NULL;
}

static value match_hard_activation(value n)
{
    value whole = dividend_by_six(n);
    value x = whole ? shifted_relu6_input(whole) : NULL;
    if (x) {
        return ir_pointwise(OP_HARD_SIGMOID, &x, (const double[]){1.0F / 6, 0.5});
    }
    for (int side = 0; whole && whole->is.op == OP_MULTIPLY && side < 2; side++) {
        if (shifted_relu6_input(operand(whole, side)) == operand(whole, 1 - side)) {
            return ir_unary(OP_HARD_SWISH, operand(whole, 1 - side));
        }
    }
    return NULL;
}

/* From c * x * x * x, taken from the left, to the c * x^3 that GELU is recognised by. */
static value match_scaled_cube(value n)
{
    for (int side = 0; n->is.op == OP_MULTIPLY && side < 2; side++) {
        value x = operand(n, side);
        value factor = beside(beside(operand(n, 1 - side), OP_MULTIPLY, x), OP_MULTIPLY, x);
        double scalar = 0;
        if (factor && ir_known_scalar(factor, &scalar) && (float)scalar == 0.044715F) {
            return ir_multiply(ir_multiply(ir_multiply(x, x), x), factor);
        }
    }
    return NULL;
}

static bool is_own_index(double element, int64_t index)
{
    return element == (double)index;
}

/* If each row of x is 1 at one index and 0 elsewhere, those indices, with a last axis of 1. */
static value hot_indices(value x)
{
    const bool selects = x->is.op == OP_WHERE && ir_is_uniformly(operand(x, 1), 1) &&
                         ir_is_uniformly(operand(x, 2), 0);
    value test = selects || x->is.op == OP_CAST ? operand(x, 0) : x;
    const bool compares = test->is.op == OP_EQUAL && shapes_identical(&test->shape, &x->shape);
    dim depth = x->shape.sizes[last_axis(x)];
    for (int side = 0; compares && side < 2; side++) {
        value indices = ir_raise_rank(operand(test, side), x->shape.rank);
        value positions = operand(test, 1 - side);
        if (type_is_integer(indices->type) &&
            dim_is_always(indices->shape.sizes[last_axis(x)], 1) &&
            element_count(positions) == depth && constant_passes(positions, is_own_index)) {
            return indices;
        }
    }
    return NULL;
}

static value match_one_hot_matmul(value n)
{
    const onr_tensor *stored = n->is.op == OP_MATMUL ? constant_behind(operand(n, 1)) : NULL;
    if (!stored || stored->count == 0) {
        return NULL;
    }
    value x = operand(n, 0);
    const shape matrix = {2, {x->shape.sizes[last_axis(x)], n->shape.sizes[last_axis(n)]}};
    value indices = element_count(operand(n, 1)) == shape_product(n->graph, &matrix, 0, 2)
                        ? hot_indices(x)
                        : NULL;
    if (!indices) {
        return NULL;
    }
    /* An index outside the table makes a row of zeros. */
    indices = ir_cast(indices, ONR_TYPE_INT64);
    const value bounded[] = {indices, ir_scalar(indices, 0),
                             ir_scalar(indices, (double)matrix.sizes[0]->present - 1)};
    value inside = ir_pointwise(OP_CLAMP, bounded, NULL);
    value rows = ir_squeeze(inside, axis_bit(last_axis(inside)));
    return only_where(ir_binary(OP_EQUAL, inside, indices),
                      ir_gather(ir_reshape(operand(n, 1), &matrix), 0, 1, &rows));
}

value respell(value n)
{
    static value (*const patterns[])(value) = {match_hard_activation, match_scaled_cube,
                                               match_one_hot_matmul};
    for (size_t i = 0; n->type == ONR_TYPE_FLOAT32 && i < COUNT_OF(patterns); i++) {
        value found = patterns[i](n);
        if (found) {
            return ir_broadcast(found, &n->shape);
        }
    }
    return n;
}
