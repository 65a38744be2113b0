/* Convolution with one filter for each channel, in one or two dimensions, a row at a time. */
#include "graph/window.h"
#include "kernels/epilogue.h"
#include "kernels/panels.h"
#include "kernels/slide.h"

typedef struct depthwise {
    slide over;
    sweep result;
} depthwise;

static size_t bind_depthwise(const kernel_call *call)
{
    depthwise *state = call->state;
    state->over = slide_of(call);
    return epilogue_bind(call, &state->result);
}

static void convolve_rows(void *argument, int64_t first, int64_t end, int worker)
{
    const kernel_call *call = argument;
    const simd *isa = epilogue_isa(call);
    const depthwise *state = call->state;
    const slide_axis *down = &state->over.axes[1];
    const slide_axis *across = &state->over.axes[2];
    const view *input = &call->views[1];
    depthwise_job job = {.input_step = down->taps > 1 ? down->dilation * down->input_stride : 0,
                         .taps = down->taps * across->taps,
                         .kernel_width = across->taps,
                         .stride = across->stride,
                         .dilation = across->dilation,
                         .pad = across->pad,
                         .input_width = across->input_size,
                         .output_width = across->output_size,
                         .channels = state->result.columns};
    for (int64_t row = first; row < end; row++) {
        const tap_range taps = slide_taps(down, row % down->output_size);
        const region pixels = {row * job.output_width, 0, job.output_width, job.channels};
        job.input = input->data;
        job.input += row / down->output_size * input->strides[0] + taps.offset;
        job.kernel_rows = taps.count;
        job.weights = (const float *)call->views[2].data + taps.first * across->taps * isa->lanes;
        job.output = (float *)call->views[0].data + pixels.row * job.channels;
        job.finish = epilogue_finish(call, pixels.row, 0);
        isa->depthwise(&job);
        epilogue_run(call, &state->result, pixels, worker);
    }
}

static onr_status run_depthwise(const kernel_call *call)
{
    const depthwise *state = call->state;
    const slide_axis *axes = state->over.axes;
    run_ranges(call->workers, call->views[0].shape[0] * axes[1].output_size,
               axes[2].output_size * state->result.columns * axes[1].taps * 2, convolve_rows,
               (void *)call);
    return ONR_OK;
}

static const kernel depthwise_kernel = {"depthwise", sizeof(depthwise), bind_depthwise,
                                        .run = run_depthwise};

bool suits_depthwise(value x)
{
    const window over = window_of(x);
    const shape *weight = weight_shape(x);
    return over.rank <= 2 && over.groups > 1 && dim_is_always(weight->sizes[0], over.groups) &&
           dim_is_always(weight->sizes[1], 1);
}

void lower_depthwise(const simd *isa, lowering *l, const group *fused)
{
    value x = fused->anchor;
    anchor_step step = {&depthwise_kernel, .order = order_channels_last(x->shape.rank)};
    step.operands[0] = lower_channels_last(l, operand(x, 0));
    step.operands[1] =
        lower_panels(l, x, (panel_form){isa->lanes, isa->lanes}, DEPTH_OF_ONE_CHANNEL);
    lower_with_epilogue(isa, l, fused, &step);
}
