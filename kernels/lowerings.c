#include "kernels/lowerings.h"

void lower_step(const simd *isa, lowering *l, value x, const kernel *k, const placement *placements,
                int count)
{
    lower_emit(l, k, x, (const void *)&isa, sizeof(const simd *), placements, count);
}

placement placement_arranged(const placement *p, const axis_order *order)
{
    placement arranged = *p;
    for (int axis = 0; axis < p->shape.rank; axis++) {
        arranged.shape.sizes[axis] = p->shape.sizes[order->axes[axis]];
        arranged.strides[axis] = p->strides[order->axes[axis]];
    }
    return arranged;
}

placement lower_operand_rows(lowering *l, value x)
{
    placement now = lower_operand(l, x);
    int last = x->shape.rank - 1;
    if (dim_is_always(now.strides[last], 1) || dim_is_always(x->shape.sizes[last], 1)) {
        return now;
    }
    axis_order order = order_row_major();
    return lower_operand_in(l, x, &order);
}

axis_order order_ending_with(const axis_order *order, int rank, axis_set axes)
{
    axis_order moved = *order;
    int count = 0;
    for (int is_inner = 0; is_inner <= 1; is_inner++) {
        for (int i = 0; i < rank; i++) {
            if (((axes & axis_bit(order->axes[i])) != 0) == is_inner) {
                moved.axes[count++] = order->axes[i];
            }
        }
    }
    return moved;
}

axis_order order_by_rows(const placement *like)
{
    const axis_order order = placement_order(like);
    return order_ending_with(&order, like->shape.rank, axis_bit(like->shape.rank - 1));
}

value stored_operand(const group *fused)
{
    return operand(fused->source ? fused->source->result : fused->anchor, 0);
}
