/* The scale and zero point of DynamicQuantizeLinear, from one pass over its operand. */
#include "kernels/pointwise/dynamic_grid.h"

#include <math.h>
#include <string.h>

#include "base/ranges.h"
#include "kernels/pointwise/loops.h"
#include "kernels/pointwise/lowerings.h"

static float scale_for(float_range span)
{
    return span.low == span.high ? 1 : (span.high - span.low) / UINT8_MAX;
}

/* NaN becomes 0. */
static uint8_t zero_point_for(float_range span)
{
    const float steps = rintf(-span.low / scale_for(span));
    return steps > 0 ? (uint8_t)(steps < UINT8_MAX ? steps : UINT8_MAX) : 0;
}

void round_to_dynamic_grid(const simd *isa, float *rounded, uint8_t *codes, const float *x,
                           int64_t count)
{
    const float_range span = isa->widen_range((float_range){0, 0}, x, count);
    const float scale = scale_for(span);
    const uint8_t zero_point = zero_point_for(span);
    pointwise_job job = {
        .rows = 1,
        .columns = count,
        .output = codes,
        .operands = {{.data = x}, {&scale, .is_splat = true}, {&zero_point, .is_splat = true}}};
    isa->elements->loop_for(OP_QUANTIZE, ONR_TYPE_UINT8)(&job);
    job.operands[0].data = codes;
    job.output = rounded;
    isa->elements->loop_for(OP_DEQUANTIZE, ONR_TYPE_UINT8)(&job);
}

/* ---- The step. Its scratch memory has the range that each worker has seen. ---- */

static size_t bind_dynamic_grid(const kernel_call *call)
{
    return (size_t)pool_size(call->workers) * sizeof(float_range);
}

static void widen_own_range(void *argument, int64_t first, int64_t end, int worker)
{
    const kernel_call *call = argument;
    float_range *own = (float_range *)call->scratch + worker;
    *own = isa_of(call)->widen_range(*own, (const float *)call->views[1].data + first, end - first);
}

static onr_status run_dynamic_grid(const kernel_call *call)
{
    memset(call->scratch, 0, bind_dynamic_grid(call));
    run_ranges(call->workers, view_count(&call->views[1]), 1, widen_own_range, (void *)call);
    const float_range span = isa_of(call)->widen_range((float_range){0, 0}, call->scratch,
                                                       2 * (int64_t)pool_size(call->workers));
    float *pair = call->views->data;
    pair[0] = scale_for(span);
    pair[1] = zero_point_for(span);
    return ONR_OK;
}

static const kernel dynamic_grid_kernel = {"dynamic_grid", 0, bind_dynamic_grid,
                                           .run = run_dynamic_grid};

void lower_dynamic_grid(const simd *isa, lowering *l, const group *fused)
{
    value x = fused->result;
    const placement home = lower_operand_unaligned(l, operand(x, 0));
    const axis_order order = placement_order(&home);
    const axis_order row_major = order_row_major();
    const placement input = lower_operand_in(l, operand(x, 0), &order);
    const placement placements[] = {lower_result(l, x, &row_major), input};
    lower_step(isa, l, x, &dynamic_grid_kernel, placements, COUNT_OF(placements));
}
