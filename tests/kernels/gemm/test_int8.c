/* Quantized graphs against their reading in the reference kernels. Scales are powers of two, so
 * that both are exact and must be equal. */
#include <math.h>
#include <stdlib.h>

#include "base/tensor/types.h"
#include "graph/composites/quantized.h"
#include "graph/ops/window.h"
#include "tests/kernels/scene.h"

#define U8 ONR_TYPE_UINT8
#define S8 ONR_TYPE_INT8

/* Gives the latest tensor every value of a byte. */
static onr_tensor *scrambled(scene *s)
{
    onr_tensor *tensor = s->tensors[s->count - 1];
    for (int64_t i = 0; i < tensor->count; i++) {
        s->seed = s->seed * 6364136223846793005U + 1442695040888963407U;
        ((uint8_t *)tensor->data)[i] = (uint8_t)(s->seed >> 56);
    }
    return tensor;
}

static value byte_input(scene *s, onr_type type, sizes wanted)
{
    value x = scene_typed_input(s, type, wanted);
    scrambled(s);
    return x;
}

static value byte_weight(scene *s, onr_type type, sizes wanted)
{
    (void)scene_typed_input(s, type, wanted);
    return ir_constant(s->graph, scrambled(s));
}

/* Whole multiples of `unit`: 1, 2 or 4 of them if they are scales, and otherwise up to 99. */
static value real_weight(scene *s, int64_t count, double unit, bool are_scales)
{
    (void)scene_input(s, SIZES(count));
    float *reals = scene_floats(s);
    for (int64_t i = 0; i < count; i++) {
        reals[i] = (float)unit * (are_scales ? exp2f(roundf(reals[i]) + 1) : roundf(reals[i] * 99));
    }
    return ir_constant(s->graph, s->tensors[s->count - 1]);
}

static value byte_zero(graph *g, onr_type type, int zero)
{
    return ir_integer(g, type, type == S8 ? zero - SIGN_FLIP : zero);
}

static value dequantized(value x, double scale, int zero)
{
    graph *g = x->graph;
    return ir_dequantize(x, ir_real(g, ONR_TYPE_FLOAT32, scale), byte_zero(g, x->type, zero));
}

static value quantized(value x, onr_type type, double scale, int zero)
{
    return ir_quantize(x, ir_scalar(x, scale), byte_zero(x->graph, type, zero));
}

static value before_axes(value vector, int count)
{
    return ir_unsqueeze(vector, axes_between(1, 1 + count));
}

/* ---- Products ---- */

typedef struct form {
    const char *name;
    onr_type activations;
    onr_type weights;
    matmul_stage stage;
    bool has_zero_points; /* For each channel of the weight. */
    bool is_per_tensor;
} form;

static const form forms[] = {
    {"usual", U8, S8, .stage = STAGE_INT8},
    {"residual", U8, S8, .stage = STAGE_RESIDUAL},
    {"signed", S8, S8, .stage = STAGE_INT8, .is_per_tensor = true},
    {"unsigned", U8, U8, .stage = STAGE_INT8, .has_zero_points = true},
    {"to floats", U8, S8, .stage = STAGE_FLOAT, .has_zero_points = true},
    {"to sums", S8, U8, .stage = STAGE_SUMS, .has_zero_points = true},
};

typedef struct layer {
    sizes input;
    sizes weight;
    int64_t groups; /* 0 for a matmul. */
    int64_t stride;
    int64_t dilation;
    int64_t pad;
} layer;

static value multiply(const layer *what, value x, value weight)
{
    if (what->groups == 0) {
        return ir_matmul(x, weight);
    }
    window over = {what->weight.rank - 2, .groups = what->groups};
    for (int axis = 0; axis < over.rank; axis++) {
        over.kernel[axis] = what->weight.of[2 + axis];
        over.strides[axis] = what->stride;
        over.dilations[axis] = what->dilation;
        over.pads_before[axis] = dim_constant(x->graph->dims, what->pad);
        over.pads_after[axis] = dim_constant(x->graph->dims, what->pad / (1 + axis % 2));
    }
    return ir_convolution(x, weight, &over);
}

static value finish_layer(scene *s, const form *how, value y, double scale)
{
    sizes result = {.rank = y->shape.rank};
    (void)shape_is_static(&y->shape, result.of);
    if (how->stage == STAGE_FLOAT) {
        return ir_unary(OP_ABS, ir_add(y, scene_input(s, result)));
    }
    if (how->stage == STAGE_INT8) {
        const double bounds[] = {-100.25 * scale, 300 * scale};
        return quantized(ir_pointwise(OP_CLIP, &y, bounds), how->activations, scale, 121);
    }
    y = dequantized(quantized(y, U8, scale, 131), scale, 131);
    y = ir_add(dequantized(byte_input(s, U8, result), scale / 2, 77), y);
    return quantized(ir_unary(OP_RELU, y), U8, scale * 2, 3);
}

static value build_layer(scene *s, const layer *what, const form *how)
{
    const int rank = what->weight.rank;
    const int later_axes = what->groups ? rank - 1 : 0;
    const int64_t columns = what->weight.of[what->groups ? 0 : rank - 1];
    value x = byte_input(s, how->activations, what->input);
    value weight = byte_weight(s, how->weights, what->weight);
    value zeros = how->has_zero_points ? byte_weight(s, how->weights, SIZES(columns))
                                       : byte_zero(s->graph, how->weights, SIGN_FLIP);
    if (how->stage == STAGE_SUMS) {
        value like = multiply(what, ir_cast(x, ONR_TYPE_INT32), ir_cast(weight, ONR_TYPE_INT32));
        value sums = ir_integer_sums(like, ir_raise_rank(x, like->shape.rank),
                                     byte_input(s, x->type, SIZES(1)),
                                     ir_raise_rank(weight, like->shape.rank), zeros);
        value bias = scene_typed_input(s, ONR_TYPE_INT32, SIZES(columns));
        return ir_add(sums, before_axes(bias, what->groups ? rank - 2 : 0));
    }
    value scales = real_weight(s, how->is_per_tensor ? 1 : columns, 0.25, true);
    weight = ir_dequantize(weight, before_axes(scales, later_axes),
                           how->has_zero_points ? before_axes(zeros, later_axes) : zeros);
    value y = multiply(what, dequantized(x, 0.5, 119), weight);
    y = ir_add(y, before_axes(real_weight(s, columns, 16, false), what->groups ? rank - 2 : 0));
    const double depth = (double)element_count(weight)->present / (double)columns;
    return finish_layer(s, how, y, exp2(round(log2(16 * sqrt(depth + 1)))));
}

static void check_layers(const layer *layers, size_t count, const char *kernel_name)
{
    for (size_t i = 0; i < 2 * count * COUNT_OF(forms); i++) {
        const form *how = &forms[i / 2 % COUNT_OF(forms)];
        const size_t index = i / 2 / COUNT_OF(forms);
        setenv("ONNXRUN_DOT_PRODUCTS", i % 2 ? "1" : "0", 1);
        scene s = {.expected_kernel = kernel_name};
        scene_open(&s, "%s %zu, %s, dot products %zu", kernel_name, index, how->name, i % 2);
        scene_check(&s, build_layer(&s, &layers[index], how));
    }
    unsetenv("ONNXRUN_DOT_PRODUCTS");
}

TEST(integer, matmuls_are_exact)
{
    const layer layers[] = {
        {SIZES(1, 64), .weight = SIZES(64, 1)},      {SIZES(2, 7, 37), .weight = SIZES(37, 83)},
        {SIZES(40, 96), .weight = SIZES(96, 130)},   {SIZES(2, 1, 5, 8), .weight = SIZES(3, 8, 19)},
        {SIZES(7, 3100), .weight = SIZES(3100, 21)}, /* Several blocks of the depth. */
        {SIZES(4, 0), .weight = SIZES(0, 9)},
    };
    check_layers(layers, COUNT_OF(layers), "integer_matmul");
}

TEST(integer, convolutions_are_exact)
{
    const layer layers[] = {
        {SIZES(1, 3, 9, 75), SIZES(10, 3, 3, 3), 1, 2, 1, 1},
        {SIZES(2, 16, 5, 6), SIZES(70, 16, 1, 1), 1, 1, 1, 0},
        {SIZES(1, 8, 9, 8), SIZES(24, 8, 3, 3), 1, 1, 2, 2},
        {SIZES(1, 15, 6, 5), SIZES(9, 5, 2, 3), 3, 1, 1, 1},
        {SIZES(2, 4, 21), SIZES(8, 1, 4), 4, 3, 1, 5},
        {SIZES(1, 2, 3, 4, 5), SIZES(5, 2, 2, 2, 3), 1, 1, 1, 1},
    };
    check_layers(layers, COUNT_OF(layers), "integer_convolution");
}

TEST(integer, depthwise_convolutions_are_exact)
{
    const layer layers[] = {
        {SIZES(2, 24, 6, 17), SIZES(24, 1, 3, 3), 24, 1, 1, 1},
        {SIZES(1, 301, 3, 35), SIZES(301, 1, 3, 3), 301, 2, 1, 1}, /* Several pieces of a row. */
        {SIZES(1, 5, 9, 4), SIZES(5, 1, 5, 5), 5, 1, 2, 7},
        {SIZES(2, 19, 30), SIZES(19, 1, 4), 19, 3, 1, 2},
    };
    check_layers(layers, COUNT_OF(layers), "int8_depthwise");
}

TEST(integer, extreme_bytes_do_not_saturate)
{
    for (int i = 0; i < 2; i++) {
        setenv("ONNXRUN_DOT_PRODUCTS", i ? "1" : "0", 1);
        scene s = {.expected_kernel = "integer_matmul"};
        scene_open(&s, "extremes, dot products %d", i);
        value a = byte_input(&s, U8, SIZES(2, 1001));
        value b = byte_input(&s, S8, SIZES(1001, 3));
        memset(s.tensors[0]->data, UINT8_MAX, tensor_bytes(s.tensors[0]));
        memset(s.tensors[1]->data, INT8_MIN, tensor_bytes(s.tensors[1]));
        scene_check(&s, ir_integer_sums(ir_matmul(a, ir_cast(b, U8)), a, NULL, b, NULL));
    }
    unsetenv("ONNXRUN_DOT_PRODUCTS");
}

TEST(integer, a_filter_that_is_an_input_is_packed_in_each_run)
{
    const layer layers[] = {
        {SIZES(1, 6, 5, 5), SIZES(10, 3, 3, 2), 2, 1, 1, 1},
        {SIZES(1, 6, 5, 5), SIZES(6, 1, 5, 2), 6, 1, 1, 1},
    };
    for (size_t i = 0; i < COUNT_OF(layers); i++) {
        scene s = {.expected_kernel = "pack"};
        scene_open(&s, "filter %zu", i);
        value x = byte_input(&s, U8, layers[i].input);
        value weight = byte_input(&s, U8, layers[i].weight);
        scene_check(&s, ir_integer_sums(multiply(&layers[i], x, weight), x, NULL, weight, NULL));
    }
}

/* ---- The rest ---- */

TEST(integer, conversions_are_exact)
{
    static const float specials[] = {NAN, INFINITY, -INFINITY, 3e38F, -0.0F, 1e-40F};
    for (int i = 0; i < 12; i++) {
        const onr_type type = i % 2 ? S8 : U8;
        const bool quantizes = i / 2 % 2;
        const int axis = i / 4; /* The first has one element. */
        const sizes wanted = SIZES(1, 21, 37);
        scene s = {.expected_kernel = quantizes ? "quantize" : "dequantize"};
        scene_open(&s, "conversion %d", i);
        value x = quantizes ? scene_image(&s, wanted) : byte_input(&s, type, wanted);
        if (quantizes) {
            memcpy(scene_floats(&s), specials, sizeof specials);
        }
        value scales = real_weight(&s, wanted.of[axis], 0.0031, true);
        value zeros = byte_input(&s, type, SIZES(wanted.of[axis]));
        scene_check(&s, (quantizes ? ir_quantize : ir_dequantize)(x, before_axes(scales, 2 - axis),
                                                                  before_axes(zeros, 2 - axis)));
    }
}

TEST(integer, a_function_of_one_tensor_is_a_table)
{
    for (int i = 0; i < 2; i++) {
        const onr_type type = i ? S8 : U8;
        scene s = {.expected_kernel = "look_up"};
        scene_open(&s, "swish of %s", onr_type_name(type));
        value x =
            dequantized(quantized(scene_image(&s, SIZES(2, 37, 41)), type, 0.007, 130), 0.03, 130);
        value gate = dequantized(quantized(ir_unary(OP_SIGMOID, x), type, 0.004, 1), 0.004, 1);
        scene_check(&s, quantized(ir_multiply(x, gate), type, 0.017, 19));
    }
}

TEST(integer, two_tensors_are_combined_as_bytes)
{
    static const opcode operators[] = {OP_ADD, OP_SUBTRACT, OP_MULTIPLY};
    const sizes whole = SIZES(2, 5, 83);
    const sizes pairs[][2] = {{whole, whole},
                              {whole, SIZES(83)},
                              {SIZES(2, 5, 1), whole},
                              {SIZES(2, 1, 83), SIZES(5, 1)},
                              {SIZES(3, 300, 70), SIZES(3, 1, 70)}};
    for (size_t i = 0; i < COUNT_OF(operators) * COUNT_OF(pairs); i++) {
        const opcode op = operators[i / COUNT_OF(pairs)];
        scene s = {.expected_kernel = "quantized_pointwise"};
        scene_open(&s, "%s %zu", opcode_name(op), i % COUNT_OF(pairs));
        value a = dequantized(byte_input(&s, U8, pairs[i % COUNT_OF(pairs)][0]), 0.25, 100);
        value b = dequantized(byte_input(&s, U8, pairs[i % COUNT_OF(pairs)][1]), 0.125, 141);
        value y = ir_binary(op, a, b);
        scene_check(&s, quantized(i % 2 ? ir_unary(OP_RELU, y) : y, U8, 0.5, 91));
    }
}

static value max_pooled(value x, int64_t taps, int64_t pad)
{
    dim pads = dim_constant(x->graph->dims, pad);
    const window over = {2, 1, {taps, taps}, {2, 2}, {1, 1}, {pads, pads}, {pads, pads}};
    return ir_max_pool(x, &over);
}

TEST(integer, pools_and_views_fuse_qdq)
{
    for (int i = 0; i < 2; i++) {
        const onr_type type = i ? S8 : U8;
        scene s = {.expected_kernel = "concat"};
        scene_open(&s, "pool of %s", onr_type_name(type));
        value x = quantized(scene_image(&s, SIZES(2, 70, 9, 8)), type, 0.01, 99);
        x = quantized(max_pooled(dequantized(x, 0.01, 99), 3, 1), type, 0.01, 99);
        const value parts[] = {ir_flip(dequantized(x, 0.01, 99), 2), dequantized(x, 0.03, 7)};
        scene_check(&s, quantized(ir_concat(2, parts, 1), type, 0.01, 99));
    }
}

TEST(integer, a_window_of_padding_alone_is_minus_infinity)
{
    scene s = {0};
    scene_open(&s, "empty windows");
    scene_check(&s, max_pooled(dequantized(byte_input(&s, U8, SIZES(1, 3, 4, 4)), 0.5, 9), 2, 2));
}

TEST(integer, a_transposed_weight_keeps_its_scales)
{
    scene s = {.expected_kernel = "integer_matmul"};
    scene_open(&s, "transposed");
    value weight =
        ir_dequantize(byte_weight(&s, S8, SIZES(20, 20)),
                      before_axes(real_weight(&s, 20, 0.5, true), 1), ir_integer(s.graph, S8, 0));
    value x = dequantized(byte_input(&s, U8, SIZES(2, 3, 20)), 1, 5);
    /* The second has its scales along the depth, so it stays a product of floats. */
    scene_check(&s, ir_subtract(ir_matmul(x, ir_transpose(weight)), ir_matmul(x, weight)));
}

TEST(integer, gathered_rows_keep_their_scales)
{
    const sizes whole = SIZES(1, 100, 12);
    for (int axis = 0; axis < whole.rank; axis++) {
        scene s = {.expected_kernel = "dequantize"};
        scene_open(&s, "scales along axis %d", axis);
        value scales = before_axes(real_weight(&s, whole.of[axis], 0.3, true), 2 - axis);
        value rows = ir_dequantize(byte_weight(&s, S8, whole), scales, ir_integer(s.graph, S8, 3));
        value indices = scene_typed_input(&s, ONR_TYPE_INT64, SIZES(2, 5));
        scene_check(&s, ir_gather(rows, 1, 1, &indices));
    }
}
