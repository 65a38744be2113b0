/* Linear quantization: QuantizeLinear, DequantizeLinear, and the int8 matmuls and convolutions. */
#include <inttypes.h>

#include "base/tensor/types.h"
#include "graph/composites/quantized.h"
#include "onnx/ops/nn/windows.h"

/* ---- Types ---- */

static void require_quantized_type(graph *g, onr_type type)
{
    const bool is_compact = compact_format_of(type) && type != ONR_TYPE_FLOAT8E8M0;
    if (!is_compact && (!type_is_integer(type) || onr_type_size(type) > sizeof(int32_t))) {
        graph_fail_with(g, ONR_ERROR_UNSUPPORTED,
                        "quantized values must be integers of up to 32 bits, or signed floats of "
                        "up to 8, not %s",
                        onr_type_name(type));
    }
}

static void require_zero_point_of(onr_type type, value zero_point)
{
    if (zero_point && zero_point->type != type) {
        graph_fail(zero_point->graph, "the zero point is %s, but the quantized values are %s",
                   onr_type_name(zero_point->type), onr_type_name(type));
    }
}

static void require_8_bit(value x)
{
    if (!type_is_integer(x->type) || onr_type_size(x->type) != 1) {
        graph_fail(x->graph,
                   "a quantized matmul or convolution takes and gives int8 or uint8, not %s",
                   onr_type_name(x->type));
    }
}

/* As float32 at least. */
static value widened_scale(value scale)
{
    if (!onr_type_is_floating(scale->type) && scale->type != ONR_TYPE_FLOAT8E8M0) {
        return graph_fail(scale->graph, "a scale must be floating, not %s",
                          onr_type_name(scale->type));
    }
    return widened(scale);
}

/* Here 0 is the same as no attribute. */
static onr_type chosen_type(const call *c, const char *name, onr_type fallback)
{
    return integer_attribute(c, name, 0) == 0 ? fallback : type_attribute(c, name, fallback);
}

/* A floating type that holds every value of a quantized type, and every difference of two. */
static onr_type exact_type(onr_type quantized)
{
    return onr_type_size(quantized) < sizeof(int32_t) ? ONR_TYPE_FLOAT32 : ONR_TYPE_FLOAT64;
}

/* ---- Scales and zero points. Each function shapes one to broadcast against x. ---- */

static bool is_per_tensor(value parameter)
{
    return parameter->shape.rank <= 1 && dim_is(element_count(parameter), 1);
}

static value per_axis(value parameter, value x, int64_t given_axis)
{
    if (is_per_tensor(parameter)) {
        return as_scalar(parameter);
    }
    int axis = ir_axis(x->graph, given_axis, x->shape.rank);
    if (parameter->shape.rank != 1 || !dim_equal(parameter->shape.sizes[0], x->shape.sizes[axis])) {
        return graph_fail(x->graph,
                          "a scale or zero point is %s, but needs one value, or one for each "
                          "position along axis %d of %s",
                          shape_text(&parameter->shape).characters, axis,
                          shape_text(&x->shape).characters);
    }
    return align_at_axis(parameter, axis, x->shape.rank);
}

static bool has_one_for_each_block(value parameter, value x, int axis, dim block_size)
{
    shape blocks = x->shape;
    blocks.sizes[axis] = dim_divide_up(blocks.sizes[axis], block_size);
    if (!shapes_equal(&parameter->shape, &blocks)) {
        graph_fail(x->graph, "a scale or zero point is %s, but blocks of %" PRId64 " in %s need %s",
                   shape_text(&parameter->shape).characters, block_size->present,
                   shape_text(&x->shape).characters, shape_text(&blocks).characters);
    }
    return !graph_has_failed(x->graph);
}

/* Repeats each element of a parameter whose blocks have an axis of their own, after `axis`. The
 * last block may be short. */
static value spread_over_blocks(value column, value x, int axis, dim block_size)
{
    dim size = x->shape.sizes[axis];
    shape repeated = column->shape;
    repeated.sizes[axis + 1] = dim_minimum(block_size, size);
    shape blocks = x->shape;
    blocks.sizes[axis] = dim_multiply(repeated.sizes[axis], repeated.sizes[axis + 1]);
    value whole_blocks = ir_reshape(ir_broadcast(column, &repeated), &blocks);
    return ir_slice(whole_blocks, axis, dim_constant(x->graph->dims, 0), size, 1);
}

/* The input of QuantizeLinear or DequantizeLinear. If it is always whole blocks, those get an axis
 * of their own, so that the parameters need not be repeated in memory. A weight keeps its shape, in
 * which a matmul recognises it. */
static value input_in_blocks(const call *c)
{
    value x = input(c, 0);
    if (integer_attribute(c, "block_size", 0) == 0 || is_per_tensor(input(c, 1)) ||
        x->is_constant || x->shape.rank == MAX_RANK) {
        return x;
    }
    const int axis = axis_attribute(c, "axis", 1, x->shape.rank);
    const int64_t block_size = positive_attribute(c, "block_size", 1);
    dim size = x->shape.sizes[axis];
    if (graph_has_failed(c->graph) || !dim_is_constant(size) || size->number % block_size != 0) {
        return x;
    }
    shape split = ir_unsqueeze(x, axis_bit(axis + 1))->shape;
    split.sizes[axis] = constant_size(c, size->number / block_size);
    split.sizes[axis + 1] = constant_size(c, block_size);
    return ir_reshape(x, &split);
}

/* By the attributes of those two, against what input_in_blocks() gave. NULL stays NULL. */
static value broadcast_parameter(const call *c, value parameter, value in_blocks)
{
    value x = input(c, 0);
    if (!parameter) {
        return NULL;
    }
    if (integer_attribute(c, "block_size", 0) == 0 || is_per_tensor(parameter)) {
        return per_axis(parameter, x, integer_attribute(c, "axis", 1));
    }
    const int axis = axis_attribute(c, "axis", 1, x->shape.rank);
    dim block_size = constant_size(c, positive_attribute(c, "block_size", 1));
    if (!has_one_for_each_block(parameter, x, axis, block_size)) {
        return &c->graph->invalid;
    }
    value column = ir_unsqueeze(parameter, axis_bit(axis + 1));
    return in_blocks != x || graph_has_failed(c->graph)
               ? column
               : spread_over_blocks(column, x, axis, block_size);
}

/* Per row of a matmul's left operand, or per column of its right. NULL stays NULL. */
static value per_line(value parameter, value x, bool is_left)
{
    if (!parameter || is_per_tensor(parameter)) {
        return parameter ? as_scalar(parameter) : NULL;
    }
    if (!require_rank(x, "an operand", 2, MAX_RANK)) {
        return &x->graph->invalid;
    }
    if (is_left && parameter->shape.rank == 1) {
        parameter = ir_unsqueeze(parameter, axis_bit(1));
    }
    shape lines = x->shape;
    lines.sizes[lines.rank - (is_left ? 1 : 2)] = dim_constant(x->graph->dims, 1);
    require_broadcasts_to(parameter, "a scale or zero point", &lines);
    return parameter;
}

/* ---- Quantize and dequantize. A zero point may be NULL. ---- */

/* Ties round to even before the zero point is added: an odd one would send them the other way. */
static value to_integers(value steps, value zero_point, onr_type type)
{
    require_quantized_type(steps->graph, type);
    require_zero_point_of(type, zero_point);
    value y = ir_cast(ir_unary(OP_ROUND, steps), exact_type(type));
    y = zero_point ? ir_add(y, ir_cast(zero_point, y->type)) : y;
    return ir_cast(clamp_to_type(y, type), type);
}

/* x / scale in any quantized type. The scale may be NULL too. */
static value to_quantized(value x, value scale, value zero_point, onr_type type, bool saturates)
{
    if (is_8_bit(type) && x->type == ONR_TYPE_FLOAT32) {
        require_zero_point_of(type, zero_point);
        return ir_quantize(x, scale ? scale : ir_scalar(x, 1),
                           zero_point ? zero_point : ir_integer(x->graph, type, 0));
    }
    /* The operator says in which type it divides. */
    value steps = scale ? ir_round(ir_divide(ir_widen(x), ir_widen(scale)), x->type) : x;
    if (!type_is_compact_float(type)) {
        return to_integers(steps, zero_point, type);
    }
    require_quantized_type(steps->graph, type);
    require_zero_point_of(type, zero_point);
    value y = ir_widen(steps);
    /* Subtracting its negation keeps the sign of a zero where the zero point is 0. */
    y = zero_point ? ir_subtract(y, ir_subtract(ir_scalar(y, 0), ir_cast(zero_point, y->type))) : y;
    return ir_cast(saturates ? clamp_to_type(y, type) : y, type);
}

static value centred(value x, value zero_point, onr_type working)
{
    require_zero_point_of(x->type, zero_point);
    x = ir_cast(x, working);
    return zero_point ? ir_subtract(x, ir_cast(zero_point, working)) : x;
}

static value quantize(const call *c)
{
    value x = input_in_blocks(c);
    value scale = broadcast_parameter(c, input(c, 1), x);
    value zero_point = broadcast_parameter(c, input(c, 2), x);
    onr_type type = chosen_type(c, "output_dtype", zero_point ? zero_point->type : ONR_TYPE_UINT8);
    onr_type precision = chosen_type(c, "precision", scale->type);
    /* A division of integers would truncate where this must round. */
    precision = type_is_integer(precision) ? ONR_TYPE_FLOAT64 : precision;
    precision = precision == ONR_TYPE_FLOAT8E8M0 ? ONR_TYPE_FLOAT32 : precision;
    value y = to_quantized(ir_round(x, precision), ir_round(scale, precision), zero_point, type,
                           flag_attribute(c, "saturate", true));
    return ir_reshape(y, &input(c, 0)->shape);
}

static value dequantized(value x, value scale, value zero_point)
{
    if (is_8_bit(x->type) && scale->type == ONR_TYPE_FLOAT32) {
        require_zero_point_of(x->type, zero_point);
        return ir_dequantize(x, scale, zero_point ? zero_point : ir_scalar(x, 0));
    }
    /* With nothing to subtract, int32 need not pass through float64. */
    if (x->type == ONR_TYPE_INT32 && (!zero_point || ir_is_uniformly(zero_point, 0))) {
        require_zero_point_of(x->type, zero_point);
        return ir_multiply(ir_cast(x, scale->type), scale);
    }
    return ir_multiply(ir_cast(centred(x, zero_point, exact_type(x->type)), scale->type), scale);
}

static value dequantize(const call *c)
{
    value x = input_in_blocks(c);
    require_quantized_type(c->graph, x->type);
    value zero_point = broadcast_parameter(c, input(c, 2), x);
    value scale = broadcast_parameter(c, widened_scale(input(c, 1)), x);
    if (graph_has_failed(c->graph)) {
        return &c->graph->invalid;
    }
    value y = dequantized(x, scale, zero_point);
    const bool has_powers = input(c, 1)->type == ONR_TYPE_FLOAT8E8M0;
    onr_type type = chosen_type(c, "output_dtype", has_powers ? scale->type : input(c, 1)->type);
    if (!onr_type_is_floating(type)) {
        return graph_fail(c->graph, "output_dtype must be floating, not %s", onr_type_name(type));
    }
    return ir_reshape(ir_cast(y, type), &input(c, 0)->shape);
}

static value quantize_dynamically(const call *c)
{
    value scale = NULL;
    value zero_point = NULL;
    value y = ir_quantize_dynamically(ir_widen(input(c, 0)), &scale, &zero_point);
    set_output(c, 1, scale);
    set_output(c, 2, zero_point);
    return y;
}

/* ---- Matmul and convolution. They accumulate in int32, so the results are exact. ---- */

static value factor(value x, value zero_point)
{
    require_8_bit(x);
    return centred(x, zero_point, ONR_TYPE_INT32);
}

static value matmul_in_int32(value a, value a_zero_point, value b, value b_zero_point)
{
    a_zero_point = per_line(a_zero_point, a, true);
    value left = factor(a, a_zero_point);
    b_zero_point = per_line(b_zero_point, b, false);
    value right = factor(b, b_zero_point);
    value sums = ir_matmul(left, right);
    if (graph_has_failed(a->graph)) {
        return sums;
    }
    if (a->shape.rank == 1 || b->shape.rank == 1) {
        a = ir_raise_rank(a, 2);
        b = ir_unsqueeze(b, b->shape.rank == 1 ? axis_bit(1) : 0);
        return ir_reshape(matmul_in_int32(a, a_zero_point, b, b_zero_point), &sums->shape);
    }
    /* A zero point that the composite cannot take multiplies the other operand's sums. */
    if (a_zero_point && a_zero_point->shape.rank > 0) {
        value totals = ir_reduce(OP_REDUCE_SUM, right, axis_bit(b->shape.rank - 2));
        return ir_subtract(matmul_in_int32(a, NULL, b, b_zero_point),
                           ir_multiply(ir_cast(a_zero_point, totals->type), totals));
    }
    if (b_zero_point && b_zero_point->shape.rank > 1) {
        value totals = ir_reduce(OP_REDUCE_SUM, left, axis_bit(a->shape.rank - 1));
        return ir_subtract(matmul_in_int32(a, a_zero_point, b, NULL),
                           ir_multiply(ir_cast(b_zero_point, totals->type), totals));
    }
    const int rank = sums->shape.rank;
    return ir_integer_sums(sums, ir_raise_rank(a, rank), a_zero_point, ir_raise_rank(b, rank),
                           b_zero_point);
}

/* Conv reads the same attributes. It pads with 0, which is right because the zero point has been
 * subtracted. */
static value convolve_in_int32(const call *c, value x_zero_point, value weight,
                               value weight_zero_point, value bias)
{
    x_zero_point = x_zero_point ? as_scalar(x_zero_point) : NULL;
    value x = factor(input(c, 0), x_zero_point);
    weight_zero_point = weight_zero_point ? per_axis(weight_zero_point, weight, 0) : NULL;
    value sums = standard(c, "Conv", x, factor(weight, weight_zero_point));
    if (graph_has_failed(c->graph)) {
        return sums;
    }
    sums = ir_integer_sums(sums, input(c, 0), x_zero_point, weight, weight_zero_point);
    return bias ? ir_add(sums, per_channel(bias, "the bias", sums)) : sums;
}

/* The output's scale and zero point are inputs 6 and 7. The scales are combined first, and in this
 * order, so that each rounding is the one that ONNX Runtime makes. */
static value requantized(const call *c, value sums, value left_scale, value right_scale)
{
    value zero_point = as_scalar(input(c, 7));
    if (!type_is_float8(zero_point->type)) {
        require_8_bit(zero_point);
    }
    value scale = ir_multiply(widened_scale(left_scale), widened_scale(right_scale));
    scale = ir_divide(scale, widened_scale(as_scalar(input(c, 6))));
    value steps = ir_multiply(ir_cast(sums, scale->type), scale);
    return to_quantized(steps, NULL, zero_point, zero_point->type, true);
}

static value integer_matmul(const call *c)
{
    return matmul_in_int32(input(c, 0), input(c, 2), input(c, 1), input(c, 3));
}

static value integer_convolution(const call *c)
{
    return convolve_in_int32(c, input(c, 2), input(c, 1), input(c, 3), NULL);
}

/* Where an operand is a float8, the matmul is in float32. */
static value float_factor(value x, value zero_point, bool is_left)
{
    if (!type_is_float8(x->type)) {
        require_8_bit(x);
    }
    return centred(x, per_line(zero_point, x, is_left), ONR_TYPE_FLOAT32);
}

/* A vector is treated as a matrix until the end, so that the other operand's scales line up with
 * the result. */
static value quantized_matmul(const call *c)
{
    bool is_row = input(c, 0)->shape.rank == 1;
    bool is_column = input(c, 3)->shape.rank == 1;
    value a = ir_unsqueeze(input(c, 0), is_row ? axis_bit(0) : 0);
    value b = ir_unsqueeze(input(c, 3), is_column ? axis_bit(1) : 0);
    value sums =
        type_is_float8(a->type) || type_is_float8(b->type)
            ? ir_matmul(float_factor(a, input(c, 2), true), float_factor(b, input(c, 5), false))
            : matmul_in_int32(a, input(c, 2), b, input(c, 5));
    value a_scale = per_line(input(c, 1), a, true);
    value y = requantized(c, sums, a_scale, per_line(input(c, 4), b, false));
    if (graph_has_failed(c->graph)) {
        return &c->graph->invalid;
    }
    int last = y->shape.rank - 1;
    return ir_squeeze(y, (is_row ? axis_bit(last - 1) : 0) | (is_column ? axis_bit(last) : 0));
}

static value quantized_convolution(const call *c)
{
    value sums = convolve_in_int32(c, input(c, 2), input(c, 3), input(c, 5), input(c, 8));
    value x_scale = as_scalar(input(c, 1));
    require_8_bit(input(c, 7));
    return requantized(c, sums, x_scale, per_axis(input(c, 4), sums, 1));
}

#define GRANULARITY INT("axis", .since = 13), INT("block_size", .since = 21)

const operator_row quantization_operators[] = {
    {OPERATOR("ConvInteger", 10, INTEGER, 2, 4, integer_convolution), NO_DERIVATIVE,
     ATTRIBUTES(CONVOLUTION_ATTRIBUTES)},
    {OPERATOR("DequantizeLinear", 10, ANY_TYPE, 2, 3, dequantize), .settings = INPUT(1) | INPUT(2),
     ATTRIBUTES(GRANULARITY, INT("output_dtype", .since = 23))},
    {OPERATOR("DynamicQuantizeLinear", 11, FLOATING, 1, 1, quantize_dynamically),
     .extra_outputs = 2},
    {OPERATOR("MatMulInteger", 10, INTEGER, 2, 4, integer_matmul), NO_DERIVATIVE},
    {OPERATOR("QLinearConv", 10, INTEGER, 8, 9, quantized_convolution), NO_DERIVATIVE,
     ATTRIBUTES(CONVOLUTION_ATTRIBUTES)},
    {OPERATOR("QLinearMatMul", 10, ANY_TYPE, 8, 8, quantized_matmul), NO_DERIVATIVE},
    {OPERATOR("QuantizeLinear", 10, NUMERIC, 2, 3, quantize), NO_DERIVATIVE,
     ATTRIBUTES(GRANULARITY, INT("saturate", .since = 19), INT("output_dtype", .since = 21),
                INT("precision", .since = 23))},
    {0},
};
