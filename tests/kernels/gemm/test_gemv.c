/* Matmuls with few rows or few columns, in each layout of their operands. */
#include "tests/kernels/gemm/cases.h"

static value matrix_input(fixture *f, onr_type type, sizes wanted, bool is_transposed)
{
    const int last = wanted.rank - 1;
    sizes stored = wanted;
    stored.of[last] = wanted.of[last - is_transposed];
    stored.of[last - 1] = wanted.of[last - !is_transposed];
    value x = fixture_typed_input(f, type, stored);
    return is_transposed ? ir_transpose(x) : x;
}

TEST(tuned_matmul, few_rows_or_columns_in_each_layout_and_type)
{
    static const onr_type types[] = {ONR_TYPE_FLOAT32, ONR_TYPE_FLOAT64, ONR_TYPE_INT32,
                                     ONR_TYPE_INT64};
    const sizes pairs[][2] = {
        {SIZES(1, 37), SIZES(37, 1101)},    {SIZES(3, 19), SIZES(19, 70)},
        {SIZES(13, 41), SIZES(41, 203)},    {SIZES(1101, 37), SIZES(37, 1)},
        {SIZES(301, 45), SIZES(45, 3)},     {SIZES(1, 40001), SIZES(40001, 1)},
        {SIZES(50, 3, 3), SIZES(50, 3, 1)}, {SIZES(2, 1, 4, 4), SIZES(5, 4, 4)},
        {SIZES(2, 0), SIZES(0, 1)},         {SIZES(3, 9, 16), SIZES(16, 2)},
        {SIZES(9, 1), SIZES(1, 5)},         {SIZES(30, 5), SIZES(5, 1)},
        {SIZES(4201, 3), SIZES(3, 3)},      {SIZES(2, 67, 2), SIZES(2, 2, 1)},
        {SIZES(70, 2), SIZES(2, 2)},        {SIZES(65, 4), SIZES(4, 7)},
    };
    for (size_t i = 0; i < COUNT_OF(pairs); i++) {
        for (size_t j = 0; j < 4 * COUNT_OF(types); j++) {
            const onr_type type = types[j / 4];
            fixture f = fixture_for_depth(pairs[i][0].of[pairs[i][0].rank - 1]);
            f.absolute *= type == ONR_TYPE_FLOAT32 ? 1 : 1e-8;
            fixture_open(&f, "%s, case %zu, layout %zu", onr_type_name(type), i, j % 4);
            value a = matrix_input(&f, type, pairs[i][0], j & 1);
            fixture_check(&f, ir_matmul(a, matrix_input(&f, type, pairs[i][1], j & 2)));
        }
    }
}

TEST(tuned_matmul, few_rows_or_columns_with_epilogues)
{
    for (int i = 0; i < 2 * EPILOGUE_COUNT; i++) {
        fixture f = fixture_for_depth(2 * 33);
        fixture_open(&f, "epilogue %d, few rows %d", i / 2, i % 2);
        value a = fixture_input(&f, SIZES(2, i % 2 ? 2 : 301, 33));
        value b = i % 2 ? fixture_input(&f, SIZES(2, 33, 1069)) : fixture_weight(&f, SIZES(33, 3));
        fixture_check(&f, add_epilogue(&f, ir_matmul(a, b), 2, i / 2));
    }
}
