/* GEMMs on other types than float32: 16-bit weights, float64 and integers. */
#include <math.h>
#include <string.h>

#include "graph/ops/window.h"
#include "tests/kernels/gemm/cases.h"

static const onr_type half_types[] = {ONR_TYPE_FLOAT16, ONR_TYPE_BFLOAT16};

TEST(tuned_matmul, float64_and_every_integer_type)
{
    static const onr_type types[] = {ONR_TYPE_FLOAT64, ONR_TYPE_INT64,  ONR_TYPE_UINT64,
                                     ONR_TYPE_INT32,   ONR_TYPE_UINT32, ONR_TYPE_INT16,
                                     ONR_TYPE_UINT16,  ONR_TYPE_INT8,   ONR_TYPE_UINT8};
    const sizes pairs[][2] = {
        {SIZES(3, 0), SIZES(0, 5)},
        {SIZES(1, 30), SIZES(30, 117)},
        {SIZES(2, 5), SIZES(5, 1)},
        {SIZES(9, 1601), SIZES(1601, 35)},
        {SIZES(301, 9), SIZES(9, 27)},
        {SIZES(5, 33), SIZES(33, 211)},
        {SIZES(2, 3, 7, 9), SIZES(2, 1, 9, 19)},
        {SIZES(4, 9), SIZES(4, 9, 13)},
    };
    for (size_t t = 0; t < COUNT_OF(types); t++) {
        for (size_t i = 0; i < COUNT_OF(pairs); i++) {
            fixture f = {.absolute = types[t] == ONR_TYPE_FLOAT64 ? 1e-12 : 0};
            fixture_open(&f, "%s, case %zu", onr_type_name(types[t]), i);
            value a = fixture_typed_input(&f, types[t], pairs[i][0]);
            value b = (i + t) % 2 ? fixture_typed_weight(&f, types[t], pairs[i][1])
                                  : fixture_typed_input(&f, types[t], pairs[i][1]);
            fixture_check(&f, ir_matmul(a, b));
        }
    }
}

/* Weights are large enough not to be folded. */
TEST(tuned_matmul, half_weights_on_every_edge_tile)
{
    static const int64_t widths[] = {67, 80, 85, 96, 105, 127};
    for (int64_t rows = 1; rows <= 7; rows++) {
        for (size_t i = 0; i < COUNT_OF(widths); i++) {
            fixture f = fixture_for_depth(65);
            const onr_type type = half_types[(rows + i) % 2];
            fixture_open(&f, "%s, %d x %d", onr_type_name(type), (int)rows, (int)widths[i]);
            value b = ir_transpose(ir_widen(fixture_typed_weight(&f, type, SIZES(widths[i], 65))));
            fixture_check(&f, ir_matmul(fixture_input(&f, SIZES(rows, 65)), b));
        }
    }
}

TEST(tuned_matmul, half_weights_with_epilogues)
{
    for (int i = 0; i < 2 * EPILOGUE_COUNT; i++) {
        const int64_t depth = i % 2 ? 1100 : 61;
        fixture f = fixture_for_depth(2 * depth);
        fixture_open(&f, "epilogue %d, depth %d", i / 2, (int)depth);
        value a = fixture_input(&f, SIZES(2, i % 2 ? 4 : 51, depth));
        value b = fixture_typed_weight(&f, half_types[i / 2 % 2], SIZES(depth, 69));
        fixture_check(&f, add_epilogue(&f, ir_matmul(a, ir_widen(b)), 2, i / 2));
    }
}

TEST(tuned_matmul, every_half_number_is_widened_exactly)
{
    for (size_t t = 0; t < COUNT_OF(half_types); t++) {
        fixture f = {0};
        fixture_open(&f, "%s", onr_type_name(half_types[t]));
        value b = fixture_typed_weight(&f, half_types[t], SIZES(1, 1 << 16));
        for (int i = 0; i < 1 << 16; i++) {
            const uint16_t bits = (uint16_t)i;
            memcpy((char *)b->is.tensor->data + i * sizeof bits, &bits, sizeof bits);
        }
        value one = fixture_input(&f, SIZES(1, 1));
        fixture_floats(&f)[0] = 1;
        fixture_check(&f, ir_matmul(one, ir_widen(b)));
    }
}

TEST(tuned_convolution, half_weights_in_each_kernel)
{
    static const struct {
        const char *kernel;
        int64_t channels, outputs, groups, side;
        bool has_nan; /* Which sends Winograd down its direct path. */
    } cases[] = {
        {"convolution", 70, 67, 1, 1, false},   {"convolution", 80, 70, 2, 2, false},
        {"winograd", 19, 43, 1, 3, false},      {"winograd", 19, 43, 1, 3, true},
        {"depthwise", 170, 170, 170, 5, false},
    };
    for (size_t i = 0; i < 2 * COUNT_OF(cases); i++) {
        const int64_t side = cases[i / 2].side;
        const int64_t channels = cases[i / 2].channels / cases[i / 2].groups;
        fixture f = fixture_for_depth(8 * channels * side * side);
        f.expected_kernel = cases[i / 2].kernel;
        fixture_open(&f, "%s, case %zu", onr_type_name(half_types[i % 2]), i / 2);
        value x = fixture_image(&f, SIZES(1, cases[i / 2].channels, 10, 9));
        fixture_floats(&f)[0] = cases[i / 2].has_nan ? NAN : 1;
        const sizes filters = SIZES(cases[i / 2].outputs, channels, side, side);
        value weight = ir_widen(fixture_typed_weight(&f, half_types[i % 2], filters));
        dim zero = dim_constant(f.dims, 0);
        const window over = {.rank = 2,
                             .groups = cases[i / 2].groups,
                             .kernel = {side, side},
                             .strides = {1, 1},
                             .dilations = {1, 1},
                             .pads_before = {zero, zero},
                             .pads_after = {zero, zero}};
        fixture_check(&f, ir_convolution(x, weight, &over));
    }
}

TEST(tuned_matmul, weights_stay_16_bits_wide_whether_the_model_or_the_engine_widens_them)
{
    for (int is_cast = 0; is_cast <= 1; is_cast++) {
        fixture f = {.absolute = 1e-4,
                     .relative = is_cast ? 0 : 0x1p-10,
                     .packed_bytes = 128 * 96 * sizeof(uint16_t)};
        fixture_open(&f, "cast %d", is_cast);
        value b = fixture_typed_weight(&f, ONR_TYPE_FLOAT16, SIZES(128, 96));
        b = ir_transpose(is_cast ? ir_round(b, ONR_TYPE_FLOAT32) : b);
        fixture_check(&f, ir_matmul(fixture_typed_input(&f, b->type, SIZES(2, 5, 96)), b));
    }
}
