#include "cuda/ops/library.h"

#include "graph/build.h"

static bool is_bias(const placement *p, const shape *whole, int feature_axis)
{
    const int own = feature_axis - (whole->rank - p->shape.rank);
    bool fits = own >= 0 && p->shape.sizes[own] == whole->sizes[feature_axis] &&
                (dim_is_always(p->strides[own], 1) || dim_is_always(p->shape.sizes[own], 1));
    for (int axis = 0; fits && axis < p->shape.rank; axis++) {
        fits = axis == own || dim_is_always(p->shape.sizes[axis], 1) ||
               dim_is_always(p->strides[axis], 0);
    }
    return fits;
}

static bool is_residual(const placement *p, const placement *result)
{
    bool fits = p->type == result->type && shapes_identical(&p->shape, &result->shape);
    for (int axis = 0; fits && axis < p->shape.rank; axis++) {
        fits = p->strides[axis] == result->strides[axis] || dim_is_always(p->shape.sizes[axis], 1);
    }
    return fits;
}

/* A widening of an input may be a member. */
static int input_view(const program_builder *b, value x)
{
    for (int i = b->first_input; i < b->input_end; i++) {
        if (b->values[i] == x || (is_widening_cast(x) && b->values[i] == operand(x, 0))) {
            return i;
        }
    }
    return 0;
}

static bool take_addend(const program_builder *b, int index, int feature_axis,
                        epilogue_match *found)
{
    const placement *p = &b->placements[index];
    if (!found->bias && is_bias(p, &b->fused->result->shape, feature_axis)) {
        found->bias = index;
    } else if (!found->residual && is_residual(p, b->placements)) {
        found->residual = index;
    }
    return found->bias == index || found->residual == index;
}

bool match_library_epilogue(const program_builder *b, int feature_axis, epilogue_match *found)
{
    value anchor = b->fused->anchor;
    value x = b->fused->result;
    *found = (epilogue_match){0};
    if (x->type != anchor->type || b->made.result_count > 1) {
        return false;
    }
    x = x->is.op == OP_CAST && operand(x, 0)->type == ONR_TYPE_FLOAT32 ? operand(x, 0) : x;
    if (!input_view(b, x) && (x->is.op == OP_RELU || x->is.op == OP_GELU_TANH)) {
        found->epilogue.has_relu = x->is.op == OP_RELU;
        found->epilogue.has_gelu = x->is.op == OP_GELU_TANH;
        x = operand(x, 0);
    }
    while (x->is.op == OP_ADD && !input_view(b, x)) {
        const int side = input_view(b, operand(x, 1)) != 0;
        const int index = input_view(b, operand(x, side));
        if (!index || index == found->bias || index == found->residual ||
            !take_addend(b, index, feature_axis, found)) {
            return false;
        }
        x = operand(x, 1 - side);
    }
    found->epilogue.has_bias = found->bias != 0;
    found->epilogue.has_residual = found->residual != 0;
    return (is_widening_cast(x) ? operand(x, 0) : x) == anchor;
}
