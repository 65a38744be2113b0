/* Depthwise convolution in one or two dimensions, a row at a time. Grouped convolutions whose
 * groups are narrower than a vector use it too, since a GEMM would leave lanes idle. */
#include "kernels/conv/depthwise.h"

#include <string.h>

#include "base/arithmetic.h"
#include "kernels/gemm/panels.h"

enum {
    /* The epilogue runs after this much of the result, while it is in the L1 cache. */
    EPILOGUE_FLOATS = 4096,
    /* Threads share rows in pieces of this many pixels, which are whole strips of the loops. */
    PIECE_PIXELS = 14
};

size_t depthwise_bind(const kernel_call *call, depthwise *state)
{
    state->over = geometry_of(call);
    state->group_width = call->views[2].shape[1];
    return epilogue_bind(call, &state->result);
}

/* With a stride of 1, the pixels that are a dilation apart read only each other's columns. So each
 * such phase is a row with no dilation, whose taps share their loads. */
static void convolve_phases(const kernel_call *call, const depthwise_job *row, int64_t pixel,
                            int64_t channel)
{
    const int64_t phases = row->dilation;
    depthwise_job job = *row;
    job.dilation = 1;
    job.input_stride *= phases;
    job.output_stride *= phases;
    for (int64_t phase = 0; phase < phases; phase++) {
        job.pad = -divide_down(phase - row->pad, phases);
        const int64_t first = smaller(phase - row->pad + job.pad * phases, row->input_width);
        job.input = row->input + first * row->input_stride;
        job.input_width = divide_up(row->input_width - first, phases);
        job.output = row->output + phase * row->output_stride;
        job.output_width = divide_up(row->output_width - phase, phases);
        job.finish = epilogue_finish(call, pixel + phase, channel);
        epilogue_isa(call)->depthwise(&job);
    }
}

void depthwise_band(const kernel_call *call, const depthwise *state, const band *part, int worker)
{
    const simd *isa = epilogue_isa(call);
    const geometry_axis *down = &state->over.axes[1];
    const geometry_axis *across = &state->over.axes[2];
    const int64_t row_weights = state->group_width * across->taps;
    depthwise_job job = {.input_step = down->taps > 1 ? down->dilation * down->input_stride : 0,
                         .input_stride = across->input_stride,
                         .weight_count = down->taps * row_weights,
                         .group_width = state->group_width,
                         .kernel_width = across->taps,
                         .stride = across->stride,
                         .dilation = across->dilation,
                         .pad = across->pad - part->x * across->stride,
                         .input_width = across->input_size,
                         .output_width = part->width,
                         .channels = part->channels,
                         .output_stride = result_stride(call)};
    const float *weights = (const float *)call->views[2].data + part->channel * job.weight_count;
    region waiting = {(part->image * down->output_size + part->row) * across->output_size + part->x,
                      part->channel, 0, part->channels};
    const int64_t end = part->row + part->rows;
    for (int64_t row = part->row; row < end; row++) {
        const tap_range taps = geometry_taps(down, row);
        const int64_t pixel = waiting.row + waiting.rows;
        job.input = part->input + (taps.offset - part->input_row * down->input_stride);
        job.kernel_rows = taps.count;
        job.weights = weights + taps.first * row_weights * isa->lanes;
        job.output = (float *)call->views[0].data + pixel * job.output_stride + part->channel;
        job.finish = epilogue_finish(call, pixel, part->channel);
        if (job.stride == 1 && job.dilation > 1 && job.dilation < job.output_width) {
            convolve_phases(call, &job, pixel, part->channel);
        } else {
            isa->depthwise(&job);
        }
        waiting.rows += job.output_width;
        if (row + 1 == end || waiting.rows * waiting.columns >= EPILOGUE_FLOATS) {
            epilogue_run(call, &state->result, waiting, worker);
            waiting.row += waiting.rows;
            waiting.rows = 0;
        }
    }
}

static size_t bind_depthwise(const kernel_call *call)
{
    return depthwise_bind(call, call->state);
}

static void convolve_pieces(void *argument, int64_t first, int64_t end, int worker)
{
    const kernel_call *call = argument;
    const depthwise *state = call->state;
    const int64_t height = state->over.axes[1].output_size;
    const int64_t width = state->over.axes[2].output_size;
    const int64_t pieces = divide_up(width, PIECE_PIXELS);
    band part = {.channels = state->result.columns};
    while (first < end) {
        const int64_t count = smaller(end - first, pieces - first % pieces);
        part.image = first / pieces / height;
        part.row = first / pieces % height;
        part.rows = count < pieces ? 1 : smaller((end - first) / pieces, height - part.row);
        part.x = first % pieces * PIECE_PIXELS;
        part.width = smaller(count * PIECE_PIXELS, width - part.x);
        part.input = (const float *)call->views[1].data + part.image * call->views[1].strides[0];
        depthwise_band(call, state, &part, worker);
        first += count * part.rows;
    }
}

static onr_status run_depthwise(const kernel_call *call)
{
    const depthwise *state = call->state;
    const geometry_axis *axes = state->over.axes;
    const int64_t pieces = divide_up(axes[2].output_size, PIECE_PIXELS);
    const int64_t loads = state->group_width * axes[1].taps * larger(axes[2].taps / 2, 2);
    run_ranges(call->workers, call->views[0].shape[0] * axes[1].output_size * pieces,
               axes[2].output_size * state->result.columns * loads / pieces, convolve_pieces,
               (void *)call);
    return ONR_OK;
}

static const kernel depthwise_kernel = {"depthwise", sizeof(depthwise), bind_depthwise,
                                        .run = run_depthwise};

bool suits_depthwise(value x)
{
    const window over = window_of(x);
    const shape *weight = weight_shape(x);
    return over.rank <= 2 && over.groups > 1 && dim_is_always(weight->sizes[0], over.groups) &&
           dim_is_always(weight->sizes[1], 1);
}

void lower_depthwise(const simd *isa, lowering *l, const group *fused)
{
    if (fused->source) {
        lower_banded_chain(isa, PRECISION_F32, l, fused);
        return;
    }
    value x = fused->anchor;
    anchor_step step = {&depthwise_kernel, .order = order_channels_last(x->shape.rank),
                        .leaves_gaps = true};
    step.operands[0] = lower_channels_inside(l, operand(x, 0));
    step.operands[1] =
        lower_panels(l, x, (panel_form){isa->lanes, isa->lanes}, DEPTH_OF_ONE_CHANNEL);
    lower_with_epilogue(isa, l, fused, &step);
}

/* ---- Narrow groups ---- */

static size_t size_of_groups(const view *weight, int64_t lanes)
{
    const int64_t outputs = weight->shape[0];
    return (size_t)(round_up(outputs, lanes) * (view_count(weight) / outputs)) * sizeof(float);
}

static void pack_groups(const view *weight, int64_t lanes, void *packed, pool *workers)
{
    (void)workers;
    const int64_t *sizes = weight->shape;
    const int64_t *strides = weight->strides;
    memset(packed, 0, size_of_groups(weight, lanes));
    for (int64_t output = 0; output < sizes[0]; output++) {
        const int64_t lane = output % lanes;
        float *to = (float *)packed + (output - lane) * sizes[1] * sizes[2] * sizes[3] + lane;
        for (int64_t line = 0; line < sizes[2] * sizes[1]; line++) {
            const int64_t input = (output ^ line) & (sizes[1] - 1);
            int64_t from = output * strides[0] + input * strides[1] + line / sizes[1] * strides[2];
            for (int64_t tap = 0; tap < sizes[3]; tap++, from += strides[3], to += lanes) {
                memcpy(to, (const char *)weight->data + from * (int64_t)sizeof *to, sizeof *to);
            }
        }
    }
}

static const packer group_packer = {size_of_groups, .pack = pack_groups};

bool suits_narrow_groups(const simd *isa, lowering *l, value x)
{
    const window over = window_of(x);
    if (x->is.op != OP_CONVOLUTION || over.rank != 2 || over.groups == 1 ||
        !lower_is_weight(l, operand(x, 1))) {
        return false;
    }
    const int64_t width = weight_shape(x)->sizes[1]->present;
    return width > 0 && isa->lanes % width == 0 &&
           weight_shape(x)->sizes[0]->present == width * over.groups;
}

void lower_narrow_groups(const simd *isa, lowering *l, const group *fused)
{
    value x = fused->anchor;
    anchor_step step = {&depthwise_kernel, .order = order_channels_last(x->shape.rank),
                        .leaves_gaps = true};
    step.operands[0] = lower_channels_inside(l, operand(x, 0));
    step.operands[1] = lower_packed(l, operand(x, 1), &group_packer, isa->lanes);
    lower_with_epilogue(isa, l, fused, &step);
}
