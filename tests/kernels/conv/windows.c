#include "tests/kernels/conv/windows.h"

window window_for(const fixture *f, const window_case *c)
{
    window over = {.rank = c->input.rank - 2, .groups = c->groups};
    for (int axis = 0; axis < over.rank; axis++) {
        over.kernel[axis] = c->kernel[axis];
        over.strides[axis] = c->stride;
        over.dilations[axis] = c->dilation;
        over.pads_before[axis] = dim_constant(f->dims, c->pad_before);
        over.pads_after[axis] = dim_constant(f->dims, c->pad_after);
    }
    return over;
}

value open_convolution(fixture *f, opcode op, const window_case *c, size_t number, bool is_usual)
{
    sizes weight = {c->input.rank, {c->outputs, c->input.of[1] / c->groups}};
    sizes output = {c->input.rank, {c->input.of[0], c->outputs}};
    int64_t taps = 1;
    int64_t pixels = output.of[0];
    for (int axis = 2; axis < weight.rank; axis++) {
        weight.of[axis] = c->kernel[axis - 2];
        const int64_t span = c->input.of[axis] + c->pad_before + c->pad_after - 1;
        output.of[axis] = (span - (weight.of[axis] - 1) * c->dilation) / c->stride + 1;
        taps *= weight.of[axis];
        pixels *= output.of[axis];
    }
    const int64_t channels = op == OP_CONVOLUTION ? weight.of[1] : c->outputs / c->groups;
    f->absolute =
        fixture_for_depth(2 * (op == OP_CONVOLUTION_WEIGHT_GRADIENT ? pixels : taps * channels))
            .absolute;
    fixture_open(f, "operator %d, case %zu, usual %d", op - OP_CONVOLUTION, number, is_usual);
    const window over = window_for(f, c);
    value (*const image)(fixture *, sizes) = is_usual ? fixture_image : fixture_batched_input;
    value first = image(f, op == OP_CONVOLUTION_INPUT_GRADIENT ? output : c->input);
    if (op == OP_CONVOLUTION_WEIGHT_GRADIENT) {
        return ir_convolution_weight_gradient(first, image(f, output), &over);
    }
    value second = is_usual ? fixture_weight(f, weight) : fixture_image(f, weight);
    const shape input = shape_from_sizes(f->graph, c->input.rank, c->input.of);
    return op == OP_CONVOLUTION
               ? ir_convolution(first, second, &over)
               : ir_convolution_input_gradient(first, second, &over, input.sizes + 2);
}

value with_channels_last(value x)
{
    return ir_move_axis(x, 1, x->shape.rank - 1);
}
