#include "onnx/ops/nn/windows.h"

#include <inttypes.h>

void read_window_list(const call *c, const char *name, int count, int64_t lowest, int64_t *numbers)
{
    const attribute *given = nonempty_attribute(c, name);
    if (given && given->count != count) {
        graph_fail(c->graph, "%s has %d entries, but the input %s needs %d", name, given->count,
                   shape_text(&input(c, 0)->shape).characters, count);
        given = NULL;
    }
    for (int i = 0; i < count; i++) {
        numbers[i] = given ? given->integers[i] : lowest;
        if (numbers[i] < lowest || numbers[i] > INT32_MAX) {
            graph_fail(c->graph, "%s has the entry %" PRId64 ", outside %" PRId64 " to 2^31", name,
                       numbers[i], lowest);
            numbers[i] = lowest;
        }
    }
}

dim window_reach(graph *g, const window *w, int axis)
{
    return dim_plus(dim_times(dim_constant(g->dims, w->kernel[axis] - 1), w->dilations[axis]), 1);
}

dim window_padding(graph *g, const window *w, int axis, dim size, dim count)
{
    dim covered =
        dim_add(dim_times(dim_plus(count, -1), w->strides[axis]), window_reach(g, w, axis));
    return dim_maximum(dim_subtract(covered, size), dim_constant(g->dims, 0));
}

auto_pad padding_mode(const call *c)
{
    if (!nonempty_attribute(c, "auto_pad")) {
        return PADS_AS_GIVEN;
    }
    return choice_attribute(c, "auto_pad", CHOICES("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"));
}

static void read_pads(const call *c, window *w)
{
    auto_pad mode = padding_mode(c);
    int64_t pads[2 * MAX_SPATIAL_RANK] = {0};
    if (mode == PADS_AS_GIVEN) {
        read_window_list(c, "pads", 2 * w->rank, 0, pads);
    }
    for (int axis = 0; axis < w->rank; axis++) {
        w->pads_before[axis] = constant_size(c, pads[axis]);
        w->pads_after[axis] = constant_size(c, pads[w->rank + axis]);
        if (mode == PADS_SAME_UPPER || mode == PADS_SAME_LOWER) {
            dim size = input(c, 0)->shape.sizes[2 + axis];
            dim count = dim_divide_up(size, constant_size(c, w->strides[axis]));
            dim total = window_padding(c->graph, w, axis, size, count);
            dim half = dim_divide_down(total, constant_size(c, 2));
            w->pads_before[axis] = mode == PADS_SAME_UPPER ? half : dim_subtract(total, half);
            w->pads_after[axis] = dim_subtract(total, w->pads_before[axis]);
        }
    }
}

static window without_pads(const call *c, int rank)
{
    window w = {.rank = rank, .groups = positive_attribute(c, "group", 1)};
    read_window_list(c, "kernel_shape", w.rank, 1, w.kernel);
    read_window_list(c, "strides", w.rank, 1, w.strides);
    read_window_list(c, "dilations", w.rank, 1, w.dilations);
    return w;
}

window read_window(const call *c, value weight)
{
    value x = input(c, 0);
    window w = without_pads(c, require_rank(x, "the input", 3, MAX_RANK) ? x->shape.rank - 2 : 0);
    if (!weight && !nonempty_attribute(c, "kernel_shape")) {
        graph_fail(c->graph, "kernel_shape is empty");
    }
    for (int axis = 0; weight && axis < w.rank; axis++) {
        int64_t size = dim_value(weight->shape.sizes[2 + axis]);
        if (nonempty_attribute(c, "kernel_shape") && w.kernel[axis] != size) {
            graph_fail(c->graph, "kernel_shape does not match the weight %s",
                       shape_text(&weight->shape).characters);
        }
        w.kernel[axis] = size;
    }
    read_pads(c, &w);
    return w;
}

window read_window_of_rank(const call *c, int rank)
{
    window w = without_pads(c, rank);
    read_pads(c, &w);
    return w;
}
