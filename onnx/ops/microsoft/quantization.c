/* The int8 operators that ONNX Runtime's quantizer writes. Matmuls accumulate in int32. The others
 * are built in QDQ form: the float operator between a DequantizeLinear and a QuantizeLinear. */
#include "graph/composites/quantized.h"
#include "onnx/ops/microsoft/microsoft.h"

/* ---- Per-tensor quantize and dequantize ---- */

/* The scale and the zero point are the two inputs that follow. */
static value dequantized_input(const call *c, int index)
{
    value x = required_input(c, index);
    value scale = as_scalar(required_input(c, index + 1));
    return standard(c, "DequantizeLinear", x, scale, optional_scalar(input(c, index + 2)));
}

/* By the scale at this input and the zero point at the next, to the type of `like`. */
static value quantized_like(const call *c, value y, int index, value like)
{
    value zero_point = input(c, index + 1) ? as_scalar(input(c, index + 1)) : ir_scalar(like, 0);
    return standard(c, "QuantizeLinear", y, as_scalar(required_input(c, index)), zero_point);
}

/* ---- Matmuls ---- */

static value integer_matmul_to_float(const call *c)
{
    value a_zero_point = optional_scalar(input(c, 4));
    value sums = standard(c, "MatMulInteger", input(c, 0), input(c, 1), a_zero_point, input(c, 5));
    value scale = ir_multiply(ir_widen(input(c, 2)), ir_widen(input(c, 3)));
    value bias = input(c, 6) ? ir_widen(input(c, 6)) : NULL;
    return ir_cast(rescaled(sums, scale, bias), input(c, 2)->type);
}

value dynamic_matmul(const call *c, value x, value weight, value scale, value zero_point,
                     value bias)
{
    value a_scale = NULL;
    value a_zero_point = NULL;
    value a = ir_quantize_dynamically(ir_widen(x), &a_scale, &a_zero_point);
    value sums = standard(c, "MatMulInteger", a, weight, a_zero_point, zero_point);
    return rescaled(sums, ir_multiply(a_scale, scale), bias);
}

static value dynamic_quantize_matmul(const call *c)
{
    return dynamic_matmul(c, input(c, 0), input(c, 1), input(c, 2), input(c, 3), input(c, 4));
}

static value matrix(const call *c, int index, const char *transposed)
{
    value x = input(c, index);
    require_rank(x, "an operand", 2, 2);
    return flag_attribute(c, transposed, false) ? ir_transpose(x) : x;
}

/* Without a scale for it, the output is floating. */
static value quantized_gemm(const call *c)
{
    value a = matrix(c, 0, "transA");
    value b = matrix(c, 3, "transB");
    value sums = standard(c, "MatMulInteger", a, b, as_scalar(input(c, 2)), input(c, 5));
    if (input(c, 6) && require_broadcasts_to(input(c, 6), "C", &sums->shape)) {
        sums = ir_add(sums, input(c, 6));
    }
    value scale = as_scalar(input(c, 1));
    scale = ir_multiply(ir_scalar(scale, floating_attribute(c, "alpha", 1)), scale);
    scale = ir_multiply(scale, input(c, 4));
    if (!input(c, 7) && !input(c, 8)) {
        return rescaled(sums, scale, NULL);
    }
    value steps = rescaled(sums, ir_divide(scale, as_scalar(required_input(c, 7))), NULL);
    return standard(c, "QuantizeLinear", steps, ir_scalar(steps, 1),
                    as_scalar(required_input(c, 8)));
}

/* ---- In QDQ form ---- */

static value binary(const call *c)
{
    value a = dequantized_input(c, 0);
    return quantized_like(c, ir_binary(c->row->op, a, dequantized_input(c, 3)), 6, input(c, 0));
}

static value sigmoid(const call *c)
{
    return quantized_like(c, ir_unary(OP_SIGMOID, dequantized_input(c, 0)), 3, input(c, 0));
}

static value leaky_relu(const call *c)
{
    return quantized_like(c, standard(c, "LeakyRelu", dequantized_input(c, 0)), 3, input(c, 0));
}

/* The attribute `opset` is that of the Softmax which the node replaced. */
static value softmax(const call *c)
{
    value x = dequantized_input(c, 0);
    int axis = axis_attribute(c, "axis", -1, x->shape.rank);
    value y = integer_attribute(c, "opset", 0) < 13
                  ? ir_reshape(ir_softmax(flatten(x, axis), 1), &x->shape)
                  : ir_softmax(x, axis);
    return quantized_like(c, y, 3, input(c, 0));
}

static value pooled(const call *c, const char *name)
{
    value x = dequantized_input(c, 0);
    require_rank(x, "the input", 3, MAX_RANK);
    int last = flag_attribute(c, "channels_last", false) ? x->shape.rank - 1 : 1;
    for (int axis = last; axis > 1; axis--) {
        x = ir_swap_axes(x, axis - 1, axis);
    }
    value y = standard(c, name, x);
    for (int axis = 1; axis < last; axis++) {
        y = ir_swap_axes(y, axis, axis + 1);
    }
    return quantized_like(c, y, 3, input(c, 0));
}

static value average_pool(const call *c)
{
    return pooled(c, "AveragePool");
}

static value global_average_pool(const call *c)
{
    return pooled(c, "GlobalAveragePool");
}

static value where(const call *c)
{
    value chosen = dequantized_input(c, 1);
    return quantized_like(c, ir_where(input(c, 0), chosen, dequantized_input(c, 4)), 7,
                          input(c, 1));
}

static value concat(const call *c)
{
    if (c->input_count < 5 || c->input_count % 3 != 2) {
        return graph_fail(c->graph, "each tensor to join needs a scale and a zero point");
    }
    int count = c->input_count / 3;
    value *parts = call_allocate(c, (size_t)count, sizeof *parts);
    if (!parts) {
        return &c->graph->invalid;
    }
    for (int i = 0; i < count; i++) {
        parts[i] = quantized_like(c, dequantized_input(c, 2 + 3 * i), 0, input(c, 1));
    }
    return ir_concat(count, parts, axis_attribute(c, "axis", 0, parts[0]->shape.rank));
}

#define QUANTIZED(...) MICROSOFT(__VA_ARGS__), NO_DERIVATIVE

const operator_row microsoft_quantization_operators[] = {
    {MICROSOFT("DequantizeLinear", NUMERIC, 2, 3, same_as_standard),
     .settings = INPUT(1) | INPUT(2), ATTRIBUTES(INT("axis"))},
    {MICROSOFT("DynamicQuantizeMatMul", FLOATING, 3, 5, dynamic_quantize_matmul),
     .settings = INPUT(2), .parameters = INPUT(4)},
    {MICROSOFT("MatMulIntegerToFloat", NUMERIC, 4, 7, integer_matmul_to_float),
     .settings = INPUT(2) | INPUT(3), .parameters = INPUT(6)},
    {MICROSOFT("QGemm", NUMERIC, 6, 9, quantized_gemm), .settings = INPUT(1) | INPUT(4) | INPUT(7),
     ATTRIBUTES(FLOAT("alpha"), INT("transA"), INT("transB"))},
    {QUANTIZED("QLinearAdd", INTEGER, 2, 8, binary), .op = OP_ADD},
    {QUANTIZED("QLinearAveragePool", INTEGER, 2, 5, average_pool),
     ATTRIBUTES(STRING("auto_pad"), INTS("pads"), INTS("strides"), INTS("kernel_shape", REQUIRED),
                INT("ceil_mode"), INT("count_include_pad"), INT("channels_last"))},
    {QUANTIZED("QLinearConcat", FLOATING, 3, MANY, concat), ATTRIBUTES(INT("axis", REQUIRED))},
    {QUANTIZED("QLinearGlobalAveragePool", INTEGER, 5, 5, global_average_pool),
     ATTRIBUTES(INT("channels_last"))},
    {QUANTIZED("QLinearLeakyRelu", INTEGER, 2, 5, leaky_relu), ATTRIBUTES(FLOAT("alpha"))},
    {QUANTIZED("QLinearMul", INTEGER, 2, 8, binary), .op = OP_MULTIPLY},
    {QUANTIZED("QLinearSigmoid", INTEGER, 2, 5, sigmoid)},
    {QUANTIZED("QLinearSoftmax", INTEGER, 2, 5, softmax),
     ATTRIBUTES(INT("axis"), INT("opset", REQUIRED))},
    {QUANTIZED("QLinearWhere", BOOLEAN, 9, 9, where)},
    {QUANTIZED("QuantizeLinear", NUMERIC, 2, 3, same_as_standard), ATTRIBUTES(INT("axis"))},
    {0},
};
