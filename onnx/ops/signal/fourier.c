/* DFT and STFT. The last axis of a signal holds a real number, or the two parts of a complex one.
 */
#include <inttypes.h>

#include "graph/ops/fourier.h"
#include "onnx/trace/call.h"

static bool check_parts(value x)
{
    dim parts = x->shape.sizes[x->shape.rank - 1];
    if (!dim_is(parts, 1) && !dim_is(parts, 2)) {
        graph_fail(x->graph, "the last axis of %s must have size 1 if real and 2 if complex",
                   shape_text(&x->shape).characters);
    }
    return !graph_has_failed(x->graph);
}

static bool check_positive(const call *c, dim size, const char *what)
{
    if (dim_less(size, c->graph->dims->one)) {
        graph_fail(c->graph, "%s must be at least 1, but is %" PRId64, what, size->present);
    }
    return !graph_has_failed(c->graph);
}

/* The number of bins in the one-sided spectrum of a real signal. */
static dim unique_bins(const call *c, dim length)
{
    return dim_plus(dim_divide_down(length, constant_size(c, 2)), 1);
}

static value first_of(value x, int axis, dim count)
{
    return ir_slice(x, axis, dim_constant(x->graph->dims, 0), count, 1);
}

static value spectrum(const call *c, value x, dim length, bool is_onesided)
{
    dim count = is_onesided ? unique_bins(c, length) : length;
    return ir_fourier(x, &(fourier){.length = length, .count = count, .parts = 2});
}

/* ---- DFT ---- */

/* Doubles each bin that also stands for its conjugate mirror image. */
static value with_mirror_images(const call *c, value bins, dim length)
{
    value numbers = positions_along(c->graph, bins->shape.sizes[bins->shape.rank - 2], 0, 2);
    value phase = ir_binary(OP_REMAINDER, ir_times(numbers, 2), ir_size(c->graph, length));
    value is_own_image = ir_binary(OP_EQUAL, phase, ir_scalar(phase, 0));
    return ir_where(is_own_image, bins, ir_times(bins, 2));
}

static value signal_from(const call *c, value bins, dim length, bool is_onesided)
{
    bins = is_onesided ? with_mirror_images(c, bins, length) : bins;
    value sums = ir_fourier(bins, &(fourier){.length = length,
                                             .count = length,
                                             .parts = is_onesided ? 1 : 2,
                                             .is_inverse = true});
    return ir_divide(sums, ir_size_like(sums, length));
}

static int signal_axis(const call *c, int rank)
{
    if (c->opset < 20 && input(c, 2)) {
        graph_fail(c->graph, "the axis is an attribute before opset 20, not an input");
    }
    const int64_t given = input(c, 2) ? dim_value(size_of_scalar(c, input(c, 2)))
                                      : integer_attribute(c, "axis", c->opset < 20 ? 1 : -2);
    const int axis = ir_axis(c->graph, given, rank);
    if (axis == rank - 1) {
        graph_fail(c->graph, "the last axis holds real and imaginary parts, and is no signal");
    }
    return axis;
}

static value dft(const call *c)
{
    value x = input(c, 0);
    if (!require_rank(x, "the input", 2, MAX_RANK) || !check_parts(x)) {
        return &c->graph->invalid;
    }
    const int axis = signal_axis(c, x->shape.rank);
    const int inner = x->shape.rank - 2;
    const bool is_inverse = flag_attribute(c, "inverse", false);
    const bool is_onesided = flag_attribute(c, "onesided", false);
    const bool reads_one_side = is_inverse && is_onesided;
    dim size = x->shape.sizes[axis];
    dim implied = reads_one_side ? dim_times(dim_plus(size, -1), 2) : size;
    dim length = input(c, 1) ? size_of_scalar(c, input(c, 1)) : implied;
    if (!check_positive(c, length, "the length of the transform")) {
        return &c->graph->invalid;
    }
    dim used = dim_minimum(size, reads_one_side ? unique_bins(c, length) : length);
    value rows = ir_widen(ir_swap_axes(first_of(x, axis, used), axis, inner));
    value y = (is_inverse ? signal_from : spectrum)(c, rows, length, is_onesided);
    return ir_cast(ir_swap_axes(y, axis, inner), x->type);
}

/* ---- STFT ---- */

/* [batch, samples, parts] as [batch, frames, length, parts]. The samples are cut into rows of one
 * step, and each row is then doubled with what follows it until it is long enough. So this takes a
 * few block copies, and its derivative a few sums, where a gather would go sample by sample. */
static value frames_of(const call *c, value x, dim length, dim step)
{
    const dim *sizes = x->shape.sizes;
    dim zero = constant_size(c, 0);
    dim frames = dim_plus(dim_divide_down(dim_subtract(sizes[1], length), step), 1);
    dim needed = dim_divide_up(length, step);
    dim count = dim_plus(dim_add(frames, needed), -1);
    value padded = ir_pad(x, (dim[]){zero, zero, zero}, (dim[]){zero, step, zero}, ir_scalar(x, 0));
    value rows =
        reshaped(first_of(padded, 1, dim_multiply(count, step)), sizes[0], count, step, sizes[2]);
    dim held = c->graph->dims->one;
    while (!graph_has_failed(c->graph) && dim_less(held, needed)) {
        dim more = dim_less(dim_times(held, 2), needed) ? held : dim_subtract(needed, held);
        count = dim_subtract(count, more);
        value later =
            ir_slice(ir_slice(rows, 1, more, count, 1), 2,
                     dim_multiply(dim_subtract(held, more), step), dim_multiply(more, step), 1);
        rows = ir_concat(2, (value[]){first_of(rows, 1, count), later}, 2);
        held = dim_add(held, more);
    }
    return first_of(rows, 2, length);
}

static value stft(const call *c)
{
    value x = input(c, 0);
    value window_weights = input(c, 2);
    /* PyTorch's TorchScript exporter leaves out a real signal's last axis, against the spec. */
    if (x->shape.rank == 2) {
        x = ir_unsqueeze(x, axis_bit(2));
    }
    if (!require_rank(x, "the signal", 3, 3) || !check_parts(x)) {
        return &c->graph->invalid;
    }
    dim samples = x->shape.sizes[1];
    dim step = size_of_scalar(c, input(c, 1));
    dim implied = window_weights ? window_weights->shape.sizes[0] : samples;
    dim length = input(c, 3) ? size_of_scalar(c, input(c, 3)) : implied;
    if (!check_positive(c, step, "frame_step") || !check_positive(c, length, "frame_length") ||
        (window_weights &&
         !require_one_each(window_weights, "the window", length, "samples of a frame"))) {
        return &c->graph->invalid;
    }
    if (dim_less(samples, length)) {
        return graph_fail(c->graph, "the signal has %" PRId64 " samples, but a frame has %" PRId64,
                          samples->present, length->present);
    }
    /* A step past the end gives one frame, however far it goes. */
    value frames = frames_of(c, ir_widen(x), length, dim_less(samples, step) ? samples : step);
    if (window_weights) {
        frames = ir_multiply(frames, ir_unsqueeze(ir_widen(window_weights), axis_bit(1)));
    }
    return ir_cast(spectrum(c, frames, length, flag_attribute(c, "onesided", true)), x->type);
}

const operator_row fourier_operators[] = {
    {OPERATOR("DFT", 17, FLOATING, 1, 3, dft),
     ATTRIBUTES(INT("axis", .before = 20), INT("inverse"), INT("onesided"))},
    {OPERATOR("STFT", 17, FLOATING, 2, 4, stft), .settings = INPUT(2), ATTRIBUTES(INT("onesided"))},
    {0},
};
