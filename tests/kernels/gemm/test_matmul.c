/* float32 matmul: edge tiles, cache blocks, batches, views and epilogues. */
#include <math.h>

#include "tests/kernels/gemm/cases.h"

static void check_matmul(sizes a, sizes b, bool b_is_weight)
{
    fixture f = fixture_for_depth(a.of[a.rank - 1]);
    fixture_open(&f, "%d x %d x %d, ranks %d and %d, weight %d", (int)a.of[a.rank - 2],
                 (int)a.of[a.rank - 1], (int)b.of[b.rank - 1], a.rank, b.rank, b_is_weight);
    value left = fixture_input(&f, a);
    fixture_check(&f, ir_matmul(left, b_is_weight ? fixture_weight(&f, b) : fixture_input(&f, b)));
}

TEST(tuned_matmul, every_edge_tile)
{
    static const int64_t widths[] = {1, 4, 7, 8, 13, 16, 21, 32, 41, 48, 63, 67};
    for (int64_t rows = 1; rows <= 7; rows++) {
        for (size_t i = 0; i < COUNT_OF(widths); i++) {
            check_matmul(SIZES(rows, 5), SIZES(5, widths[i]), i % 2);
        }
    }
}

TEST(tuned_matmul, blocks_batches_and_empty_sizes)
{
    const sizes pairs[][2] = {
        {SIZES(0, 4), SIZES(4, 3)},          {SIZES(3, 0), SIZES(0, 5)},
        {SIZES(3, 4), SIZES(4, 0)},          {SIZES(1, 300), SIZES(300, 517)},
        {SIZES(13, 2101), SIZES(2101, 35)},  {SIZES(601, 9), SIZES(9, 70)},
        {SIZES(29, 33), SIZES(33, 611)},     {SIZES(2, 3, 7, 9), SIZES(2, 3, 9, 19)},
        {SIZES(2, 3, 7, 9), SIZES(9, 19)},   {SIZES(2, 3, 7, 9), SIZES(2, 1, 9, 19)},
        {SIZES(2, 1, 7, 9), SIZES(3, 9, 5)}, {SIZES(7, 9), SIZES(4, 9, 1)},
        {SIZES(1, 301), SIZES(301, 7)},
    };
    for (size_t i = 0; i < 2 * COUNT_OF(pairs); i++) {
        check_matmul(pairs[i / 2][0], pairs[i / 2][1], i % 2);
    }
}

TEST(tuned_matmul, operands_may_be_views)
{
    for (int i = 0; i < 4; i++) {
        fixture f = fixture_for_depth(23);
        fixture_open(&f, "case %d", i);
        value a = i % 2 ? ir_permute(fixture_batched_input(&f, SIZES(11, 3, 23)), ORDER(1, 0, 2))
                        : ir_permute(fixture_input(&f, SIZES(23, 3, 11)), ORDER(1, 2, 0));
        value b = i / 2 ? fixture_weight(&f, SIZES(77, 23)) : fixture_input(&f, SIZES(77, 23));
        fixture_check(&f, ir_matmul(a, ir_swap_axes(b, 0, 1)));
    }
}

/* Large enough for Winograd's inner product, where the processor has it. Every third row is sparse,
 * and the last panel is partial. */
TEST(tuned_matmul, dense_and_sparse_rows_by_a_dense_weight)
{
    for (int i = 0; i < EPILOGUE_COUNT; i++) {
        const int64_t rows = 48 + 7 * i;
        const int64_t depth = i % 2 ? 131 + i : 790 + i;
        fixture f = fixture_for_depth(2 * depth);
        fixture_open(&f, "epilogue %d", i);
        value a = fixture_input(&f, SIZES(1, rows, depth));
        for (int64_t k = 0; k < rows * depth; k++) {
            fixture_floats(&f)[k] *= k / depth % 3 != 0 || k % 9 == 0;
        }
        const onr_type type =
            (onr_type[]){ONR_TYPE_FLOAT32, ONR_TYPE_BFLOAT16, ONR_TYPE_FLOAT16}[i % 3];
        value matmul = ir_matmul(a, ir_widen(fixture_typed_weight(&f, type, SIZES(depth, 133))));
        fixture_check(&f, add_epilogue(&f, matmul, 2, i));
    }
}

TEST(tuned_matmul, epilogues)
{
    for (int i = 0; i < 2 * EPILOGUE_COUNT; i++) {
        const int64_t depth = i % 2 ? 1100 : 31;
        fixture f = fixture_for_depth(2 * depth);
        fixture_open(&f, "epilogue %d, depth %d", i / 2, (int)depth);
        value a = fixture_input(&f, SIZES(2, i % 2 ? 4 : 101, depth));
        value matmul = ir_matmul(a, fixture_weight(&f, SIZES(depth, 69)));
        fixture_check(&f, add_epilogue(&f, matmul, 2, i / 2));
    }
}

TEST(tuned_matmul, a_nan_stays_in_its_row_and_survives_a_relu)
{
    fixture f = fixture_for_depth(9);
    fixture_open(&f, "NaN");
    value a = fixture_input(&f, SIZES(8, 9));
    fixture_floats(&f)[10] = NAN;
    fixture_floats(&f)[40] = INFINITY;
    fixture_check(&f, ir_unary(OP_RELU, ir_matmul(a, fixture_weight(&f, SIZES(9, 21)))));
}
