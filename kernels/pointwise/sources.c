/* The steps that make integers from sizes alone. */
#include "kernels/pointwise/loops.h"
#include "kernels/pointwise/program.h"

void lower_iota(const simd *isa, lowering *l, const group *fused)
{
    lower_pointwise(
        isa, l, &(group){.result = fused->result, .member_count = 1, .members = {fused->result}});
}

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
