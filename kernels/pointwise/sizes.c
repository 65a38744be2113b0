/* The step that writes symbolic sizes as a tensor. */
#include "base/tensor/types.h"
#include "kernels/pointwise/lowerings.h"

static onr_status run_sizes(const kernel_call *call)
{
    const view *result = call->views;
    store_integers(result->type, result->data, 1, view_count(result), call->sizes + result->rank);
    return ONR_OK;
}

void lower_sizes(const simd *isa, lowering *l, const group *fused)
{
    static const kernel sizes_kernel = {"sizes", .run = run_sizes};
    const axis_order order = order_row_major();
    const placement result = lower_result(l, fused->result, &order);
    lower_step(isa, l, fused->result, &sizes_kernel, &result, 1);
}
