/* Convolution as an implicit GEMM, with no im2col buffer. A row of A is the window of one output
 * pixel, read in place from the channels-last input. Padding is stored as zeros around the input,
 * so that all rows have the same runs. */
#include "kernels/conv/geometry.h"
#include "kernels/gemm/driver.h"
#include "kernels/gemm/panels.h"

void describe_convolution(const kernel_call *call, gemm *g)
{
    const window_geometry over = geometry_of(call);
    const view *input = &call->views[1];
    const windows rows = windows_of(&over, input);
    g->rows = rows.starts;
    g->runs = rows.runs;
    g->run_length = rows.run_length;
    lattice_append(&g->groups, over.groups, input->shape[input->rank - 1] / over.groups);
}

static size_t bind_convolution(const kernel_call *call)
{
    describe_convolution(call, call->state);
    return gemm_bind(call);
}

static const kernel convolution_kernel = {"convolution", sizeof(gemm), bind_convolution,
                                          .run = gemm_run};

static bool is_narrow_pad(dim pad)
{
    return !dim_is_constant(pad) || pad->number <= MAX_PAD;
}

bool accepts_convolution(value x)
{
    const window over = window_of(x);
    bool accepts = over.rank <= WINDOW_AXES;
    for (int axis = 0; axis < over.rank; axis++) {
        accepts &= is_narrow_pad(over.pads_before[axis]) && is_narrow_pad(over.pads_after[axis]);
    }
    return accepts;
}

void lower_convolution(const simd *isa, lowering *l, const group *fused)
{
    value x = fused->anchor;
    if (suits_planar_convolution(isa, l, fused)) {
        lower_planar_convolution(isa, l, fused);
        return;
    }
    if (suits_depthwise(x)) {
        lower_depthwise(isa, l, fused);
        return;
    }
    if (suits_narrow_groups(isa, l, x)) {
        lower_narrow_groups(isa, l, fused);
        return;
    }
    if (suits_winograd(x) || suits_winograd_in_3d(l, x)) {
        lower_winograd(isa, l, fused);
        return;
    }
    if (suits_clipped_convolution(x)) {
        lower_clipped_convolution(isa, l, fused);
        return;
    }
    anchor_step step = {&convolution_kernel, .order = order_channels_last(x->shape.rank),
                        .leaves_gaps = true, .may_overwrite_residual = true};
    step.operands[0] = lower_windows(l, x);
    step.operands[1] = lower_stored_panels(isa, l, x, gemm_panels(isa), DEPTH_TAPS_OUTSIDE);
    lower_with_epilogue(isa, l, fused, &step);
}
