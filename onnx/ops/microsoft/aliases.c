/* Operators that ONNX Runtime had before ONNX did, and its channels-last (NHWC) forms. Each is
 * built as the standard operator. */
#include "onnx/ops/microsoft/microsoft.h"
#include "onnx/ops/nn/windows.h"

static value grid_sample(const call *c)
{
    call inner = standard_call(c, "GridSample", c->input_count, c->inputs);
    /* The standard operator's first version has the same names for its modes. */
    inner.opset = inner.row->since;
    return inner.row->build(&inner);
}

static value range(const call *c)
{
    value step = input(c, 2) ? input(c, 2) : ir_scalar(input(c, 0), 1);
    return standard(c, "Range", input(c, 0), input(c, 1), step);
}

static value expand_dims(const call *c)
{
    return standard(c, "Unsqueeze", input(c, 0), as_scalar(input(c, 1)));
}

/* The first `count` inputs have their channels last, and so has the result. */
static value with_channels_last(const call *c, const char *name, int count)
{
    const int rank = input(c, 0)->shape.rank;
    value *inputs = call_allocate(c, (size_t)c->input_count, sizeof *inputs);
    if (!inputs || !require_rank(input(c, 0), "the input", 3, MAX_RANK) ||
        !require_rank(input(c, count - 1), "the weight", rank, rank)) {
        return &c->graph->invalid;
    }
    for (int i = 0; i < c->input_count; i++) {
        inputs[i] = i < count ? ir_move_axis(input(c, i), rank - 1, 1) : input(c, i);
    }
    value y = build_standard(c, name, c->input_count, inputs);
    return graph_has_failed(c->graph) ? y : ir_move_axis(y, 1, rank - 1);
}

static value channels_last_convolution(const call *c)
{
    return with_channels_last(c, "Conv", 2);
}

static value channels_last_max_pool(const call *c)
{
    return with_channels_last(c, "MaxPool", 1);
}

static value quantized_convolution(const call *c)
{
    return flag_attribute(c, "channels_last", false) ? with_channels_last(c, "QLinearConv", 1)
                                                     : same_as_standard(c);
}

const operator_row microsoft_alias_operators[] = {
    {MICROSOFT("ExpandDims", ANY_TYPE, 2, 2, expand_dims)},
    {MICROSOFT("GatherND", ANY_TYPE, 2, 2, same_as_standard)},
    {MICROSOFT("GridSample", FLOATING, 2, 2, grid_sample), .settings = INPUT(1),
     ATTRIBUTES(INT("align_corners"), STRING("mode"), STRING("padding_mode"))},
    {MICROSOFT("NhwcConv", FLOATING, 2, 3, channels_last_convolution),
     .parameters = INPUT(1) | INPUT(2), ATTRIBUTES(CONVOLUTION_ATTRIBUTES)},
    {MICROSOFT("NhwcMaxPool", INTEGER, 1, 1, channels_last_max_pool),
     ATTRIBUTES(PADS_AND_STRIDES, INTS("kernel_shape", REQUIRED), INTS("dilations"),
                INT("ceil_mode"))},
    {MICROSOFT("Pad", ANY_TYPE, 2, 3, same_as_standard), .settings = INPUT(2),
     ATTRIBUTES(STRING("mode"))},
    {MICROSOFT("QLinearConv", INTEGER, 8, 9, quantized_convolution), NO_DERIVATIVE,
     ATTRIBUTES(CONVOLUTION_ATTRIBUTES, INT("channels_last"))},
    {MICROSOFT("Range", NUMERIC, 2, 3, range), .settings = INPUT(0) | INPUT(1) | INPUT(2)},
    {MICROSOFT("Trilu", ANY_TYPE, 1, 2, same_as_standard), ATTRIBUTES(INT("upper"))},
    {0},
};
