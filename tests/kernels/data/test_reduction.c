/* Sums, means, products, minima and maxima. */
#include <math.h>

#include "tests/kernels/data/elements.h"

TEST(tuned_reduction, any_axes_of_any_layout)
{
    static const opcode ops[] = {OP_REDUCE_SUM, OP_REDUCE_MEAN, OP_REDUCE_MINIMUM,
                                 OP_REDUCE_MAXIMUM};
    for (axis_set axes = 1; axes < 16; axes++) {
        for (size_t i = 0; i < COUNT_OF(ops); i++) {
            fixture f = {.absolute = 5e-5, .expected_kernel = "reduce"};
            fixture_open(&f, "axes %u, operator %zu", axes, i);
            const sizes whole = SIZES(2, 19, 5, 17);
            value x = (axes + i) % 2 ? fixture_image(&f, whole) : fixture_batched_input(&f, whole);
            fixture_floats(&f)[77] = axes == 15 ? 0 : NAN;
            fixture_check(&f, ir_reduce(ops[i], x, axes));
        }
    }
}

TEST(tuned_reduction, long_and_empty_axes)
{
    const sizes cases[] = {SIZES(1, 70001, 1), SIZES(2, 4200, 5), SIZES(1, 70, 1101),
                           SIZES(3, 0, 5), SIZES(3, 0, 1)};
    for (size_t i = 0; i < 2 * COUNT_OF(cases); i++) {
        fixture f = {.relative = 5e-7};
        fixture_open(&f, "case %zu", i);
        value x = ir_unary(OP_ABS, fixture_input(&f, cases[i / 2]));
        fixture_check(&f, ir_reduce(i % 2 ? OP_REDUCE_MEAN : OP_REDUCE_MAXIMUM, x, axis_bit(1)));
    }
}

/* Short and long lines, narrow rows that are folded, small blocks, wide rows, and nothing. */
static const sizes middles[] = {{3, {70, 3, 1}}, {3, {3, 700, 1}},  {3, {2, 1403, 3}},
                                {3, {40, 9, 5}}, {3, {1, 3, 1100}}, {3, {2, 1, 9}},
                                {3, {2, 0, 3}}};

TEST(tuned_reduction, every_type)
{
    for (opcode op = OP_REDUCE_SUM; op <= OP_REDUCE_MAXIMUM; op++) {
        for (size_t i = 0; i < COUNT_OF(numeric_types) * COUNT_OF(middles); i++) {
            const onr_type type = numeric_types[i / COUNT_OF(middles)];
            const double error = type == ONR_TYPE_FLOAT32 ? 2e-5 : 1e-12;
            fixture f = {.absolute = error, .expected_kernel = "reduce"};
            fixture_open(&f, "%s of %s, case %zu", opcode_name(op), onr_type_name(type), i);
            value x = full_range_input(&f, type, middles[i % COUNT_OF(middles)]);
            if (onr_type_is_floating(type) && element_count(x)->present > 0) {
                set_element(&f, 4, NAN);
            }
            fixture_check(&f, ir_reduce(op, x, axis_bit(1)));
        }
    }
}

TEST(tuned_reduction, any_and_all_of_bools)
{
    for (size_t i = 0; i < 2 * COUNT_OF(middles); i++) {
        fixture f = {.expected_kernel = "reduce"};
        fixture_open(&f, "case %zu", i);
        value x = fixture_typed_input(&f, ONR_TYPE_BOOL, middles[i / 2]);
        fixture_check(&f, ir_reduce(i % 2 ? OP_REDUCE_MINIMUM : OP_REDUCE_MAXIMUM, x, axis_bit(1)));
    }
}

TEST(tuned_reduction, converts_as_it_loads)
{
    const sizes larger[] = {SIZES(1, 9000, 1), SIZES(1, 70, 1100), SIZES(1, 5000, 2)};
    for (size_t i = 0; i < COUNT_OF(middles) + COUNT_OF(larger); i++) {
        fixture f = {.expected_kernel = "reduce"};
        fixture_open(&f, "case %zu", i);
        const sizes whole = i < COUNT_OF(middles) ? middles[i] : larger[i - COUNT_OF(middles)];
        value x = ir_cast(full_range_input(&f, ONR_TYPE_INT8, whole), ONR_TYPE_INT64);
        fixture_check(&f, ir_reduce(OP_REDUCE_SUM, x, axis_bit(1)));
    }
}

TEST(tuned_reduction, sums_squares_and_magnitudes_as_it_loads)
{
    static const onr_type stored[] = {ONR_TYPE_FLOAT32, ONR_TYPE_FLOAT64, ONR_TYPE_FLOAT16};
    for (size_t i = 0; i < 2 * COUNT_OF(stored) * COUNT_OF(middles); i++) {
        const onr_type type = stored[i / 2 % COUNT_OF(stored)];
        fixture f = {.relative = type == ONR_TYPE_FLOAT64 ? 1e-13 : 5e-7};
        fixture_open(&f, "case %zu", i);
        value x = ir_widen(fixture_typed_input(&f, type, middles[i / 2 / COUNT_OF(stored)]));
        value terms = i % 2 ? ir_multiply(x, x) : ir_unary(OP_ABS, x);
        fixture_check(&f, ir_reduce(OP_REDUCE_SUM, terms, axis_bit(1)));
    }
}
