/* The weight gradient of a convolution, as [outputs, taps..., channels]: a GEMM whose K runs over
 * every output pixel. A small result uses split-K: ranges of pixels are summed separately and then
 * added. The splits depend only on the shapes, so the result is the same on any number of threads.
 * A dense layer's weight gradient is the same sum, with the rows of the batch as pixels. */
#include <string.h>

#include "base/arithmetic.h"
#include "kernels/conv/geometry.h"
#include "kernels/data/copy.h"
#include "kernels/gemm/driver.h"
#include "kernels/gemm/panels.h"

enum {
    BLOCK_PIXELS = 192,
    BLOCK_OUTPUTS = 32 * TILE_ROWS,
    BLOCK_COLUMNS = 192,
    WORKER_FLOATS = BLOCK_PIXELS * (BLOCK_OUTPUTS + BLOCK_COLUMNS),
    WANTED_TASKS = 32,
    /* Rows a page apart map to so few cache sets that a block of them does not fit. */
    PAGE_FLOATS = 1024,
    /* These still miss the first cache, which is worth packing for if this many columns follow. */
    ALIASING_FLOATS = 128,
    /* The size of the band that a depthwise gradient rereads for each tap. */
    BAND_FLOATS = 4096,
    BAND_CHANNELS = 64
};

/* Adds `count` consecutive partial results. The target may be the first of them. */
typedef struct split_sum {
    const simd *isa;
    const float *splits;
    int64_t count;
    int64_t size;
    float *target;
} split_sum;

static void add_split_lines(void *argument, int64_t first, int64_t end, int worker)
{
    (void)worker;
    const split_sum *sum = argument;
    const int64_t start = first * BAND_CHANNELS;
    const reduce_job job = {REDUCE_SUM,
                            {1, 1, sum->count},
                            smaller(end * BAND_CHANNELS, sum->size) - start,
                            {sum->splits + start, {0, 0, sum->size}},
                            .output = sum->target + start};
    sum->isa->reduce_rows(&job);
}

static void add_splits(const kernel_call *call, const float *splits, int64_t count, float *target)
{
    split_sum sum = {isa_of(call), splits, count, view_count(call->views), target};
    run_ranges(call->workers, divide_up(sum.size, BAND_CHANNELS), count * BAND_CHANNELS,
               add_split_lines, &sum);
}

/* ---- The general case: the transposed gradient times the windows, in blocks of pixels ---- */

typedef struct weight_gradient {
    windows input;
    int64_t groups;
    int64_t outputs; /* Of a group. */
    int64_t columns;
    int64_t pixels;
    int64_t block_outputs;
    int64_t block_columns;
    int64_t blocks; /* Of a split. */
    int64_t splits;
} weight_gradient;

static size_t divide_work(const kernel_call *call, weight_gradient *w)
{
    w->outputs = call->views->shape[0] / w->groups;
    w->columns = view_count(call->views) / call->views->shape[0];
    w->pixels = lattice_count(&w->input.starts);
    w->block_outputs = even_part(w->outputs, BLOCK_OUTPUTS);
    w->block_columns = round_up(even_part(w->columns, BLOCK_COLUMNS), isa_of(call)->panel_columns);
    w->blocks = w->groups * divide_up(w->outputs, w->block_outputs) *
                divide_up(w->columns, w->block_columns);
    w->splits = larger(1, smaller(divide_up(WANTED_TASKS, w->blocks), w->pixels / BLOCK_PIXELS));
    const int64_t kept = w->splits > 1 ? w->splits * view_count(call->views) : 0;
    return (size_t)(pool_size(call->workers) * WORKER_FLOATS + kept) * sizeof(float);
}

static size_t bind_weight_gradient(const kernel_call *call)
{
    weight_gradient *w = call->state;
    const window_geometry over = geometry_between(call, &call->views[2], &call->views[1]);
    w->input = windows_of(&over, &call->views[1]);
    w->groups = over.groups;
    return divide_work(call, w);
}

static size_t bind_dense_gradient(const kernel_call *call)
{
    weight_gradient *w = call->state;
    const view *input = &call->views[1];
    lattice_append(&w->input.starts, input->shape[0], input->strides[0]);
    w->input.run_length = input->shape[1];
    w->groups = 1;
    return divide_work(call, w);
}

/* Packs the windows of some pixels, which are the part's rows, into panels of B. */
static void pack_windows(const weight_gradient *w, panel_form form, const float *input,
                         const region *part, float *packed)
{
    const lattice *starts = &w->input.starts;
    const int64_t line = starts->rank > 0 ? starts->sizes[starts->rank - 1] : 1;
    const int64_t pixel_stride = starts->rank > 0 ? starts->strides[starts->rank - 1] : 0;
    if (part->columns % form.lanes != 0) {
        const int64_t last = part->columns / form.columns * form.columns;
        memset(packed + last * part->rows, 0,
               (size_t)(part->rows * panel_width(form, last, part->columns)) * sizeof *packed);
    }
    for (int64_t row = 0, rows = 0; row < part->rows; row += rows) {
        rows = smaller(part->rows - row, line - (part->row + row) % line);
        const float *window_start = input + lattice_offset(starts, part->row + row);
        /* A piece lies in one run and in one panel. */
        for (int64_t column = 0, piece = 0; column < part->columns; column += piece) {
            const int64_t run = (part->column + column) / w->input.run_length;
            const int64_t in_run = (part->column + column) % w->input.run_length;
            const int64_t in_panel = column % form.columns;
            const int64_t width = panel_width(form, column - in_panel, part->columns);
            piece = smaller(smaller(w->input.run_length - in_run, width - in_panel),
                            part->columns - column);
            const float *from = window_start + lattice_offset(&w->input.runs, run) + in_run;
            float *to = packed + (column - in_panel) * part->rows + row * width + in_panel;
            copy_matrix(sizeof *to, rows, piece, (matrix){(char *)to, width, 1},
                        (matrix){(char *)from, pixel_stride, 1});
        }
    }
}

static float *splits_of(const kernel_call *call)
{
    return (float *)call->scratch + pool_size(call->workers) * WORKER_FLOATS;
}

/* Makes a block of the gradient the job's A: in place, or packed if its stride would thrash the
 * cache. */
static void take_gradient(microkernel_job *job, const float *gradient, int64_t stride,
                          float *strips, int64_t *rows)
{
    if (stride % (job->columns >= ALIASING_FLOATS ? ALIASING_FLOATS : PAGE_FLOATS) == 0) {
        strips_pack(gradient, stride, job->row_count, job->run_length, strips);
        strip_offsets(0, job->row_count, job->run_length, rows);
        job->a = strips;
        job->a_step = STRIP_ROWS;
        return;
    }
    for (int64_t row = 0; row < job->row_count; row++) {
        rows[row] = row;
    }
    job->a = gradient;
    job->a_step = stride;
}

/* Has the job prefetch the larger operand of the next block of pixels. A narrow layer would
 * otherwise spend most of its time waiting for memory. */
static void prefetch_next_block(const kernel_call *call, const region *part, microkernel_job *job)
{
    const weight_gradient *w = call->state;
    const int64_t next = part->row + part->rows;
    if (next >= w->pixels) {
        job->prefetch_count = 0;
        return;
    }
    const int64_t stride = w->groups * w->outputs;
    const int64_t input_start = lattice_offset(&w->input.starts, next);
    const int64_t input_count = input_start - lattice_offset(&w->input.starts, part->row);
    job->prefetch_count = larger(input_count, part->rows * stride);
    job->prefetch = job->prefetch_count == input_count
                        ? (const float *)call->views[1].data + input_start
                        : (const float *)call->views[2].data + next * stride;
}

static void sum_split(void *argument, int64_t index, int worker)
{
    const kernel_call *call = argument;
    const weight_gradient *w = call->state;
    const simd *isa = isa_of(call);
    const int64_t across = divide_up(w->columns, w->block_columns);
    const int64_t down = divide_up(w->outputs, w->block_outputs);
    const int64_t split = index / w->blocks;
    const int64_t which = index % w->blocks / across / down;
    const int64_t in_group = index / across % down * w->block_outputs;
    const int64_t output = which * w->outputs + in_group;
    const float *input =
        (const float *)call->views[1].data + which * call->views->shape[call->views->rank - 1];
    region part = {.row = w->pixels * split / w->splits,
                   .column = index % across * w->block_columns};
    part.columns = smaller(w->block_columns, w->columns - part.column);

    float *strips = (float *)call->scratch + worker * WORKER_FLOATS;
    float *panels = strips + BLOCK_PIXELS * BLOCK_OUTPUTS;
    float *result =
        w->splits > 1 ? splits_of(call) + split * view_count(call->views) : call->views->data;
    int64_t rows[BLOCK_OUTPUTS];
    const int64_t start = 0;
    microkernel_job job = {.rows = rows,
                           .row_count = smaller(w->block_outputs, w->outputs - in_group),
                           .runs = &start,
                           .run_count = 1,
                           .b = panels,
                           .columns = part.columns,
                           .output = result + output * w->columns + part.column,
                           .output_stride = w->columns,
                           .prefetch = panels};
    const int64_t end = w->pixels * (split + 1) / w->splits;
    const int64_t step = even_part(end - part.row, BLOCK_PIXELS);
    const int64_t gradient_stride = w->groups * w->outputs;
    do {
        part.rows = job.run_length = job.b_depth = smaller(step, end - part.row);
        const float *gradient =
            (const float *)call->views[2].data + part.row * gradient_stride + output;
        take_gradient(&job, gradient, gradient_stride, strips, rows);
        prefetch_next_block(call, &part, &job);
        pack_windows(w, gemm_panels(isa), input, &part, panels);
        isa->microkernel(&job);
        job.accumulates = true;
        part.row += step;
    } while (part.row < end);
}

static onr_status run_weight_gradient(const kernel_call *call)
{
    const weight_gradient *w = call->state;
    const int64_t tasks = w->splits * w->blocks;
    const double work = (double)view_count(call->views) * (double)w->pixels;
    pool_run(work < 2 * MIN_TASK_WORK ? NULL : call->workers, tasks, sum_split, (void *)call);
    if (w->splits > 1) {
        add_splits(call, splits_of(call), w->splits, call->views->data);
    }
    return ONR_OK;
}

/* ---- Depthwise: for each tap, a sum of products over bands of rows ---- */

typedef struct depthwise_gradient {
    window_geometry over;
    int64_t rows; /* Of all the images' outputs. */
    int64_t splits;
} depthwise_gradient;

static size_t bind_depthwise_gradient(const kernel_call *call)
{
    depthwise_gradient *d = call->state;
    d->over = geometry_between(call, &call->views[2], &call->views[1]);
    d->rows = call->views[2].shape[0] * d->over.axes[1].output_size;
    const int64_t pixels = d->rows * d->over.axes[2].output_size;
    d->splits = larger(1, smaller(smaller(WANTED_TASKS, d->rows), pixels / 48));
    return (size_t)(d->splits * view_count(call->views)) * sizeof(float);
}

/* Narrows the outputs in [*first, end) to those whose tap is inside the input, and counts them. */
static int64_t outputs_with_tap(const geometry_axis *along, int64_t tap, int64_t *first,
                                int64_t end)
{
    const int64_t shift = along->pad - tap * along->dilation;
    *first = larger(*first, divide_up(larger(shift, 0), along->stride));
    return smaller(end, divide_up(larger(along->input_size + shift, 0), along->stride)) - *first;
}

/* The band is some rows of one image by some channels. */
static void add_band(const kernel_call *call, int64_t image, const region *band, float *sums)
{
    const window_geometry *over = &((const depthwise_gradient *)call->state)->over;
    const geometry_axis *down = &over->axes[1];
    const geometry_axis *across = &over->axes[2];
    const int64_t channels = over->groups;
    const int64_t line = across->output_size * channels;
    const float *input =
        (const float *)call->views[1].data + image * call->views[1].strides[0] + band->column;
    const float *gradient =
        (const float *)call->views[2].data + image * call->views[2].strides[0] + band->column;
    reduce_job job = {REDUCE_DOT,
                      {1},
                      band->columns,
                      .factors.strides = {0, line, channels},
                      .accumulates = true};
    for (int64_t tap = 0; tap < down->taps * across->taps; tap++) {
        const int64_t tap_y = tap / across->taps;
        const int64_t tap_x = tap % across->taps;
        int64_t y = band->row;
        int64_t x = 0;
        job.counts[1] = outputs_with_tap(down, tap_y, &y, band->row + band->rows);
        job.counts[2] = outputs_with_tap(across, tap_x, &x, across->output_size);
        if (job.counts[1] <= 0 || job.counts[2] <= 0) {
            continue;
        }
        job.input.strides[1] = job.counts[1] > 1 ? down->stride * down->input_stride : 0;
        job.input.strides[2] = across->stride * channels;
        job.input.data =
            input + (y * down->stride + tap_y * down->dilation - down->pad) * down->input_stride +
            (x * across->stride + tap_x * across->dilation - across->pad) * channels;
        job.factors.data = gradient + y * line + x * channels;
        job.output = sums + tap * channels + band->column;
        isa_of(call)->reduce_rows(&job);
    }
}

static void sum_depthwise_splits(void *argument, int64_t first, int64_t end, int worker)
{
    (void)worker;
    const kernel_call *call = argument;
    const depthwise_gradient *d = call->state;
    const int64_t height = d->over.axes[1].output_size;
    const int64_t channels = d->over.groups;
    const int64_t band_rows =
        divide_up(BAND_FLOATS, d->over.axes[2].output_size * smaller(channels, BAND_CHANNELS));
    for (int64_t split = first; split < end; split++) {
        float *sums = (float *)call->scratch + split * view_count(call->views);
        memset(sums, 0, (size_t)view_count(call->views) * sizeof *sums);
        const int64_t end_row = d->rows * (split + 1) / d->splits;
        region band = {0};
        for (int64_t row = d->rows * split / d->splits; row < end_row; row += band.rows) {
            band.row = row % height;
            band.rows = smaller(band_rows, smaller(end_row - row, height - band.row));
            for (band.column = 0; band.column < channels; band.column += BAND_CHANNELS) {
                band.columns = smaller(BAND_CHANNELS, channels - band.column);
                add_band(call, row / height, &band, sums);
            }
        }
    }
}

static onr_status run_depthwise_gradient(const kernel_call *call)
{
    const depthwise_gradient *d = call->state;
    const int64_t channels = d->over.groups;
    const int64_t taps = view_count(call->views) / channels;
    run_ranges(call->workers, d->splits,
               view_count(&call->views[2]) / d->splits * d->over.axes[2].taps, sum_depthwise_splits,
               (void *)call);
    add_splits(call, call->scratch, d->splits, call->scratch);
    copy_matrix(sizeof(float), channels, taps, (matrix){call->views->data, taps, 1},
                (matrix){call->scratch, 1, channels});
    return ONR_OK;
}

static const kernel weight_gradient_kernel = {"weight_gradient", sizeof(weight_gradient),
                                              bind_weight_gradient, .run = run_weight_gradient};
static const kernel dense_gradient_kernel = {"dense_gradient", sizeof(weight_gradient),
                                             bind_dense_gradient, .run = run_weight_gradient};
static const kernel depthwise_gradient_kernel = {"depthwise_gradient", sizeof(depthwise_gradient),
                                                 bind_depthwise_gradient,
                                                 .run = run_depthwise_gradient};

void lower_weight_gradient(const simd *isa, lowering *l, const group *fused)
{
    value x = fused->result;
    if (suits_depthwise(x)) {
        lower_channels_last_step(isa, l, x, &depthwise_gradient_kernel);
    } else if (suits_winograd(x)) {
        lower_winograd_gradient(isa, l, fused);
    } else {
        placement placements[3];
        placements[1] = lower_padded_input(l, x);
        placements[2] = lower_channels_last(l, operand(x, 1));
        placements[0] = lower_result_channels_last(l, x);
        lower_step(isa, l, x, &weight_gradient_kernel, placements, 3);
    }
}

bool suits_dense_gradient(lowering *l, const group *fused)
{
    value x = fused->anchor;
    if (fused->member_count > 0 || x->shape.rank != 2 || lower_is_weight(l, operand(x, 0)) ||
        lower_is_weight(l, operand(x, 1))) {
        return false;
    }
    const axis_order rows = order_row_major();
    const axis_order columns = order_with_innermost(2, 0);
    const placement a = lower_operand_unaligned(l, operand(x, 0));
    return placement_is_dense(&a, &columns) && !placement_is_dense(&a, &rows);
}

void lower_dense_gradient(const simd *isa, lowering *l, const group *fused)
{
    value x = fused->anchor;
    const axis_order order = order_row_major();
    placement placements[3];
    placements[1] = lower_operand_rows(l, operand(x, 1));
    placements[2] = lower_operand(l, operand(x, 0));
    placements[0] = lower_result(l, x, &order);
    lower_step(isa, l, x, &dense_gradient_kernel, placements, 3);
}
