/* The window functions and the mel filter bank of a spectrogram. They are computed in float64. */
#include <inttypes.h>
#include <math.h>

#include "onnx/trace/call.h"
#include "runtime/trace/trace.h"

static dim count_input(const call *c, int index, const char *what)
{
    dim count = size_of_scalar(c, input(c, index));
    if (dim_is_negative(count)) {
        graph_fail(c->graph, "%s cannot be negative, but is %" PRId64, what, count->present);
    }
    return count;
}

static value at_least(value x, double lowest)
{
    return ir_binary(OP_MAXIMUM, x, ir_scalar(x, lowest));
}

static value as_output(const call *c, value y)
{
    return ir_cast(y, type_attribute(c, "output_datatype", ONR_TYPE_FLOAT32));
}

/* ---- Window functions ---- */

static value cosine_term(value angle, double weight)
{
    return ir_times(ir_subtract(ir_scalar(angle, 1), ir_unary(OP_COS, angle)), weight);
}

/* The weights are those of the first two harmonics. Angles count from the middle, so the peak is
 * exactly 1, and so is a symmetric window of one element, as in NumPy. */
static value cosine_window(const call *c, double first, double second)
{
    dim size = count_input(c, 0, "the size");
    value period = ir_size_as(c->graph, ONR_TYPE_FLOAT64,
                              flag_attribute(c, "periodic", true) ? size : dim_plus(size, -1));
    value offsets = ir_subtract(ir_times(widened(ir_iota(c->graph, size)), 2), period);
    value angle = ir_times(ir_divide(offsets, at_least(period, 1)), M_PI);
    value y = ir_subtract(ir_scalar(angle, 1), cosine_term(angle, first));
    return as_output(c, second == 0 ? y : ir_subtract(y, cosine_term(ir_times(angle, 2), second)));
}

static value hann(const call *c)
{
    return cosine_window(c, 0.5, 0);
}

static value hamming(const call *c)
{
    return cosine_window(c, 21.0 / 46, 0);
}

static value blackman(const call *c)
{
    return cosine_window(c, 0.5, 0.08);
}

/* ---- Mel filters ---- */

static double forced_input(const call *c, int index)
{
    double number = 0;
    trace_force_doubles(c->trace, as_scalar(input(c, index)), &number, 1);
    return number;
}

/* The spectrogram's bins at `count` even steps of the mel scale, which is the logarithm of 700 Hz
 * plus the frequency. ONNX stops one step short of the upper edge. */
static value mel_corners(const call *c, dim count, dim dft_length)
{
    const double knee = 700;
    double rate = forced_input(c, 2);
    double lower = forced_input(c, 3);
    double upper = forced_input(c, 4);
    double length = (double)dim_value(dft_length);
    bool is_in_spectrum = rate > 0 && floor((length + 1) * upper / rate) <= floor(length / 2);
    /* Half the rate is the usual upper edge, though for an odd length it lies past the last bin. */
    if (!(lower >= 0 && lower <= upper && rate > 0 && (is_in_spectrum || upper <= rate / 2))) {
        return graph_fail(c->graph,
                          "the edges, %g and %g Hz, must rise from 0 to half the sample rate of %g",
                          lower, upper, rate);
    }
    value fractions =
        ir_divide(widened(ir_iota(c->graph, count)), ir_size_as(c->graph, ONR_TYPE_FLOAT64, count));
    value ratios = ir_unary(OP_EXP, ir_times(fractions, log((knee + upper) / (knee + lower))));
    value rise = ir_times(ir_subtract(ratios, ir_scalar(ratios, 1)), knee + lower);
    value hertz = ir_add(rise, ir_scalar(rise, lower));
    return ir_unary(OP_FLOOR, ir_divide(ir_times(hertz, length + 1), ir_scalar(hertz, rate)));
}

/* Each column is a triangle over three successive corners, which may coincide. */
static value mel_weights(const call *c)
{
    dim filters = count_input(c, 0, "num_mel_bins");
    dim dft_length = count_input(c, 1, "dft_length");
    value corners = mel_corners(c, dim_plus(filters, 2), dft_length);
    if (graph_has_failed(c->graph)) {
        return &c->graph->invalid;
    }
    value left = ir_slice(corners, 0, constant_size(c, 0), filters, 1);
    value peak = ir_slice(corners, 0, constant_size(c, 1), filters, 1);
    value right = ir_slice(corners, 0, constant_size(c, 2), filters, 1);
    dim bin_count = dim_plus(dim_divide_down(dft_length, constant_size(c, 2)), 1);
    value bins = widened(positions_along(c->graph, bin_count, 0, 2));
    value foot = ir_where(ir_binary(OP_LESS, bins, peak), left, right);
    value width = at_least(ir_unary(OP_ABS, ir_subtract(foot, peak)), 1);
    value height = ir_subtract(width, ir_unary(OP_ABS, ir_subtract(bins, peak)));
    return as_output(c, ir_divide(at_least(height, 0), width));
}

#define WINDOW_FUNCTION(name, builder)                         \
    OPERATOR(name, 17, INTEGER, 1, 1, builder), NO_DERIVATIVE, \
        ATTRIBUTES(INT("output_datatype"), INT("periodic"))

const operator_row signal_operators[] = {
    {WINDOW_FUNCTION("BlackmanWindow", blackman)},
    {WINDOW_FUNCTION("HammingWindow", hamming)},
    {WINDOW_FUNCTION("HannWindow", hann)},
    {OPERATOR("MelWeightMatrix", 17, INTEGER, 5, 5, mel_weights), NO_DERIVATIVE,
     ATTRIBUTES(INT("output_datatype"))},
    {0},
};
