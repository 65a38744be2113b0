#include "kernels/slide.h"

#include "base/arithmetic.h"
#include "graph/window.h"
#include "kernels/tuned.h"

slide slide_of(const kernel_call *call)
{
    const window over = window_of(call->node);
    const view *output = &call->views[0];
    const view *input = &call->views[1];
    slide made = {.groups = over.groups};
    for (int place = 0; place < WINDOW_AXES; place++) {
        const int axis = place - (WINDOW_AXES - over.rank);
        made.axes[place] = axis < 0 ? (slide_axis){1, 1, 1, 0, 1, 0, 1}
                                    : (slide_axis){over.kernel[axis],      over.strides[axis],
                                                   over.dilations[axis],   call->sizes[axis],
                                                   input->shape[1 + axis], input->strides[1 + axis],
                                                   output->shape[1 + axis]};
    }
    return made;
}

tap_range slide_taps(const slide_axis *along, int64_t position)
{
    const int64_t start = position * along->stride - along->pad;
    const int64_t room = along->input_size - start;
    const int64_t first = start < 0 ? divide_up(-start, along->dilation) : 0;
    const int64_t end = room > (along->taps - 1) * along->dilation
                            ? along->taps
                            : divide_up(larger(room, 0), along->dilation);
    if (first >= end) {
        return (tap_range){0};
    }
    return (tap_range){first, end - first, (start + first * along->dilation) * along->input_stride};
}

placement lower_channels_last(lowering *l, value x)
{
    const axis_order order = order_channels_last(x->shape.rank);
    const placement input = lower_operand_in(l, operand(x, 0), &order);
    return placement_arranged(&input, &order);
}
