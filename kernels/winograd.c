/* 3x3 convolution by Winograd's F(4x4, 3x3): a patch of 16 outputs takes one product at each of 36
 * points, a quarter of the direct method's multiplications.
 *
 * The filters are transformed as they are used, from the same panels that the direct method has.
 * Stored transformed they would be four times as large, and fetching that much from memory takes
 * about as long as the transform does. */
#include <string.h>

#include "base/arithmetic.h"
#include "kernels/gemm.h"
#include "kernels/panels.h"
#include "kernels/patches.h"

enum {
    TAPS = 9,
    MAX_SLICE = 128,
    MAX_BLOCK_PATCHES = 128,
};

typedef struct winograd {
    const simd *isa;
    patch_grid grid;
    sweep result;
    int64_t channels;
    int64_t slice;         /* The channels that one product sums over. */
    int64_t round_patches; /* Their transformed inputs exist at once. */
    int64_t block_patches; /* One task multiplies these by one panel. */

    /* The scratch memory, in floats: after the epilogue's, a pixel of zeros, the inputs as
     * [slice][point][patch][channel], and each thread's filters and sums. */
    int64_t input_stride;
    int64_t filter_stride;
    int64_t sum_stride;
    int64_t zeros_at;
    int64_t inputs_at;
    int64_t workers_at;
    int64_t worker_size;
} winograd;

typedef struct round_of_patches {
    const kernel_call *call;
    const winograd *w;
    int64_t first;
    int64_t count;
    int64_t blocks;
    int64_t panels;
} round_of_patches;

static size_t bind_winograd(const kernel_call *call)
{
    winograd *w = call->state;
    const int64_t threads = pool_size(call->workers);
    w->isa = epilogue_isa(call);
    w->grid = patch_grid_of(slide_of(call), call->views[0].shape[0]);
    w->zeros_at = (int64_t)(epilogue_bind(call, &w->result) / sizeof(float));
    w->channels = call->views[1].shape[3];
    w->slice = round_up(even_part(w->channels, MAX_SLICE), SKEW);

    const int64_t panel = w->isa->panel_columns;
    const int64_t block = cache_floats() / 2 / (PATCH_POINTS * panel);
    w->block_patches = smaller(block, MAX_BLOCK_PATCHES);
    w->round_patches = even_part(w->grid.count, w->block_patches * threads);
    w->block_patches = smaller(w->block_patches, w->round_patches);

    w->input_stride = w->round_patches * w->slice + SKEW;
    w->filter_stride = w->slice * panel + SKEW;
    w->sum_stride = w->block_patches * panel + SKEW;
    w->inputs_at = w->zeros_at + round_up(w->channels, SKEW);
    w->workers_at =
        w->inputs_at + divide_up(w->channels, w->slice) * PATCH_POINTS * w->input_stride;
    w->worker_size = round_up(PATCH_INPUTS * w->filter_stride + PATCH_POINTS * w->sum_stride, SKEW);
    return (size_t)(w->workers_at + threads * w->worker_size) * sizeof(float);
}

static float *inputs_of(const round_of_patches *r, int64_t channel, int point, int64_t patch)
{
    const winograd *w = r->w;
    return (float *)r->call->scratch + w->inputs_at +
           (channel / w->slice * PATCH_POINTS + point) * w->input_stride + patch * w->slice;
}

static void transform_inputs(void *argument, int64_t first, int64_t end, int worker)
{
    (void)worker;
    const round_of_patches *r = argument;
    const winograd *w = r->w;
    const float *zeros = (const float *)r->call->scratch + w->zeros_at;
    for (int64_t patch = first; patch < end; patch++) {
        const float *pixels[PATCH_POINTS];
        patch_inputs(&w->grid, r->first + patch, &r->call->views[1], zeros, pixels);
        for (int64_t channel = 0; channel < w->channels; channel += w->slice) {
            w->isa->transform_inputs(inputs_of(r, channel, 0, patch), w->input_stride, pixels,
                                     channel, smaller(w->slice, w->channels - channel));
        }
    }
}

/* `part` is some of the round's patches by one panel's columns. */
static void multiply_points(const round_of_patches *r, const region *part, float *filters,
                            float *sums)
{
    const winograd *w = r->w;
    const int64_t width = round_up(part->columns, w->isa->lanes);

    const float *panel = (const float *)r->call->views[2].data + part->column * TAPS * w->channels;
    int64_t rows[MAX_BLOCK_PATCHES];
    for (int64_t patch = 0; patch < part->rows; patch++) {
        rows[patch] = patch * w->slice;
    }
    const int64_t start = 0;
    product_job job = {.rows = rows,
                       .row_count = part->rows,
                       .runs = &start,
                       .run_count = 1,
                       .a_step = 1,
                       .columns = width,
                       .output_stride = width};
    for (int64_t channel = 0; channel < w->channels; channel += w->slice) {
        job.run_length = smaller(w->slice, w->channels - channel);
        job.accumulates = channel > 0;
        /* Each product fetches a share of the next slice of the filters. */
        const float *taps = panel + channel * TAPS * width;
        const float *next = taps + job.run_length * TAPS * width;
        job.upcoming_count = w->slice * TAPS * width / PATCH_POINTS;
        for (int point = 0; point < PATCH_POINTS; point++) {
            if (point % PATCH_INPUTS == 0) {
                w->isa->transform_filters(filters, w->filter_stride, taps, job.run_length, width,
                                          point / PATCH_INPUTS);
            }
            job.a = inputs_of(r, channel, point, part->row);
            job.b = filters + point % PATCH_INPUTS * w->filter_stride;
            job.output = sums + point * w->sum_stride;
            job.upcoming = next + point * job.upcoming_count;
            w->isa->product(&job);
        }
    }
}

static void transform_outputs(const round_of_patches *r, const region *part, const float *sums,
                              int worker)
{
    const winograd *w = r->w;
    const int64_t height = w->grid.over.axes[1].output_size;
    const int64_t width = w->grid.over.axes[2].output_size;
    patch_job job = {.point_stride = w->sum_stride,
                     .channels = part->columns,
                     .row_stride = width * w->result.columns,
                     .column_stride = w->result.columns};
    int64_t waiting = 0; /* Columns of this row of patches that the epilogue has yet to see. */
    for (int64_t patch = 0; patch < part->rows; patch++) {
        const corner at = patch_corner(&w->grid, r->first + part->row + patch);
        const int64_t pixel = (at.image * height + at.y) * width + at.x;
        job.points = sums + patch * round_up(part->columns, w->isa->lanes);
        job.rows = smaller(PATCH_OUTPUTS, height - at.y);
        job.columns = smaller(PATCH_OUTPUTS, width - at.x);
        job.output = (float *)r->call->views[0].data + pixel * job.column_stride + part->column;
        job.finish = epilogue_finish(r->call, pixel, part->column);
        w->isa->transform_outputs(&job);
        waiting += job.columns;
        if (at.x + job.columns == width || patch + 1 == part->rows) {
            region line = {pixel + job.columns - waiting, part->column, waiting, part->columns};
            for (int64_t row = 0; row < job.rows; row++, line.row += width) {
                epilogue_run(r->call, &w->result, line, worker);
            }
            waiting = 0;
        }
    }
}

static void convolve_block(void *argument, int64_t index, int worker)
{
    const round_of_patches *r = argument;
    const winograd *w = r->w;
    const int64_t block = index / r->panels;
    region part = {r->count * block / r->blocks, index % r->panels * w->isa->panel_columns, 0, 0};
    part.rows = r->count * (block + 1) / r->blocks - part.row;
    part.columns = smaller(w->isa->panel_columns, w->result.columns - part.column);
    float *filters = (float *)r->call->scratch + w->workers_at + worker * w->worker_size;
    float *sums = filters + PATCH_INPUTS * w->filter_stride;
    multiply_points(r, &part, filters, sums);
    transform_outputs(r, &part, sums, worker);
}

static onr_status run_winograd(const kernel_call *call)
{
    const winograd *w = call->state;
    memset((float *)call->scratch + w->zeros_at, 0, (size_t)w->channels * sizeof(float));
    round_of_patches r = {call, w, .panels = divide_up(w->result.columns, w->isa->panel_columns)};
    const int64_t for_threads = divide_up(pool_size(call->workers), r.panels);
    for (; r.first < w->grid.count; r.first += r.count) {
        r.count = smaller(w->round_patches, w->grid.count - r.first);
        r.blocks = larger(divide_up(r.count, w->block_patches), smaller(for_threads, r.count));
        run_ranges(call->workers, r.count, 2 * PATCH_POINTS * w->channels, transform_inputs, &r);
        pool_run(call->workers, r.blocks * r.panels, convolve_block, &r);
    }
    return ONR_OK;
}

static const kernel winograd_kernel = {"winograd", sizeof(winograd), bind_winograd,
                                       .run = run_winograd};

void lower_winograd(const simd *isa, lowering *l, const group *fused)
{
    value x = fused->anchor;
    anchor_step step = {&winograd_kernel, .order = order_channels_last(x->shape.rank)};
    step.operands[0] = lower_channels_last(l, operand(x, 0));
    step.operands[1] = lower_panels(l, x, product_panels(isa), DEPTH_CHANNELS_OUTSIDE);
    lower_with_epilogue(isa, l, fused, &step);
}
