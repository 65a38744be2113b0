/* Small integer tensors are computed as dims while the graph is built. So a chain of Shape, Gather,
 * Concat and Reshape leaves nothing to run, and no size to specialise on. */
#include "base/tensor/types.h"
#include "graph/build.h"
#include "graph/rules.h"

/* The count of elements if x could be held as dims, and otherwise -1. */
static int small_count(value x)
{
    int64_t sizes[MAX_RANK];
    const bool is_whole = type_is_integer(x->type) || x->type == ONR_TYPE_BOOL;
    if (!is_whole || x->type == ONR_TYPE_UINT64 || !shape_is_static(&x->shape, sizes)) {
        return -1;
    }
    int64_t count = 1;
    for (int axis = 0; axis < x->shape.rank; axis++) {
        count *= sizes[axis];
    }
    return count <= SMALL_CONSTANT_ELEMENTS ? (int)count : -1;
}

static bool is_known(value x)
{
    return (x->is.op == OP_CONSTANT || x->is.op == OP_SIZES) && small_count(x) >= 0;
}

static dim element_by_index(value x, int64_t index)
{
    if (x->is.op == OP_SIZES) {
        return x->is.sizes[x->shape.rank + index];
    }
    return dim_constant(x->graph->dims, tensor_integer(x->is.tensor, index));
}

int ir_known_sizes(value x, dim sizes[SMALL_CONSTANT_ELEMENTS])
{
    int count = is_known(x) ? small_count(x) : -1;
    for (int i = 0; i < count; i++) {
        sizes[i] = element_by_index(x, i);
    }
    return count;
}

static int64_t size_of(value x, int axis)
{
    return x->shape.sizes[axis]->number;
}

typedef struct position {
    int rank;
    int64_t along[MAX_RANK];
} position;

/* Broadcasts x to the position's rank. */
static dim element_at(value x, const position *at)
{
    int64_t index = 0;
    for (int axis = 0; axis < x->shape.rank; axis++) {
        int64_t along = at->along[at->rank - x->shape.rank + axis];
        index = index * size_of(x, axis) + (size_of(x, axis) == 1 ? 0 : along);
    }
    return element_by_index(x, index);
}

/* From here on, NULL means that the element is left for a kernel to compute. */

static dim truth(dim like, bool holds)
{
    return dim_constant(like->table, holds);
}

/* A kernel wraps on overflow, where dims would fail, so only numbers that fit 32 bits are combined
 * here. */
static bool fits_32_bits(dim a)
{
    return a->present > INT32_MIN && a->present < INT32_MAX;
}

static dim arithmetic(opcode op, dim x, dim y)
{
    if (!fits_32_bits(x) || !fits_32_bits(y)) {
        return NULL;
    }
    switch (op) {
    case OP_NEGATE:
        return dim_times(x, -1);
    case OP_ABS:
        return dim_maximum(x, dim_times(x, -1));
    case OP_ADD:
        return dim_add(x, y);
    case OP_SUBTRACT:
        return dim_subtract(x, y);
    case OP_MULTIPLY:
        return dim_multiply(x, y);
    case OP_DIVIDE:
        return dim_is(y, 0) ? NULL : dim_divide_toward_zero(x, y);
    case OP_REMAINDER:
        return dim_is(y, 0) ? NULL : dim_subtract(x, dim_multiply(dim_divide_toward_zero(x, y), y));
    default:
        return NULL;
    }
}

static dim pointwise_element(value n, const position *at)
{
    dim x = element_at(operand(n, 0), at);
    dim y = n->is.operand_count > 1 ? element_at(operand(n, 1), at) : x;
    switch (n->is.op) {
    case OP_MINIMUM:
    case OP_AND:
        return dim_minimum(x, y);
    case OP_MAXIMUM:
    case OP_OR:
        return dim_maximum(x, y);
    case OP_CLAMP:
        return dim_minimum(dim_maximum(x, y), element_at(operand(n, 2), at));
    case OP_EQUAL:
        return truth(x, dim_equal(x, y));
    case OP_LESS:
        return truth(x, dim_less(x, y));
    case OP_LESS_OR_EQUAL:
        return truth(x, !dim_less(y, x));
    case OP_NOT:
        return truth(x, dim_is(x, 0));
    case OP_WHERE:
        return dim_is(x, 0) ? element_at(operand(n, 2), at) : y;
    default:
        return arithmetic(n->is.op, x, y);
    }
}

static dim permuted_element(value n, const position *at)
{
    position from = *at;
    for (int axis = 0; axis < at->rank; axis++) {
        from.along[n->is.integers[axis]] = at->along[axis];
    }
    return element_at(operand(n, 0), &from);
}

static dim sliced_element(value n, position at)
{
    for (int axis = 0; axis < at.rank; axis++) {
        if (!dim_is_constant(n->is.sizes[axis])) {
            return NULL;
        }
        at.along[axis] = n->is.sizes[axis]->number + at.along[axis] * n->is.integers[axis];
    }
    return element_at(operand(n, 0), &at);
}

static dim joined_element(value n, position at)
{
    int axis = (int)n->is.integers[0];
    int part = 0;
    while (at.along[axis] >= size_of(operand(n, part), axis)) {
        at.along[axis] -= size_of(operand(n, part++), axis);
    }
    return element_at(operand(n, part), &at);
}

static dim gathered_element(value n, int64_t index)
{
    value x = operand(n, 0);
    if (x->shape.rank != 1) {
        return NULL;
    }
    dim wanted = element_by_index(operand(n, 1), index);
    int64_t size = size_of(x, 0);
    if (!dim_is_constant(wanted) || wanted->number < -size || wanted->number >= size) {
        return NULL;
    }
    return element_by_index(x, wanted->number < 0 ? wanted->number + size : wanted->number);
}

static dim reduced_element(value n, opcode combiner, int64_t neutral)
{
    value x = operand(n, 0);
    dim result = small_count(n) == 1 ? dim_constant(n->graph->dims, neutral) : NULL;
    for (int i = 0; result && i < small_count(x); i++) {
        result = arithmetic(combiner, result, element_by_index(x, i));
    }
    return result;
}

static dim compute_element(value n, int64_t index)
{
    position at = {.rank = n->shape.rank};
    int64_t rest = index;
    for (int axis = at.rank - 1; axis >= 0; axis--) {
        at.along[axis] = rest % size_of(n, axis);
        rest /= size_of(n, axis);
    }
    switch (n->is.op) {
    case OP_IOTA:
        return dim_constant(n->graph->dims, index);
    case OP_RESHAPE:
    case OP_CAST:
        return element_by_index(operand(n, 0), index);
    case OP_BROADCAST:
        return element_at(operand(n, 0), &at);
    case OP_PERMUTE:
        return permuted_element(n, &at);
    case OP_SLICE:
        return sliced_element(n, at);
    case OP_CONCAT:
        return joined_element(n, at);
    case OP_GATHER:
        return gathered_element(n, index);
    case OP_REDUCE_SUM:
        return reduced_element(n, OP_ADD, 0);
    case OP_REDUCE_PRODUCT:
        return reduced_element(n, OP_MULTIPLY, 1);
    default:
        return is_pointwise(n->is.op) ? pointwise_element(n, &at) : NULL;
    }
}

static dim fit_to_type(dim element, onr_type type)
{
    if (type == ONR_TYPE_BOOL) {
        return truth(element, !dim_is(element, 0));
    }
    if (type == ONR_TYPE_INT64) {
        return element;
    }
    int64_t span = (int64_t)1 << (8 * onr_type_size(type));
    int64_t lowest = type_is_unsigned(type) ? 0 : -span / 2;
    bool fits = !dim_less(element, dim_constant(element->table, lowest)) &&
                dim_less(element, dim_constant(element->table, lowest + span));
    return fits ? element : NULL;
}

value compute_known_sizes(value x)
{
    int count = x->is.operand_count > 0 || x->is.op == OP_IOTA ? small_count(x) : -1;
    for (int i = 0; count >= 0 && i < x->is.operand_count; i++) {
        count = is_known(operand(x, i)) ? count : -1;
    }
    if (count < 0) {
        return x;
    }
    dim elements[SMALL_CONSTANT_ELEMENTS];
    for (int i = 0; i < count; i++) {
        dim element = compute_element(x, i);
        elements[i] = element ? fit_to_type(element, x->type) : NULL;
        if (!elements[i]) {
            return x;
        }
    }
    return ir_known_tensor(x->graph, x->type, &x->shape, elements);
}
