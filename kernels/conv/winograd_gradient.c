/* The weight gradient of a 3x3 convolution, by the transpose of Winograd's method. Patches are
 * taken in rounds. A round transforms its inputs and output gradients to the 36 points, runs one
 * GEMM per point that sums over the patches, transforms the sums back to filter taps, and adds
 * those to the result. Taps that a NaN, an infinity or an outlier would corrupt in the transforms
 * are summed directly instead. */
#include <math.h>
#include <string.h>

#include "base/arithmetic.h"
#include "kernels/conv/winograd_patches.h"
#include "kernels/gemm/driver.h"
#include "kernels/gemm/panels.h"
#include "kernels/nn/loops.h"

enum {
    /* It fixes the order of the sums, so it depends on neither the cache nor the threads. */
    ROUND_PATCHES = 128,
    BLOCK_OUTPUTS = 8 * TILE_ROWS,
    BLOCK_CHANNELS = 32,
    /* A sum this many times larger than most of its block's holds an outlier. */
    OUTLIER_RATIO = 512,
    ORDINARY_RANK = 6,
    LINE_PIXELS = 64
};

typedef struct winograd_gradient {
    patch_grid grid;
    int64_t outputs;
    int64_t channels;
    int64_t round_patches;
    int64_t point_rows; /* A panel's rows per point. Odd, to spread them over cache sets. */
    int64_t block_outputs;
    int64_t block_channels;

    /* The scratch memory, in floats: a pixel of zeros, the inputs and the gradients in panels whose
     * rows are [point][patch], and each thread's sums. */
    int64_t inputs_at;
    int64_t gradients_at;
    int64_t sums_at;
    int64_t sum_stride;
} winograd_gradient;

typedef struct gradient_round {
    const kernel_call *call;
    const winograd_gradient *w;
    int64_t first;
    int64_t count;
} gradient_round;

static size_t bind_winograd_gradient(const kernel_call *call)
{
    winograd_gradient *w = call->state;
    const view *views = call->views;
    const panel_form form = gemm_panels(isa_of(call));
    w->grid = patch_grid_of(geometry_between(call, &views[2], &views[1]), views[1].shape[0]);
    w->outputs = views[0].shape[0];
    w->channels = views[0].shape[3];
    w->round_patches = even_part(w->grid.count, ROUND_PATCHES);
    w->point_rows = w->round_patches | 1;
    w->block_outputs = even_part(w->outputs, BLOCK_OUTPUTS);
    w->block_channels = round_up(BLOCK_CHANNELS, form.columns);

    const int64_t depth = PATCH_POINTS * w->point_rows;
    w->inputs_at = round_up(larger(w->outputs, w->channels), SKEW);
    w->gradients_at = w->inputs_at + panels_size(form, depth, w->channels);
    w->sums_at = w->gradients_at + depth * round_up(w->outputs, STRIP_ROWS);
    w->sum_stride = w->block_outputs * w->block_channels + SKEW;
    return (size_t)(w->sums_at + pool_size(call->workers) * PATCH_POINTS * w->sum_stride) *
           sizeof(float);
}

static void transform_patches(void *argument, int64_t first, int64_t end, int worker)
{
    (void)worker;
    const gradient_round *r = argument;
    const winograd_gradient *w = r->w;
    const simd *isa = isa_of(r->call);
    const panel_form form = gemm_panels(isa);
    const int64_t depth = PATCH_POINTS * w->point_rows;
    float *scratch = r->call->scratch;
    const float *pixels[PATCH_POINTS];
    for (int64_t patch = first; patch < end; patch++) {
        patch_inputs(&w->grid, r->first + patch, 0, &r->call->views[1], scratch, pixels);
        for (int64_t channel = 0; channel < w->channels; channel += form.columns) {
            const int64_t width = panel_width(form, channel, w->channels);
            isa->transform_inputs(scratch + w->inputs_at + channel * depth + patch * width,
                                  w->point_rows * width, pixels, channel,
                                  smaller(width, w->channels - channel));
        }
        patch_outputs(&w->grid, r->first + patch, &r->call->views[2], scratch, pixels);
        for (int64_t output = 0; output < w->outputs; output += STRIP_ROWS) {
            isa->transform_gradients(scratch + w->gradients_at + output * depth +
                                         patch * STRIP_ROWS,
                                     w->point_rows * STRIP_ROWS, pixels, output,
                                     smaller(STRIP_ROWS, w->outputs - output));
        }
    }
}

/* `part` is outputs by channels. */
static void sum_over_patches(const gradient_round *r, const region *part, float *sums)
{
    const winograd_gradient *w = r->w;
    const simd *isa = isa_of(r->call);
    const float *scratch = r->call->scratch;
    const int64_t depth = PATCH_POINTS * w->point_rows;
    const int64_t width = panel_width(gemm_panels(isa), part->column, w->channels);
    int64_t rows[BLOCK_OUTPUTS];
    strip_offsets(part->row, part->rows, depth, rows);
    int64_t start = 0;
    microkernel_job job = {scratch + w->gradients_at,
                           rows,
                           part->rows,
                           &start,
                           1,
                           r->count,
                           STRIP_ROWS,
                           .b = scratch + w->inputs_at + part->column * depth,
                           .b_depth = depth,
                           .columns = round_up(part->columns, isa->lanes),
                           .output_stride = w->block_channels,
                           .prefetch_count = r->count * width};
    for (int point = 0; point < PATCH_POINTS; point++) {
        job.b_row = point * w->point_rows;
        start = job.b_row * STRIP_ROWS;
        job.output = sums + point * w->sum_stride;
        job.prefetch = job.b + (job.b_row + w->point_rows) * width;
        isa->microkernel(&job);
    }
}

/* The largest point that counts as no outlier. An outlier in the gradients makes some channel of
 * every tap large, which defeats the range test in the other channels. So it is detected against
 * the block's other sums: a diagonal holds few sums of any one output or channel, so a magnitude
 * that several on it exceed is ordinary. */
static float ceiling_for(const winograd_gradient *w, const region *part, const float *sums)
{
    const float *inner_point = sums + (PATCH_INPUTS + 1) * w->sum_stride;
    float largest[ORDINARY_RANK] = {0};
    for (int64_t row = 0, column = 0; row < part->rows; row++) {
        float size = fabsf(inner_point[row * w->block_channels + column]);
        for (int i = 0; size > largest[ORDINARY_RANK - 1] && i < ORDINARY_RANK; i++) {
            const float displaced = largest[i];
            if (size > displaced) {
                largest[i] = size;
                size = displaced;
            }
        }
        column = column + 1 < part->columns ? column + 1 : 0;
    }
    float ordinary = INFINITY;
    for (int i = 0; i < ORDINARY_RANK && largest[i] > 0; i++) {
        ordinary = largest[i];
    }
    return fminf(OUTLIER_RATIO * ordinary, HIGHEST_POINT);
}

/* One output's taps for some channels, summed directly from a round's pixels. */
typedef struct direct_sum {
    region filter;
    /* Real networks get here with sparse gradients. If all is finite, their zeros are skipped. */
    bool is_finite;
    float taps[PATCH_TAPS][MAX_PATCH_CHANNELS];
} direct_sum;

static bool has_finite_points(const simd *isa, const patch_job *job)
{
    float totals[MAX_PATCH_CHANNELS];
    isa->reduce_rows(&(reduce_job){REDUCE_SUM,
                                   {1, 1, PATCH_POINTS},
                                   job->channels,
                                   {job->points, {0, 0, job->point_stride}},
                                   .output = totals});
    return isfinite(isa->reduce_row(REDUCE_SUM, totals, job->channels));
}

/* Adds the contributions of `count` pixels along a row, from `at` on. */
static void add_line(const gradient_round *r, corner at, int64_t count, direct_sum *sum)
{
    const region *filter = &sum->filter;
    const view *input = &r->call->views[1];
    const view *gradient = &r->call->views[2];
    const float *line = (const float *)gradient->data + at.image * gradient->strides[0] +
                        at.y * gradient->strides[1] + filter->row;
    float factors[LINE_PIXELS];
    bool matters = !sum->is_finite;
    for (int64_t i = 0; i < count; i++) {
        factors[i] = line[(at.x + i) * gradient->strides[2]];
        matters |= factors[i] != 0;
    }
    for (int tap = 0; matters && tap < PATCH_TAPS; tap++) {
        const int64_t y = at.y + tap / FILTER_SIDE - r->w->grid.over.axes[1].pad;
        const int64_t x = at.x + tap % FILTER_SIDE - r->w->grid.over.axes[2].pad;
        const int64_t first = larger(x, 0);
        const int64_t end = smaller(x + count, input->shape[2]);
        if (y >= 0 && y < input->shape[1] && first < end) {
            const float *pixel = (const float *)input->data + at.image * input->strides[0] +
                                 y * input->strides[1] + first * input->strides[2];
            const kv_rows pixels = {pixel + filter->column, input->strides[2], end - first,
                                    filter->columns};
            isa_of(r->call)->nn->add_values(
                &(values_job){pixels, {factors + (first - x), 0}, 1, sum->taps[tap], 0});
        }
    }
}

/* The fallback for a job that transform_taps() declined. */
static void sum_directly(const gradient_round *r, const region *filter, const patch_job *job)
{
    const patch_grid *grid = &r->w->grid;
    const int64_t *sizes = r->call->views[2].shape;
    const simd *isa = isa_of(r->call);
    direct_sum sum = {*filter, .is_finite = has_finite_points(isa, job)};
    for (int64_t done = 0, patches = 0; done < r->count; done += patches) {
        corner at = patch_corner(grid, r->first + done);
        patches = smaller(smaller(r->count - done, LINE_PIXELS / PATCH_OUTPUTS),
                          grid->across - at.x / PATCH_OUTPUTS);
        for (const int64_t end = smaller(at.y + PATCH_OUTPUTS, sizes[1]); at.y < end; at.y++) {
            add_line(r, at, smaller(patches * PATCH_OUTPUTS, sizes[2] - at.x), &sum);
        }
    }
    for (int tap = 0; tap < PATCH_TAPS; tap++) {
        float *output = job->output + tap / FILTER_SIDE * job->row_stride +
                        tap % FILTER_SIDE * job->column_stride;
        isa->reduce_rows(&(reduce_job){REDUCE_SUM,
                                       {1, 1, 1},
                                       filter->columns,
                                       .input.data = sum.taps[tap],
                                       .accumulates = r->first > 0,
                                       .output = output});
    }
}

static void add_block(void *argument, int64_t index, int worker)
{
    const gradient_round *r = argument;
    const winograd_gradient *w = r->w;
    const int64_t across = divide_up(w->channels, w->block_channels);
    region part = {.row = index / across * w->block_outputs,
                   .column = index % across * w->block_channels};
    part.rows = smaller(w->block_outputs, w->outputs - part.row);
    part.columns = smaller(w->block_channels, w->channels - part.column);
    float *sums = (float *)r->call->scratch + w->sums_at + worker * PATCH_POINTS * w->sum_stride;
    sum_over_patches(r, &part, sums);
    const view *result = r->call->views;
    patch_job job = {.point_stride = w->sum_stride,
                     .ceiling = ceiling_for(w, &part, sums),
                     .channels = part.columns,
                     .rows = result->shape[1],
                     .columns = result->shape[2],
                     .row_stride = result->strides[1],
                     .column_stride = result->strides[2]};
    for (int64_t row = 0; row < part.rows; row++) {
        job.points = sums + row * w->block_channels;
        job.output = (float *)result->data + (part.row + row) * result->strides[0] + part.column;
        job.finish.residual = r->first > 0 ? job.output : NULL;
        if (!isa_of(r->call)->transform_taps(&job)) {
            sum_directly(r, &(region){part.row + row, part.column, 1, part.columns}, &job);
        }
    }
}

static onr_status run_winograd_gradient(const kernel_call *call)
{
    const winograd_gradient *w = call->state;
    const int64_t blocks =
        divide_up(w->outputs, w->block_outputs) * divide_up(w->channels, w->block_channels);
    memset(call->scratch, 0, (size_t)w->inputs_at * sizeof(float));
    /* With no patches there is still one round, which writes the empty sums. */
    for (int64_t first = 0; first == 0 || first < w->grid.count; first += w->round_patches) {
        gradient_round r = {call, w, first, smaller(w->round_patches, w->grid.count - first)};
        run_ranges(call->workers, r.count, 2 * PATCH_POINTS * (w->channels + w->outputs),
                   transform_patches, &r);
        pool_run(call->workers, blocks, add_block, &r);
    }
    return ONR_OK;
}

static const kernel winograd_gradient_kernel = {"winograd_gradient", sizeof(winograd_gradient),
                                                bind_winograd_gradient,
                                                .run = run_winograd_gradient};

void lower_winograd_gradient(const simd *isa, lowering *l, const group *fused)
{
    lower_channels_last_step(isa, l, fused->result, &winograd_gradient_kernel);
}
