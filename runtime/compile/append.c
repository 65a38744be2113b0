#include "runtime/compile/append.h"

#include "runtime/compile/lowering.h"
#include "runtime/compile/placement.h"

/* The slice of this input that an update writes x to, or NULL. */
static value updated_slice(const lowering *l, value x, value input)
{
    const value_list *outputs = &l->plan->computation.outputs;
    for (size_t i = 0; i < outputs->count; i++) {
        value update = outputs->items[i];
        if (update->is.op == OP_UPDATE && operand(update, 0) == x &&
            operand(update, 1)->is.op == OP_SLICE && operand(operand(update, 1), 0) == input) {
            return operand(update, 1);
        }
    }
    return NULL;
}

bool lower_append(lowering *l, value concat)
{
    value first = operand(concat, 0);
    if (first->is.op != OP_SLICE || operand(first, 0)->is.op != OP_INPUT) {
        return false;
    }
    value target = updated_slice(l, concat, operand(first, 0));
    placement whole;
    if (!target || !placement_of_view(target, home_of(l, operand(first, 0)), &whole)) {
        return false;
    }
    placement part = whole;
    part.shape = first->shape;
    if (!placements_coincide(&part, home_of(l, first))) {
        return false;
    }
    const int axis = (int)concat->is.integers[0];
    for (int i = 1; i < concat->is.operand_count; i++) {
        part.offset =
            dim_add(part.offset, dim_multiply(part.shape.sizes[axis], part.strides[axis]));
        part.shape = operand(concat, i)->shape;
        lower_copy_to(l, concat, &part, home_of(l, operand(concat, i)));
    }
    *home_of(l, concat) = whole;
    return true;
}
