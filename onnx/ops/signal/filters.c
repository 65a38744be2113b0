/* The window functions and the mel filter bank of a spectrogram. They are computed in float64. */
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/arithmetic.h"
#include "graph/ops/host/call.h"
#include "onnx/trace/call.h"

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

/* The host call's operands, which are scalars. The edges are the bits of doubles, so that no
 * floating-point path leads from them. Its size is the length of the transform. */
enum {
    SAMPLE_RATE,
    LOWER_EDGE,
    UPPER_EDGE
};

static value edge_operand(value hertz)
{
    value wide = ir_cast(as_scalar(hertz), ONR_TYPE_FLOAT64);
    return ir_binary(OP_BIT_CAST, wide, ir_integer(hertz->graph, ONR_TYPE_INT64, 0));
}

static double edge_of(const host_call *job, int index)
{
    double hertz = 0;
    memcpy(&hertz, job->operands[index].data, sizeof hertz);
    return hertz;
}

/* A triangle over three of the spectrogram's bins, which may coincide. */
static void draw_filter(const onr_tensor *weights, int64_t column, const int64_t corners[3])
{
    const int64_t peak = corners[1];
    for (int64_t bin = corners[0]; bin <= smaller(corners[2], weights->shape[0] - 1); bin++) {
        const int64_t width = larger(bin < peak ? peak - corners[0] : corners[2] - peak, 1);
        const double height = (double)(width - imaxabs(bin - peak)) / (double)width;
        const int64_t place = bin * weights->shape[1] + column;
        if (weights->type == ONR_TYPE_FLOAT32) {
            ((float *)weights->data)[place] = (float)height;
        } else {
            ((double *)weights->data)[place] = height;
        }
    }
}

/* The corners lie at even steps of the mel scale, which is the logarithm of 700 Hz plus the
 * frequency. ONNX stops one step short of the upper edge. */
static onr_status draw_filters(const host_call *job)
{
    const double knee = 700;
    const double rate = tensor_double(&job->operands[SAMPLE_RATE], 0);
    const double lower = edge_of(job, LOWER_EDGE);
    const double upper = edge_of(job, UPPER_EDGE);
    const double length = (double)job->sizes[0];
    bool is_in_spectrum = rate > 0 && floor((length + 1) * upper / rate) <= floor(length / 2);
    /* Half the rate is the usual upper edge, though for an odd length it lies past the last bin. */
    if (!(lower >= 0 && lower <= upper && rate > 0 && isfinite(rate) &&
          (is_in_spectrum || upper <= rate / 2))) {
        return fail(ONR_ERROR_ARGUMENT,
                    "the edges, %g and %g Hz, must rise from 0 to half the sample rate of %g",
                    lower, upper, rate);
    }
    memset(job->result->data, 0, tensor_bytes(job->result));
    const int64_t count = job->result->shape[1] + 2;
    const double range = log((knee + upper) / (knee + lower));
    int64_t corners[3] = {0};
    for (int64_t i = 0; i < count; i++) {
        const double ratio = exp((double)i / (double)count * range);
        const double hertz = (ratio - 1) * (knee + lower) + lower;
        corners[0] = corners[1];
        corners[1] = corners[2];
        corners[2] = (int64_t)fmin(hertz * (length + 1) / rate, length + 1);
        if (i >= 2) {
            draw_filter(job->result, i - 2, corners);
        }
    }
    return ONR_OK;
}

static value mel_weights(const call *c)
{
    static const host_function drawer = {.name = "mel_filters", .run = draw_filters};
    dim filters = count_input(c, 0, "num_mel_bins");
    dim dft_length = count_input(c, 1, "dft_length");
    const shape s = {2, {dim_plus(dim_divide_down(dft_length, constant_size(c, 2)), 1), filters}};
    const bool is_float =
        type_attribute(c, "output_datatype", ONR_TYPE_FLOAT32) == ONR_TYPE_FLOAT32;
    const host_request request = {
        &drawer, is_float ? ONR_TYPE_FLOAT32 : ONR_TYPE_FLOAT64, &s,
        HOST_OPERANDS(as_scalar(input(c, 2)), edge_operand(input(c, 3)), edge_operand(input(c, 4))),
        HOST_SIZES(dft_length)};
    return as_output(c, ir_host_call(c->graph, &request));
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
