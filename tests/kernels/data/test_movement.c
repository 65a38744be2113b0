/* Copies, Concat, Pad, Gather, the scatters and random numbers. */
#include <math.h>

#include "graph/ops/padding.h"
#include "tests/kernels/data/elements.h"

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
        {SIZES(1, 2, 5, 41), {0, 2, 3, 1}},   {SIZES(1, 5, 41, 2), {0, 3, 1, 2}},
        {SIZES(1, 4, 5, 41), {0, 2, 3, 1}},   {SIZES(1, 5, 41, 4), {0, 3, 1, 2}},
        {SIZES(1, 300, 2, 3), {0, 1, 3, 2}},  {SIZES(2, 19, 21, 2), {0, 2, 1, 3}},
        {SIZES(2, 19, 21, 3), {0, 2, 1, 3}},  {SIZES(1, 1, 150, 290), {0, 1, 3, 2}},
        {SIZES(2, 0, 4, 3), {3, 0, 1, 2}},    {SIZES(2, 3, 8, 8), {0, 1, 3, 2}},
        {SIZES(1, 2, 43, 11), {0, 1, 3, 2}},  {SIZES(1, 1, 1, 1), {1, 0, 3, 2}},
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

TEST(tuned_movement, rows_with_any_step_are_copied)
{
    static const int64_t steps[] = {-2, -1, 2, 3};
    static const int64_t counts[] = {2, 5, 16, 17, 70};
    for (size_t i = 0; i < COUNT_OF(types) * COUNT_OF(steps) * COUNT_OF(counts); i++) {
        const int64_t step = steps[i / COUNT_OF(types) % COUNT_OF(steps)];
        const int64_t count = counts[i / COUNT_OF(types) / COUNT_OF(steps)];
        const int64_t reach = (count - 1) * (step < 0 ? -step : step);
        fixture f = {0};
        fixture_open(&f, "case %zu", i);
        value x = fixture_typed_input(&f, types[i % COUNT_OF(types)], SIZES(3, reach + 1));
        fixture_check(&f, ir_slice(x, 1, dim_constant(f.dims, step < 0 ? reach : 0),
                                   dim_constant(f.dims, count), step));
    }
}

TEST(tuned_movement, long_rows_are_filled)
{
    for (size_t i = 0; i < COUNT_OF(types); i++) {
        fixture f = {0};
        fixture_open(&f, "type %zu", i);
        value x = fixture_typed_input(&f, types[i], SIZES(3, 1));
        set_element(&f, 1, 0);
        const shape wide = shape_from_sizes(f.graph, 2, ORDER(3, 4501));
        fixture_check(&f, ir_broadcast(x, &wide));
    }
}

TEST(tuned_movement, concat_joins_narrow_parts_of_a_large_tensor)
{
    fixture f = {.expected_kernel = "concat"};
    fixture_open(&f, "slabs");
    value parts[] = {fixture_input(&f, SIZES(2, 5000, 3)), fixture_input(&f, SIZES(2, 5000, 0)),
                     fixture_input(&f, SIZES(2, 5000, 1))};
    fixture_check(&f, ir_concat(3, parts, 2));
}

TEST(tuned_movement, pad_in_every_mode_and_past_the_size)
{
    const struct {
        sizes from;
        int64_t before[3];
        int64_t after[3];
    } cases[] = {
        {SIZES(2, 5, 19), {0, 2, 1}, {1, 0, 21}},
        {SIZES(1, 2, 3), {3, 9, 25}, {2, 14, 8}},
        {SIZES(3, 4, 6), {-1, 2, -2}, {2, -1, 3}},
        {SIZES(2, 130, 140), {1, 2, 3}, {1, 3, 2}},
    };
    for (size_t i = 0; i < 4 * COUNT_OF(cases) * 2; i++) {
        const pad_mode mode = (pad_mode)(i % 4);
        const size_t which = i / 4 % COUNT_OF(cases);
        fixture f = {.expected_kernel = "pad"};
        fixture_open(&f, "case %zu", i);
        value x = i < 4 * COUNT_OF(cases)
                      ? fixture_image(&f, cases[which].from)
                      : fixture_typed_input(&f, ONR_TYPE_UINT8, cases[which].from);
        const shape before = shape_from_sizes(f.graph, 3, cases[which].before);
        const shape after = shape_from_sizes(f.graph, 3, cases[which].after);
        fixture_check(&f, mode == PAD_CONSTANT
                              ? ir_pad(x, before.sizes, after.sizes, ir_scalar(x, 7))
                              : ir_pad_from_inside(x, mode, before.sizes, after.sizes));
    }
}

TEST(tuned_movement, triangles_at_any_diagonal)
{
    static const int64_t diagonals[] = {INT64_MIN, -70, -3, 0, 2, 90, INT64_MAX};
    for (size_t i = 0; i < 4 * COUNT_OF(diagonals); i++) {
        fixture f = {.expected_kernel = "triangle"};
        fixture_open(&f, "case %zu", i);
        value x = fixture_typed_input(&f, types[i % COUNT_OF(types)], SIZES(7, 70, 90));
        value diagonal = ir_integer(f.graph, ONR_TYPE_INT64, diagonals[i / 4]);
        fixture_check(&f, ir_triangle(i % 3 ? x : ir_transpose(x), diagonal, i % 2));
    }
}

TEST(tuned_movement, triangles_of_short_rows_of_every_size)
{
    for (int64_t width = 1; width < 70; width += 1 + width / 8) {
        for (int is_upper = 0; is_upper <= 1; is_upper++) {
            fixture f = {.expected_kernel = "triangle"};
            fixture_open(&f, "width %d, upper %d", (int)width, is_upper);
            value x = fixture_typed_input(&f, ONR_TYPE_UINT8, SIZES(3, 31, width + 3, width));
            value diagonal = ir_integer(f.graph, ONR_TYPE_INT64, -1);
            fixture_check(&f, ir_triangle(ir_swap_axes(x, 0, 1), diagonal, is_upper));
        }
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

/* Indices from -50 to 49. */
static value indices_of(fixture *f, onr_type type, sizes wanted)
{
    value indices = fixture_typed_input(f, type, wanted);
    for (int64_t i = 0; i < element_count(indices)->present; i++) {
        set_element(f, i, tensor_double(f->tensors[f->count - 1], i) - 50);
    }
    return indices;
}

TEST(tuned_movement, gather_of_a_vector_keeps_the_layout)
{
    for (int i = 0; i < 8; i++) {
        fixture f = {.expected_kernel = "gather"};
        fixture_open(&f, "case %d", i);
        sizes from = SIZES(2, 5, 3, 7);
        from.of[i / 2] = 50;
        value x = fixture_image(&f, from);
        value indices =
            indices_of(&f, i % 2 ? ONR_TYPE_INT32 : ONR_TYPE_INT64, SIZES(i % 2 ? 600 : 1));
        fixture_check(&f, ir_gather(x, i / 2, 1, &indices));
    }
}

TEST(tuned_movement, lookups_span_several_short_axes)
{
    const sizes cases[] = {SIZES(700, 2, 2, 1), SIZES(90, 3, 2, 9), SIZES(5, 17, 4, 3)};
    for (size_t i = 0; i < 2 * COUNT_OF(cases); i++) {
        fixture f = {.expected_kernel = i % 2 ? "scatter" : "gather"};
        fixture_open(&f, "case %zu", i);
        const sizes all = cases[i / 2];
        value x = fixture_input(&f, SIZES(50, 50, 50));
        const value indices[] = {indices_of(&f, ONR_TYPE_INT64, SIZES(all.of[0], 1, 1, 1)),
                                 indices_of(&f, ONR_TYPE_INT64, SIZES(all.of[1], 1, 1)),
                                 indices_of(&f, ONR_TYPE_INT32, all)};
        fixture_check(
            &f, i % 2 ? ir_scatter(OP_SCATTER_REPLACE, x, fixture_input(&f, all), 0, 3, indices)
                      : ir_gather(x, 0, 3, indices));
    }
}

TEST(tuned_movement, gather_moves_blocks_of_every_size)
{
    for (int64_t width = 1; width < 70; width += 1 + width / 8) {
        fixture f = {.expected_kernel = "gather"};
        fixture_open(&f, "width %d", (int)width);
        value x = fixture_typed_input(&f, ONR_TYPE_UINT8, SIZES(2, 50, width));
        value indices = indices_of(&f, ONR_TYPE_INT64, SIZES(3, 11));
        fixture_check(&f, ir_gather(x, 1, 1, &indices));
    }
}

TEST(tuned_scatter, every_type_of_elements_rows_and_slices)
{
    const struct {
        sizes into;
        sizes updates;
        int axis;
        int count;
    } cases[] = {
        {SIZES(50, 50), SIZES(200, 3), 0, 2},
        {SIZES(50, 3), SIZES(200, 3, 3), 0, 1},
        {SIZES(2, 50, 70), SIZES(2, 20, 3, 70), 1, 1},
    };
    for (opcode op = OP_SCATTER_ADD; op <= OP_SCATTER_REPLACE; op++) {
        for (size_t i = 0; i < (COUNT_OF(numeric_types) + 1) * COUNT_OF(cases); i++) {
            const size_t kind = i / COUNT_OF(cases);
            const size_t which = i % COUNT_OF(cases);
            const onr_type type =
                kind < COUNT_OF(numeric_types) ? numeric_types[kind] : ONR_TYPE_BOOL;
            fixture f = {.expected_kernel = "scatter"};
            fixture_open(&f, "%s, case %zu", opcode_name(op), i);
            value x = full_range_input(&f, type, cases[which].into);
            value updates = full_range_input(&f, type, cases[which].updates);
            if (onr_type_is_floating(type)) {
                set_element(&f, 5, NAN);
            }
            const int64_t rows = cases[which].updates.of[cases[which].axis];
            const value indices[] = {indices_of(&f, ONR_TYPE_INT32, SIZES(rows, 3)),
                                     indices_of(&f, ONR_TYPE_INT64, SIZES(rows, 1))};
            fixture_check(
                &f, ir_scatter(op, x, updates, cases[which].axis, cases[which].count, indices));
        }
    }
}

TEST(tuned_scatter, threads_share_many_rows_and_write_in_place)
{
    for (int i = 0; i < 2; i++) {
        fixture f = {.expected_kernel = "scatter"};
        fixture_open(&f, "case %d", i);
        value x = ir_unary(OP_ABS, fixture_input(&f, SIZES(50, 300)));
        value indices = indices_of(&f, ONR_TYPE_INT64, SIZES(600));
        value updates = fixture_input(&f, SIZES(600, 300));
        value y = ir_scatter(i ? OP_SCATTER_ADD : OP_SCATTER_REPLACE, x, updates, 0, 1, &indices);
        fixture_check(&f, ir_unary(OP_NEGATE, y));
    }
}

TEST(tuned_movement, labels_in_range_are_copied)
{
    fixture f = {.expected_kernel = "check_labels"};
    fixture_open(&f, "labels");
    value labels = ir_transpose(fixture_typed_input(&f, ONR_TYPE_INT64, SIZES(5, 9)));
    fixture_check(&f, ir_check_labels(labels, dim_constant(f.dims, 100)));
}

TEST(tuned_scatter, rows_add_up_at_repeated_and_negative_indices)
{
    for (int64_t width = 1; width < 60; width += 18) {
        fixture f = {.absolute = 1e-6, .expected_kernel = "scatter"};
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
