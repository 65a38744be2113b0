/* Copies, Concat, Pad, Gather, scatter-add and random numbers. */
#include "graph/composites/resampling.h"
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
    fixture f = {.expected_kernel = "random"};
    fixture_open(&f, "random");
    const shape wanted = shape_from_sizes(f.graph, 2, ORDER(101, 203));
    value seed = fixture_typed_input(&f, ONR_TYPE_INT64, SIZES(2));
    fixture_check(&f, ir_random(seed, 3, ONR_TYPE_FLOAT32, &wanted));
}

/* Each is from `lowest` to below `end`. */
static value scattered_places(fixture *f, sizes wanted, int64_t lowest, int64_t end)
{
    value places = fixture_typed_input(f, ONR_TYPE_INT64, wanted);
    const onr_tensor *tensor = f->tensors[f->count - 1];
    for (int64_t i = 0; i < tensor->count; i++) {
        ((int64_t *)tensor->data)[i] = lowest + (i * i + 7 * i / 3 + f->count) % (end - lowest);
    }
    return places;
}

TEST(tuned_resampling, along_any_axis_in_either_layout)
{
    const sizes image = SIZES(2, 19, 6, 11);
    for (int i = 0; i < 2 * 4 * 3; i++) {
        const int axis = i / 2 % 4;
        const int64_t taps = 1 + i / 8;
        fixture f = {.absolute = taps > 1 ? 1e-6 : 0, .expected_kernel = "resample"};
        fixture_open(&f, "layout %d, axis %d, %d taps", i % 2, axis, (int)taps);
        value x = i % 2 ? fixture_image(&f, image) : fixture_batched_input(&f, image);
        const sizes points = taps > 1 ? SIZES(23, taps) : SIZES(23);
        value places = scattered_places(&f, points, 0, image.of[axis]);
        fixture_check(&f,
                      ir_resample(x, axis, places, taps > 1 ? fixture_input(&f, points) : NULL));
    }
}

TEST(tuned_resampling, at_points_inside_and_outside)
{
    for (int64_t taps = 1; taps <= MOST_SAMPLE_TAPS; taps++) {
        fixture f = {.absolute = 2e-6, .expected_kernel = "sample"};
        fixture_open(&f, "%d taps", (int)taps);
        value x = fixture_input(&f, SIZES(3, 5, 7, 24 * taps - 23));
        const sizes down = SIZES(3, 211, taps);
        const sizes across = SIZES(3, 211, taps == 3 ? 2 : taps);
        const value places[] = {scattered_places(&f, down, -1, 5),
                                scattered_places(&f, across, -1, 7)};
        const value weights[] = {fixture_input(&f, down), fixture_input(&f, across)};
        fixture_check(&f, ir_sample(x, places, weights));
    }
}
