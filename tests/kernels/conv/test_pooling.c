/* Pools in either layout and any type, with their indices and derivatives. */
#include <math.h>

#include "base/tensor/types.h"
#include "graph/composites/windows.h"
#include "tests/kernels/conv/windows.h"

static const window_case cases[] = {
    {SIZES(2, 70, 13, 15), 0, 1, {3, 3}, 2, 1, 1, 1},
    {SIZES(1, 8, 9, 8), 0, 1, {2, 3}, 1, 2, 1, 1},
    {SIZES(3, 17, 21), 0, 1, {4}, 3, 1, 0, 3},
    {SIZES(1, 9, 4, 5, 6), 0, 1, {2, 2, 3}, 2, 1, 1, 0},
    {SIZES(1, 9, 8, 7), 0, 1, {7, 7}, 1, 1, 0, 0},
    {SIZES(1, 10, 2, 2), 0, 1, {2, 2}, 1, 1, 3, 3},
    {SIZES(2, 11, 9, 19), 0, 1, {3, 1}, 1, 2, 0, 0},
};

/* Several bands, several chunks, and windows that are few or far apart. */
static const window_case long_rows[] = {
    {SIZES(1, 2, 70, 150), 0, 1, {2, 3}, 2, 1, 1, 0},
    {SIZES(1, 2, 17000), 0, 1, {3}, 1, 2, 2, 1},
    {SIZES(1, 1, 2, 17000), 0, 1, {1, 4}, 5, 1, 0, 3},
    {SIZES(2, 1, 700), 0, 1, {150}, 130, 1, 9, 0},
    {SIZES(1, 3, 500), 0, 1, {3}, 70, 4, 0, 0},
};

/* Rounding makes ties, which the first must win. */
static value input_with_ties(fixture *f, onr_type type, sizes wanted)
{
    value x = fixture_typed_input(f, type, wanted);
    const onr_tensor *tensor = f->tensors[f->count - 1];
    for (int64_t i = 0; onr_type_is_floating(type) && i < tensor->count; i++) {
        const double special = i % 3 ? NAN : -INFINITY;
        const double element = i % 97 < 3 ? special : round(4 * tensor_double(tensor, i));
        store_doubles(type, element_address(tensor, i), 1, 1, &element);
    }
    return x;
}

TEST(tuned_pool, channels_last)
{
    for (size_t i = 0; i < 2 * COUNT_OF(cases); i++) {
        fixture f = {.absolute = 1e-5, .expected_kernel = "pool"};
        fixture_open(&f, "case %zu, form %zu", i / 2, i % 2);
        const window over = window_for(&f, &cases[i / 2]);
        value x = fixture_image(&f, cases[i / 2].input);
        fixture_floats(&f)[1] = NAN;
        fixture_floats(&f)[6] = -INFINITY;
        fixture_check(&f, i % 2 ? ir_max_pool(x, &over) : ir_sum_pool(x, &over));
    }
}

static void check_pools(const window_case *c, size_t number, onr_type type, const char *kernel_name)
{
    static const opcode ops[] = {OP_MAX_POOL, OP_MAX_POOL_INDICES, OP_SUM_POOL};
    for (size_t i = 0; i < COUNT_OF(ops); i++) {
        const bool has_kernel = ops[i] != OP_SUM_POOL || onr_type_is_floating(type);
        fixture f = {.expected_kernel = has_kernel ? kernel_name : NULL};
        fixture_open(&f, "case %zu, %s, %s", number, onr_type_name(type), opcode_name(ops[i]));
        const window over = window_for(&f, c);
        fixture_check(&f,
                      window_node(ops[i], input_with_ties(&f, type, c->input), NULL, &over, NULL));
    }
}

TEST(tuned_pool, planar)
{
    const onr_type types[] = {ONR_TYPE_FLOAT32, ONR_TYPE_FLOAT64, ONR_TYPE_UINT8};
    for (size_t t = 0; t < COUNT_OF(types); t++) {
        for (size_t i = 0; i < COUNT_OF(cases); i++) {
            check_pools(&cases[i], i, types[t], "planar_pool");
        }
        for (size_t i = 0; i < COUNT_OF(long_rows); i++) {
            check_pools(&long_rows[i], COUNT_OF(cases) + i, types[t], "planar_pool");
        }
    }
}

TEST(tuned_pool, one_window_over_everything_is_a_reduction)
{
    check_pools(&(window_case){SIZES(2, 9, 7, 5), 0, 1, {7, 5}, 3, 1, 0, 2}, 0, ONR_TYPE_FLOAT32,
                NULL);
}

static const window_case rare_cases[] = {
    {SIZES(2, 2, 3, 4, 3, 5), 0, 1, {2, 2, 1, 3}, 2, 1, 1, 0},
    {SIZES(1, 3, 4, 4), 0, 1, {2, 2}, 1000000, 1, 1000000, 1000000},
};

TEST(tuned_pool, other_types_ranks_and_pads)
{
    const onr_type types[] = {ONR_TYPE_INT8, ONR_TYPE_UINT16, ONR_TYPE_INT32, ONR_TYPE_INT64};
    for (size_t t = 0; t < COUNT_OF(types); t++) {
        check_pools(&cases[5], 5, types[t], NULL);
    }
    for (size_t i = 0; i < 2 * COUNT_OF(rare_cases); i++) {
        check_pools(&rare_cases[i / 2], i / 2, i % 2 ? ONR_TYPE_FLOAT64 : ONR_TYPE_FLOAT32, NULL);
    }
}

static void check_derivatives(const window_case *c, size_t number, onr_type type,
                              const char *gradient_name)
{
    for (int is_tangent = 0; is_tangent <= 1; is_tangent++) {
        fixture f = {.absolute = 1e-5, .expected_kernel = is_tangent ? NULL : gradient_name};
        fixture_open(&f, "case %zu, %s, tangent %d", number, onr_type_name(type), is_tangent);
        const window over = window_for(&f, c);
        value x = input_with_ties(&f, type, c->input);
        sizes moved = c->input;
        REQUIRE(is_tangent || shape_is_static(&ir_max_pool(x, &over)->shape, moved.of));
        const opcode op = is_tangent ? OP_MAX_POOL_TANGENT : OP_MAX_POOL_GRADIENT;
        fixture_check(&f, window_node(op, x, fixture_typed_input(&f, type, moved), &over, NULL));
    }
}

TEST(tuned_pool, derivatives_of_maxima)
{
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        check_derivatives(&cases[i], i, ONR_TYPE_FLOAT32, "pool_gradient");
        check_derivatives(&cases[i], i, ONR_TYPE_FLOAT64, NULL);
    }
    check_derivatives(&rare_cases[0], COUNT_OF(cases), ONR_TYPE_FLOAT32, NULL);
}
