/* Max and sum pools, with the channels innermost. */
#include "graph/window.h"
#include "kernels/nest.h"
#include "kernels/slide.h"
#include "kernels/tuned.h"

static size_t bind_pool(const kernel_call *call)
{
    *(slide *)call->state = slide_of(call);
    return 0;
}

static void pool_rows(void *argument, int64_t first, int64_t end, int worker)
{
    (void)worker;
    const kernel_call *call = argument;
    const simd *isa = *(const simd *const *)call->parameters;
    const slide_axis *axes = ((const slide *)call->state)->axes;
    const view *input = &call->views[1];
    fold_job job = {.kind = call->node->is.op == OP_MAX_POOL ? FOLD_MAXIMUM : FOLD_SUM,
                    .columns = input->shape[input->rank - 1]};
    for (int axis = 0; axis < WINDOW_AXES; axis++) {
        job.strides[axis] = axes[axis].taps > 1 ? axes[axis].dilation * axes[axis].input_stride : 0;
    }
    job.output = (float *)call->views[0].data + first * axes[2].output_size * job.columns;
    for (int64_t row = first; row < end; row++) {
        const int64_t plane = row / axes[1].output_size;
        const tap_range deep = slide_taps(&axes[0], plane % axes[0].output_size);
        const tap_range down = slide_taps(&axes[1], row % axes[1].output_size);
        const float *start = input->data;
        start += plane / axes[0].output_size * input->strides[0] + deep.offset + down.offset;
        job.counts[0] = deep.count;
        job.counts[1] = down.count;
        for (int64_t x = 0; x < axes[2].output_size; x++, job.output += job.columns) {
            const tap_range across = slide_taps(&axes[2], x);
            job.input = start + across.offset;
            job.counts[2] = across.count;
            isa->fold_rows(&job);
        }
    }
}

static onr_status run_pool(const kernel_call *call)
{
    const slide_axis *axes = ((const slide *)call->state)->axes;
    const int64_t rows = call->views[0].shape[0] * axes[0].output_size * axes[1].output_size;
    const int64_t elements = view_count(&call->views[0]) + view_count(&call->views[1]);
    run_ranges(call->workers, rows, 2 * elements / rows, pool_rows, (void *)call);
    return ONR_OK;
}

static const kernel pool_kernel = {"pool", sizeof(slide), bind_pool, run_pool};

bool accepts_pool(value x)
{
    return window_of(x).rank <= WINDOW_AXES;
}

void lower_pool(const simd *isa, lowering *l, const group *fused)
{
    value x = fused->result;
    const axis_order order = order_channels_last(x->shape.rank);
    const placement input = lower_channels_last(l, x);
    const placement output = lower_result(l, x, &order);
    const placement placements[] = {placement_arranged(&output, &order), input};
    lower_emit(l, &pool_kernel, x, (const void *)&isa, sizeof isa, placements, 2);
}
