/* The experimental operators that ONNX withdrew at opset 10. Models from Core ML, Keras and early
 * PyTorch have them, and ONNX Runtime still runs them. */
#include "onnx/ops/lists.h"

static value affine(const call *c)
{
    value scaled = ir_times(input(c, 0), floating_attribute(c, "alpha", 1));
    return ir_plus(scaled, floating_attribute(c, "beta", 0));
}

static value scale(const call *c)
{
    return ir_times(input(c, 0), floating_attribute(c, "scale", 1));
}

static value image_scaler(const call *c)
{
    value y = scale(c);
    if (!nonempty_attribute(c, "bias") || !require_rank(y, "the input", 2, MAX_RANK)) {
        return y;
    }
    value bias = ir_cast(list_attribute(c, "bias", ONR_TYPE_FLOAT32), y->type);
    return ir_add(y, per_channel(bias, "the bias", y));
}

/* alpha f(beta x) */
static value scaled_activation(const call *c)
{
    value inner = ir_times(input(c, 0), floating_attribute(c, "beta", 1));
    return ir_times(ir_unary(c->row->op, inner), floating_attribute(c, "alpha", 1));
}

/* The border is left, top, right and bottom. `scale` is a height and a width, which then take the
 * place of the last two. */
static value crop(const call *c)
{
    value x = input(c, 0);
    const bool has_sizes = nonempty_attribute(c, "scale") != NULL;
    dim border[4];
    dim sizes[2];
    if (!require_rank(x, "the input", 4, 4) ||
        !exact_sizes_argument(c, "border", NO_INPUT, 4, border) ||
        (has_sizes && !exact_sizes_argument(c, "scale", NO_INPUT, 2, sizes))) {
        return &c->graph->invalid;
    }
    for (int axis = 2; axis < 4 && !graph_has_failed(c->graph); axis++) {
        dim start = border[3 - axis];
        dim rest = dim_subtract(x->shape.sizes[axis], start);
        dim size = has_sizes ? sizes[axis - 2] : dim_subtract(rest, border[5 - axis]);
        if (dim_is_negative(start) || dim_is_negative(size) || dim_less(rest, size)) {
            return graph_fail(c->graph, "the crop does not lie within axis %d of the input %s",
                              axis, shape_text(&input(c, 0)->shape).characters);
        }
        x = ir_slice(x, axis, start, size, 1);
    }
    return x;
}

static value dynamic_slice(const call *c)
{
    return build_standard(c, "Slice", c->input_count, c->inputs);
}

#define EXPERIMENTAL(name_, ...) OPERATOR(name_, 1, __VA_ARGS__), .before = 10
#define ALPHA_AND_BETA ATTRIBUTES(FLOAT("alpha"), FLOAT("beta"))

const operator_row experimental_operators[] = {
    {EXPERIMENTAL("Affine", FLOATING, 1, 1, affine), ALPHA_AND_BETA},
    {EXPERIMENTAL("Crop", ANY_TYPE, 1, 1, crop),
     ATTRIBUTES(INTS("border", REQUIRED), INTS("scale"))},
    {EXPERIMENTAL("DynamicSlice", ANY_TYPE, 3, 4, dynamic_slice)},
    {EXPERIMENTAL("ImageScaler", FLOATING, 1, 1, image_scaler),
     ATTRIBUTES(FLOATS("bias"), FLOAT("scale"))},
    {EXPERIMENTAL("ParametricSoftplus", FLOATING, 1, 1, scaled_activation), .op = OP_SOFTPLUS,
     ALPHA_AND_BETA},
    {EXPERIMENTAL("Scale", FLOATING, 1, 1, scale), ATTRIBUTES(FLOAT("scale"))},
    {EXPERIMENTAL("ScaledTanh", FLOATING, 1, 1, scaled_activation), .op = OP_TANH, ALPHA_AND_BETA},
    {0},
};
