/* Softmax, log-softmax, layer norm and RMS norm. */
#include <math.h>

#include "tests/kernels/fixture.h"

static const int64_t lengths[] = {1, 3, 16, 37, 2503};

TEST(tuned_softmax, any_axis_with_large_and_masked_scores)
{
    for (size_t i = 0; i < 4 * COUNT_OF(lengths); i++) {
        const int64_t length = lengths[i / 4];
        const int axis = i & 2 ? 0 : 1;
        fixture f = {
            .absolute = i & 1 ? 1e-6 : 1e-30, .relative = 2e-6, .expected_kernel = "softmax"};
        fixture_open(&f, "length %d, form %zu", (int)length, i % 4);
        value x = fixture_batched_input(&f, axis ? SIZES(9, length) : SIZES(length, 9));
        float *scores = fixture_floats(&f);
        for (int64_t j = 0; j < 9 * length; j++) {
            scores[j] = j % 7 == 3 ? -INFINITY : 1000 + 5 * scores[j];
        }
        scores[0] = NAN;
        scores[9 * length - 1] = INFINITY;
        fixture_check(&f, i & 1 ? ir_log_softmax(x, axis) : ir_softmax(x, axis));
    }
}

TEST(tuned_norm, rows_of_any_length)
{
    for (size_t i = 0; i < 2 * COUNT_OF(lengths); i++) {
        const int64_t length = lengths[i / 2];
        fixture f = {.absolute = 3e-6, .expected_kernel = "norm"};
        fixture_open(&f, "length %d, form %zu", (int)length, i % 2);
        value x = ir_swap_axes(fixture_batched_input(&f, SIZES(3, 4, length)), 0, 1);
        value scale = fixture_weight(&f, SIZES(length));
        value bias = fixture_input(&f, SIZES(length));
        fixture_check(&f, i % 2 ? ir_rms_norm(x, scale, 2, 1e-5)
                                : ir_layer_norm(x, scale, bias, 2, 1e-5));
    }
}

TEST(tuned_norm, a_large_mean_costs_no_accuracy)
{
    fixture f = {.absolute = 3e-6, .expected_kernel = "norm"};
    fixture_open(&f, "large mean");
    value x = fixture_input(&f, SIZES(5, 389));
    for (int i = 0; i < 5 * 389; i++) {
        fixture_floats(&f)[i] += 1e5F;
    }
    /* In float32 the decomposition is the less accurate one, so the oracle works in double. */
    value exact = ir_layer_norm(ir_cast(x, ONR_TYPE_FLOAT64), NULL, NULL, 1, 1e-5);
    value error = ir_subtract(ir_layer_norm(x, NULL, NULL, 1, 1e-5), ir_cast(exact, x->type));
    f.expects_zeros = true;
    fixture_check(&f, error);
}

TEST(tuned_norm, nor_does_it_in_columns_that_are_too_tall_for_the_cache)
{
    fixture f = {.absolute = 3e-6, .expected_kernel = "norm", .expects_zeros = true};
    fixture_open(&f, "tall");
    value x = ir_transpose(fixture_input(&f, SIZES(2, 1700, 21)));
    for (int i = 0; i < 2 * 1700 * 21; i++) {
        fixture_floats(&f)[i] += 1e5F + (float)i / 8192;
    }
    value exact = ir_layer_norm(ir_cast(x, ONR_TYPE_FLOAT64), NULL, NULL, 2, 1e-5);
    fixture_check(&f, ir_subtract(ir_layer_norm(x, NULL, NULL, 2, 1e-5), ir_cast(exact, x->type)));
}

static value line_operator(fixture *f, int which, value x, int64_t length)
{
    const int last = x->shape.rank - 1;
    if (which < 2) {
        return which ? ir_log_softmax(x, last) : ir_softmax(x, last);
    }
    value scale = fixture_weight(f, SIZES(length));
    return which == 2   ? ir_rms_norm(x, scale, last, 1e-2)
           : which == 3 ? ir_layer_norm(x, NULL, NULL, last, 1e-2)
                        : ir_layer_norm(x, scale, fixture_input(f, SIZES(length)), last, 1e-2);
}

TEST(tuned_norm, lines_in_any_layout_from_float16_and_with_an_epilogue)
{
    /* As [outer, length, inner]: rows, columns, and those that are transposed to either. */
    static const int64_t shapes[][3] = {{37, 130, 1},  {2, 70, 83},  {1, 21, 300}, {2100, 2, 1},
                                        {19, 40, 3},   {33, 3, 2},   {1, 90, 2},   {2, 2, 3},
                                        {2, 1300, 37}, {1, 2500, 16}};
    for (size_t i = 0; i < 5 * COUNT_OF(shapes); i++) {
        const int64_t *size = shapes[i / 5];
        const int which = (int)(i % 5);
        fixture f = {
            .absolute = 4e-6, .relative = 2e-6, .expected_kernel = which < 2 ? "softmax" : "norm"};
        fixture_open(&f, "shape %zu, operator %d", i / 5, which);
        const onr_type type = i % 2 ? ONR_TYPE_FLOAT16 : ONR_TYPE_FLOAT32;
        value x = ir_transpose(fixture_typed_input(&f, type, SIZES(size[0], size[1], size[2])));
        value y = line_operator(&f, which, ir_widen(x), size[1]);
        y = ir_multiply(y, fixture_input(&f, SIZES(size[2], 1)));
        fixture_check(&f, ir_unary(OP_RELU, ir_add(y, fixture_weight(&f, SIZES(size[1])))));
    }
}
