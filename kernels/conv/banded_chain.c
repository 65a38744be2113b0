/* Fuses a 1x1 expansion convolution with the depthwise convolution that reads it, as in an inverted
 * residual block. The tensor between them is the block's largest. Here it is never written out
 * whole: each thread computes and consumes one band of rows by one panel of channels at a time, in
 * its cache. */
#include "base/arithmetic.h"
#include "kernels/conv/depthwise.h"
#include "kernels/gemm/driver.h"
#include "kernels/gemm/panels.h"

enum {
    /* The views after those of an anchor_step's two operands. */
    PANELS_VIEW = 3,
    BIAS_VIEW = 4,
    /* The GEMM is not blocked along K here, so a whole panel must fit the cache. */
    MAX_DEPTH = 512,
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
    int64_t panels;
    int64_t bands; /* Per image. A task is one band by one panel. */
    int64_t bands_at;
    int64_t band_size; /* In floats. Each thread has one in scratch memory. */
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
    const int64_t for_threads = smaller(divide_up(threads, images * e->panels), down->output_size);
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
    e->bands_at = (int64_t)(depthwise_bind(call, &e->second) / sizeof(float));
    e->has_bias = nodes.bias != NULL;
    bind_activation(e, isa, nodes.activation);

    geometry_axis *down = &e->second.over.axes[1];
    geometry_axis *across = &e->second.over.axes[2];
    across->input_stride = isa->panel_columns;
    down->input_stride = across->input_size * across->input_stride;
    e->panels = divide_up(e->second.result.columns, isa->panel_columns);
    e->bands = count_bands(e, call->views[0].shape[0], threads);
    const int64_t rows = span_of(down, divide_up(down->output_size, e->bands));
    e->band_size = smaller(rows, down->input_size) * down->input_stride;
    return (size_t)(e->bands_at + threads * e->band_size) * sizeof(float);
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

/* Runs the 1x1 convolution for this many rows of the band's input. */
static void expand(const kernel_call *call, const band *part, int64_t rows, float *output)
{
    const banded_chain *e = call->state;
    const simd *isa = epilogue_isa(call);
    const view *input = &call->views[1];
    const int64_t depth = input->shape[3];
    const int64_t pixels = rows * input->shape[2];
    const int64_t pieces = divide_up(pixels, PIXELS_AT_ONCE);
    int64_t offsets[PIXELS_AT_ONCE];
    for (int64_t i = 0; i < PIXELS_AT_ONCE; i++) {
        offsets[i] = i * depth;
    }
    const int64_t start = 0;
    microkernel_job job = {.a = input->data,
                           .rows = offsets,
                           .runs = &start,
                           .run_count = 1,
                           .run_length = depth,
                           .a_step = 1,
                           .b =
                               (const float *)call->views[PANELS_VIEW].data + part->channel * depth,
                           .b_depth = depth,
                           .columns = part->channels,
                           .output = output,
                           .output_stride = isa->panel_columns,
                           .is_last = true,
                           .finish = e->clamp};
    job.a += part->image * input->strides[0] + part->input_row * input->strides[1];
    if (e->has_bias) {
        job.finish.bias = (const float *)call->views[BIAS_VIEW].data + part->channel;
    }
    for (int64_t piece = 0; piece < pieces; piece++) {
        job.row_count = pixels * (piece + 1) / pieces - pixels * piece / pieces;
        job.prefetch_count = depth * isa->panel_columns / pieces;
        job.prefetch = job.b + depth * isa->panel_columns + piece * job.prefetch_count;
        isa->microkernel(&job);
        if (e->activation) {
            activate(e, &job);
        }
        job.a += job.row_count * depth;
        job.output += job.row_count * job.output_stride;
    }
}

static void convolve_band(void *argument, int64_t index, int worker)
{
    const kernel_call *call = argument;
    const banded_chain *e = call->state;
    const geometry_axis *down = &e->second.over.axes[1];
    const int64_t panel_columns = epilogue_isa(call)->panel_columns;
    const int64_t which = index / e->panels % e->bands;
    float *expanded = (float *)call->scratch + e->bands_at + worker * e->band_size;
    band part = {.image = index / e->panels / e->bands,
                 .row = down->output_size * which / e->bands,
                 .channel = index % e->panels * panel_columns,
                 .input = expanded};
    part.rows = down->output_size * (which + 1) / e->bands - part.row;
    part.channels = smaller(panel_columns, e->second.result.columns - part.channel);
    const int64_t top = part.row * down->stride - down->pad;
    const int64_t end = smaller(top + span_of(down, part.rows), down->input_size);
    part.input_row = larger(top, 0);
    if (part.input_row < end) {
        expand(call, &part, end - part.input_row, expanded);
    }
    depthwise_band(call, &e->second, &part, worker);
}

static onr_status run_banded_chain(const kernel_call *call)
{
    const banded_chain *e = call->state;
    pool_run(call->workers, call->views[0].shape[0] * e->bands * e->panels, convolve_band,
             (void *)call);
    return ONR_OK;
}

static const kernel banded_chain_kernel = {"banded_chain", sizeof(banded_chain), bind_banded_chain,
                                           .run = run_banded_chain};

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

void lower_banded_chain(const simd *isa, lowering *l, const group *fused)
{
    value x = fused->anchor;
    const expansion nodes = expansion_of(fused->source->result);
    anchor_step step = {&banded_chain_kernel, .order = order_channels_last(x->shape.rank),
                        .leaves_gaps = true};
    step.operands[0] = lower_channels_last(l, operand(nodes.convolution, 0));
    step.operands[1] =
        lower_panels(l, x, (panel_form){isa->lanes, isa->lanes}, DEPTH_OF_ONE_CHANNEL);
    step.extras[step.extra_count++] =
        lower_panels(l, nodes.convolution, gemm_panels(isa), DEPTH_TAPS_OUTSIDE);
    if (nodes.bias) {
        const axis_order order = order_row_major();
        step.extras[step.extra_count++] = lower_operand_in(l, nodes.bias, &order);
    }
    lower_with_epilogue(isa, l, fused, &step);
}
