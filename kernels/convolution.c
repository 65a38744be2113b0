/* Convolution as a product. A row of A is the window of one output pixel, read where it lies: each
 * tap is a run of channels, and taps that touch in memory make one longer run. Borders are real
 * zeros, so that all rows have the same runs. */
#include "graph/window.h"
#include "kernels/copy.h"
#include "kernels/gemm.h"
#include "kernels/panels.h"
#include "kernels/slide.h"

enum {
    /* Wider borders would cost more memory than the convolution has work. */
    WIDEST_PAD = 1024
};

static size_t bind_convolution(const kernel_call *call)
{
    gemm *g = call->state;
    const slide over = slide_of(call);
    const view *input = &call->views[1];
    const int64_t channels = input->shape[input->rank - 1] / over.groups;
    lattice_append(&g->rows, input->shape[0], input->strides[0]);
    for (int axis = 0; axis < WINDOW_AXES; axis++) {
        const slide_axis *along = &over.axes[axis];
        if (along->output_size > 1) {
            lattice_append(&g->rows, along->output_size, along->stride * along->input_stride);
        }
        if (along->taps > 1 && channels > 0) {
            lattice_append(&g->runs, along->taps, along->dilation * along->input_stride);
        }
    }
    g->run_length = channels;
    if (g->runs.rank > 0 && g->runs.strides[g->runs.rank - 1] == channels) {
        g->run_length *= g->runs.sizes[--g->runs.rank];
    }
    g->groups = over.groups;
    g->group_stride = channels;
    return gemm_bind(call);
}

static const kernel convolution_kernel = {"convolution", sizeof(gemm), bind_convolution, gemm_run};

static bool is_narrow_pad(dim pad)
{
    return !dim_is_constant(pad) || pad->number <= WIDEST_PAD;
}

bool accepts_convolution(value x)
{
    const window over = window_of(x);
    bool accepts = over.rank <= WINDOW_AXES && over.groups <= UINT32_MAX;
    for (int axis = 0; axis < over.rank; axis++) {
        accepts &= is_narrow_pad(over.pads_before[axis]) && is_narrow_pad(over.pads_after[axis]);
    }
    return accepts;
}

static placement lower_bordered_input(lowering *l, value x, const window *over)
{
    value input = operand(x, 0);
    shape bordered = input->shape;
    for (int axis = 0; axis < over->rank; axis++) {
        dim pads = dim_add(over->pads_before[axis], over->pads_after[axis]);
        bordered.sizes[2 + axis] = dim_add(bordered.sizes[2 + axis], pads);
    }
    if (shapes_identical(&bordered, &input->shape)) {
        return lower_channels_last(l, x);
    }
    const axis_order order = order_channels_last(bordered.rank);
    const placement source = lower_operand(l, input);
    const placement target = lower_temporary(l, x->type, &bordered, &order);
    lower_window_padding(l, x, &target, &source);
    return placement_arranged(&target, &order);
}

void lower_convolution(const simd *isa, lowering *l, const group *fused)
{
    value x = fused->anchor;
    const window over = window_of(x);
    if (suits_depthwise(x)) {
        lower_depthwise(isa, l, fused);
        return;
    }
    if (suits_winograd(x)) {
        lower_winograd(isa, l, fused);
        return;
    }
    anchor_step step = {&convolution_kernel, .order = order_channels_last(x->shape.rank)};
    step.operands[0] = lower_bordered_input(l, x, &over);
    step.operands[1] = lower_panels(l, x, product_panels(isa), DEPTH_TAPS_OUTSIDE);
    lower_with_epilogue(isa, l, fused, &step);
}
