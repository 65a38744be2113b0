/* The matmul with a transposed A that gives a dense layer's weight gradient. */
#include "tests/kernels/fixture.h"

typedef struct layer {
    int64_t batch;
    int64_t rows;
    int64_t columns;
} layer;

/* `extra` further columns lie between the rows of the right operand. */
static void check_layer(layer size, int64_t extra)
{
    fixture f = {.absolute = 1e-6 + 1e-7 * (double)size.batch, .expected_kernel = "dense_gradient"};
    fixture_open(&f, "%d x %d over %d", (int)size.rows, (int)size.columns, (int)size.batch);
    value left = fixture_input(&f, SIZES(size.batch, size.rows));
    value wide = fixture_input(&f, SIZES(size.batch, size.columns + extra));
    value right =
        ir_slice(wide, 1, dim_constant(f.dims, extra), dim_constant(f.dims, size.columns), 1);
    fixture_check(&f, ir_matmul(ir_transpose(left), right));
}

TEST(tuned_dense_gradient, edges_blocks_splits_and_a_stride_of_a_page)
{
    const layer layers[] = {{2, 2, 1},     {5, 7, 13},     {33, 197, 211},
                            {1001, 9, 70}, {197, 1024, 5}, {401, 3, 401}};
    for (size_t i = 0; i < COUNT_OF(layers); i++) {
        check_layer(layers[i], 0);
        check_layer(layers[i], 3);
    }
}
