/* 3x3 convolution by Winograd's F(4x4, 3x3). The image is cut into patches (Winograd tiles) of 16
 * outputs, and each of the 36 points of the transformed domain is one GEMM over the channels. That
 * is a quarter of the direct method's multiplications.
 *
 * The filters are transformed as they are used. Stored transformed they would be four times as
 * large, and reading that much from memory takes longer than the transform. Likewise, threads that
 * share a block of patches each transform it, which is faster than reading it from another core.
 *
 * The transforms mix all of a patch's inputs into each of its outputs, and rely on cancellation to
 * separate them again. That fails for a NaN, an infinity or an outlier, so such a patch falls back
 * to direct convolution. The choice is made per patch and panel, so it does not depend on the
 * number of threads.
 *
 * A 3-D convolution is a 2-D one for each frame of its result, whose channels are those of all the
 * planes of the input under the window. */
#include <stdalign.h>
#include <string.h>

#include "base/arithmetic.h"
#include "kernels/conv/winograd_patches.h"
#include "kernels/gemm/driver.h"
#include "kernels/gemm/panels.h"

enum {
    /* Transforming the filters costs as much as two or three patches, and each block does it. */
    MIN_BLOCK_PATCHES = 32,
    MAX_BLOCK_PATCHES = 56
};

typedef struct winograd {
    const simd *isa;
    patch_grid grid;
    matrix_loops result;
    int64_t planes;
    int64_t plane_channels; /* Whole slices, if there are several planes. */
    int64_t channels;
    int64_t panel_columns;
    int64_t panels;
    int64_t blocks; /* Of patches. A task is one block by one panel. */

    /* The scratch memory, in floats: after the epilogue's, a pixel of zeros and the workspaces. */
    int64_t input_stride;
    int64_t sum_stride;
    int64_t zeros_at;
    int64_t workspaces_at;
    int64_t workspace_size;
    int64_t joined_at; /* In a workspace's points: a patch with its planes side by side. */
} winograd;

/* One thread's scratch memory. */
typedef struct workspace {
    int64_t block; /* The block whose transformed inputs it holds, or -1. */
    alignas(MEMORY_ALIGNMENT) float points[]; /* The sums, and then those inputs. */
} workspace;

static int64_t count_blocks(const winograd *w, int64_t threads)
{
    const int64_t fitting = cache_floats() / 2 / (PATCH_POINTS * w->channels);
    const int64_t limit = smaller(larger(fitting, MIN_BLOCK_PATCHES), MAX_BLOCK_PATCHES);
    return count_patch_blocks(w->grid.count, limit, w->panels, threads);
}

static size_t bind_winograd(const kernel_call *call)
{
    winograd *w = call->state;
    const int64_t threads = pool_size(call->workers);
    w->isa = epilogue_isa(call);
    w->grid = patch_grid_of(geometry_of(call), call->views[0].shape[0]);
    w->zeros_at = (int64_t)(epilogue_bind(call, &w->result) / sizeof(float));
    w->planes = w->grid.over.axes[0].taps;
    w->plane_channels = call->views[1].shape[call->views[1].rank - 1];
    w->channels = w->planes * w->plane_channels;
    w->panel_columns = FILTER_VECTORS * w->isa->lanes;
    w->panels = divide_up(w->result.columns, w->panel_columns);
    w->blocks = count_blocks(w, threads);

    const int64_t patches = divide_up(w->grid.count, w->blocks);
    const int64_t slices = divide_up(w->channels, SLICE_CHANNELS);
    w->input_stride = skewed(patches * SLICE_CHANNELS);
    w->sum_stride = skewed(patches * w->panel_columns);
    w->workspaces_at = w->zeros_at + round_up(w->channels, SKEW);
    w->joined_at = PATCH_POINTS * (w->sum_stride + slices * w->input_stride);
    w->workspace_size = (int64_t)(sizeof(workspace) / sizeof(float)) + w->joined_at +
                        (w->planes > 1 ? PATCH_POINTS * w->channels : 0);
    return (size_t)(w->workspaces_at + threads * w->workspace_size) * sizeof(float);
}

static workspace *workspace_of(const kernel_call *call, int worker)
{
    const winograd *w = call->state;
    return (workspace *)((float *)call->scratch + w->workspaces_at + worker * w->workspace_size);
}

/* Prefetches a slice of the pixels that a patch does not share with its left neighbour. It must be
 * inlined, because GCC drops a call to a function that only prefetches. */
static inline __attribute__((always_inline)) void prefetch_pixels(const float *const *pixels,
                                                                  int64_t channel)
{
    for (int row = 0; row < PATCH_INPUTS; row++, pixels += PATCH_INPUTS) {
        for (int column = PATCH_INPUTS - PATCH_OUTPUTS; column < PATCH_INPUTS; column++) {
            __builtin_prefetch(pixels[column] + channel);
        }
    }
}

/* Here and below, `part` is a block's patches by one panel's columns. */
static void transform_inputs(const kernel_call *call, const region *part, int64_t plane,
                             float *inputs)
{
    const winograd *w = call->state;
    const float *zeros = (const float *)call->scratch + w->zeros_at;
    const float *pixels[2][PATCH_POINTS];
    patch_inputs(&w->grid, part->row, plane, &call->views[1], zeros, pixels[0]);
    for (int64_t patch = 0; patch < part->rows; patch++) {
        const float **next = pixels[(patch + 1) % 2];
        patch_inputs(&w->grid, part->row + smaller(patch + 1, part->rows - 1), plane,
                     &call->views[1], zeros, next);
        float *points = inputs + patch * SLICE_CHANNELS;
        for (int64_t channel = 0; channel < w->plane_channels; channel += SLICE_CHANNELS) {
            prefetch_pixels(next, channel);
            w->isa->transform_inputs(points, w->input_stride, pixels[patch % 2], channel,
                                     smaller(SLICE_CHANNELS, w->plane_channels - channel));
            points += PATCH_POINTS * w->input_stride;
        }
    }
}

/* Lists a patch's pixels after copying each one's planes together. */
static void join_planes(const kernel_call *call, int64_t patch, float *joined, const float **pixels)
{
    const winograd *w = call->state;
    const float *zeros = (const float *)call->scratch + w->zeros_at;
    for (int64_t plane = 0; plane < w->planes; plane++) {
        patch_inputs(&w->grid, patch, plane, &call->views[1], zeros, pixels);
        for (int i = 0; i < PATCH_POINTS; i++) {
            memcpy(joined + i * w->channels + plane * w->plane_channels, pixels[i],
                   (size_t)w->plane_channels * sizeof(float));
            pixels[i] = joined + i * w->channels;
        }
    }
}

static void finish_patch(const kernel_call *call, int64_t patch, const points_job *gemms,
                         const patch_job *job, int worker)
{
    const winograd *w = call->state;
    if (!w->isa->transform_outputs(job)) {
        const float *pixels[PATCH_POINTS];
        if (w->planes > 1) {
            join_planes(call, patch, workspace_of(call, worker)->points + w->joined_at, pixels);
        } else {
            patch_inputs(&w->grid, patch, 0, &call->views[1], NULL, pixels);
        }
        w->isa->convolve_patch(job, pixels, gemms);
    }
}

/* The pixels of dilated patches are not neighbours, so their epilogue waits for the whole result.
 */
static bool is_dilated(const winograd *w)
{
    return w->grid.over.axes[1].dilation > 1 || w->grid.over.axes[2].dilation > 1;
}

static int64_t outputs_from(const geometry_axis *along, int64_t start)
{
    const int64_t left = along->output_size - start;
    return left > (PATCH_OUTPUTS - 1) * along->dilation ? PATCH_OUTPUTS
                                                        : divide_up(left, along->dilation);
}

static void transform_outputs(const kernel_call *call, const region *part, const points_job *gemms,
                              int worker)
{
    const winograd *w = call->state;
    const geometry_axis *down = &w->grid.over.axes[1];
    const geometry_axis *across = &w->grid.over.axes[2];
    const int64_t width = across->output_size;
    const int64_t stride = result_stride(call);
    patch_job job = {.point_stride = w->sum_stride,
                     .ceiling = HIGHEST_POINT,
                     .channels = part->columns,
                     .row_stride = down->dilation * width * stride,
                     .column_stride = across->dilation * stride};
    int64_t waiting = 0; /* Columns of this row of patches that still need the epilogue. */
    for (int64_t patch = 0; patch < part->rows; patch++) {
        const corner at = patch_corner(&w->grid, part->row + patch);
        const int64_t pixel = (at.image * down->output_size + at.y) * width + at.x;
        job.points = gemms->sums + patch * gemms->width;
        job.rows = outputs_from(down, at.y);
        job.columns = outputs_from(across, at.x);
        job.output = (float *)call->views[0].data + pixel * stride + part->column;
        job.finish = epilogue_finish(call, pixel, part->column);
        finish_patch(call, part->row + patch, gemms, &job, worker);
        waiting += job.columns;
        if (!is_dilated(w) && (at.x + job.columns == width || patch + 1 == part->rows)) {
            region line = {pixel + job.columns - waiting, part->column, waiting, part->columns};
            for (int64_t row = 0; row < job.rows; row++, line.row += width) {
                epilogue_run(call, &w->result, line, worker);
            }
            waiting = 0;
        }
    }
}

static void convolve_block(void *argument, int64_t index, int worker)
{
    const kernel_call *call = argument;
    const winograd *w = call->state;
    const int64_t block = index / w->panels;
    region part = {w->grid.count * block / w->blocks, index % w->panels * w->panel_columns, 0, 0};
    part.rows = w->grid.count * (block + 1) / w->blocks - part.row;
    part.columns = smaller(w->panel_columns, w->result.columns - part.column);

    workspace *own = workspace_of(call, worker);
    float *inputs = own->points + PATCH_POINTS * w->sum_stride;
    if (own->block != block) {
        const int64_t plane_size =
            w->plane_channels / SLICE_CHANNELS * PATCH_POINTS * w->input_stride;
        for (int64_t plane = 0; plane < w->planes; plane++) {
            transform_inputs(call, &part, plane, inputs + plane * plane_size);
        }
        own->block = block;
    }
    const view *taps = &call->views[2];
    const int64_t tap_size = (int64_t)onr_type_size(taps->type);
    const points_job job = {.inputs = inputs,
                            .input_stride = w->input_stride,
                            .patches = part.rows,
                            .channels = w->channels,
                            .taps = (const char *)taps->data +
                                    part.column * PATCH_TAPS * w->channels * tap_size,
                            .tap_type = taps->type,
                            .width = round_up(part.columns, w->isa->lanes),
                            .sums = own->points,
                            .sum_stride = w->sum_stride};
    w->isa->multiply_points(&job);
    transform_outputs(call, &part, &job, worker);
}

static onr_status run_winograd(const kernel_call *call)
{
    const winograd *w = call->state;
    memset((float *)call->scratch + w->zeros_at, 0, (size_t)w->channels * sizeof(float));
    for (int worker = 0; worker < pool_size(call->workers); worker++) {
        workspace_of(call, worker)->block = -1;
    }
    pool_run(call->workers, w->blocks * w->panels, convolve_block, (void *)call);
    if (is_dilated(w)) {
        epilogue_run_all(call, &w->result);
    }
    return ONR_OK;
}

static const kernel winograd_kernel = {"winograd", sizeof(winograd), bind_winograd,
                                       .run = run_winograd};

/* ---- Lowering ---- */

static panel_form filter_panels(int64_t lanes)
{
    return (panel_form){lanes, FILTER_VECTORS * lanes};
}

/* A 3-D weight as [plane, channel, row, column, output]. */
static view planes_outside(const view *weight)
{
    static const int axes[] = {2, 1, 3, 4, 0};
    view arranged = *weight;
    for (size_t i = 0; i < COUNT_OF(axes); i++) {
        arranged.shape[i] = weight->shape[axes[i]];
        arranged.strides[i] = weight->strides[axes[i]];
    }
    return arranged;
}

static size_t size_of_planes(const view *weight, int64_t lanes)
{
    const view arranged = planes_outside(weight);
    return panels_bytes(filter_panels(lanes), &arranged, arranged.rank - 1);
}

static void pack_planes(const view *weight, int64_t lanes, void *packed, pool *workers)
{
    const view arranged = planes_outside(weight);
    panels_pack(filter_panels(lanes), &arranged, arranged.rank - 1, packed, workers);
}

static const packer plane_packer = {size_of_planes, .pack = pack_planes};

void lower_winograd(const simd *isa, lowering *l, const group *fused)
{
    value x = fused->anchor;
    anchor_step step = {&winograd_kernel, .order = order_channels_last(x->shape.rank),
                        .leaves_gaps = true, .may_overwrite_residual = true};
    step.operands[0] = lower_channels_inside(l, operand(x, 0));
    step.operands[1] =
        window_of(x).rank == 3
            ? lower_packed(l, operand(x, 1), &plane_packer, isa->lanes)
            : lower_stored_panels(isa, l, x, filter_panels(isa->lanes), DEPTH_CHANNELS_OUTSIDE);
    lower_with_epilogue(isa, l, fused, &step);
}
