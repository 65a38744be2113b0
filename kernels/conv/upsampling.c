/* A transposed convolution whose windows tile the result, as in a U-Net's upsampling. Each pixel
 * then comes from one tap, so the GEMM of each tap writes straight to its pixels, with no
 * col2im. */
#include "base/arithmetic.h"
#include "kernels/conv/geometry.h"
#include "kernels/gemm/driver.h"
#include "kernels/gemm/panels.h"

enum {
    /* The GEMMs are not blocked, so the weight must stay in the cache. */
    LARGEST_WEIGHT = 1 << 17,
    /* The input's rows are multiplied one by one, so shorter ones would be all overhead. */
    LEAST_WIDTH = 5,
    /* Of the input. The epilogue runs after this many, while their results are in the cache. */
    PIXELS_AT_ONCE = 8 * TILE_ROWS
};

typedef struct upsampling {
    window_geometry over; /* As a convolution's, from the result to the operand. */
    matrix_loops result;
} upsampling;

static size_t bind_upsampling(const kernel_call *call)
{
    upsampling *u = call->state;
    u->over = geometry_between(call, &call->views[1], &call->views[0]);
    return epilogue_bind(call, &u->result);
}

/* `job` has the rest of what is the same for each row. */
static void upsample_row(const kernel_call *call, microkernel_job job, int64_t row, int worker)
{
    const upsampling *u = call->state;
    const simd *isa = epilogue_isa(call);
    const geometry_axis *axes = u->over.axes;
    const int64_t frame = row / axes[1].input_size;
    const int64_t y = row % axes[1].input_size;
    const int64_t width = axes[2].output_size;
    const int64_t source_row = frame / axes[0].taps * axes[1].output_size + y / axes[1].taps;
    const int64_t first_tap =
        (frame % axes[0].taps * axes[1].taps + y % axes[1].taps) * axes[2].taps;
    /* The packed taps are in reverse order. */
    const int64_t last_tap = axes[0].taps * axes[1].taps * axes[2].taps - 1;
    const int64_t tap_size = panels_size(gemm_panels(isa), job.b_depth, job.columns);
    const int64_t step = even_part(width, PIXELS_AT_ONCE);
    for (int64_t x = 0; x < width; x += step) {
        const int64_t pixel = (row * width + x) * axes[2].taps;
        job.a = (const float *)call->views[1].data + (source_row * width + x) * job.b_depth;
        job.row_count = smaller(step, width - x);
        for (int64_t tap = 0; tap < axes[2].taps; tap++) {
            job.b = (const float *)call->views[2].data + (last_tap - first_tap - tap) * tap_size;
            job.output = (float *)call->views[0].data + (pixel + tap) * result_stride(call);
            job.finish = epilogue_finish(call, pixel + tap, 0);
            isa->microkernel(&job);
        }
        const region made = {pixel, 0, job.row_count * axes[2].taps, job.columns};
        epilogue_run(call, &u->result, made, worker);
    }
}

static void upsample_rows(void *argument, int64_t first, int64_t end, int worker)
{
    const kernel_call *call = argument;
    const upsampling *u = call->state;
    const int64_t depth = call->views[2].shape[0];
    int64_t offsets[PIXELS_AT_ONCE];
    for (int64_t i = 0; i < PIXELS_AT_ONCE; i++) {
        offsets[i] = i * depth;
    }
    microkernel_job job = job_for_rows(call->views[1].data, offsets, PIXELS_AT_ONCE, depth);
    job.b_depth = depth;
    job.columns = u->result.columns;
    job.output_stride = u->over.axes[2].taps * result_stride(call);
    job.is_last = true;
    job.prefetch = call->views[2].data;
    for (int64_t row = first; row < end; row++) {
        upsample_row(call, job, row, worker);
    }
}

static onr_status run_upsampling(const kernel_call *call)
{
    const upsampling *u = call->state;
    const int64_t row_size = u->over.axes[2].input_size * u->result.columns;
    run_ranges(call->workers, view_count(call->views) / row_size,
               row_size * (2 + call->views[2].shape[0] / 4), upsample_rows, (void *)call);
    return ONR_OK;
}

static const kernel upsampling_kernel = {"upsampling", sizeof(upsampling), bind_upsampling,
                                         .run = run_upsampling};

bool suits_upsampling(value x)
{
    const window over = window_of(x);
    bool suits = x->is.op == OP_CONVOLUTION_INPUT_GRADIENT && over.groups == 1 &&
                 operand(x, 0)->shape.sizes[1 + over.rank]->highest >= LEAST_WIDTH &&
                 element_count(operand(x, 1))->highest <= LARGEST_WEIGHT;
    for (int axis = 0; suits && axis < over.rank; axis++) {
        dim tiled = dim_times(operand(x, 0)->shape.sizes[2 + axis], over.kernel[axis]);
        suits = over.kernel[axis] == over.strides[axis] && over.dilations[axis] == 1 &&
                dim_is_always(over.pads_before[axis], 0) && x->shape.sizes[2 + axis] == tiled;
    }
    return suits;
}

void lower_upsampling(const simd *isa, lowering *l, const group *fused)
{
    value x = fused->anchor;
    anchor_step step = {&upsampling_kernel, .order = order_channels_last(x->shape.rank),
                        .leaves_gaps = true};
    step.operands[0] = lower_channels_last(l, operand(x, 0));
    step.operands[1] = lower_panels(l, x, gemm_panels(isa), DEPTH_OF_ONE_TAP);
    lower_with_epilogue(isa, l, fused, &step);
}
