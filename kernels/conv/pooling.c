/* Max pooling, sum pooling and the gradient of max pooling, channels-last. */
#include <string.h>

#include "base/arithmetic.h"
#include "kernels/conv/geometry.h"

static size_t bind_pool(const kernel_call *call)
{
    const bool is_gradient = call->node->is.op == OP_MAX_POOL_GRADIENT;
    *(window_geometry *)call->state =
        geometry_between(call, &call->views[is_gradient ? 2 : 0], &call->views[1]);
    return 0;
}

/* Sets up the job for a row of outputs, and returns the offset in the input that they share. */
static int64_t start_row(const kernel_call *call, int64_t row, reduce_job *job)
{
    const geometry_axis *axes = ((const window_geometry *)call->state)->axes;
    const int64_t plane = row / axes[1].output_size;
    const tap_range deep = geometry_taps(&axes[0], plane % axes[0].output_size);
    const tap_range down = geometry_taps(&axes[1], row % axes[1].output_size);
    job->counts[0] = deep.count;
    job->counts[1] = down.count;
    for (int axis = 0; axis < WINDOW_AXES; axis++) {
        job->input.strides[axis] =
            axes[axis].taps > 1 ? axes[axis].dilation * axes[axis].input_stride : 0;
    }
    return plane / axes[0].output_size * call->views[1].strides[0] + deep.offset + down.offset;
}

static int64_t channels_of(const kernel_call *call)
{
    return call->views->shape[call->views->rank - 1];
}

static void pool_rows(void *argument, int64_t first, int64_t end, int worker)
{
    (void)worker;
    const kernel_call *call = argument;
    const geometry_axis *across = &((const window_geometry *)call->state)->axes[2];
    reduce_job job = {call->node->is.op == OP_MAX_POOL ? REDUCE_MAXIMUM : REDUCE_SUM,
                      .columns = channels_of(call)};
    job.output = (float *)call->views[0].data + first * across->output_size * job.columns;
    for (int64_t row = first; row < end; row++) {
        const float *start = (const float *)call->views[1].data + start_row(call, row, &job);
        for (int64_t x = 0; x < across->output_size; x++, job.output += job.columns) {
            const tap_range taps = geometry_taps(across, x);
            job.input.data = start + taps.offset;
            job.counts[2] = taps.count;
            isa_of(call)->reduce_rows(&job);
        }
    }
}

static onr_status run_pool(const kernel_call *call)
{
    const geometry_axis *axes = ((const window_geometry *)call->state)->axes;
    const int64_t rows = call->views[0].shape[0] * axes[0].output_size * axes[1].output_size;
    const int64_t elements = view_count(&call->views[0]) + view_count(&call->views[1]);
    run_ranges(call->workers, rows, 2 * elements / rows, pool_rows, (void *)call);
    return ONR_OK;
}

/* Windows overlap, so one thread takes a whole image. It zeroes the result just ahead of the
 * windows. */
static void backpropagate_images(void *argument, int64_t first, int64_t end, int worker)
{
    (void)worker;
    const kernel_call *call = argument;
    const geometry_axis *axes = ((const window_geometry *)call->state)->axes;
    const int64_t rows = axes[0].output_size * axes[1].output_size;
    const int64_t image_size = view_count(call->views) / call->views->shape[0];
    float *result = call->views[0].data;
    reduce_job job = {REDUCE_MAXIMUM, .columns = channels_of(call)};
    const float *gradient =
        (const float *)call->views[2].data + first * rows * axes[2].output_size * job.columns;
    int64_t cleared = first * image_size;
    for (int64_t row = first * rows; row < end * rows; row++) {
        const int64_t start = start_row(call, row, &job);
        const int64_t last_line = start + larger(job.counts[0] - 1, 0) * job.input.strides[0] +
                                  larger(job.counts[1] - 1, 0) * job.input.strides[1];
        const int64_t needed = larger(cleared, last_line + axes[2].input_size * job.columns);
        memset(result + cleared, 0, (size_t)(needed - cleared) * sizeof *result);
        cleared = needed;
        for (int64_t x = 0; x < axes[2].output_size; x++, gradient += job.columns) {
            const tap_range taps = geometry_taps(&axes[2], x);
            job.input.data = (const float *)call->views[1].data + start + taps.offset;
            job.output = result + start + taps.offset;
            job.counts[2] = taps.count;
            isa_of(call)->max_pool_backward(&job, gradient);
        }
    }
    memset(result + cleared, 0, (size_t)(end * image_size - cleared) * sizeof *result);
}

static onr_status run_pool_gradient(const kernel_call *call)
{
    const int64_t images = call->views->shape[0];
    run_ranges(call->workers, images, 4 * view_count(call->views) / images, backpropagate_images,
               (void *)call);
    return ONR_OK;
}

static const kernel pool_kernel = {"pool", sizeof(window_geometry), bind_pool, .run = run_pool};
static const kernel pool_gradient_kernel = {"pool_gradient", sizeof(window_geometry), bind_pool,
                                            .run = run_pool_gradient};

bool accepts_pool(value x)
{
    return window_of(x).rank <= WINDOW_AXES;
}

void lower_pool(const simd *isa, lowering *l, const group *fused)
{
    value x = fused->result;
    lower_channels_last_step(
        isa, l, x, x->is.op == OP_MAX_POOL_GRADIENT ? &pool_gradient_kernel : &pool_kernel);
}
