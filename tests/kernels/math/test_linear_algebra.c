/* Determinants, inverses and distances against their decompositions. */
#include "base/tensor/types.h"
#include "graph/composites/linear_algebra.h"
#include "tests/kernels/fixture.h"

static const onr_type types[] = {ONR_TYPE_FLOAT32, ONR_TYPE_FLOAT64};

/* Well conditioned, with a large element in each row that only pivoting brings to the diagonal. */
static value matrices(fixture *f, onr_type type, int64_t count, int64_t size)
{
    value x = fixture_typed_input(f, type, SIZES(count, size, size));
    const onr_tensor *elements = f->tensors[f->count - 1];
    for (int64_t i = 0; i < elements->count; i++) {
        const bool is_large = i % size == (i / size + 3) % size;
        const double number = tensor_double(elements, i) / (double)(2 * size) + is_large;
        store_doubles(type, element_address(elements, i), 1, 1, &number);
    }
    return x;
}

TEST(elimination, agrees_on_small_matrices_and_on_whole_and_partial_panels)
{
    static const int64_t cases[][2] = {{3, 1},  {2, 2}, {700, 3}, {2, 6},
                                       {43, 9}, {1, 7}, {1, 16},  {3, 29}};
    for (size_t i = 0; i < 4 * COUNT_OF(cases); i++) {
        const onr_type type = types[i % 2];
        fixture f = {.absolute = type == ONR_TYPE_FLOAT32 ? 2e-6 : 1e-14,
                     .expected_kernel = "elimination"};
        fixture_open(&f, "size %d, form %zu", (int)cases[i / 4][1], i % 4);
        value x = matrices(&f, type, cases[i / 4][0], cases[i / 4][1]);
        fixture_check(&f, i % 4 < 2 ? ir_determinant(x) : ir_inverse(x));
    }
}

TEST(distances, agree_on_every_tile_and_block)
{
    static const int64_t cases[][3] = {{1, 1, 1},  {1, 200, 7},  {7, 81, 3},
                                       {20, 5, 0}, {197, 67, 9}, {17, 150, 600}};
    for (size_t i = 0; i < 2 * COUNT_OF(cases); i++) {
        const int64_t *n = cases[i / 2];
        const onr_type type = types[i % 2];
        fixture f = {.absolute = 1e-14,
                     .relative = type == ONR_TYPE_FLOAT32 ? 2e-6 : 1e-14,
                     .expected_kernel = "distances"};
        fixture_open(&f, "%d by %d by %d, type %zu", (int)n[0], (int)n[1], (int)n[2], i % 2);
        value x = fixture_typed_input(&f, type, SIZES(n[0], n[2]));
        value y = fixture_typed_input(&f, type, SIZES(n[1], n[2]));
        fixture_check(&f, ir_squared_distances(x, y));
    }
}
