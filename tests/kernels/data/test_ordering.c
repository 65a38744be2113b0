/* ArgMin, ArgMax and the sorted order. */
#include <math.h>

#include "tests/kernels/data/elements.h"

/* Integers have many ties by themselves. Floats get some, and every special value. */
static value awkward_input(fixture *f, onr_type type, sizes wanted)
{
    static const double specials[] = {NAN, 0.0, -0.0, INFINITY, -NAN, -INFINITY, 1, 1, -1, -1, 1};
    value x = full_range_input(f, type, wanted);
    const int64_t count = element_count(x)->present;
    for (size_t i = 0; onr_type_is_floating(type) && i < COUNT_OF(specials); i++) {
        set_element(f, (int64_t)(i * 37) % count, specials[i]);
    }
    return x;
}

TEST(tuned_arg_reduce, every_type_along_lines_and_columns)
{
    const sizes cases[] = {SIZES(600, 3, 1),  SIZES(9, 37, 1),  SIZES(2, 4200, 1), SIZES(3, 40, 3),
                           SIZES(2, 130, 19), SIZES(2, 3, 530), SIZES(2, 1, 40)};
    for (size_t i = 0; i < COUNT_OF(numeric_types) * COUNT_OF(cases) * 4; i++) {
        fixture f = {.expected_kernel = "arg_reduce"};
        fixture_open(&f, "case %zu", i);
        value x = awkward_input(&f, numeric_types[i / 4 / COUNT_OF(cases)],
                                cases[i / 4 % COUNT_OF(cases)]);
        fixture_check(&f, ir_arg_reduce(i & 1 ? OP_ARG_MINIMUM : OP_ARG_MAXIMUM, x, 1, i & 2));
    }
}

TEST(tuned_arg_reduce, any_axis_of_halves_and_bools)
{
    for (int i = 0; i < 6; i++) {
        fixture f = {.expected_kernel = "arg_reduce"};
        fixture_open(&f, "case %d", i);
        value x =
            fixture_typed_input(&f, i % 2 ? ONR_TYPE_BOOL : ONR_TYPE_FLOAT16, SIZES(17, 18, 19));
        fixture_check(&f, ir_arg_reduce(OP_ARG_MAXIMUM, ir_swap_axes(x, 0, 2), i / 2, false));
    }
}

TEST(tuned_sorted_order, every_type_for_few_and_many)
{
    const struct {
        sizes from;
        int64_t count;
    } cases[] = {
        {SIZES(9, 7, 1), 7},     {SIZES(3, 50, 1), 2},      {SIZES(2, 2500, 1), 5},
        {SIZES(2, 999, 1), 100}, {SIZES(1, 3000, 1), 3000}, {SIZES(2, 700, 1), 300},
        {SIZES(2, 60, 17), 3},   {SIZES(2, 60, 17), 1},     {SIZES(4, 60, 1), 1},
        {SIZES(2, 9, 1), 0},     {SIZES(130, 40, 1), 8},
    };
    for (size_t i = 0; i < COUNT_OF(numeric_types) * COUNT_OF(cases) * 2; i++) {
        const size_t which = i / 2 % COUNT_OF(cases);
        fixture f = {.expected_kernel = "sorted_order"};
        fixture_open(&f, "case %zu", i);
        value x = awkward_input(&f, numeric_types[i / 2 / COUNT_OF(cases)], cases[which].from);
        fixture_check(&f, ir_sorted_order(x, 1, dim_constant(f.dims, cases[which].count), i % 2));
    }
}

/* These leave the most keys below the bound, or equal to it. */
TEST(tuned_sorted_order, rows_that_are_equal_sorted_or_periodic)
{
    for (int pattern = 0; pattern < 4; pattern++) {
        fixture f = {0};
        fixture_open(&f, "pattern %d", pattern);
        value x = fixture_input(&f, SIZES(1007));
        for (int i = 0; i < 1007; i++) {
            const double elements[] = {3, i, -i, i >= 992 ? -1 : i % 16};
            set_element(&f, i, elements[pattern]);
        }
        fixture_check(&f, ir_sorted_order(x, 0, dim_constant(f.dims, 8), false));
    }
}

/* A selected key is replaced by the highest, which these have already. */
TEST(tuned_sorted_order, few_of_short_lines_that_hold_the_last_key)
{
    for (int i = 0; i < 4; i++) {
        fixture f = {.expected_kernel = "sorted_order"};
        fixture_open(&f, "case %d", i);
        value x = fixture_typed_input(&f, i % 2 ? ONR_TYPE_FLOAT64 : ONR_TYPE_INT32, SIZES(64, 6));
        const double last = i % 2 ? NAN : INT32_MAX;
        for (int place = 0; place < 64 * 6; place++) {
            set_element(&f, place, (place / 6 >> place % 6) & 1 ? last : -place);
        }
        fixture_check(&f, ir_sorted_order(x, 1, dim_constant(f.dims, i / 2 ? 2 : 3), false));
    }
}

TEST(tuned_sorted_order, bools_in_either_direction)
{
    static const int64_t counts[] = {1, 40, 150, 201};
    for (size_t i = 0; i < 2 * COUNT_OF(counts); i++) {
        fixture f = {.expected_kernel = "sorted_order"};
        fixture_open(&f, "case %zu", i);
        value x = fixture_typed_input(&f, ONR_TYPE_BOOL, SIZES(2, 201, 17));
        fixture_check(&f, ir_sorted_order(x, 1, dim_constant(f.dims, counts[i / 2]), i % 2));
    }
}
