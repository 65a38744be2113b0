/* Copies, Concat, Pad, Gather, scatter-add and random numbers. */
#include "tests/kernels/fixture.h"

static const onr_type types[] = {ONR_TYPE_UINT8, ONR_TYPE_FLOAT16, ONR_TYPE_FLOAT32,
                                 ONR_TYPE_INT64};

TEST(tuned_movement, transposes_copy_every_width_of_element)
{
    const struct {
        sizes from;
        int64_t order[4];
    } cases[] = {
        {SIZES(2, 3, 37, 41), {0, 2, 3, 1}},  {SIZES(2, 37, 41, 3), {0, 3, 1, 2}},
        {SIZES(1, 70, 19, 27), {0, 2, 3, 1}}, {SIZES(5, 6, 7, 9), {3, 2, 1, 0}},
        {SIZES(3, 5, 7, 33), {0, 2, 1, 3}},   {SIZES(2, 3, 2, 301), {2, 1, 0, 3}},
        {SIZES(2, 0, 4, 3), {3, 0, 1, 2}},    {SIZES(1, 1, 1, 1), {1, 0, 3, 2}},
    };
    for (size_t i = 0; i < COUNT_OF(cases) * COUNT_OF(types); i++) {
        fixture f = {0};
        fixture_open(&f, "case %zu", i);
        const size_t which = i / COUNT_OF(types);
        value x = fixture_typed_input(&f, types[i % COUNT_OF(types)], cases[which].from);
        fixture_check(&f, ir_permute(x, cases[which].order));
    }
}

TEST(tuned_movement, broadcasts_and_reversals_are_copied)
{
    for (size_t i = 0; i < COUNT_OF(types); i++) {
        fixture f = {0};
        fixture_open(&f, "type %zu", i);
        value x = fixture_typed_input(&f, types[i], SIZES(1, 9, 1));
        value reversed = ir_slice(x, 1, dim_constant(f.dims, 8), dim_constant(f.dims, 9), -1);
        const shape wide = shape_from_sizes(f.graph, 3, ORDER(3, 9, 37));
        fixture_check(&f, ir_broadcast(reversed, &wide));
    }
}

TEST(tuned_movement, concat_joins_parts_of_any_layout)
{
    for (int axis = 0; axis < 4; axis++) {
        fixture f = {0};
        fixture_open(&f, "axis %d", axis);
        sizes part = SIZES(2, 5, 6, 7);
        value parts[4] = {fixture_image(&f, part), fixture_input(&f, part)};
        part.of[axis] = 0;
        parts[2] = fixture_input(&f, part);
        part.of[axis] = 3;
        parts[3] = fixture_weight(&f, part);
        fixture_check(&f, ir_concat(4, parts, axis));
    }
}

TEST(tuned_movement, pad_surrounds_with_the_filler)
{
    for (size_t i = 0; i < 2 * COUNT_OF(types); i++) {
        fixture f = {0};
        fixture_open(&f, "case %zu", i);
        value x = fixture_typed_input(&f, types[i / 2], SIZES(2, i % 2 ? 0 : 5, 19));
        const shape before = shape_from_sizes(f.graph, 3, ORDER(0, 2, 1));
        const shape after = shape_from_sizes(f.graph, 3, ORDER(1, 0, 21));
        value turned = ir_permute(x, ORDER(0, 2, 1));
        fixture_check(&f, ir_pad(turned, before.sizes, after.sizes, ir_scalar(x, 7)));
    }
}

TEST(tuned_movement, gather_along_any_axes_of_any_layout)
{
    const struct {
        sizes from;
        int axis;
        int count;
    } cases[] = {
        {SIZES(5, 60, 3, 7), 0, 1}, {SIZES(60, 3, 4, 7), 1, 1},  {SIZES(4, 2, 60, 3), 2, 1},
        {SIZES(4, 3, 2, 60), 3, 1}, {SIZES(60, 2, 60, 3), 1, 2}, {SIZES(3, 2, 60, 60), 2, 2},
        {SIZES(0, 60, 2, 3), 0, 1},
    };
    for (size_t i = 0; i < COUNT_OF(cases) * COUNT_OF(types); i++) {
        fixture f = {.expected_kernel = "gather"};
        fixture_open(&f, "case %zu", i);
        const size_t which = i / COUNT_OF(types);
        value x = fixture_typed_input(&f, types[i % COUNT_OF(types)], cases[which].from);
        value rows = ir_swap_axes(fixture_typed_input(&f, ONR_TYPE_INT64, SIZES(19, 31)), 0, 1);
        value columns = fixture_typed_input(&f, ONR_TYPE_INT64, SIZES(31, 1));
        const value indices[] = {ir_plus(rows, -50), ir_plus(columns, -50)};
        value turned = ir_swap_axes(x, 0, 1);
        fixture_check(&f, ir_gather(turned, cases[which].axis, cases[which].count, indices));
    }
}

TEST(tuned_scatter, rows_add_up_at_repeated_and_negative_indices)
{
    for (int64_t width = 1; width < 60; width += 18) {
        fixture f = {.absolute = 1e-6, .expected_kernel = "scatter_add"};
        fixture_open(&f, "width %d", (int)width);
        value rows = fixture_input(&f, SIZES(60, width));
        value indices = ir_swap_axes(fixture_typed_input(&f, ONR_TYPE_INT64, SIZES(9, 7)), 0, 1);
        indices = ir_subtract(indices, ir_scalar(indices, 50));
        value updates = fixture_input(&f, SIZES(7, 9, width));
        fixture_check(&f, ir_scatter(OP_SCATTER_ADD, rows, updates, 0, 1, &indices));
    }
}

TEST(tuned_random, has_the_bits_of_the_reference)
{
    static const onr_type floats[] = {ONR_TYPE_FLOAT32, ONR_TYPE_FLOAT64, ONR_TYPE_FLOAT16,
                                      ONR_TYPE_BFLOAT16};
    for (size_t i = 0; i < COUNT_OF(floats); i++) {
        fixture f = {.expected_kernel = "random"};
        fixture_open(&f, "%s", onr_type_name(floats[i]));
        const shape wanted = shape_from_sizes(f.graph, 2, ORDER(101, 203));
        value seed = fixture_typed_input(&f, ONR_TYPE_INT64, SIZES(2));
        fixture_check(&f, ir_random(seed, 3, floats[i], &wanted));
    }
}
