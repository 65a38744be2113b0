/* Cumulative sums and products, linear recurrences, and the other totals that the CPU keeps in
 * double. */
#include "tests/kernels/data/elements.h"

static value scan(opcode op, value x, value factors, int axis)
{
    return op == OP_RECURRENCE ? ir_recurrence(x, factors, axis) : ir_cumulative(op, x, axis);
}

TEST(tuned_scan, every_type_along_every_axis_in_both_directions)
{
    for (opcode op = OP_CUMULATIVE_SUM; op <= OP_RECURRENCE; op++) {
        for (size_t i = 0; i < COUNT_OF(numeric_types) * 6; i++) {
            const int axis = (int)(i % 3);
            fixture f = {.absolute = 1e-13, .expected_kernel = "cumulative"};
            fixture_open(&f, "%s, case %zu", opcode_name(op), i);
            value x = full_range_input(&f, numeric_types[i / 6], SIZES(5, 7, 37));
            value factors = full_range_input(&f, x->type, i % 2 ? SIZES(5, 7, 37) : SIZES(7, 1));
            value backward = ir_flip(scan(op, ir_flip(x, axis), factors, axis), axis);
            fixture_check(&f, i % 6 < 3 ? scan(op, x, factors, axis) : backward);
        }
    }
}

TEST(tuned_scan, long_wide_and_narrow_tensors)
{
    const sizes cases[] = {SIZES(1, 50000, 1), SIZES(1, 9, 4500), SIZES(900, 30, 1),
                           SIZES(3, 900, 3),   SIZES(2, 1, 9),    SIZES(2000, 4, 3)};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        fixture f = {.expected_kernel = "cumulative"};
        fixture_open(&f, "case %zu", i);
        fixture_check(&f, ir_cumulative(OP_CUMULATIVE_SUM, fixture_input(&f, cases[i]), 1));
    }
}

TEST(tuned_reduction, a_product_survives_factors_that_alternate_in_size)
{
    fixture f = {.relative = 1e-6};
    fixture_open(&f, "product");
    value x = fixture_input(&f, SIZES(12));
    for (int i = 0; i < 12; i++) {
        set_element(&f, i, i % 2 ? 1e-30 : 1e30);
    }
    fixture_check(&f, ir_reduce(OP_REDUCE_PRODUCT, x, axis_bit(0)));
}
