#include "runtime/compile/reversed.h"

#include "runtime/compile/lowering.h"

placement lower_result_reversed(lowering *l, value result, const axis_order *order, int axis)
{
    placement p = lower_result(l, result, order);
    p.offset = dim_multiply(dim_plus(p.shape.sizes[axis], -1), p.strides[axis]);
    p.strides[axis] = dim_times(p.strides[axis], -1);
    return *home_of(l, result) = p;
}
