/* Matmul, convolution and attention in bf16 and i16. For bf16 the reference gets operands that were
 * rounded beforehand, so the tolerances are float32's. */
#include <math.h>

#include "graph/ops/window.h"
#include "tests/kernels/fixture.h"

static value rounded(value x)
{
    return ir_cast(ir_round(x, ONR_TYPE_BFLOAT16), ONR_TYPE_FLOAT32);
}

static fixture fixture_for(const char *kernel_name, int64_t depth)
{
    return (fixture){.absolute = 1e-6 + 1e-7 * (double)depth,
                     .expected_kernel = kernel_name,
                     .precision = PRECISION_BF16};
}

TEST(bf16, matmuls_of_odd_depths_batches_and_empty_sizes)
{
    const sizes pairs[][2] = {
        {SIZES(1, 3), SIZES(3, 1)},         {SIZES(3, 0), SIZES(0, 5)},
        {SIZES(1, 301), SIZES(301, 517)},   {SIZES(13, 2101), SIZES(2101, 35)},
        {SIZES(601, 17), SIZES(17, 135)},   {SIZES(29, 48), SIZES(48, 611)},
        {SIZES(2, 3, 7, 9), SIZES(9, 19)},  {SIZES(2, 3, 7, 9), SIZES(2, 1, 9, 19)},
        {SIZES(2, 1, 7, 9), SIZES(3, 9, 5)}};
    for (size_t i = 0; i < 2 * COUNT_OF(pairs); i++) {
        const sizes *pair = pairs[i / 2];
        fixture f = fixture_for("matmul_bf16", pair[0].of[pair[0].rank - 1]);
        fixture_open(&f, "case %zu, weight %zu", i / 2, i % 2);
        value a = fixture_input(&f, pair[0]);
        value b = i % 2 ? fixture_weight(&f, pair[1]) : fixture_input(&f, pair[1]);
        f.oracle = ir_matmul(rounded(a), rounded(b));
        fixture_check(&f, ir_matmul(a, b));
    }
}

TEST(bf16, matmuls_of_other_types_than_float32_are_not_rounded)
{
    const onr_type types[] = {ONR_TYPE_FLOAT64, ONR_TYPE_INT32, ONR_TYPE_INT64};
    for (size_t i = 0; i < COUNT_OF(types); i++) {
        fixture f = {.absolute = 1e-12, .precision = PRECISION_BF16};
        fixture_open(&f, "%s", onr_type_name(types[i]));
        value a = fixture_typed_input(&f, types[i], SIZES(13, 7));
        fixture_check(&f, ir_matmul(a, fixture_typed_input(&f, types[i], SIZES(7, 19))));
    }
}

TEST(bf16, the_epilogue_is_not_rounded_and_special_values_stay_in_their_rows)
{
    fixture f = fixture_for("matmul_bf16", 23);
    fixture_open(&f, "epilogue");
    value a = fixture_batched_input(&f, SIZES(11, 23));
    fixture_floats(&f)[23] = NAN;
    fixture_floats(&f)[69] = INFINITY;
    value b = ir_swap_axes(fixture_weight(&f, SIZES(77, 23)), 0, 1);
    value bias = fixture_weight(&f, SIZES(1, 77));
    f.oracle = ir_unary(OP_TANH, ir_add(ir_matmul(rounded(a), rounded(b)), bias));
    fixture_check(&f, ir_unary(OP_TANH, ir_add(ir_matmul(a, b), bias)));
}

typedef struct convolution_case {
    sizes input;
    sizes weight;
    int64_t stride;
    int64_t dilation;
} convolution_case;

static window window_for(const fixture *f, const convolution_case *c)
{
    window over = {.rank = c->weight.rank - 2, .groups = c->input.of[1] / c->weight.of[1]};
    for (int axis = 0; axis < over.rank; axis++) {
        over.kernel[axis] = c->weight.of[2 + axis];
        over.strides[axis] = c->stride;
        over.dilations[axis] = c->dilation;
        over.pads_before[axis] = dim_constant(f->dims, 1);
        over.pads_after[axis] = dim_constant(f->dims, axis);
    }
    return over;
}

TEST(bf16, convolutions_with_odd_runs_and_groups)
{
    const convolution_case cases[] = {
        {SIZES(1, 3, 23, 25), SIZES(17, 3, 7, 7), 2, 1},
        {SIZES(2, 35, 9, 11), SIZES(37, 35, 3, 3), 1, 1},
        {SIZES(2, 15, 7, 6), SIZES(30, 5, 3, 3), 1, 2},
        {SIZES(1, 6, 2, 2), SIZES(134, 3, 1, 1), 1, 1},
        {SIZES(1, 6, 12, 12), SIZES(4, 3, 9, 9), 1, 1},
        {SIZES(2, 10, 41), SIZES(13, 10, 3), 2, 1},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        fixture f = fixture_for("convolution_bf16", 630);
        fixture_open(&f, "case %zu", i);
        const window over = window_for(&f, &cases[i]);
        value x = fixture_image(&f, cases[i].input);
        value w = fixture_weight(&f, cases[i].weight);
        f.oracle = ir_convolution(rounded(x), rounded(w), &over);
        fixture_check(&f, ir_convolution(x, w, &over));
    }
}

TEST(bf16, attention_over_odd_sizes_and_several_blocks)
{
    /* Queries, keys, depth and width. */
    static const int64_t cases[][4] = {{13, 17, 8, 19}, {101, 23, 5, 3}, {7, 531, 33, 70}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const int64_t *c = cases[i];
        /* The weights are rounded too. They sum to 1, and no value is larger than that. */
        fixture f = {
            .absolute = 0x1p-8, .expected_kernel = "attention_bf16", .precision = PRECISION_BF16};
        fixture_open(&f, "case %zu", i);
        value q = fixture_input(&f, SIZES(2, c[0], c[2]));
        value k = fixture_input(&f, SIZES(2, c[1], c[2]));
        value v = fixture_input(&f, SIZES(2, c[1], c[3]));
        value mask = fixture_input(&f, SIZES(1, c[0], c[1]));
        f.oracle = ir_attention(rounded(q), rounded(k), rounded(v), mask, 2, false);
        fixture_check(&f, ir_attention(q, k, v, mask, 2, false));
    }
}

/* Elements are uniform in [-1, 1], so a line's norm is sqrt(K / 3) and an integer is worth that
 * over 46,000. A sum's error has a deviation of K / 340,000, and the tolerance is six of those. */
static fixture i16_fixture_for(const char *kernel_name, int64_t depth)
{
    return (fixture){.absolute = 1.8e-5 * (double)depth,
                     .expected_kernel = kernel_name,
                     .precision = PRECISION_I16};
}

TEST(i16, matmuls_of_odd_depths_and_batches)
{
    const sizes pairs[][2] = {
        {SIZES(1, 301), SIZES(301, 517)},          {SIZES(13, 2101), SIZES(2101, 35)},
        {SIZES(601, 33), SIZES(33, 135)},          {SIZES(29, 48), SIZES(48, 611)},
        {SIZES(2, 3, 7, 65), SIZES(2, 1, 65, 39)}, {SIZES(2, 1, 7, 65), SIZES(3, 65, 33)}};
    for (size_t i = 0; i < COUNT_OF(pairs); i++) {
        fixture f = i16_fixture_for("matmul_i16", pairs[i][0].of[pairs[i][0].rank - 1]);
        fixture_open(&f, "case %zu", i);
        value a = fixture_input(&f, pairs[i][0]);
        fixture_check(&f, ir_matmul(a, fixture_weight(&f, pairs[i][1])));
    }
}

TEST(i16, an_epilogue_follows_several_blocks_and_a_nan_stays_in_its_row)
{
    fixture f = i16_fixture_for("matmul_i16", 1601);
    fixture_open(&f, "epilogue");
    value a = fixture_batched_input(&f, SIZES(11, 1601));
    fixture_floats(&f)[1700] = NAN;
    value b = ir_swap_axes(fixture_weight(&f, SIZES(77, 1601)), 0, 1);
    fixture_check(&f, ir_unary(OP_RELU, ir_add(ir_matmul(a, b), fixture_weight(&f, SIZES(1, 77)))));
}

TEST(i16, convolutions_with_odd_runs_and_groups)
{
    const convolution_case cases[] = {
        {SIZES(1, 3, 23, 25), SIZES(49, 3, 7, 7), 2, 1},
        {SIZES(2, 35, 9, 11), SIZES(37, 35, 3, 3), 2, 1},
        {SIZES(2, 69, 7, 6), SIZES(117, 23, 3, 3), 1, 2},
        {SIZES(1, 66, 2, 2), SIZES(134, 33, 1, 1), 1, 1},
        {SIZES(1, 3, 19, 19), SIZES(33, 3, 9, 9), 1, 2},
        {SIZES(2, 21, 41), SIZES(45, 21, 3), 2, 1},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        fixture f = i16_fixture_for("convolution_i16", 315);
        fixture_open(&f, "case %zu", i);
        const window over = window_for(&f, &cases[i]);
        value x = fixture_image(&f, cases[i].input);
        fixture_check(&f, ir_convolution(x, fixture_weight(&f, cases[i].weight), &over));
    }
}

TEST(i16, attention_over_odd_sizes_and_several_blocks)
{
    /* Queries, keys, depth and width. */
    static const int64_t cases[][4] = {{13, 17, 8, 19}, {101, 23, 5, 3}, {7, 531, 33, 70}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const int64_t *c = cases[i];
        fixture f = {
            .absolute = 5e-4, .expected_kernel = "attention_i16", .precision = PRECISION_I16};
        fixture_open(&f, "case %zu", i);
        value q = fixture_input(&f, SIZES(2, c[0], c[2]));
        value k = fixture_input(&f, SIZES(2, c[1], c[2]));
        value v = fixture_input(&f, SIZES(2, c[1], c[3]));
        fixture_check(&f, ir_attention(q, k, v, fixture_input(&f, SIZES(1, c[0], c[1])), 2, false));
    }
}
