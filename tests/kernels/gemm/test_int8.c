/* int8 kernels against the reference kernels' result for the same QDQ graph. Scales are powers of
 * two, so that both are exact and must be equal. */
#include <math.h>
#include <stdlib.h>

#include "base/tensor/types.h"
#include "graph/composites/quantized.h"
#include "graph/ops/window.h"
#include "kernels/backend.h"
#include "tests/kernels/fixture.h"

#define U8 ONR_TYPE_UINT8
#define S8 ONR_TYPE_INT8

/* Fills the latest tensor with random bytes over the whole range. */
static onr_tensor *scrambled(fixture *f)
{
    onr_tensor *tensor = f->tensors[f->count - 1];
    for (int64_t i = 0; i < tensor->count; i++) {
        f->seed = f->seed * 6364136223846793005U + 1442695040888963407U;
        ((uint8_t *)tensor->data)[i] = (uint8_t)(f->seed >> 56);
    }
    return tensor;
}

static value int8_input(fixture *f, onr_type type, sizes wanted)
{
    value x = fixture_typed_input(f, type, wanted);
    scrambled(f);
    return x;
}

static value int8_weight(fixture *f, onr_type type, sizes wanted)
{
    (void)fixture_typed_input(f, type, wanted);
    return ir_constant(f->graph, scrambled(f));
}

/* Whole multiples of `unit`: 1, 2 or 4 of them if they are scales, and otherwise up to 99. */
static value float_weight(fixture *f, int64_t count, double unit, bool are_scales)
{
    (void)fixture_input(f, SIZES(count));
    float *floats = fixture_floats(f);
    for (int64_t i = 0; i < count; i++) {
        floats[i] =
            (float)unit * (are_scales ? exp2f(roundf(floats[i]) + 1) : roundf(floats[i] * 99));
    }
    return ir_constant(f->graph, f->tensors[f->count - 1]);
}

static value int8_zero_point(graph *g, onr_type type, int zero)
{
    return ir_integer(g, type, type == S8 ? zero - SIGN_FLIP : zero);
}

static value dequantized(value x, double scale, int zero)
{
    graph *g = x->graph;
    return ir_dequantize(x, ir_number(g, ONR_TYPE_FLOAT32, scale),
                         int8_zero_point(g, x->type, zero));
}

static value quantized(value x, onr_type type, double scale, int zero)
{
    return ir_quantize(x, ir_scalar(x, scale), int8_zero_point(x->graph, type, zero));
}

static value before_axes(value vector, int count)
{
    return ir_unsqueeze(vector, axes_between(1, 1 + count));
}

/* ---- Matmul and convolution ---- */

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
    {"centred, to floats", U8, U8, .stage = STAGE_FLOAT},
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

static value finish_layer(fixture *f, const form *how, value y, double scale)
{
    sizes result = {.rank = y->shape.rank};
    (void)shape_is_static(&y->shape, result.of);
    if (how->stage == STAGE_FLOAT) {
        return ir_unary(OP_ABS, ir_add(y, fixture_input(f, result)));
    }
    if (how->stage == STAGE_INT8) {
        const double bounds[] = {-100.25 * scale, 300 * scale};
        return quantized(ir_pointwise(OP_CLIP, &y, bounds), how->activations, scale, 121);
    }
    y = dequantized(quantized(y, U8, scale, 131), scale, 131);
    y = ir_add(dequantized(int8_input(f, U8, result), scale / 2, 77), y);
    return quantized(ir_unary(OP_RELU, y), U8, scale * 2, 3);
}

static value build_layer(fixture *f, const layer *what, const form *how)
{
    const int rank = what->weight.rank;
    const int later_axes = what->groups ? rank - 1 : 0;
    const int64_t columns = what->weight.of[what->groups ? 0 : rank - 1];
    value x = int8_input(f, how->activations, what->input);
    value weight = int8_weight(f, how->weights, what->weight);
    value zeros = how->has_zero_points ? int8_weight(f, how->weights, SIZES(columns))
                                       : int8_zero_point(f->graph, how->weights, SIGN_FLIP);
    if (how->stage == STAGE_SUMS) {
        value like = multiply(what, ir_cast(x, ONR_TYPE_INT32), ir_cast(weight, ONR_TYPE_INT32));
        value sums = ir_integer_sums(like, ir_raise_rank(x, like->shape.rank),
                                     int8_input(f, x->type, SIZES(1)),
                                     ir_raise_rank(weight, like->shape.rank), zeros);
        value bias = fixture_typed_input(f, ONR_TYPE_INT32, SIZES(columns));
        return ir_add(sums, before_axes(bias, what->groups ? rank - 2 : 0));
    }
    value scales = float_weight(f, how->is_per_tensor ? 1 : columns, 0.25, true);
    weight = ir_dequantize(weight, before_axes(scales, later_axes),
                           how->has_zero_points ? before_axes(zeros, later_axes) : zeros);
    value y = multiply(what, dequantized(x, 0.5, 119), weight);
    y = ir_add(y, before_axes(float_weight(f, columns, 16, false), what->groups ? rank - 2 : 0));
    const double depth = (double)element_count(weight)->present / (double)columns;
    return finish_layer(f, how, y, exp2(round(log2(16 * sqrt(depth + 1)))));
}

static void check_layers(const layer *layers, size_t count, const char *kernel_name)
{
    for (size_t i = 0; i < 2 * count * COUNT_OF(forms); i++) {
        const form *how = &forms[i / 2 % COUNT_OF(forms)];
        const size_t index = i / 2 / COUNT_OF(forms);
        setenv("ONNXRUN_DOT_PRODUCTS", i % 2 ? "1" : "0", 1);
        fixture f = {.expected_kernel = kernel_name};
        fixture_open(&f, "layer %zu, %s, dot products %zu", index, how->name, i % 2);
        fixture_check(&f, build_layer(&f, &layers[index], how));
    }
    unsetenv("ONNXRUN_DOT_PRODUCTS");
}

TEST(int8, matmuls_are_exact)
{
    const layer layers[] = {
        {SIZES(1, 64), .weight = SIZES(64, 1)},      {SIZES(2, 7, 37), .weight = SIZES(37, 83)},
        {SIZES(40, 96), .weight = SIZES(96, 130)},   {SIZES(2, 1, 5, 8), .weight = SIZES(3, 8, 19)},
        {SIZES(7, 3100), .weight = SIZES(3100, 21)}, /* Several blocks of K. */
        {SIZES(4, 0), .weight = SIZES(0, 9)},
    };
    check_layers(layers, COUNT_OF(layers), "integer_matmul");
}

TEST(int8, convolutions_are_exact)
{
    const layer layers[] = {
        {SIZES(1, 3, 9, 75), SIZES(10, 3, 3, 3), 1, 2, 1, 1},
        {SIZES(2, 16, 5, 6), SIZES(70, 16, 1, 1), 1, 1, 1, 0},
        {SIZES(1, 8, 9, 8), SIZES(24, 8, 3, 3), 1, 1, 2, 2},
        {SIZES(1, 15, 6, 5), SIZES(15, 5, 2, 3), 3, 1, 1, 1},
        {SIZES(2, 4, 21), SIZES(20, 1, 4), 4, 3, 1, 5},
        {SIZES(1, 2, 3, 4, 5), SIZES(5, 2, 2, 2, 3), 1, 1, 1, 1},
    };
    check_layers(layers, COUNT_OF(layers), "integer_convolution");
}

TEST(int8, patches_of_3x3_convolutions_are_exact)
{
    const layer layers[] = {
        {SIZES(2, 17, 11, 13), SIZES(70, 17, 3, 3), 1, 1, 1, 1},
        {SIZES(1, 32, 12, 135), SIZES(16, 32, 3, 3), 1, 1, 1, 0},
        {SIZES(1, 70, 9, 8), SIZES(19, 70, 3, 3), 1, 1, 1, 3},
    };
    check_layers(layers, COUNT_OF(layers), NULL);
}

TEST(int8, without_vnni_those_take_winograd_up_to_the_largest_sums)
{
    const layer deepest = {SIZES(1, 1827, 12, 12), SIZES(16, 1827, 3, 3), 1, 1, 1, 0};
    setenv("ONNXRUN_DOT_PRODUCTS", "0", 1);
    fixture f = {0};
    fixture_open(&f, "extremes");
    value x = int8_input(&f, U8, deepest.input);
    (void)fixture_typed_input(&f, S8, deepest.weight);
    memset(f.tensors[0]->data, UINT8_MAX, tensor_bytes(f.tensors[0]));
    memset(f.tensors[1]->data, INT8_MIN, tensor_bytes(f.tensors[1]));
    value weight = ir_constant(f.graph, f.tensors[1]);
    value sums = ir_integer_sums(multiply(&deepest, x, ir_cast(weight, U8)), x, NULL, weight, NULL);
    const backend *avx2 = NULL;
    if (cpu_backend("avx2", &avx2) == ONR_OK) {
        f.expected_kernel = "int8_winograd";
        fixture_check_steps(&f, sums, avx2);
        f.expected_kernel = NULL;
    }
    fixture_check(&f, sums);
    unsetenv("ONNXRUN_DOT_PRODUCTS");
}

TEST(int8, depthwise_convolutions_are_exact)
{
    const layer layers[] = {
        {SIZES(2, 24, 6, 17), SIZES(24, 1, 3, 3), 24, 1, 1, 1},
        {SIZES(1, 301, 3, 35), SIZES(301, 1, 3, 3), 301, 2, 1, 1}, /* Several pieces of a row. */
        {SIZES(1, 5, 9, 4), SIZES(5, 1, 5, 5), 5, 1, 2, 7},
        {SIZES(2, 19, 30), SIZES(19, 1, 4), 19, 3, 1, 2},
    };
    check_layers(layers, COUNT_OF(layers), "int8_depthwise");
}

TEST(int8, narrow_groups_are_exact)
{
    const layer layers[] = {
        {SIZES(2, 35, 6, 17), SIZES(7, 5, 3, 2), 7, 2, 2, 3},
        {SIZES(1, 38, 30), SIZES(19, 2, 4), 19, 3, 1, 2},
        /* These are narrow only beside a wide vector. */
        {SIZES(1, 300, 3, 19), SIZES(300, 4, 3, 3), 75, 1, 1, 0}, /* Several pieces of a row. */
        {SIZES(1, 9, 5, 4), SIZES(18, 1, 3, 3), 9, 1, 1, 1},
        {SIZES(1, 15, 6, 5), SIZES(9, 5, 1, 1), 3, 1, 1, 0},
    };
    check_layers(layers, 2, "int8_depthwise");
    check_layers(layers + 2, COUNT_OF(layers) - 2, NULL);
}

TEST(int8, extreme_values_do_not_saturate)
{
    for (int i = 0; i < 2; i++) {
        setenv("ONNXRUN_DOT_PRODUCTS", i ? "1" : "0", 1);
        fixture f = {.expected_kernel = "integer_matmul"};
        fixture_open(&f, "extremes, dot products %d", i);
        value a = int8_input(&f, U8, SIZES(2, 1001));
        value b = int8_input(&f, S8, SIZES(1001, 3));
        memset(f.tensors[0]->data, UINT8_MAX, tensor_bytes(f.tensors[0]));
        memset(f.tensors[1]->data, INT8_MIN, tensor_bytes(f.tensors[1]));
        fixture_check(&f, ir_integer_sums(ir_matmul(a, ir_cast(b, U8)), a, NULL, b, NULL));
    }
    unsetenv("ONNXRUN_DOT_PRODUCTS");
}

TEST(int8, a_filter_that_is_an_input_is_packed_in_each_run)
{
    const layer layers[] = {
        {SIZES(1, 6, 5, 5), SIZES(10, 3, 3, 2), 2, 1, 1, 1},
        {SIZES(1, 6, 5, 5), SIZES(6, 1, 5, 2), 6, 1, 1, 1},
        {SIZES(1, 15, 5, 5), SIZES(3, 5, 3, 2), 3, 1, 1, 1},
    };
    for (size_t i = 0; i < COUNT_OF(layers); i++) {
        fixture f = {.expected_kernel = "pack"};
        fixture_open(&f, "filter %zu", i);
        value x = int8_input(&f, U8, layers[i].input);
        value weight = int8_input(&f, U8, layers[i].weight);
        fixture_check(&f, ir_integer_sums(multiply(&layers[i], x, weight), x, NULL, weight, NULL));
    }
}

TEST(int8, a_matrix_that_is_an_input_is_packed_in_each_run_from_either_layout)
{
    static const int64_t depths_and_columns[][2] = {{64, 150}, {37, 83}, {8, 1}};
    for (size_t i = 0; i < 8 * COUNT_OF(depths_and_columns); i++) {
        const int64_t *size = depths_and_columns[i / 8];
        const onr_type type = i & 2 ? U8 : S8;
        setenv("ONNXRUN_DOT_PRODUCTS", i & 1 ? "1" : "0", 1);
        fixture f = {.expected_kernel = "pack"};
        fixture_open(&f, "case %zu, form %zu", i / 8, i % 8);
        value a = int8_input(&f, U8, SIZES(2, 3, size[0]));
        value b = i & 4 ? ir_transpose(int8_input(&f, type, SIZES(2, size[1], size[0])))
                        : int8_input(&f, type, SIZES(2, size[0], size[1]));
        fixture_check(&f,
                      ir_integer_sums(ir_matmul(a, ir_cast(b, U8)), a, int8_input(&f, U8, SIZES(1)),
                                      b, int8_input(&f, type, SIZES(size[1]))));
    }
    unsetenv("ONNXRUN_DOT_PRODUCTS");
}

/* ---- Pointwise steps, pooling and movement ---- */

TEST(int8, conversions_are_exact)
{
    static const float specials[] = {NAN, INFINITY, -INFINITY, 3e38F, -0.0F, 1e-40F};
    for (int i = 0; i < 12; i++) {
        const onr_type type = i % 2 ? S8 : U8;
        const bool quantizes = i / 2 % 2;
        const int axis = i / 4; /* The first has one element. */
        const sizes wanted = SIZES(1, 21, 37);
        fixture f = {.expected_kernel = quantizes ? "quantize" : "dequantize"};
        fixture_open(&f, "conversion %d", i);
        value x = quantizes ? fixture_image(&f, wanted) : int8_input(&f, type, wanted);
        if (quantizes) {
            memcpy(fixture_floats(&f), specials, sizeof specials);
        }
        value scales = float_weight(&f, wanted.of[axis], 0.0031, true);
        value zeros = int8_input(&f, type, SIZES(wanted.of[axis]));
        fixture_check(&f, (quantizes ? ir_quantize : ir_dequantize)(
                              x, before_axes(scales, 2 - axis), before_axes(zeros, 2 - axis)));
    }
}

TEST(int8, a_function_of_one_tensor_is_a_table)
{
    for (int i = 0; i < 2; i++) {
        const onr_type type = i ? S8 : U8;
        fixture f = {.expected_kernel = "look_up"};
        fixture_open(&f, "swish of %s", onr_type_name(type));
        value x = dequantized(quantized(fixture_image(&f, SIZES(2, 37, 41)), type, 0.007, 130),
                              0.03, 130);
        value gate = dequantized(quantized(ir_unary(OP_SIGMOID, x), type, 0.004, 1), 0.004, 1);
        fixture_check(&f, quantized(ir_multiply(x, gate), type, 0.017, 19));
    }
}

TEST(int8, add_subtract_and_multiply_stay_in_int8)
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
        fixture f = {.expected_kernel = "quantized_pointwise"};
        fixture_open(&f, "%s %zu", opcode_name(op), i % COUNT_OF(pairs));
        value a = dequantized(int8_input(&f, U8, pairs[i % COUNT_OF(pairs)][0]), 0.25, 100);
        value b = dequantized(int8_input(&f, U8, pairs[i % COUNT_OF(pairs)][1]), 0.125, 141);
        value y = ir_binary(op, a, b);
        fixture_check(&f, quantized(i % 2 ? ir_unary(OP_RELU, y) : y, U8, 0.5, 91));
    }
}

static value max_pooled(value x, int64_t taps, int64_t pad)
{
    dim pads = dim_constant(x->graph->dims, pad);
    const window over = {2, 1, {taps, taps}, {2, 2}, {1, 1}, {pads, pads}, {pads, pads}};
    return ir_max_pool(x, &over);
}

TEST(int8, pools_and_views_fuse_qdq)
{
    for (int i = 0; i < 2; i++) {
        const onr_type type = i ? S8 : U8;
        fixture f = {.expected_kernel = "concat"};
        fixture_open(&f, "pool of %s", onr_type_name(type));
        value x = quantized(fixture_image(&f, SIZES(2, 70, 9, 8)), type, 0.01, 99);
        x = quantized(max_pooled(dequantized(x, 0.01, 99), 3, 1), type, 0.01, 99);
        const value parts[] = {ir_flip(dequantized(x, 0.01, 99), 2), dequantized(x, 0.03, 7)};
        fixture_check(&f, quantized(ir_concat(2, parts, 1), type, 0.01, 99));
    }
}

TEST(int8, a_global_average_is_taken_before_dequantizing)
{
    for (int i = 0; i < 2; i++) {
        const onr_type type = i ? S8 : U8;
        fixture f = {.absolute = 1e-6, .expected_kernel = "reduce"};
        fixture_open(&f, "mean of %s", onr_type_name(type));
        value x = i ? quantized(fixture_input(&f, SIZES(2, 19, 7, 7)), type, 0.01, 99)
                    : int8_input(&f, type, SIZES(2, 19, 7, 7));
        fixture_check(&f, ir_reduce(OP_REDUCE_MEAN, dequantized(x, 0.01, 99), axes_between(2, 4)));
    }
}

TEST(int8, a_window_of_padding_alone_is_minus_infinity)
{
    fixture f = {0};
    fixture_open(&f, "empty windows");
    fixture_check(&f, max_pooled(dequantized(int8_input(&f, U8, SIZES(1, 3, 4, 4)), 0.5, 9), 2, 2));
}

TEST(int8, a_transposed_weight_keeps_its_scales)
{
    fixture f = {.expected_kernel = "integer_matmul"};
    fixture_open(&f, "transposed");
    value weight =
        ir_dequantize(int8_weight(&f, S8, SIZES(20, 20)),
                      before_axes(float_weight(&f, 20, 0.5, true), 1), ir_integer(f.graph, S8, 0));
    value x = dequantized(int8_input(&f, U8, SIZES(2, 3, 20)), 1, 5);
    /* The second has its scales along K, so it stays a float matmul. */
    fixture_check(&f, ir_subtract(ir_matmul(x, ir_transpose(weight)), ir_matmul(x, weight)));
}

TEST(int8, gathered_rows_keep_their_scales)
{
    const sizes whole = SIZES(1, 100, 12);
    for (int axis = 0; axis < whole.rank; axis++) {
        fixture f = {.expected_kernel = "dequantize"};
        fixture_open(&f, "scales along axis %d", axis);
        value scales = before_axes(float_weight(&f, whole.of[axis], 0.3, true), 2 - axis);
        value rows = ir_dequantize(int8_weight(&f, S8, whole), scales, ir_integer(f.graph, S8, 3));
        value indices = fixture_typed_input(&f, ONR_TYPE_INT64, SIZES(2, 5));
        fixture_check(&f, ir_gather(rows, 1, 1, &indices));
    }
}
