/* The GPU's fused steps: epilogues, reductions, batches, and the kernels on tensor cores. */
#include <math.h>

#include "graph/autodiff/autodiff.h"
#include "graph/composites/attention.h"
#include "graph/composites/block_matmul.h"
#include "graph/ops/window.h"
#include "tests/kernels/fixture.h"

/* The error is that of sums of about one, from operands that are rounded. */
static const struct {
    const char *name;
    double error;
} precisions[] = {{"f32", 1e-5}, {"tf32", 0x1p-8}, {"f16", 0x1p-8}, {"bf16", 0x1p-5}};

enum {
    PRECISIONS = COUNT_OF(precisions),
    MOST_PARTS = 40
};

static fixture at_precision(size_t index, const char *kernel_name)
{
    const double error = precisions[index % PRECISIONS].error;
    return (fixture){error, error, .device_kernel = kernel_name,
                     .device_precision = precisions[index % PRECISIONS].name};
}

/* Its sums of `terms` products with other inputs are about one. */
static value small_input(fixture *f, sizes wanted, int64_t terms)
{
    value x = fixture_input(f, wanted);
    for (int64_t i = 0; i < f->tensors[f->count - 1]->count; i++) {
        fixture_floats(f)[i] /= sqrtf((float)terms);
    }
    return x;
}

static value input_like(fixture *f, value x)
{
    sizes wanted = {x->shape.rank, {0}};
    REQUIRE(shape_is_static(&x->shape, wanted.of));
    return fixture_input(f, wanted);
}

static void check_together(fixture *f, int count, const value *results)
{
    value flat[MOST_PARTS];
    for (int i = 0; i < count; i++) {
        const shape line = shape_from_dims(f->graph, 1, (dim[]){element_count(results[i])});
        flat[i] = ir_reshape(results[i], &line);
    }
    fixture_check(f, ir_concat(count, flat, 0));
}

static window square_window(const fixture *f, int rank, const int64_t form[4], int64_t groups)
{
    window over = {.rank = rank, .groups = groups};
    for (int axis = 0; axis < rank; axis++) {
        over.kernel[axis] = form[0];
        over.strides[axis] = form[1];
        over.dilations[axis] = form[2];
        over.pads_before[axis] = dim_constant(f->dims, form[3]);
        over.pads_after[axis] = dim_constant(f->dims, form[3] > 0 ? form[3] - axis : 0);
    }
    return over;
}

static sizes filter_sizes(int rank, int64_t outputs, int64_t inputs, int64_t side)
{
    return (sizes){rank, {outputs, inputs, side, side}};
}

static value plus_channel_bias(fixture *f, value x)
{
    return ir_add(x,
                  fixture_input(f, (sizes){x->shape.rank - 1, {x->shape.sizes[1]->present, 1, 1}}));
}

/* A bias's gradient, scaled to about one. */
static value sum_for_features(value x, int axis)
{
    const axis_set others = axes_between(0, x->shape.rank) & ~axis_bit(axis);
    return ir_times(ir_reduce(OP_REDUCE_SUM, x, others),
                    1 / sqrt((double)element_count_along(x, others)->present));
}

/* ---- The libraries' epilogues ---- */

TEST(cuda_epilogues, cublaslt_takes_a_bias_a_residual_and_an_activation)
{
    for (int i = 1; i < 12; i++) {
        fixture f = at_precision(i >= 8, "cublaslt");
        f.device_launches = 1;
        fixture_open(&f, "form %d", i);
        value y = ir_matmul(fixture_input(&f, SIZES(3, 5, 9)), fixture_input(&f, SIZES(9, 6)));
        /* The bias is off its alignment. */
        value bias = ir_slice(fixture_input(&f, SIZES(7)), 0, f.dims->one, y->shape.sizes[2], 1);
        y = i & 1 ? ir_add(bias, y) : y;
        y = i & 2 ? ir_add(y, input_like(&f, y)) : y;
        fixture_check(&f, i < 4 ? y : ir_unary(i < 8 ? OP_RELU : OP_GELU_TANH, y));
    }
}

TEST(cuda_epilogues, float32_never_takes_the_librarys_gelu)
{
    fixture f = at_precision(0, "tiled_product");
    fixture_open(&f, "GELU");
    value y = ir_matmul(fixture_input(&f, SIZES(15, 9)), fixture_input(&f, SIZES(9, 6)));
    fixture_check(&f, ir_unary(OP_GELU_TANH, y));
}

/* NVIDIA does not say what a fused ReLU makes of a NaN, so only a GPU can settle this. */
TEST(cuda_epilogues, a_librarys_relu_keeps_a_nan)
{
    for (int is_matmul = 0; is_matmul < 2; is_matmul++) {
        fixture f = {1e-5, .device_kernel = is_matmul ? "cublaslt" : "cudnn", .device_launches = 1};
        fixture_open(&f, "%s", f.device_kernel);
        value x = fixture_input(&f, SIZES(2, 8, 6, 7));
        fixture_floats(&f)[20] = NAN;
        const window over = square_window(&f, 2, ORDER(3, 1, 1, 1), 1);
        value y = is_matmul ? ir_matmul(x, fixture_input(&f, SIZES(7, 8)))
                            : ir_convolution(x, small_input(&f, SIZES(16, 8, 3, 3), 72), &over);
        y = is_matmul ? ir_add(y, fixture_input(&f, SIZES(8))) : plus_channel_bias(&f, y);
        fixture_check(&f, ir_unary(OP_RELU, y));
    }
}

TEST(cuda_epilogues, cudnn_takes_a_bias_a_residual_and_relu)
{
    const sizes images[] = {SIZES(2, 8, 9), SIZES(2, 8, 6, 7)};
    for (int i = 0; i < 8; i++) {
        const sizes image = images[i / 4];
        fixture f = {1e-5, .device_kernel = "cudnn", .device_launches = 1};
        fixture_open(&f, "form %d", i);
        const window over = square_window(&f, image.rank - 2, ORDER(3, 1, 1, 1), 1);
        value y = ir_convolution(fixture_input(&f, image),
                                 small_input(&f, filter_sizes(image.rank, 16, 8, 3), 72), &over);
        y = plus_channel_bias(&f, y);
        y = i & 1 ? ir_add(input_like(&f, y), y) : y;
        fixture_check(&f, i & 2 ? ir_unary(OP_RELU, y) : y);
    }
}

TEST(cuda_epilogues, what_nothing_fuses_is_a_second_pass)
{
    for (size_t i = 0; i < 2 * PRECISIONS; i++) {
        const bool is_matmul = i < PRECISIONS;
        fixture f = at_precision(i, is_matmul ? "cublaslt+pointwise" : "cudnn+pointwise");
        fixture_open(&f, "case %zu", i);
        const window over = square_window(&f, 2, ORDER(3, 1, 1, 1), 2);
        value y = is_matmul ? ir_matmul(fixture_input(&f, SIZES(5, 600)),
                                        small_input(&f, SIZES(600, 7), 600))
                            : ir_convolution(fixture_input(&f, SIZES(2, 16, 5, 5)),
                                             small_input(&f, SIZES(16, 8, 3, 3), 72), &over);
        fixture_check(&f, ir_unary(OP_SIGMOID, ir_multiply(y, input_like(&f, y))));
    }
}

/* ---- The project's own products ---- */

TEST(cuda_products, tiles_of_matmuls_in_each_layout)
{
    static const int64_t cases[][3] = {{1, 1, 1}, {131, 37, 133}, {40, 64, 256}};
    for (size_t i = 0; i < 2 * PRECISIONS * COUNT_OF(cases); i++) {
        const int64_t *size = cases[i / PRECISIONS / 2];
        fixture f = at_precision(i, "tiled_product");
        fixture_open(&f, "case %zu", i);
        value a = NULL;
        value b = NULL;
        if (i / PRECISIONS % 2) {
            a = ir_transpose(fixture_input(&f, SIZES(2, size[1], size[0])));
            b = ir_transpose(small_input(&f, SIZES(2, size[2], size[1]), size[1]));
        } else {
            a = fixture_input(&f, SIZES(2, size[0], size[1]));
            b = small_input(&f, SIZES(size[1], size[2]), size[1]);
        }
        value y = ir_add(ir_matmul(a, b), fixture_input(&f, SIZES(size[2])));
        fixture_check(&f, ir_unary(OP_GELU, y));
    }
}

TEST(cuda_products, thin_ones_share_the_depth_among_lanes)
{
    static const int64_t cases[][3] = {{1, 264, 8}, {7, 601, 10}};
    for (size_t i = 0; i < PRECISIONS * COUNT_OF(cases); i++) {
        const int64_t *size = cases[i / PRECISIONS];
        fixture f = at_precision(i, "thin_product");
        fixture_open(&f, "case %zu", i);
        const window over = square_window(&f, 2, ORDER(1, 1, 1, 0), 1);
        value x = fixture_input(&f, SIZES(size[0], size[1], 1, 1));
        value y = ir_convolution(x, small_input(&f, SIZES(size[2], size[1], 1, 1), size[1]), &over);
        fixture_check(&f, ir_unary(OP_HARD_SIGMOID, plus_channel_bias(&f, y)));
    }
}

TEST(cuda_products, convolutions_keep_their_activations_input)
{
    static const int64_t forms[][4] = {{1, 1, 1, 0}, {3, 2, 1, 1}, {2, 1, 3, 2}};
    const sizes images[] = {SIZES(3, 5, 8, 12), SIZES(2, 3, 141)};
    for (size_t i = 0; i < PRECISIONS * COUNT_OF(forms) * COUNT_OF(images); i++) {
        const sizes image = images[i / PRECISIONS % 2];
        const int64_t *form = forms[i / PRECISIONS / 2];
        fixture f = at_precision(i, "tiled_product");
        fixture_open(&f, "case %zu", i);
        const window over = square_window(&f, image.rank - 2, form, 1);
        value filter = small_input(&f, filter_sizes(image.rank, 35, image.of[1], form[0]), 16);
        value y = plus_channel_bias(&f, ir_convolution(fixture_input(&f, image), filter, &over));
        check_together(&f, 2, (value[]){y, ir_unary(OP_HARD_SWISH, y)});
    }
}

TEST(cuda_products, a_gradient_through_an_activation_gives_the_biases_too)
{
    for (size_t i = 0; i < 3 * PRECISIONS; i++) {
        const bool is_matmul = i >= PRECISIONS;
        /* Too few tiles of this depth are left to the library. */
        const int64_t depth = i >= 2 * PRECISIONS ? 150 : 24;
        fixture f = at_precision(i, depth > 24 ? "cublaslt+pointwise" : "tiled_product");
        fixture_open(&f, "case %zu", i);
        const window over = square_window(&f, 2, ORDER(1, 1, 1, 0), 1);
        value g = fixture_input(&f, is_matmul ? SIZES(3, 50, depth) : SIZES(3, depth, 7, 7));
        g = is_matmul
                ? ir_matmul(g, small_input(&f, SIZES(depth, 133), depth))
                : ir_convolution_input_gradient(g, small_input(&f, SIZES(depth, 133, 1, 1), depth),
                                                &over, g->shape.sizes + 2);
        g = ir_binary(OP_PASS_ABOVE, input_like(&f, g), g);
        check_together(&f, 2, (value[]){g, sum_for_features(g, is_matmul ? 2 : 1)});
    }
}

TEST(cuda_products, depthwise_in_both_directions_and_layouts)
{
    static const int64_t forms[][4] = {{3, 1, 1, 1}, {5, 2, 1, 2}, {2, 3, 2, 0}};
    const sizes images[] = {SIZES(2, 16, 9, 12), SIZES(1, 5, 7, 3), SIZES(2, 3, 29)};
    for (size_t i = 0; i < 2 * COUNT_OF(forms) * COUNT_OF(images); i++) {
        const sizes image = images[i / 2 % 3];
        const int64_t *form = forms[i / 6];
        fixture f = at_precision(i % 2 * 2, "depthwise");
        fixture_open(&f, "case %zu", i);
        const window over = square_window(&f, image.rank - 2, form, image.of[1]);
        value x = fixture_input(&f, image);
        value filter = small_input(&f, filter_sizes(image.rank, image.of[1], 1, form[0]), 9);
        value y = plus_channel_bias(&f, ir_convolution(x, filter, &over));
        value active = ir_unary(OP_SWISH, y);
        value g =
            ir_convolution_input_gradient(input_like(&f, y), filter, &over, x->shape.sizes + 2);
        g = ir_binary(OP_PASS_ABOVE, x, g);
        const value results[] = {y, active,
                                 ir_reduce(OP_REDUCE_MEAN, active, axes_between(2, image.rank)), g,
                                 sum_for_features(g, 1)};
        check_together(&f, COUNT_OF(results), results);
    }
}

static block_weight random_block_weight(fixture *f, int form, int64_t rows, int64_t depth)
{
    static const int widths[] = {4, 4, 2, 8, 4};
    const int bits = widths[form];
    const int64_t blocks = (depth + 31) / 32;
    block_weight weight = {{bits, .size = 32},
                           .scales = small_input(f, SIZES(rows, blocks), depth << 2 * bits)};
    weight.codes = form == 4
                       ? fixture_typed_weight(f, ONR_TYPE_INT4, SIZES(rows, depth))
                       : fixture_typed_weight(f, ONR_TYPE_UINT8, SIZES(rows, blocks * 4 * bits));
    if (form == 1 || form == 2) {
        weight.zero_points =
            fixture_typed_weight(f, ONR_TYPE_UINT8, SIZES(rows, (blocks * bits + 7) / 8));
    } else if (form == 3) {
        weight.zero_points = fixture_input(f, SIZES(rows, blocks));
    }
    return weight;
}

TEST(cuda_products, a_block_quantized_weight_is_read_as_it_is)
{
    static const int64_t cases[][3] = {{1, 288, 12}, {6, 83, 7}, {140, 83, 131}};
    for (int i = 0; i < 2 * 5 * (int)COUNT_OF(cases); i++) {
        const int64_t *size = cases[i / 10];
        fixture f = at_precision((size_t)i % 2 * 2, size[0] > 8 ? "tiled_product" : "thin_product");
        f.device_launches = 1;
        fixture_open(&f, "case %d", i);
        const block_weight weight = random_block_weight(&f, i / 2 % 5, size[2], size[1]);
        value y = ir_block_matmul(fixture_input(&f, SIZES(size[0], size[1])), &weight);
        fixture_check(&f, ir_add(y, input_like(&f, y)));
    }
}

/* ---- Attention ---- */

TEST(cuda_attention, both_passes_on_tensor_cores)
{
    for (size_t i = 1; i < PRECISIONS; i++) {
        fixture f = at_precision(i, "attention_gradient");
        fixture_open(&f, "%s", precisions[i].name);
        value xs[] = {fixture_input(&f, SIZES(2, 70, 40)), fixture_input(&f, SIZES(1, 131, 40)),
                      fixture_input(&f, SIZES(1, 131, 21))};
        value ends =
            ir_unsqueeze(ir_plus(ir_iota(f.graph, xs[0]->shape.sizes[1]), 60), axis_bit(1));
        value results[4] = {ir_attend(
            &(attention_form){{xs[0], xs[1], xs[2], [ATTENTION_ENDS] = ends}, .scale = 0.5})};
        ir_gradients(results[0], input_like(&f, results[0]), COUNT_OF(xs), xs, results + 1);
        check_together(&f, COUNT_OF(results), results);
    }
}

/* ---- Batches and long rows ---- */

TEST(cuda_batches, like_steps_of_any_shape_are_one_launch)
{
    /* One for the chains with their sums, and one for the parts of the result. */
    fixture f = {1e-3, 1e-5, .device_launches = 2};
    fixture_open(&f, "batch");
    value results[MOST_PARTS];
    for (int i = 0; i < MOST_PARTS / 2; i++) {
        value x = fixture_input(&f, i % 2 ? SIZES(2 + i * i * i * 5) : SIZES(3, 2 + i, 5));
        results[2 * i] = ir_unary(OP_TANH, x);
        results[2 * i + 1] = ir_reduce_all(OP_REDUCE_SUM, results[2 * i]);
    }
    check_together(&f, MOST_PARTS, results);
}

TEST(cuda_batches, steps_that_depend_on_each_other_keep_their_order)
{
    fixture f = {1e-6, .device_launches = 4};
    fixture_open(&f, "chains");
    value results[6];
    for (int i = 0; i < (int)COUNT_OF(results); i++) {
        value x = i % 3 ? ir_flip(results[i - 1], 0) : fixture_input(&f, SIZES(2000));
        results[i] = ir_unary(OP_COS, x);
    }
    check_together(&f, COUNT_OF(results), results);
}

TEST(cuda_long_rows, a_reduction_is_one_launch_in_either_layout)
{
    const sizes cases[] = {SIZES(3, 40001, 1), SIZES(1, 9000, 8), SIZES(2, 3001, 7)};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        fixture f = {.device_launches = 1};
        fixture_open(&f, "case %zu", i);
        value x = fixture_typed_input(&f, ONR_TYPE_INT32, cases[i]);
        fixture_check(&f, ir_reduce(OP_REDUCE_SUM, ir_multiply(x, x), axis_bit(1)));
    }
}

/* Odd factors never wrap to zero, so every element bears on all that follow it. */
TEST(cuda_long_rows, a_scan_is_shared_among_blocks)
{
    const sizes cases[] = {SIZES(2, 30011, 1), SIZES(1, 5003, 3)};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        fixture f = {.device_launches = 3};
        fixture_open(&f, "case %zu", i);
        value x = fixture_typed_input(&f, ONR_TYPE_INT32, cases[i]);
        fixture_check(&f, ir_recurrence(x, ir_plus(ir_add(x, x), 1), 1));
    }
}

TEST(cuda_long_rows, many_updates_of_one_element_are_shared_among_threads)
{
    static const opcode ops[] = {OP_SCATTER_ADD, OP_SCATTER_MAXIMUM, OP_SCATTER_REPLACE};
    for (size_t i = 0; i < COUNT_OF(ops); i++) {
        fixture f = {0};
        fixture_open(&f, "%s", opcode_name(ops[i]));
        value x = fixture_typed_input(&f, ONR_TYPE_INT32, SIZES(4, 3));
        value indices = fixture_typed_input(&f, ONR_TYPE_INT64, SIZES(2100));
        int64_t *targets = f.tensors[f.count - 1]->data;
        for (int j = 0; j < 2100; j++) {
            targets[j] = j % 50 == 0 ? 1 : j % 3 * 2 % 4;
        }
        value updates = fixture_typed_input(&f, ONR_TYPE_INT32, SIZES(2100, 3));
        fixture_check(&f, ir_scatter(ops[i], x, updates, 0, 1, &indices));
    }
}
