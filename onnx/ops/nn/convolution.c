/* Conv and ConvTranspose. */
#include "onnx/ops/nn/windows.h"

static value with_bias(const call *c, value y)
{
    return input(c, 2) ? ir_add(y, per_channel(input(c, 2), "the bias", y)) : y;
}

static value convolution(const call *c)
{
    value x = input(c, 0);
    value weight = input(c, 1);
    require_rank(weight, "the weight", x->shape.rank, x->shape.rank);
    window w = read_window(c, weight);
    return with_bias(c, ir_convolution(x, weight, &w));
}

/* The size along an axis that a transposed convolution is told to give, or NULL if the pads decide.
 * Some writers put the batch and the channels in output_shape too. */
static dim requested_size(const call *c, const window *w, int axis)
{
    const attribute *given = nonempty_attribute(c, "output_shape");
    if (given) {
        int skipped = given->count == w->rank + 2 ? 2 : 0;
        int64_t sizes[MAX_RANK] = {0};
        read_window_list(c, "output_shape", skipped + w->rank, 0, sizes);
        return constant_size(c, sizes[skipped + axis]);
    }
    bool is_same = padding_mode(c) == PADS_SAME_UPPER || padding_mode(c) == PADS_SAME_LOWER;
    return is_same ? dim_times(input(c, 0)->shape.sizes[2 + axis], w->strides[axis]) : NULL;
}

/* Here the pads crop the result. What reaches past the last window is zeros, added at the end. */
static value transposed_convolution(const call *c)
{
    value x = input(c, 0);
    value weight = input(c, 1);
    require_rank(weight, "the weight", x->shape.rank, x->shape.rank);
    window w = read_window(c, weight);
    int64_t output_padding[MAX_SPATIAL_RANK] = {0};
    read_window_list(c, "output_padding", w.rank, 0, output_padding);
    dim zero = constant_size(c, 0);
    dim sizes[MAX_SPATIAL_RANK] = {0};
    dim none[MAX_RANK] = {zero, zero};
    dim excess[MAX_RANK] = {zero, zero};
    for (int axis = 0; axis < w.rank; axis++) {
        dim whole = dim_add(dim_times(dim_plus(x->shape.sizes[2 + axis], -1), w.strides[axis]),
                            window_reach(c->graph, &w, axis));
        dim wanted = requested_size(c, &w, axis);
        dim after = dim_plus(w.pads_after[axis], -output_padding[axis]);
        if (wanted) {
            dim total =
                dim_maximum(dim_subtract(dim_plus(whole, output_padding[axis]), wanted), zero);
            dim half = dim_divide_down(total, constant_size(c, 2));
            w.pads_before[axis] =
                padding_mode(c) == PADS_SAME_UPPER ? half : dim_subtract(total, half);
            after = dim_subtract(dim_subtract(whole, w.pads_before[axis]), wanted);
        }
        w.pads_after[axis] = dim_maximum(after, zero);
        sizes[axis] = dim_subtract(whole, dim_add(w.pads_before[axis], w.pads_after[axis]));
        none[2 + axis] = zero;
        excess[2 + axis] = dim_subtract(w.pads_after[axis], after);
        if (dim_is_negative(sizes[axis])) {
            return graph_fail(c->graph, "the pads are larger than the result along axis %d",
                              2 + axis);
        }
    }
    if (graph_has_failed(c->graph)) {
        return &c->graph->invalid;
    }
    value y = ir_convolution_input_gradient(x, weight, &w, sizes);
    return with_bias(c, ir_pad(y, none, excess, ir_scalar(y, 0)));
}

const operator_row convolution_operators[] = {
    {OPERATOR("Conv", 1, FLOATING, 2, 3, convolution), .parameters = INPUT(1) | INPUT(2),
     ATTRIBUTES(CONVOLUTION_ATTRIBUTES)},
    {OPERATOR("ConvTranspose", 1, FLOATING, 2, 3, transposed_convolution),
     .parameters = INPUT(1) | INPUT(2),
     ATTRIBUTES(CONVOLUTION_ATTRIBUTES, INTS("output_padding"), INTS("output_shape"))},
    {0},
};
