/* Fuses a 1x1 expansion convolution with the depthwise convolution that reads it, as in an inverted
 * residual block. The tensor between them is the block's largest. Here it is never written out
 * whole: each thread computes and consumes one band of rows by one block of channels at a time, in
 * its cache. */
#include "base/arithmetic.h"
#include "kernels/conv/depthwise.h"
#include "kernels/gemm/driver.h"
#include "kernels/gemm/panels.h"
#include "kernels/workspace.h"

enum {
    /* The views after those of an anchor_step's two operands. */
    PANELS_VIEW = 3,
    BIAS_VIEW = 4,
    /* The GEMM is not blocked along K here, so a whole panel must fit the cache. */
    MAX_DEPTH = 512,
    BLOCK_CHANNELS = 32, /* Rounded up to whole panels. */
    /* The activation runs after this many pixels, while they are in the L1 cache. */
    PIXELS_AT_ONCE = 16 * TILE_ROWS,
    /* Neighbouring bands both compute the rows where they overlap, so a band is at least this many
     * times as high as the overlap. */
    MIN_HEIGHT_TO_OVERLAP = 3
};

/* The nodes of activation(convolution + bias). */
typedef struct expansion {
    value convolution;
    value bias;       /* May be NULL, */
    value activation; /* and so may this. */
} expansion;

typedef struct banded_chain {
    depthwise second;
    bool has_bias;
    finish clamp;
    pointwise_loop *activation; /* NULL if there is none but the clamp. */
    float scalars[MAX_POINTWISE_SCALARS];
    const operand_format *format; /* NULL in float32. */
    int64_t depth;                /* In words. */
    int64_t block_channels;
    int64_t blocks;
    int64_t bands; /* Per image. A task is one band by one block. */

    /* Each thread's scratch memory starts with the index of the band whose input it has converted.
     * These are in bytes. */
    int64_t workers_at;
    int64_t worker_bytes;
    int64_t expanded_at;
    int64_t words_at;
    int64_t scales_at;
} banded_chain;

static expansion expansion_of(value x)
{
    expansion found = {0};
    if (is_pointwise(x->is.op) && x->is.operand_count == 1) {
        found.activation = x;
        x = operand(x, 0);
    }
    if (x->is.op == OP_ADD) {
        const int side = operand(x, 0)->is.op == OP_CONVOLUTION ? 0 : 1;
        found.bias = operand(x, 1 - side);
        x = operand(x, side);
    }
    found.convolution = x;
    return found;
}

static int64_t count_bands(const banded_chain *e, int64_t images, int64_t threads)
{
    const geometry_axis *down = &e->second.over.axes[1];
    const int64_t overlap = larger(span_of(down, 1) - down->stride, 0);
    const int64_t lowest = larger(divide_up(MIN_HEIGHT_TO_OVERLAP * overlap, down->stride), 1);
    const int64_t fitting = cache_floats() / 3 / larger(down->input_stride * down->stride, 1);
    const int64_t most = larger(down->output_size / lowest, 1);
    int64_t bands = divide_up(down->output_size, larger(fitting, 1));
    /* Keep each thread on the rows that it has in the steps before and after this one. */
    bands = round_up(bands, divide_up(threads, images));
    const int64_t for_threads = smaller(divide_up(threads, images * e->blocks), down->output_size);
    return larger(smaller(bands, most), for_threads);
}

static void bind_activation(banded_chain *e, const simd *isa, value x)
{
    if (!x || finish_takes_clamp(&e->clamp, x)) {
        return;
    }
    e->activation = isa->pointwise[x->is.op];
    for (int i = 0; i < x->is.double_count; i++) {
        e->scalars[i] = (float)x->is.doubles[i];
    }
}

static size_t bind_banded_chain(const kernel_call *call)
{
    banded_chain *e = call->state;
    const simd *isa = epilogue_isa(call);
    const int64_t threads = pool_size(call->workers);
    const expansion nodes = expansion_of(operand(call->node, 0));
    e->workers_at = (int64_t)memory_align(depthwise_bind(call, &e->second));
    e->format = ((const epilogue *)call->parameters)->format;
    e->depth = e->format ? words_for(call->views[1].shape[3]) : call->views[1].shape[3];
    e->has_bias = nodes.bias != NULL;
    bind_activation(e, isa, nodes.activation);

    geometry_axis *down = &e->second.over.axes[1];
    geometry_axis *across = &e->second.over.axes[2];
    e->block_channels =
        round_up(smaller(e->second.result.columns, BLOCK_CHANNELS), isa->panel_columns);
    across->input_stride = e->block_channels;
    down->input_stride = across->input_size * across->input_stride;
    e->blocks = divide_up(e->second.result.columns, e->block_channels);
    e->bands = count_bands(e, call->views[0].shape[0], threads);
    const int64_t rows = span_of(down, divide_up(down->output_size, e->bands));
    const int64_t pixels = smaller(rows, down->input_size) * across->input_size;
    e->worker_bytes = MEMORY_ALIGNMENT;
    e->expanded_at = workspace_add(&e->worker_bytes, pixels * e->block_channels, sizeof(float));
    e->words_at = workspace_add(&e->worker_bytes, e->format ? pixels * e->depth : 0, sizeof(float));
    e->scales_at = workspace_add(&e->worker_bytes, e->format ? pixels : 0, sizeof(float));
    return (size_t)e->workers_at + workspace_total(call, e->worker_bytes);
}

static void *own_scratch(const kernel_call *call, int worker, int64_t offset)
{
    const banded_chain *e = call->state;
    return (char *)call->scratch + e->workers_at + worker * e->worker_bytes + offset;
}

static void activate(const banded_chain *e, const microkernel_job *made)
{
    const bool is_dense = made->columns == made->output_stride;
    const pointwise_job job = {is_dense ? 1 : made->row_count,
                               is_dense ? made->row_count * made->columns : made->columns,
                               made->output,
                               made->output_stride,
                               {{made->output, made->output_stride, false}},
                               {e->scalars[0], e->scalars[1]}};
    e->activation(&job);
}

/* A job whose A is pixels this far apart, PIXELS_AT_ONCE at most. */
static microkernel_job pixels_job(const float *first, int64_t stride, int64_t depth,
                                  int64_t *offsets)
{
    for (int64_t pixel = 0; pixel < PIXELS_AT_ONCE; pixel++) {
        offsets[pixel] = pixel * stride;
    }
    return job_for_rows(first, offsets, PIXELS_AT_ONCE, depth);
}

/* An axis of one element has no stride. */
static int64_t pixel_stride(const view *input)
{
    return input->strides[input->shape[2] > 1 ? 2 : 1];
}

static const float *first_pixel(const view *input, const band *part)
{
    return (const float *)input->data + part->image * input->strides[0] +
           part->input_row * input->strides[1];
}

/* Converts the pixels of the band's input to the format. */
static void round_input(const kernel_call *call, const band *part, int64_t pixels, int worker)
{
    const banded_chain *e = call->state;
    const view *input = &call->views[1];
    int64_t offsets[PIXELS_AT_ONCE];
    microkernel_job job =
        pixels_job(first_pixel(input, part), pixel_stride(input), input->shape[3], offsets);
    job.output_stride = e->depth;
    for (int64_t done = 0; done < pixels; done += job.row_count) {
        job.row_count = smaller(PIXELS_AT_ONCE, pixels - done);
        job.output = (float *)own_scratch(call, worker, e->words_at) + done * e->depth;
        e->format->convert_rows(&job, (float *)own_scratch(call, worker, e->scales_at) + done);
        job.a += job.row_count * pixel_stride(input);
    }
}

/* Runs the 1x1 convolution for the pixels of the band's input. */
static void expand(const kernel_call *call, const band *part, int64_t pixels, int worker)
{
    const banded_chain *e = call->state;
    const simd *isa = epilogue_isa(call);
    const float *panels = call->views[PANELS_VIEW].data;
    const float *input =
        e->format ? own_scratch(call, worker, e->words_at) : first_pixel(&call->views[1], part);
    const int64_t stride = e->format ? e->depth : pixel_stride(&call->views[1]);
    operand_scales scales = {
        own_scratch(call, worker, e->scales_at),
        panels + panels_size(gemm_panels(isa), e->depth, e->second.result.columns) + part->channel};
    int64_t offsets[PIXELS_AT_ONCE];
    microkernel_job job = pixels_job(input, stride, e->depth, offsets);
    job.b = panels + part->channel * e->depth;
    job.b_depth = e->depth;
    job.columns = part->channels;
    job.output = own_scratch(call, worker, e->expanded_at);
    job.output_stride = e->block_channels;
    job.finish = e->clamp;
    job.finish.bias =
        e->has_bias ? (const float *)call->views[BIAS_VIEW].data + part->channel : NULL;
    job.post_ops = &scales;
    const int64_t step =
        even_part(divide_up(pixels, TILE_ROWS), PIXELS_AT_ONCE / TILE_ROWS) * TILE_ROWS;
    job.prefetch = job.b + e->depth * e->block_channels;
    job.prefetch_count = e->depth * e->block_channels / divide_up(pixels, step);
    for (; pixels > 0; pixels -= step, job.prefetch += job.prefetch_count) {
        job.row_count = smaller(step, pixels);
        (e->format ? e->format->microkernel : isa->microkernel)(&job);
        if (e->activation) {
            activate(e, &job);
        }
        job.a += job.row_count * stride;
        job.output += job.row_count * job.output_stride;
        scales.rows += job.row_count;
    }
}

static void convolve_band(void *argument, int64_t index, int worker)
{
    const kernel_call *call = argument;
    const banded_chain *e = call->state;
    const geometry_axis *down = &e->second.over.axes[1];
    const geometry_axis *across = &e->second.over.axes[2];
    const int64_t which = index / e->blocks % e->bands;
    band part = {.image = index / e->blocks / e->bands,
                 .row = down->output_size * which / e->bands,
                 .width = across->output_size,
                 .channel = index % e->blocks * e->block_channels,
                 .input = own_scratch(call, worker, e->expanded_at)};
    part.rows = down->output_size * (which + 1) / e->bands - part.row;
    part.channels = smaller(e->block_channels, e->second.result.columns - part.channel);
    const int64_t top = part.row * down->stride - down->pad;
    const int64_t end = smaller(top + span_of(down, part.rows), down->input_size);
    part.input_row = larger(top, 0);
    const int64_t pixels = (end - part.input_row) * across->input_size;
    int64_t *rounded_band = own_scratch(call, worker, 0);
    if (e->format && *rounded_band != index / e->blocks) {
        *rounded_band = index / e->blocks;
        round_input(call, &part, pixels, worker);
    }
    if (pixels > 0) {
        expand(call, &part, pixels, worker);
    }
    depthwise_band(call, &e->second, &part, worker);
}

static onr_status run_banded_chain(const kernel_call *call)
{
    const banded_chain *e = call->state;
    for (int worker = 0; e->format && worker < pool_size(call->workers); worker++) {
        *(int64_t *)own_scratch(call, worker, 0) = -1;
    }
    pool_run(call->workers, call->views[0].shape[0] * e->bands * e->blocks, convolve_band,
             (void *)call);
    return ONR_OK;
}

static const kernel banded_chain_kernels[] = {
    [PRECISION_F32] = {"banded_chain", sizeof(banded_chain), bind_banded_chain,
                       .run = run_banded_chain},
    [PRECISION_I16] = {"banded_chain_i16", sizeof(banded_chain), bind_banded_chain,
                       .run = run_banded_chain}};

static bool is_plain_1x1(value x)
{
    const window over = window_of(x);
    bool mixes = over.groups == 1 && weight_shape(x)->sizes[1]->highest <= MAX_DEPTH;
    for (int axis = 0; axis < over.rank; axis++) {
        mixes &= over.kernel[axis] == 1 && over.strides[axis] == 1 &&
                 dim_is_always(over.pads_before[axis], 0) &&
                 dim_is_always(over.pads_after[axis], 0);
    }
    return mixes;
}

static bool is_per_channel(value bias, value x)
{
    const int axis = bias->shape.rank - (x->shape.rank - 1);
    return axis >= 0 && bias->shape.sizes[axis] == x->shape.sizes[1] &&
           element_count(bias) == x->shape.sizes[1];
}

bool suits_banded_chain(const group *fused, const group *source)
{
    value x = fused->anchor;
    if (x->is.op != OP_CONVOLUTION || x->type != ONR_TYPE_FLOAT32 || x->shape.rank != 4 ||
        !accepts_convolution(x) || !suits_depthwise(x)) {
        return false;
    }
    const expansion nodes = expansion_of(source->result);
    return nodes.convolution == source->anchor && nodes.convolution->is.op == OP_CONVOLUTION &&
           source->member_count == (nodes.bias != NULL) + (nodes.activation != NULL) &&
           is_plain_1x1(nodes.convolution) &&
           (!nodes.bias || (nodes.bias != nodes.convolution && is_per_channel(nodes.bias, x)));
}

/* Channels-last, with one stride between all of an image's pixels. */
static placement lower_evenly_spaced(lowering *l, value x)
{
    const placement now = lower_channels_inside(l, x);
    return now.strides[1] == dim_multiply(now.shape.sizes[2], now.strides[2])
               ? now
               : lower_channels_last(l, x);
}

void lower_banded_chain(const simd *isa, cpu_precision precision, lowering *l, const group *fused)
{
    value x = fused->anchor;
    const expansion nodes = expansion_of(fused->source->result);
    anchor_step step = {&banded_chain_kernels[precision],
                        .format = operand_format_for(isa, precision),
                        .order = order_channels_last(x->shape.rank), .leaves_gaps = true};
    step.operands[0] = lower_evenly_spaced(l, operand(nodes.convolution, 0));
    step.operands[1] =
        lower_panels(l, x, (panel_form){isa->lanes, isa->lanes}, DEPTH_OF_ONE_CHANNEL);
    step.extras[step.extra_count++] =
        lower_rounded_panels(l, nodes.convolution, gemm_panels(isa), DEPTH_TAPS_OUTSIDE, precision);
    if (nodes.bias) {
        const axis_order order = order_row_major();
        step.extras[step.extra_count++] = lower_operand_in(l, nodes.bias, &order);
    }
    lower_with_epilogue(isa, l, fused, &step);
}
