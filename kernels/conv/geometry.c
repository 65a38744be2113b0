#include "kernels/conv/geometry.h"

#include "base/arithmetic.h"
#include "kernels/data/copy.h"

/* `first` is the views' first spatial axis. */
static window_geometry geometry_from(const kernel_call *call, const view *output, const view *input,
                                     int first)
{
    const window over = window_of(call->node);
    window_geometry made = {.groups = over.groups};
    for (int place = 0; place < WINDOW_AXES; place++) {
        const int axis = place - (WINDOW_AXES - over.rank);
        made.axes[place] =
            axis < 0 ? (geometry_axis){1, 1, 1, 0, 1, 0, 1}
                     : (geometry_axis){over.kernel[axis],          over.strides[axis],
                                       over.dilations[axis],       call->sizes[axis],
                                       input->shape[first + axis], input->strides[first + axis],
                                       output->shape[first + axis]};
    }
    return made;
}

window_geometry geometry_between(const kernel_call *call, const view *output, const view *input)
{
    return geometry_from(call, output, input, 1);
}

window_geometry geometry_of_planes(const kernel_call *call, const view *output, const view *input)
{
    return geometry_from(call, output, input, 2);
}

static int64_t reach_of(const window *over, int axis)
{
    return (over->kernel[axis] - 1) * over->dilations[axis];
}

bool is_flipped_convolution(value x)
{
    const window over = window_of(x);
    bool is_flipped = x->is.op == OP_CONVOLUTION_INPUT_GRADIENT;
    for (int axis = 0; axis < over.rank; axis++) {
        const int64_t reach = reach_of(&over, axis);
        is_flipped &= over.strides[axis] == 1 && reach <= MAX_PAD &&
                      over.pads_before[axis]->highest <= reach &&
                      over.pads_after[axis]->highest <= reach;
    }
    return is_flipped;
}

window_geometry geometry_of(const kernel_call *call)
{
    window_geometry made = geometry_between(call, &call->views[0], &call->views[1]);
    for (int axis = 0; call->node->is.op == OP_CONVOLUTION_INPUT_GRADIENT && axis < WINDOW_AXES;
         axis++) {
        geometry_axis *along = &made.axes[axis];
        along->pad = (along->taps - 1) * along->dilation - along->pad;
    }
    return made;
}

static window convolution_window(value x)
{
    window over = window_of(x);
    for (int axis = 0; x->is.op == OP_CONVOLUTION_INPUT_GRADIENT && axis < over.rank; axis++) {
        dim reach = dim_constant(x->graph->dims, reach_of(&over, axis));
        over.pads_before[axis] = dim_subtract(reach, over.pads_before[axis]);
        over.pads_after[axis] = dim_subtract(reach, over.pads_after[axis]);
    }
    return over;
}

tap_range geometry_taps(const geometry_axis *along, int64_t position)
{
    const int64_t start = position * along->stride - along->pad;
    const int64_t remaining = along->input_size - start;
    const int64_t first = start < 0 ? divide_up(-start, along->dilation) : 0;
    const int64_t end = remaining > (along->taps - 1) * along->dilation
                            ? along->taps
                            : divide_up(larger(remaining, 0), along->dilation);
    if (first >= end) {
        return (tap_range){0};
    }
    return (tap_range){first, end - first, (start + first * along->dilation) * along->input_stride};
}

covering_windows geometry_covering(const geometry_axis *along, int64_t position)
{
    covering_windows found = {0};
    /* Without dilation, the taps that fall on one position are a stride apart. */
    const int64_t step = along->dilation == 1 ? along->stride : 1;
    const int64_t place = position + along->pad;
    for (int64_t tap = larger(place % step, 0); tap < along->taps; tap += step) {
        const int64_t start = place - tap * along->dilation;
        const int64_t output = start / along->stride;
        if (start < 0 || start % along->stride != 0 || output >= along->output_size) {
            continue;
        }
        if (found.count == 0) {
            found.first_tap = tap;
            found.first_output = output;
        } else if (found.count == 1) {
            found.tap_step = tap - found.first_tap;
            found.output_step = output - found.first_output;
        }
        found.count++;
    }
    return found;
}

bool lies_channels_last(lowering *l, value x)
{
    const placement now = lower_operand_unaligned(l, x);
    return dim_is_always(now.strides[1], 1) || dim_is_always(x->shape.sizes[1], 1);
}

placement lower_channels_last(lowering *l, value x)
{
    const axis_order order = order_channels_last(x->shape.rank);
    const placement dense = lower_operand_in(l, x, &order);
    return placement_arranged(&dense, &order);
}

placement lower_channels_inside(lowering *l, value x)
{
    const placement now = lower_operand(l, x);
    const axis_order order = order_channels_last(x->shape.rank);
    return dim_is_always(now.strides[1], 1) ? placement_arranged(&now, &order)
                                            : lower_channels_last(l, x);
}

placement lower_result_channels_last(lowering *l, value x)
{
    const axis_order order = order_channels_last(x->shape.rank);
    const placement dense = lower_result(l, x, &order);
    return placement_arranged(&dense, &order);
}

void lower_channels_last_step(const simd *isa, lowering *l, value x, const kernel *k)
{
    placement placements[3];
    for (int i = 0; i < x->is.operand_count; i++) {
        placements[1 + i] = lower_channels_last(l, operand(x, i));
    }
    placements[0] = lower_result_channels_last(l, x);
    lower_step(isa, l, x, k, placements, 1 + x->is.operand_count);
}

void lower_planar_step(const simd *isa, lowering *l, value x, const axis_order *order,
                       const kernel *k)
{
    const axis_order row_major = order_row_major();
    placement placements[2];
    placements[1] = lower_operand_in(l, operand(x, 0), order);
    placements[0] = lower_result(l, x, &row_major);
    lower_step(isa, l, x, k, placements, 2);
}

static onr_status run_padding(const kernel_call *call)
{
    static const float zero = 0;
    const window_geometry over = geometry_of(call);
    const int rank = call->views->rank - 2;
    int64_t before[MAX_RANK] = {0};
    for (int axis = 0; axis < rank; axis++) {
        before[1 + axis] = over.axes[WINDOW_AXES - rank + axis].pad;
    }
    copy_padded(&call->views[0], &call->views[1], before, &zero, call->workers);
    return ONR_OK;
}

static const kernel padding_kernel = {"pad", 0, NULL, .run = run_padding};

shape padded_shape(const shape *input, const window *over)
{
    shape padded = *input;
    for (int axis = 0; axis < over->rank; axis++) {
        dim pads = dim_add(over->pads_before[axis], over->pads_after[axis]);
        padded.sizes[2 + axis] = dim_add(padded.sizes[2 + axis], pads);
    }
    return padded;
}

placement lower_padded_input(lowering *l, value x)
{
    const window over = convolution_window(x);
    value input = operand(x, 0);
    const shape padded = padded_shape(&input->shape, &over);
    if (shapes_identical(&padded, &input->shape)) {
        return lower_channels_last(l, input);
    }
    const axis_order order = order_channels_last(padded.rank);
    const placement source = lower_operand(l, input);
    const placement target = lower_temporary(l, x->type, &padded, &order);
    const placement placements[] = {placement_arranged(&target, &order),
                                    placement_arranged(&source, &order)};
    lower_emit(l, &padding_kernel, x, NULL, 0, placements, 2);
    return placements[0];
}

placement lower_windows(lowering *l, value x)
{
    const window over = convolution_window(x);
    const shape *input = &operand(x, 0)->shape;
    const shape padded = padded_shape(input, &over);
    return shapes_identical(&padded, input) ? lower_channels_inside(l, operand(x, 0))
                                            : lower_padded_input(l, x);
}

windows windows_of(const window_geometry *over, const view *padded)
{
    const int64_t channels = padded->shape[padded->rank - 1] / over->groups;
    windows made = {.run_length = channels};
    lattice_append(&made.starts, padded->shape[0], padded->strides[0]);
    for (int axis = 0; axis < WINDOW_AXES; axis++) {
        const geometry_axis *along = &over->axes[axis];
        if (along->output_size > 1) {
            lattice_append(&made.starts, along->output_size, along->stride * along->input_stride);
        }
        if (along->taps > 1 && channels > 0) {
            lattice_append(&made.runs, along->taps, along->dilation * along->input_stride);
        }
    }
    if (made.runs.rank > 0 && made.runs.strides[made.runs.rank - 1] == channels) {
        made.run_length *= made.runs.sizes[--made.runs.rank];
    }
    return made;
}
