/* The nodes that the pointwise kernels rebuild, or run as programs of their own. */
#include <math.h>

#include "graph/composites/quantized.h"
#include "tests/kernels/fixture.h"

static value on_grid(value x, double scale, int zero, bool quantizes)
{
    return (quantizes ? ir_quantize : ir_dequantize)(
        x, ir_number(x->graph, ONR_TYPE_FLOAT32, scale), ir_integer(x->graph, ONR_TYPE_INT8, zero));
}

static value signed_bytes(fixture *f, sizes wanted)
{
    value x = fixture_typed_input(f, ONR_TYPE_INT8, wanted);
    onr_tensor *made = f->tensors[f->count - 1];
    for (int64_t i = 0; i < made->count; i++) {
        ((uint8_t *)made->data)[i] = (uint8_t)(i * (36 + f->count));
    }
    return x;
}

TEST(tuned_pointwise, int8_arithmetic_needs_no_flips)
{
    for (int i = 0; i < 4; i++) {
        fixture f = {.expected_kernel = "quantized_pointwise"};
        fixture_open(&f, "case %d", i);
        value a = on_grid(signed_bytes(&f, SIZES(7, 149)), 0.25, -20, false);
        value b = on_grid(signed_bytes(&f, SIZES(7, i / 2 ? 1 : 149)), 0.125, 13, false);
        fixture_check(&f, on_grid(i % 2 ? ir_multiply(a, b) : ir_add(a, b), 0.5, -37, true));
    }
}

TEST(tuned_pointwise, int8_conversions_take_short_rows)
{
    for (int quantizes = 0; quantizes <= 1; quantizes++) {
        fixture f = {.expected_kernel = quantizes ? "quantize" : "dequantize"};
        fixture_open(&f, "quantizes %d", quantizes);
        const sizes blocks = SIZES(701, 3, 5);
        value x = quantizes ? ir_times(fixture_input(&f, blocks), 50) : signed_bytes(&f, blocks);
        value scales = fixture_input(&f, SIZES(701, 3, 1));
        value zeros = signed_bytes(&f, SIZES(3, 1));
        fixture_check(&f, (quantizes ? ir_quantize : ir_dequantize)(x, scales, zeros));
    }
}

TEST(tuned_pointwise, a_dynamic_grid_spans_its_elements_and_zero)
{
    static const int64_t counts[] = {0, 1, 37, 70001};
    static const float outliers[] = {0, 9.5F, -9.5F, INFINITY, NAN};
    for (size_t i = 0; i < 2 * COUNT_OF(counts) * COUNT_OF(outliers); i++) {
        fixture f = {.expected_kernel = "dynamic_grid"};
        fixture_open(&f, "case %zu", i);
        const int64_t count = counts[i / 2 % COUNT_OF(counts)];
        value x = fixture_input(&f, SIZES(count, 3));
        if (count > 0) {
            fixture_floats(&f)[2 * count] = outliers[i / 2 / COUNT_OF(counts)];
        }
        value scale = NULL;
        value zero_point = NULL;
        (void)ir_quantize_dynamically(i % 2 ? ir_unary(OP_ABS, x) : ir_transpose(x), &scale,
                                      &zero_point);
        const value both[] = {ir_raise_rank(scale, 1),
                              ir_raise_rank(ir_cast(zero_point, x->type), 1)};
        fixture_check(&f, ir_concat(2, both, 0));
    }
}

TEST(tuned_pointwise, the_extreme_of_a_stack_is_a_chain)
{
    for (int i = 0; i < 4; i++) {
        fixture f = {.expected_kernel = "pointwise"};
        fixture_open(&f, "case %d", i);
        value layers[3];
        for (int layer = 0; layer < 3; layer++) {
            value x = fixture_input(&f, SIZES(9, 1, 37));
            fixture_floats(&f)[layer] = NAN;
            layers[layer] = i / 2 ? ir_round(x, ONR_TYPE_FLOAT16) : x;
        }
        const opcode op = i % 2 ? OP_REDUCE_MINIMUM : OP_REDUCE_MAXIMUM;
        fixture_check(&f, ir_reduce(op, ir_concat(3, layers, 1), axis_bit(1)));
    }
}

TEST(tuned_pointwise, exp_reaches_the_subnormals)
{
    fixture f = {.absolute = 0x1p-149, .relative = 6e-7};
    fixture_open(&f, "exp");
    fixture_check(&f, ir_unary(OP_EXP, ir_plus(ir_times(fixture_input(&f, SIZES(9001)), 16), -96)));
}

TEST(tuned_pointwise, every_16_bit_float_is_classified_by_its_bits)
{
    static const opcode tests[] = {OP_IS_EITHER, OP_IS_NAN, OP_SIGN};
    for (int i = 0; i < 6; i++) {
        fixture f = {0};
        fixture_open(&f, "case %d", i);
        value x =
            fixture_typed_input(&f, i / 3 ? ONR_TYPE_FLOAT16 : ONR_TYPE_BFLOAT16, SIZES(65536));
        for (int code = 0; code < 65536; code++) {
            ((uint16_t *)f.tensors[0]->data)[code] = (uint16_t)code;
        }
        fixture_check(&f, ir_unary(tests[i % 3], x));
    }
}
