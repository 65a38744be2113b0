/* 3x3 int8 convolution by Winograd's F(2x2, 3x3), for x86 processors without VNNI. Their
 * microkernel multiplies 16-bit integers anyway, and the transformed inputs and filters fit those.
 * So 16 GEMMs make 4 outputs, in place of 36, and the sums are still exact. */
#include <string.h>

#include "base/arithmetic.h"
#include "kernels/conv/winograd_patches.h"
#include "kernels/gemm/driver.h"
#include "kernels/gemm/int8/int8.h"
#include "kernels/gemm/int8/operands.h"
#include "kernels/gemm/int8/step.h"
#include "kernels/gemm/panels.h"
#include "kernels/workspace.h"

enum {
    LEAST_CHANNELS = 16,
    /* Four times a sum must fit 32 bits. */
    MOST_CHANNELS = INT32_MAX / (4 * PATCH_TAPS * UINT8_MAX * SIGN_FLIP),
    /* A smaller image is bound by reading the filters, which are larger once transformed. */
    LEAST_SIDE = 10,
    FEWEST_BLOCK_PATCHES = 4 * TILE_ROWS,
    MOST_BLOCK_PATCHES = 10 * TILE_ROWS
};

/* ---- The filters: each panel as [point][word][width], and then the columns' sums ---- */

typedef union filter_form {
    struct {
        int32_t lanes;
        int32_t columns;
    };
    int64_t variant;
} filter_form;

static panel_form panels_of(int64_t variant)
{
    const filter_form form = {.variant = variant};
    return (panel_form){form.lanes, form.columns};
}

static size_t size_of_filters(const view *weight, int64_t variant)
{
    const int64_t depth = INT8_PATCH_POINTS * words_for(weight->shape[1]);
    return (size_t)panels_size(panels_of(variant), depth + 1, weight->shape[0]) * sizeof(uint32_t);
}

/* Twice the usual transform, which has halves. */
static void filter_transform(int *points, int step, const int *taps)
{
    points[0] = 2 * taps[0];
    points[step] = taps[0] + taps[1] + taps[2];
    points[2 * step] = taps[0] - taps[1] + taps[2];
    points[3 * step] = 2 * taps[2];
}

static void transform_filter(const view *weight, int64_t output, int64_t channel, int *points)
{
    const int64_t *strides = weight->strides;
    const uint8_t *filter =
        (const uint8_t *)weight->data + output * strides[0] + channel * strides[1];
    int halfway[INT8_PATCH_INPUTS * FILTER_SIDE];
    for (int column = 0; column < FILTER_SIDE; column++) {
        int taps[FILTER_SIDE];
        for (int row = 0; row < FILTER_SIDE; row++) {
            const int stored = filter[row * strides[2] + column * strides[3]];
            taps[row] = (stored ^ weight_shift(weight->type) ^ SIGN_FLIP) - SIGN_FLIP;
        }
        filter_transform(halfway + column, FILTER_SIDE, taps);
    }
    for (int row = 0; row < INT8_PATCH_INPUTS; row++) {
        filter_transform(points + row * INT8_PATCH_INPUTS, 1, halfway + row * FILTER_SIDE);
    }
}

typedef struct filter_packing {
    const view *weight;
    panel_form form;
    int32_t *packed;
} filter_packing;

static void pack_panel(void *argument, int64_t index, int worker)
{
    (void)worker;
    const filter_packing *p = argument;
    const int64_t outputs = p->weight->shape[0];
    const int64_t words = words_for(p->weight->shape[1]);
    const int64_t first = index * p->form.columns;
    const int64_t width = panel_width(p->form, first, outputs);
    int16_t *panel = (int16_t *)(p->packed + first * INT8_PATCH_POINTS * words);
    int32_t *sums = p->packed + panels_size(p->form, INT8_PATCH_POINTS * words, outputs) + first;
    memset(panel, 0, (size_t)(INT8_PATCH_POINTS * words * width) * sizeof(int32_t));
    memset(sums, 0, (size_t)width * sizeof *sums);
    for (int64_t channel = 0; channel < p->weight->shape[1]; channel++) {
        for (int64_t column = 0; column < smaller(width, outputs - first); column++) {
            int points[INT8_PATCH_POINTS];
            transform_filter(p->weight, first + column, channel, points);
            int16_t *half = panel + (channel / 2 * width + column) * 2 + channel % 2;
            for (int point = 0; point < INT8_PATCH_POINTS; point++) {
                half[point * words * width * 2] = (int16_t)points[point];
            }
            sums[column] += points[INT8_PATCH_INPUTS + 1]; /* That point is the sum of the taps. */
        }
    }
}

static void pack_filters(const view *weight, int64_t variant, void *packed, pool *workers)
{
    filter_packing p = {weight, panels_of(variant), packed};
    pool_run(workers, divide_up(weight->shape[0], p.form.columns), pack_panel, &p);
}

static const packer filter_packer = {size_of_filters, .pack = pack_filters};

/* ---- The kernel. A task is a block of patches by a panel. ---- */

typedef struct int8_winograd {
    matrix_loops result;
    int64_t down; /* Patches, in an image. */
    int64_t across;
    int64_t patches;
    int64_t blocks;
    int64_t panels;
    int64_t words; /* Of a pixel of the input. */

    /* Each thread's scratch memory starts with the index of the block whose inputs it holds. The
     * strides are from point to point, in words, and the rest are in bytes. */
    int64_t input_stride;
    int64_t sum_stride;
    int64_t workers_at;
    int64_t worker_bytes;
    int64_t inputs_at;
    int64_t sums_at;
    int64_t totals_at;
} int8_winograd;

static size_t bind_winograd(const kernel_call *call)
{
    int8_winograd *w = call->state;
    const int64_t *sizes = call->views->shape;
    const int64_t width = epilogue_isa(call)->panel_columns;
    w->workers_at = (int64_t)memory_align(epilogue_bind(call, &w->result));
    w->down = divide_up(sizes[1], INT8_PATCH_OUTPUTS);
    w->across = divide_up(sizes[2], INT8_PATCH_OUTPUTS);
    w->patches = sizes[0] * w->down * w->across;
    w->panels = divide_up(sizes[3], width);
    w->words = words_for(call->views[1].shape[3]);
    const int64_t fitting = cache_floats() / 2 / (INT8_PATCH_POINTS * w->words);
    const int64_t limit = smaller(larger(fitting, FEWEST_BLOCK_PATCHES), MOST_BLOCK_PATCHES);
    w->blocks = count_patch_blocks(w->patches, limit, w->panels, pool_size(call->workers));

    const int64_t patches = divide_up(w->patches, w->blocks);
    w->input_stride = skewed(patches * w->words);
    w->sum_stride = skewed(patches * width);
    w->worker_bytes = MEMORY_ALIGNMENT;
    w->inputs_at =
        workspace_add(&w->worker_bytes, INT8_PATCH_POINTS * w->input_stride, sizeof(int32_t));
    w->sums_at =
        workspace_add(&w->worker_bytes, INT8_PATCH_POINTS * w->sum_stride, sizeof(int32_t));
    w->totals_at = workspace_add(&w->worker_bytes, 4 * patches * width, sizeof(int32_t));
    return (size_t)w->workers_at + workspace_total(call, w->worker_bytes);
}

static void *own_scratch(const kernel_call *call, int worker, int64_t offset)
{
    const int8_winograd *w = call->state;
    return (char *)call->scratch + w->workers_at + worker * w->worker_bytes + offset;
}

/* The part of a block, from one of its patches on, that lies in one row. */
typedef struct patch_line {
    int64_t image;
    int64_t y; /* Of its first output. */
    int64_t x;
    int64_t patches;
} patch_line;

/* Here and below, `part` is a block's patches by a panel's columns. */
static patch_line line_at(const int8_winograd *w, const region *part, int64_t patch)
{
    const int64_t row = (part->row + patch) / w->across;
    const int64_t column = (part->row + patch) % w->across;
    return (patch_line){row / w->down, row % w->down * INT8_PATCH_OUTPUTS,
                        column * INT8_PATCH_OUTPUTS,
                        smaller(w->across - column, part->rows - patch)};
}

static void transform_inputs(const kernel_call *call, const region *part, uint32_t *points)
{
    const int8_winograd *w = call->state;
    const int64_t *sizes = call->views[1].shape;
    for (int64_t patch = 0; patch < part->rows;) {
        const patch_line line = line_at(w, part, patch);
        int8_patches_job job = {points + patch * w->words,
                                w->input_stride,
                                line.patches,
                                w->words,
                                .pixel_stride = w->words,
                                .pixels = sizes[2] - line.x};
        for (int row = 0; row < INT8_PATCH_INPUTS; row++) {
            const int64_t y = line.image * sizes[1] + smaller(line.y + row, sizes[1] - 1);
            job.rows[row] = (uint32_t *)call->views[1].data + (y * sizes[2] + line.x) * w->words;
        }
        gemm_loops_of(call)->winograd->transform_inputs(&job);
        patch += line.patches;
    }
}

static void multiply_points(const kernel_call *call, const region *part, int worker)
{
    const int8_winograd *w = call->state;
    const int64_t width = round_up(part->columns, epilogue_isa(call)->lanes);
    int64_t rows[MOST_BLOCK_PATCHES];
    for (int64_t patch = 0; patch < part->rows; patch++) {
        rows[patch] = patch * w->words;
    }
    const float *filters = call->views[2].data;
    microkernel_job job =
        job_for_rows(own_scratch(call, worker, w->inputs_at), rows, part->rows, w->words);
    job.b = filters + part->column * INT8_PATCH_POINTS * w->words;
    job.b_depth = w->words;
    job.columns = width;
    job.output = own_scratch(call, worker, w->sums_at);
    job.output_stride = width;
    job.prefetch_count = w->words * width;
    for (int point = 0; point < INT8_PATCH_POINTS; point++) {
        job.prefetch = job.b + job.prefetch_count;
        gemm_loops_of(call)->microkernel(&job);
        job.a += w->input_stride;
        job.b = job.prefetch;
        job.output += w->sum_stride;
    }
}

/* A job with no depth applies the int8 epilogue to the sums that its output holds. */
static void finish_pixels(const kernel_call *call, region pixels, uint32_t *sums, int64_t stride,
                          int worker)
{
    static const int64_t no_rows[INT8_PATCH_OUTPUTS * MOST_BLOCK_PATCHES] = {0};
    const int8_winograd *w = call->state;
    const float *filters = call->views[2].data;
    const panel_form form = gemm_panels(epilogue_isa(call));
    int8_epilogue post_ops = int8_epilogue_at(call, pixels.row, pixels.column);
    post_ops.column_sums = (const int32_t *)filters + pixels.column +
                           panels_size(form, INT8_PATCH_POINTS * w->words, w->result.columns);
    microkernel_job job = job_for_rows(filters, no_rows, pixels.rows, 0);
    job.b = job.prefetch = filters;
    job.columns = pixels.columns;
    job.output = (float *)sums;
    job.output_stride = stride;
    job.accumulates = job.is_last = true;
    job.post_ops = &post_ops;
    gemm_loops_of(call)->microkernel(&job);
    epilogue_run(call, &w->result, pixels, worker);
}

static void finish_line(const kernel_call *call, const region *part, patch_line line,
                        uint32_t *points, int worker)
{
    const int8_winograd *w = call->state;
    const int64_t *sizes = call->views->shape;
    const int64_t rows = smaller(INT8_PATCH_OUTPUTS, sizes[1] - line.y);
    const int64_t pixel = (line.image * sizes[1] + line.y) * sizes[2] + line.x;
    /* A result of 32 bits holds its own sums. */
    const bool is_wide = ((const int8_step *)call->parameters)->post_ops.stage < STAGE_INT8;
    int8_patches_job job = {points,
                            w->sum_stride,
                            line.patches,
                            part->columns,
                            .pixel_stride = is_wide ? sizes[3] : part->columns,
                            .pixels =
                                smaller(line.patches * INT8_PATCH_OUTPUTS, sizes[2] - line.x)};
    uint32_t *sums = is_wide ? (uint32_t *)call->views->data + pixel * sizes[3] + part->column
                             : own_scratch(call, worker, w->totals_at);
    for (int64_t row = 0; row < rows; row++) {
        job.rows[row] = sums + row * (is_wide ? sizes[2] : job.pixels) * job.pixel_stride;
    }
    gemm_loops_of(call)->winograd->transform_sums(&job);
    for (int64_t row = 0; row < rows; row++) {
        const region pixels = {pixel + row * sizes[2], part->column, job.pixels, part->columns};
        finish_pixels(call, pixels, job.rows[row], job.pixel_stride, worker);
    }
}

static void convolve_block(void *argument, int64_t index, int worker)
{
    const kernel_call *call = argument;
    const int8_winograd *w = call->state;
    const simd *isa = epilogue_isa(call);
    const int64_t block = index / w->panels;
    region part = {w->patches * block / w->blocks, index % w->panels * isa->panel_columns, 0, 0};
    part.rows = w->patches * (block + 1) / w->blocks - part.row;
    part.columns = smaller(isa->panel_columns, w->result.columns - part.column);
    int64_t *held_block = own_scratch(call, worker, 0);
    if (*held_block != block) {
        *held_block = block;
        transform_inputs(call, &part, own_scratch(call, worker, w->inputs_at));
    }
    multiply_points(call, &part, worker);
    uint32_t *points = own_scratch(call, worker, w->sums_at);
    for (int64_t patch = 0; patch < part.rows;) {
        const patch_line line = line_at(w, &part, patch);
        finish_line(call, &part, line, points + patch * round_up(part.columns, isa->lanes), worker);
        patch += line.patches;
    }
}

static onr_status run_winograd(const kernel_call *call)
{
    const int8_winograd *w = call->state;
    for (int worker = 0; worker < pool_size(call->workers); worker++) {
        *(int64_t *)own_scratch(call, worker, 0) = -1;
    }
    pool_run(call->workers, w->blocks * w->panels, convolve_block, (void *)call);
    return ONR_OK;
}

static const kernel winograd_kernel = {"int8_winograd", sizeof(int8_winograd), bind_winograd,
                                       .run = run_winograd};

/* ---- Lowering ---- */

bool suits_int8_winograd(const simd *isa, lowering *l, value x)
{
    const window over = window_of(x);
    value weight = operand(x, INT8_B);
    bool suits = over.rank == 2 && over.groups == 1 && int8_gemm_loops_for(isa)->winograd &&
                 lower_is_weight(l, weight) && weight->shape.sizes[1]->present <= MOST_CHANNELS &&
                 is_vector_of(operand(x, INT8_B_ZEROS), weight_shift(weight->type));
    for (int axis = 0; suits && axis < over.rank; axis++) {
        suits = over.kernel[axis] == FILTER_SIDE && over.strides[axis] == 1 &&
                over.dilations[axis] == 1 && x->shape.sizes[2 + axis]->highest >= LEAST_SIDE &&
                weight->shape.sizes[axis]->present >= LEAST_CHANNELS;
    }
    return suits;
}

void lower_int8_winograd(const simd *isa, lowering *l, const group *fused)
{
    const int8_gemm_loops *words = int8_gemm_loops_for(isa);
    const filter_form form = {{(int32_t)isa->lanes, (int32_t)isa->panel_columns}};
    placement operands[2];
    operands[0] = lower_staged(isa, words, l, fused->anchor, false);
    operands[1] = lower_packed(l, operand(fused->anchor, INT8_B), &filter_packer, form.variant);
    lower_int8_step(isa, words, l, fused, &winograd_kernel, operands);
}
