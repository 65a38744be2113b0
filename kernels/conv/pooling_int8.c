/* Max pooling of uint8, channels-last. */
#include "kernels/conv/geometry.h"
#include "kernels/gemm/int8/int8.h"
#include "kernels/gemm/int8/loops.h"

static size_t bind_int8_pool(const kernel_call *call)
{
    *(window_geometry *)call->state = geometry_of(call);
    return 0;
}

static void pool_int8_rows(void *argument, int64_t first, int64_t end, int worker)
{
    (void)worker;
    const kernel_call *call = argument;
    const int8_loops *loops = int8_loops_for(isa_of(call));
    const geometry_axis *axes = ((const window_geometry *)call->state)->axes;
    int8_pool_job job = {.columns = call->views->shape[call->views->rank - 1]};
    job.output = (uint8_t *)call->views[0].data + first * axes[2].output_size * job.columns;
    for (int64_t row = first; row < end; row++) {
        int64_t offset = 0;
        int64_t rest = row;
        for (int axis = 1; axis >= 0; rest /= axes[axis--].output_size) {
            const tap_range taps = geometry_taps(&axes[axis], rest % axes[axis].output_size);
            job.counts[axis] = taps.count;
            job.strides[axis] = taps.count > 1 ? axes[axis].dilation * axes[axis].input_stride : 0;
            offset += taps.offset;
        }
        offset += rest * call->views[1].strides[0];
        for (int64_t x = 0; x < axes[2].output_size; x++, job.output += job.columns) {
            const tap_range taps = geometry_taps(&axes[2], x);
            job.counts[2] = taps.count;
            job.strides[2] = taps.count > 1 ? axes[2].dilation * axes[2].input_stride : 0;
            job.input = (const uint8_t *)call->views[1].data + offset + taps.offset;
            loops->pool(&job);
        }
    }
}

static onr_status run_int8_pool(const kernel_call *call)
{
    const int last = call->views->rank - 1;
    const int64_t row_size = call->views->shape[last - 1] * call->views->shape[last];
    run_ranges(call->workers, view_count(call->views) / row_size, 4 * row_size, pool_int8_rows,
               (void *)call);
    return ONR_OK;
}

static const kernel int8_pool_kernel = {"pool", sizeof(window_geometry), bind_int8_pool,
                                        .run = run_int8_pool};

void lower_int8_pool(const simd *isa, lowering *l, const group *fused)
{
    lower_channels_last_step(isa, l, fused->result, &int8_pool_kernel);
}
