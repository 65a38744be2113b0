#include "graph/composites/quantized.h"

#include <math.h>
#include <string.h>

#include "graph/build.h"
#include "graph/rules.h"

/* ---- Quantize and dequantize ---- */

static bool require_8_bit(value x)
{
    if (!is_8_bit(x->type)) {
        graph_fail(x->graph, "expected int8 or uint8, not %s", onr_type_name(x->type));
    }
    return is_8_bit(x->type);
}

static value as_parameter(value parameter, value x)
{
    if (dim_is_always(element_count(parameter), 1)) {
        return ir_reshape(parameter, &(shape){0});
    }
    return ir_raise_rank(parameter, x->shape.rank);
}

static value convert(opcode op, value x, value scale, value zero_point)
{
    const value operands[] = {x, as_parameter(scale, x), as_parameter(zero_point, x)};
    return ir_node(x->graph, &(recipe){.op = op, .operand_count = 3, .operands = operands});
}

value ir_quantize(value x, value scale, value zero_point)
{
    return convert(OP_QUANTIZE, x, scale, zero_point);
}

value ir_dequantize(value x, value scale, value zero_point)
{
    return convert(OP_DEQUANTIZE, x, scale, zero_point);
}

value ir_flip_sign(value x)
{
    if (x->is.op == OP_FLIP_SIGN) {
        return operand(x, 0);
    }
    return ir_node(x->graph, &(recipe){.op = OP_FLIP_SIGN, .operand_count = 1, .operands = &x});
}

static void infer_quantize(node *n)
{
    (void)(require_floating(n) && require_same_type(n, operand(n, 1)) &&
           require_8_bit(operand(n, 2)));
    n->type = operand(n, 2)->type;
}

static void infer_dequantize(node *n)
{
    (void)(require_8_bit(n) && require_floating(operand(n, 1)) &&
           require_same_type(n, operand(n, 2)));
    n->type = operand(n, 1)->type;
}

static void infer_flip_sign(node *n)
{
    (void)require_8_bit(n);
    n->type = n->type == ONR_TYPE_INT8 ? ONR_TYPE_UINT8 : ONR_TYPE_INT8;
}

/* NaN becomes the lower bound. */
static value clamped(value x, double low, double high)
{
    value bound = ir_scalar(x, low);
    x = ir_where(ir_binary(OP_LESS, bound, x), x, bound);
    return ir_binary(OP_MINIMUM, x, ir_scalar(x, high));
}

/* Ties round to even before the zero point is added: an odd one would send them the other way. */
static value decompose_quantize(value n)
{
    value steps = ir_unary(OP_ROUND, ir_divide(operand(n, 0), operand(n, 1)));
    value y = ir_add(steps, ir_cast(operand(n, 2), steps->type));
    const double lowest = n->type == ONR_TYPE_INT8 ? INT8_MIN : 0;
    return ir_cast(clamped(y, lowest, lowest + UINT8_MAX), n->type);
}

static value decompose_dequantize(value n)
{
    value steps = ir_subtract(ir_cast(operand(n, 0), n->type), ir_cast(operand(n, 2), n->type));
    return ir_multiply(steps, operand(n, 1));
}

static value decompose_flip_sign(value n)
{
    value wide = ir_cast(operand(n, 0), ONR_TYPE_INT32);
    return ir_cast(ir_plus(wide, n->type == ONR_TYPE_UINT8 ? SIGN_FLIP : -SIGN_FLIP), n->type);
}

const rules quantize_rules = {.name = "quantize",
                              .infer = infer_quantize,
                              .decompose = decompose_quantize,
                              .has_no_derivative = true};
const rules dequantize_rules = {.name = "dequantize",
                                .infer = infer_dequantize,
                                .decompose = decompose_dequantize,
                                .jvp = jvp_by_decomposition,
                                .vjp = vjp_by_decomposition};
const rules flip_sign_rules = {.name = "flip_sign",
                               .infer = infer_flip_sign,
                               .decompose = decompose_flip_sign,
                               .has_no_derivative = true};

/* ---- Dynamic quantization ---- */

value ir_quantize_dynamically(value x, value *scale, value *zero_point)
{
    value pair =
        ir_node(x->graph, &(recipe){.op = OP_DYNAMIC_GRID, .operand_count = 1, .operands = &x});
    *scale = ir_pick(pair, 0, 0);
    *zero_point = ir_cast(ir_pick(pair, 0, 1), ONR_TYPE_UINT8);
    return ir_quantize(x, *scale, *zero_point);
}

static void infer_dynamic_grid(node *n)
{
    (void)require_floating(n);
    n->shape = shape_from_sizes(n->graph, 1, &(int64_t){2});
}

/* As a vector of one element. */
static value bound_of(value x, opcode reduction, opcode op)
{
    const shape single = shape_from_sizes(x->graph, 1, &(int64_t){1});
    value extreme = ir_reduce(reduction, x, axes_between(0, x->shape.rank));
    return ir_binary(op, ir_reshape(extreme, &single), ir_scalar(x, 0));
}

/* If the range is only zero, the scale is 1, as in ONNX Runtime. */
static value decompose_dynamic_grid(value n)
{
    value low = bound_of(operand(n, 0), OP_REDUCE_MINIMUM, OP_MINIMUM);
    value high = bound_of(operand(n, 0), OP_REDUCE_MAXIMUM, OP_MAXIMUM);
    value step = ir_divide(ir_subtract(high, low), ir_scalar(n, UINT8_MAX));
    value scale = ir_where(ir_binary(OP_EQUAL, low, high), ir_scalar(n, 1), step);
    value zero_point =
        ir_quantize(ir_unary(OP_NEGATE, low), scale, ir_integer(n->graph, ONR_TYPE_UINT8, 0));
    return ir_concat(2, (const value[]){scale, ir_cast(zero_point, n->type)}, 0);
}

const rules dynamic_grid_rules = {.name = "dynamic_grid",
                                  .infer = infer_dynamic_grid,
                                  .decompose = decompose_dynamic_grid,
                                  .jvp = jvp_by_decomposition,
                                  .vjp = vjp_by_decomposition};

/* ---- Quantization parameters and rounding ---- */

bool is_per_tensor_conversion(value x, opcode op)
{
    return x->is.op == op && operand(x, 1)->shape.rank == 0 && operand(x, 2)->shape.rank == 0;
}

/* Within these bounds, products and quotients of three scales are normal floats too. */
bool has_constant_quantization(value x, opcode op, grid *found)
{
    return is_per_tensor_conversion(x, op) && ir_known_scalar(operand(x, 1), &found->scale) &&
           ir_known_scalar(operand(x, 2), &found->zero) && found->scale > 1e-12 &&
           found->scale < 1e9;
}

static float steps_within(double number, const grid *onto)
{
    const float steps = nearbyintf((float)number / (float)onto->scale);
    return fminf(fmaxf(steps, (float)-onto->zero), (float)(UINT8_MAX - onto->zero));
}

value peel_rounding(value x, const grid *onto, rounding *how)
{
    const bool is_clip = x->is.op == OP_CLIP && x->is.doubles[0] <= x->is.doubles[1];
    const double floor = x->is.op == OP_RELU ? 0 : -INFINITY;
    how->low = steps_within(is_clip ? x->is.doubles[0] : floor, onto);
    how->high = steps_within(is_clip ? x->is.doubles[1] : INFINITY, onto);
    how->zero = (float)onto->zero;
    return is_clip || x->is.op == OP_RELU ? operand(x, 0) : x;
}

static value rounded_steps(value x, rounding how)
{
    return ir_unary(OP_ROUND, clamped(x, how.low, how.high));
}

static value rounded_to_uint8(value x, rounding how)
{
    return ir_cast(ir_plus(rounded_steps(x, how), how.zero), ONR_TYPE_UINT8);
}

/* A struct of floats is stored, member by member, as a node's floating-point attributes. */
static void floats_to_attributes(const void *numbers, int count, double *doubles)
{
    for (int i = 0; i < count; i++) {
        float number = 0;
        memcpy(&number, (const char *)numbers + i * sizeof number, sizeof number);
        doubles[i] = number;
    }
}

static void floats_from_attributes(value x, void *numbers)
{
    for (int i = 0; i < x->is.double_count; i++) {
        const float number = (float)x->is.doubles[i];
        memcpy((char *)numbers + i * sizeof number, &number, sizeof number);
    }
}

/* ---- Pointwise operators ---- */

value ir_look_up(value x, value entries)
{
    const value operands[] = {x, entries};
    return ir_node(x->graph, &(recipe){.op = OP_LOOK_UP, .operand_count = 2, .operands = operands});
}

static value decompose_look_up(value n)
{
    value indices = ir_cast(operand(n, 0), ONR_TYPE_INT64);
    return ir_gather(operand(n, 1), 0, 1, &indices);
}

value ir_quantized_pointwise(value a, value b, const combination *how)
{
    const int rank = a->shape.rank > b->shape.rank ? a->shape.rank : b->shape.rank;
    const value operands[] = {ir_raise_rank(a, rank), ir_raise_rank(b, rank)};
    double doubles[sizeof *how / sizeof(float)];
    floats_to_attributes(how, COUNT_OF(doubles), doubles);
    return ir_node(a->graph, &(recipe){.op = OP_QUANTIZED_POINTWISE,
                                       .operand_count = 2,
                                       .operands = operands,
                                       .double_count = COUNT_OF(doubles),
                                       .doubles = doubles});
}

combination combination_of(value x)
{
    combination how = {0};
    floats_from_attributes(x, &how);
    return how;
}

static void infer_combination(node *n)
{
    n->shape = shapes_broadcast(n->graph, &n->shape, &operand(n, 1)->shape);
}

static value decompose_combination(value n)
{
    const combination how = combination_of(n);
    if (n->type == ONR_TYPE_INT8) {
        return ir_flip_sign(
            ir_quantized_pointwise(ir_flip_sign(operand(n, 0)), ir_flip_sign(operand(n, 1)), &how));
    }
    value p = ir_plus(ir_cast(operand(n, 0), ONR_TYPE_FLOAT32), -how.a_zero);
    value q = ir_plus(ir_cast(operand(n, 1), ONR_TYPE_FLOAT32), -how.b_zero);
    value factor = ir_plus(ir_times(q, how.joint_factor), how.a_factor);
    return rounded_to_uint8(ir_add(ir_multiply(p, factor), ir_times(q, how.b_factor)), how.result);
}

const rules look_up_rules = {
    .name = "look_up", .decompose = decompose_look_up, .has_no_derivative = true};
const rules quantized_pointwise_rules = {.name = "quantized_pointwise",
                                         .infer = infer_combination,
                                         .decompose = decompose_combination,
                                         .has_no_derivative = true,
                                         .doubles_label = "combination"};

/* ---- Matmul and convolution. Their attributes are the first members of a requantization. ---- */

enum {
    ROUNDING_ATTRIBUTES = sizeof(rounding) / sizeof(float),
    MOST_ATTRIBUTES = sizeof(requantization) / sizeof(float)
};

static const struct {
    int operands;
    int doubles;
} stage_counts[] = {
    [STAGE_SUMS] = {INT8_BIAS + 1, 0},
    [STAGE_FLOAT] = {INT8_OFFSETS + 1, 0},
    [STAGE_INT8] = {INT8_OFFSETS + 1, ROUNDING_ATTRIBUTES},
    [STAGE_RESIDUAL] = {INT8_RESIDUAL + 1, MOST_ATTRIBUTES},
};

static bool convolves(value matmul)
{
    return matmul->is.op == OP_CONVOLUTION || matmul->is.op == OP_INTEGER_CONVOLUTION;
}

int column_axis(value matmul)
{
    return convolves(matmul) ? 1 : matmul->shape.rank - 1;
}

value ir_column_vector(value matmul, value x)
{
    graph *g = matmul->graph;
    dim count = element_count(x);
    const shape flat = shape_from_dims(g, 1, &count);
    const shape columns = shape_from_dims(g, 1, &matmul->shape.sizes[column_axis(matmul)]);
    return ir_broadcast(ir_reshape(x, &flat), &columns);
}

bool is_vector_of(value x, double wanted)
{
    while (is_view(x->is.op)) {
        x = operand(x, 0);
    }
    if (x->is.op != OP_CONSTANT) {
        return false;
    }
    onr_tensor *elements = NULL;
    const onr_status status = tensor_share_on(NULL, x->is.tensor, &elements);
    if (status != ONR_OK) {
        graph_fail_with(x->graph, status, "%s", onr_last_error());
    }
    bool is = status == ONR_OK;
    for (int64_t i = 0; is && i < elements->count; i++) {
        is = tensor_double(elements, i) == wanted;
    }
    onr_tensor_release(elements);
    return is;
}

int8_matmul int8_matmul_of(value x)
{
    int8_matmul parts = {.stage = STAGE_SUMS};
    while (stage_counts[parts.stage].operands < x->is.operand_count ||
           stage_counts[parts.stage].doubles < x->is.double_count) {
        parts.stage++;
    }
    for (int i = 0; i < x->is.operand_count; i++) {
        parts.operands[i] = operand(x, i);
    }
    floats_from_attributes(x, &parts.numbers);
    return parts;
}

value ir_int8_matmul(value like, const int8_matmul *parts)
{
    double doubles[MOST_ATTRIBUTES];
    floats_to_attributes(&parts->numbers, MOST_ATTRIBUTES, doubles);
    recipe wanted = like->is;
    wanted.op = convolves(like) ? OP_INTEGER_CONVOLUTION : OP_INTEGER_MATMUL;
    wanted.operand_count = stage_counts[parts->stage].operands;
    wanted.operands = parts->operands;
    wanted.double_count = stage_counts[parts->stage].doubles;
    wanted.doubles = doubles;
    return ir_node(like->graph, &wanted);
}

value ir_integer_sums(value like, value a, value a_zero, value b, value b_zeros)
{
    a_zero = a_zero ? ir_reshape(a_zero, &(shape){0}) : ir_scalar(a, 0);
    b_zeros = ir_column_vector(like, b_zeros ? b_zeros : ir_scalar(b, 0));
    value zero = ir_integer(like->graph, ONR_TYPE_INT32, 0);
    const int8_matmul parts = {.operands = {a, b, a_zero, b_zeros, ir_column_vector(like, zero)}};
    return ir_int8_matmul(like, &parts);
}

static opcode primitive_of(value n)
{
    return convolves(n) ? OP_CONVOLUTION : OP_MATMUL;
}

static void infer_int8_matmul(node *n)
{
    if (!require_8_bit(n) || !require_8_bit(operand(n, INT8_B))) {
        return;
    }
    /* The primitive's rule infers the shape, but needs operands of one type. */
    node b = *operand(n, INT8_B);
    b.type = n->type;
    const value factors[] = {operand(n, INT8_A), &b};
    node primitive = *n;
    primitive.is.operands = factors;
    rules_of(primitive_of(n))->infer(&primitive);
    n->shape = primitive.shape;

    const matmul_stage stage = int8_matmul_of(n).stage;
    if (stage == STAGE_FLOAT) {
        n->type = operand(n, INT8_SCALES)->type;
    } else {
        n->type = stage == STAGE_SUMS ? ONR_TYPE_INT32 : ONR_TYPE_UINT8;
    }
}

/* One of the vectors, shaped to broadcast along this axis of something with the result's rank. */
static value along_axis(value n, matmul_operand which, int axis)
{
    return ir_unsqueeze(operand(n, which), axes_between(1, n->shape.rank - axis));
}

static value centred(value x, value zero_point)
{
    return ir_subtract(x, ir_cast(zero_point, x->type));
}

value ir_accumulation(value matmul, value a, value b)
{
    const int columns = column_axis(matmul);
    value b_zeros = along_axis(matmul, INT8_B_ZEROS, convolves(matmul) ? 0 : columns);
    const value factors[] = {centred(a, operand(matmul, INT8_A_ZERO)), centred(b, b_zeros)};
    recipe wanted = matmul->is;
    wanted.op = primitive_of(matmul);
    wanted.operand_count = COUNT_OF(factors);
    wanted.operands = factors;
    wanted.double_count = 0;
    value bias = ir_cast(along_axis(matmul, INT8_BIAS, columns), a->type);
    return ir_add(ir_node(matmul->graph, &wanted), bias);
}

static value decompose_int8_matmul(value n)
{
    const int8_matmul parts = int8_matmul_of(n);
    const requantization *numbers = &parts.numbers;
    value a = ir_cast(operand(n, INT8_A), ONR_TYPE_INT32);
    value y = ir_accumulation(n, a, ir_cast(operand(n, INT8_B), ONR_TYPE_INT32));
    if (parts.stage == STAGE_SUMS) {
        return y;
    }
    value scales = along_axis(n, INT8_SCALES, column_axis(n));
    y = ir_multiply(ir_cast(y, scales->type), scales);
    y = ir_add(y, along_axis(n, INT8_OFFSETS, column_axis(n)));
    if (parts.stage != STAGE_RESIDUAL) {
        return parts.stage == STAGE_FLOAT ? y : rounded_to_uint8(y, numbers->own);
    }
    value other = ir_plus(ir_cast(operand(n, INT8_RESIDUAL), y->type), -numbers->residual_zero);
    y = ir_times(rounded_steps(y, numbers->own), numbers->own_factor);
    return rounded_to_uint8(ir_add(y, ir_times(other, numbers->residual_factor)), numbers->sum);
}

#define INT8_MATMUL_RULES                                                                        \
    .infer = infer_int8_matmul, .decompose = decompose_int8_matmul, .jvp = jvp_by_decomposition, \
    .vjp = vjp_by_decomposition, .doubles_label = "rounding"

const rules integer_matmul_rules = {.name = "integer_matmul", INT8_MATMUL_RULES};
const rules integer_convolution_rules = {.name = "integer_convolution",
                                         INT8_MATMUL_RULES,
                                         .integers_label = "window",
                                         .sizes_label = "pads"};
