/* The kernels that work on NCHW tensors in place: convolutions with few outputs, and Col2Im. */
#include "graph/composites/windows.h"
#include "tests/kernels/conv/windows.h"

TEST(tuned_planar_convolution, windows_of_every_kind)
{
    const window_case cases[] = {
        {SIZES(2, 1, 19, 45), 1, 1, {5, 7}, 1, 1, 3, 2},
        {SIZES(1, 3, 21, 61), 2, 1, {3, 3}, 2, 1, 1, 0},
        {SIZES(1, 2, 200, 190), 3, 1, {3, 2}, 1, 2, 2, 1},
        {SIZES(2, 3, 9000), 3, 3, {5}, 3, 2, 4, 1},
        {SIZES(1, 1, 70000), 2, 1, {7}, 5, 1, 0, 0},
        {SIZES(1, 4, 7, 6, 63), 4, 2, {3, 2, 3}, 2, 1, 1, 2},
        {SIZES(3, 2, 11, 13), 2, 1, {1, 1}, 1, 1, 0, 0},
        {SIZES(1, 1, 2, 33), 1, 1, {2, 2}, 1, 1, 7, 7},
        {SIZES(1, 2, 1, 240), 1, 1, {1, 2}, 8, 1, 0, 0},
        {SIZES(1, 2, 37, 62), 2, 2, {11, 3}, 2, 1, 4, 5},
        {SIZES(1, 1, 43, 128), 1, 1, {5, 2}, 2, 2, 1, 0},
        {SIZES(1, 2, 9, 63), 3, 1, {1, 1}, 2, 1, 0, 1},
    };
    for (size_t i = 0; i < 2 * COUNT_OF(cases); i++) {
        fixture f = {.expected_kernel = "planar_convolution"};
        const opcode op = i % 2 ? OP_CONVOLUTION_INPUT_GRADIENT : OP_CONVOLUTION;
        value y = open_convolution(&f, op, &cases[i / 2], i / 2, false);
        fixture_check(&f, i % 3 ? y : add_epilogue(&f, y, 1, (int)(i / 3 % EPILOGUE_COUNT)));
    }
}

TEST(tuned_planar_convolution, tiles_of_every_height)
{
    for (int64_t outputs = 1; outputs <= 13; outputs++) {
        fixture f = {.expected_kernel = "planar_convolution"};
        const window_case c = {SIZES(1, 2, 5, 32), outputs, 1, {2, 1}, 1, 1, 0, 0};
        fixture_check(&f, open_convolution(&f, OP_CONVOLUTION, &c, (size_t)outputs, false));
    }
}

TEST(tuned_planar_convolution, many_small_depthwise_planes_with_each_epilogue)
{
    for (int which = 0; which < EPILOGUE_COUNT - 1; which++) {
        fixture f = {.expected_kernel = "planar_convolution"};
        const window_case c = {SIZES(2, 37, 9, 16), 37, 37, {3, 3}, 1, 1, 1, 1};
        value y = open_convolution(&f, OP_CONVOLUTION, &c, (size_t)which, false);
        fixture_check(&f, add_epilogue(&f, y, 1, which));
    }
}

TEST(tuned_col2im, long_windows_far_apart_are_added_along_their_taps)
{
    const window_case cases[] = {
        {SIZES(2, 1, 9000), 5, 1, {37}, 8, 1, 11, 3},
        {SIZES(1, 3, 70, 90), 4, 1, {3, 16}, 4, 1, 2, 0},
        {SIZES(1, 2, 5), 3, 1, {20}, 6, 1, 9, 13},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        fixture f = {.expected_kernel = "planar_col2im"};
        fixture_check(&f, open_convolution(&f, OP_CONVOLUTION_INPUT_GRADIENT, &cases[i], i, i % 2));
    }
}

TEST(tuned_col2im, windows_of_every_kind)
{
    const window_case cases[] = {
        {SIZES(2, 9, 13, 21), 0, 1, {3, 3}, 1, 1, 1, 1},
        {SIZES(1, 2, 130, 67), 0, 1, {2, 4}, 3, 2, 2, 0},
        {SIZES(1, 1, 9001), 0, 1, {7}, 2, 1, 5, 3},
        {SIZES(1, 3, 4, 5, 6), 0, 1, {2, 2, 3}, 2, 1, 1, 0},
        {SIZES(1, 2, 1, 1), 0, 1, {1, 1}, 9, 1, 1, 0},
    };
    for (size_t i = 0; i < 2 * COUNT_OF(cases); i++) {
        const window_case *c = &cases[i / 2];
        fixture f = {.absolute = i % 2 ? 1e-14 : 2e-6, .expected_kernel = "planar_col2im"};
        fixture_open(&f, "case %zu, type %zu", i / 2, i % 2);
        const window over = window_for(&f, c);
        const shape image = shape_from_sizes(f.graph, c->input.rank, c->input.of);
        const shape pooled = window_pooled_shape(f.graph, &image, &over);
        sizes columns = {.rank = pooled.rank};
        REQUIRE(shape_is_static(&pooled, columns.of));
        for (int axis = 0; axis < over.rank; axis++) {
            columns.of[1] *= over.kernel[axis];
        }
        value x = fixture_typed_input(&f, i % 2 ? ONR_TYPE_FLOAT64 : ONR_TYPE_FLOAT32, columns);
        fixture_check(&f, ir_col2im(x, &over, image.sizes + 2));
    }
}
