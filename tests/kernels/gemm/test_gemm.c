#include <math.h>

#include "graph/ops/window.h"
#include "tests/kernels/scene.h"

/* For sums of this many products of numbers in [-1, 1]. */
static scene scene_for_depth(int64_t depth)
{
    return (scene){.absolute = 1e-6 + 1e-7 * (double)depth};
}

static void check_matmul(sizes a, sizes b, bool b_is_weight)
{
    scene s = scene_for_depth(a.of[a.rank - 1]);
    scene_open(&s, "%d x %d x %d, ranks %d and %d, weight %d", (int)a.of[a.rank - 2],
               (int)a.of[a.rank - 1], (int)b.of[b.rank - 1], a.rank, b.rank, b_is_weight);
    value left = scene_input(&s, a);
    scene_check(&s, ir_matmul(left, b_is_weight ? scene_weight(&s, b) : scene_input(&s, b)));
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
    };
    for (size_t i = 0; i < 2 * COUNT_OF(pairs); i++) {
        check_matmul(pairs[i / 2][0], pairs[i / 2][1], i % 2);
    }
}

TEST(tuned_matmul, operands_may_be_views)
{
    for (int i = 0; i < 4; i++) {
        scene s = scene_for_depth(23);
        scene_open(&s, "case %d", i);
        value a = i % 2 ? ir_permute(scene_batched_input(&s, SIZES(11, 3, 23)), ORDER(1, 0, 2))
                        : ir_permute(scene_input(&s, SIZES(23, 3, 11)), ORDER(1, 2, 0));
        value b = i / 2 ? scene_weight(&s, SIZES(77, 23)) : scene_input(&s, SIZES(77, 23));
        scene_check(&s, ir_matmul(a, ir_swap_axes(b, 0, 1)));
    }
}

enum {
    EPILOGUE_COUNT = 8
};

/* `axis` holds the columns or the channels. */
static value add_epilogue(scene *s, value x, int axis, int which)
{
    sizes whole = {.rank = x->shape.rank};
    sizes per_column = whole;
    for (int i = 0; i < whole.rank; i++) {
        whole.of[i] = x->shape.sizes[i]->present;
        per_column.of[i] = i == axis ? whole.of[i] : 1;
    }
    sizes per_row = whole;
    per_row.of[0] = per_row.of[axis] = 1;
    value biased = ir_add(scene_weight(s, per_column), x);
    value residual = axis == 1 ? scene_image(s, whole) : scene_input(s, whole);
    switch (which) {
    case 0:
        return ir_unary(OP_RELU, ir_add(biased, residual));
    case 1:
        return ir_pointwise(OP_CLIP, &biased, (const double[]){-0.5, 0.75});
    case 2:
        return ir_add(ir_unary(OP_HARD_SWISH, biased), scene_input(s, whole));
    case 3:
        return ir_multiply(ir_unary(OP_SIGMOID, biased), ir_unary(OP_RELU, biased));
    case 4:
        return ir_add(ir_add(x, scene_input(s, per_row)), ir_scalar(x, 3));
    case 5:
        return ir_subtract(ir_unary(OP_TANH, biased), x);
    case 6:
        return ir_add(x, x);
    default:
        return ir_binary(OP_LESS, ir_scalar(x, 0.125), biased);
    }
}

TEST(tuned_matmul, epilogues)
{
    for (int i = 0; i < 2 * EPILOGUE_COUNT; i++) {
        const int64_t depth = i % 2 ? 1100 : 31;
        scene s = scene_for_depth(2 * depth);
        scene_open(&s, "epilogue %d, depth %d", i / 2, (int)depth);
        value a = scene_input(&s, SIZES(2, i % 2 ? 4 : 101, depth));
        value product = ir_matmul(a, scene_weight(&s, SIZES(depth, 69)));
        scene_check(&s, add_epilogue(&s, product, 2, i / 2));
    }
}

TEST(tuned_matmul, a_nan_stays_in_its_row_and_survives_a_relu)
{
    scene s = scene_for_depth(9);
    scene_open(&s, "NaN");
    value a = scene_input(&s, SIZES(8, 9));
    scene_floats(&s)[10] = NAN;
    scene_floats(&s)[40] = INFINITY;
    scene_check(&s, ir_unary(OP_RELU, ir_matmul(a, scene_weight(&s, SIZES(9, 21)))));
}

typedef struct window_case {
    sizes input;
    int64_t outputs;
    int64_t groups;
    int64_t kernel[3];
    int64_t stride;
    int64_t dilation;
    int64_t pad_before;
    int64_t pad_after;
} window_case;

static window window_for(const scene *s, const window_case *c)
{
    window over = {.rank = c->input.rank - 2, .groups = c->groups};
    for (int axis = 0; axis < over.rank; axis++) {
        over.kernel[axis] = c->kernel[axis];
        over.strides[axis] = c->stride;
        over.dilations[axis] = c->dilation;
        over.pads_before[axis] = dim_constant(s->dims, c->pad_before);
        over.pads_after[axis] = dim_constant(s->dims, c->pad_after);
    }
    return over;
}

static const opcode convolution_ops[] = {OP_CONVOLUTION, OP_CONVOLUTION_INPUT_GRADIENT,
                                         OP_CONVOLUTION_WEIGHT_GRADIENT};

/* The usual form has a constant weight and its channels innermost; the other has neither. */
static value open_convolution(scene *s, opcode op, const window_case *c, size_t number,
                              bool is_usual)
{
    sizes weight = {c->input.rank, {c->outputs, c->input.of[1] / c->groups}};
    sizes output = {c->input.rank, {c->input.of[0], c->outputs}};
    int64_t taps = 1;
    int64_t pixels = output.of[0];
    for (int axis = 2; axis < weight.rank; axis++) {
        weight.of[axis] = c->kernel[axis - 2];
        const int64_t room = c->input.of[axis] + c->pad_before + c->pad_after - 1;
        output.of[axis] = (room - (weight.of[axis] - 1) * c->dilation) / c->stride + 1;
        taps *= weight.of[axis];
        pixels *= output.of[axis];
    }
    const int64_t channels = op == OP_CONVOLUTION ? weight.of[1] : c->outputs / c->groups;
    s->absolute =
        scene_for_depth(2 * (op == OP_CONVOLUTION_WEIGHT_GRADIENT ? pixels : taps * channels))
            .absolute;
    scene_open(s, "operator %d, case %zu, usual %d", op - OP_CONVOLUTION, number, is_usual);
    const window over = window_for(s, c);
    value (*const image)(scene *, sizes) = is_usual ? scene_image : scene_batched_input;
    value first = image(s, op == OP_CONVOLUTION_INPUT_GRADIENT ? output : c->input);
    if (op == OP_CONVOLUTION_WEIGHT_GRADIENT) {
        return ir_convolution_weight_gradient(first, image(s, output), &over);
    }
    value second = is_usual ? scene_weight(s, weight) : scene_image(s, weight);
    const shape input = shape_from_sizes(s->graph, c->input.rank, c->input.of);
    return op == OP_CONVOLUTION
               ? ir_convolution(first, second, &over)
               : ir_convolution_input_gradient(first, second, &over, input.sizes + 2);
}

/* Checks each convolution and both of its gradients. The names are of the kernels for the first and
 * the last. */
static void check_convolutions(const window_case *cases, size_t count, const char *kernel_name,
                               const char *gradient_name)
{
    const char *const names[] = {kernel_name, NULL, gradient_name};
    for (size_t op = 0; op < COUNT_OF(convolution_ops); op++) {
        for (size_t i = 0; i < 2 * count; i++) {
            scene s = {.expected_kernel = names[op]};
            value y = open_convolution(&s, convolution_ops[op], &cases[i / 2], i / 2, i % 2);
            scene_check(&s, y);
        }
    }
}

static void check_epilogues(opcode op, const window_case *c, const char *kernel_name)
{
    for (int which = 0; which < EPILOGUE_COUNT; which++) {
        scene s = {.expected_kernel = kernel_name};
        value y = open_convolution(&s, op, c, (size_t)which, true);
        scene_check(&s, add_epilogue(&s, y, 1, which));
    }
}

TEST(tuned_convolution, windows_of_every_kind)
{
    const window_case cases[] = {
        {SIZES(1, 3, 23, 25), 17, 1, {7, 7}, 2, 1, 3, 3},
        {SIZES(2, 3, 16, 24), 20, 1, {8, 8}, 8, 1, 0, 0},
        {SIZES(2, 19, 9, 11), 35, 1, {1, 1}, 1, 1, 0, 0},
        {SIZES(2, 19, 9, 11), 9, 1, {1, 1}, 2, 1, 0, 0},
        {SIZES(1, 5, 9, 8), 7, 1, {3, 2}, 1, 2, 2, 1},
        {SIZES(1, 130, 5, 4), 18, 1, {3, 3}, 2, 1, 1, 1},
        {SIZES(1, 400, 3, 4), 5, 1, {2, 3}, 1, 1, 0, 1},
        {SIZES(1, 4, 12, 12), 6, 2, {9, 9}, 1, 1, 0, 0},
        {SIZES(2, 12, 7, 6), 30, 3, {3, 3}, 1, 1, 1, 1},
        {SIZES(1, 4, 7, 6), 8, 4, {3, 3}, 1, 1, 1, 0},
        {SIZES(2, 10, 41), 13, 1, {3}, 2, 1, 1, 1},
        {SIZES(1, 3, 5, 6, 4), 5, 1, {2, 3, 2}, 1, 1, 1, 1},
        {SIZES(1, 1, 1, 1), 1, 1, {3, 3}, 1, 1, 4, 1},
        {SIZES(1, 0, 4, 4), 3, 1, {3, 3}, 1, 1, 1, 1},
        {SIZES(0, 2, 4, 4), 3, 1, {3, 3}, 2, 1, 1, 1},
        {SIZES(1, 2, 4, 4), 0, 1, {3, 3}, 2, 1, 1, 1},
        {SIZES(3, 6, 301), 10, 2, {5}, 2, 3, 4, 1},
        {SIZES(1, 4, 7, 6, 5), 6, 2, {3, 2, 3}, 2, 2, 1, 2},
        {SIZES(3, 5, 12, 13), 199, 1, {1, 1}, 1, 1, 0, 0},
    };
    check_convolutions(cases, COUNT_OF(cases), "convolution", "weight_gradient");
}

TEST(tuned_convolution, epilogues)
{
    check_epilogues(OP_CONVOLUTION, &(window_case){SIZES(2, 6, 9, 7), 22, 2, {3, 3}, 1, 1, 1, 1},
                    "convolution");
}

TEST(tuned_convolution, an_enormous_pad_falls_back)
{
    scene s = {.expects_fallback = true};
    const int64_t far = 1000000;
    value y = open_convolution(&s, OP_CONVOLUTION,
                               &(window_case){SIZES(1, 2, 3, 3), 3, 1, {1, 1}, far, 1, far, far}, 0,
                               true);
    scene_check(&s, y);
}

TEST(tuned_winograd, patches_blocks_and_borders)
{
    const window_case cases[] = {
        {SIZES(1, 32, 8, 8), 32, 1, {3, 3}, 1, 1, 1, 1},
        {SIZES(7, 16, 17, 13), 17, 1, {3, 3}, 1, 1, 1, 1},
        {SIZES(0, 16, 8, 8), 16, 1, {3, 3}, 1, 1, 1, 1},
        {SIZES(2, 35, 7, 13), 37, 1, {3, 3}, 1, 1, 2, 0},
        {SIZES(1, 139, 9, 9), 67, 1, {3, 3}, 1, 1, 0, 0},
        {SIZES(1, 32, 1, 1), 32, 1, {3, 3}, 1, 1, 7, 5},
    };
    check_convolutions(cases, COUNT_OF(cases), "winograd", "winograd_gradient");
}

TEST(tuned_winograd, epilogues)
{
    check_epilogues(OP_CONVOLUTION, &(window_case){SIZES(2, 32, 7, 7), 33, 1, {3, 3}, 1, 1, 1, 1},
                    "winograd");
}

TEST(tuned_depthwise, windows_of_every_kind)
{
    const window_case cases[] = {
        {SIZES(2, 37, 9, 23), 37, 37, {3, 3}, 1, 1, 1, 1},
        {SIZES(1, 32, 12, 47), 32, 32, {3, 3}, 2, 1, 0, 1},
        {SIZES(1, 24, 7, 22), 24, 24, {5, 5}, 1, 1, 2, 2},
        {SIZES(1, 19, 9, 45), 19, 19, {5, 5}, 2, 1, 2, 2},
        {SIZES(1, 16, 4, 24), 16, 16, {7, 7}, 1, 1, 3, 3},
        {SIZES(1, 18, 9, 12), 18, 18, {3, 3}, 1, 2, 2, 2},
        {SIZES(1, 17, 9, 31), 17, 17, {2, 4}, 3, 1, 1, 0},
        {SIZES(1, 16, 1, 1), 16, 16, {3, 3}, 1, 1, 12, 12},
        {SIZES(2, 20, 30), 20, 20, {5}, 1, 1, 4, 0},
        {SIZES(1, 3, 5, 5), 3, 3, {1, 1}, 1, 1, 0, 0},
        {SIZES(3, 75, 9, 9), 75, 75, {3, 3}, 2, 2, 2, 1},
        {SIZES(0, 4, 5, 5), 4, 4, {3, 3}, 1, 1, 1, 1},
    };
    check_convolutions(cases, COUNT_OF(cases), "depthwise", "depthwise_gradient");
}

TEST(tuned_depthwise, epilogues)
{
    check_epilogues(OP_CONVOLUTION,
                    &(window_case){SIZES(2, 21, 13, 17), 21, 21, {3, 3}, 1, 1, 1, 1}, "depthwise");
}

TEST(tuned_depthwise, narrow_groups)
{
    const window_case cases[] = {
        {SIZES(2, 36, 9, 23), 36, 9, {3, 3}, 1, 1, 1, 1},
        {SIZES(1, 22, 8, 31), 22, 11, {3, 3}, 2, 1, 0, 1},
        {SIZES(1, 20, 9, 12), 20, 5, {2, 5}, 1, 2, 2, 3},
        {SIZES(1, 40, 5, 16), 40, 5, {3, 3}, 1, 1, 1, 1},
        {SIZES(1, 48, 5, 16), 48, 3, {3, 3}, 2, 1, 1, 1},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        /* Wider groups are narrow only for some instruction sets. */
        scene s = {.expected_kernel = cases[i].outputs <= 4 * cases[i].groups ? "depthwise" : NULL};
        value y = open_convolution(&s, OP_CONVOLUTION, &cases[i], i, true);
        scene_check(&s, add_epilogue(&s, y, 1, (int)i));
    }
}

/* A 1x1 convolution to the case's outputs, with none, one or both of a bias and an activation. */
static value expand_channels(scene *s, const window_case *c, int which)
{
    const window single = window_for(s, &(window_case){c->input, 0, 1, {1, 1}, 1, 1, 0, 0});
    value x = scene_batched_input(s, c->input);
    value y = ir_convolution(x, scene_weight(s, SIZES(c->outputs, c->input.of[1], 1, 1)), &single);
    y = which & 1 ? ir_add(y, scene_weight(s, SIZES(c->outputs, 1, 1))) : y;
    switch (which / 2) {
    case 0:
        return y;
    case 1:
        return ir_pointwise(OP_CLIP, &y, (const double[]){-0.5, 0.75});
    default:
        return ir_pointwise(OP_SWISH, &y, (const double[]){1.5});
    }
}

static value filter_channels(scene *s, const window_case *c, value x)
{
    const window over = window_for(s, c);
    const sizes weight = SIZES(c->outputs, 1, c->kernel[0], c->kernel[1]);
    return ir_convolution(x, scene_weight(s, weight), &over);
}

TEST(tuned_banded_chain, bands_panels_and_activations)
{
    const window_case cases[] = {
        {SIZES(2, 5, 27, 17), 70, 70, {3, 3}, 1, 1, 1, 1},
        {SIZES(1, 8, 31, 30), 19, 19, {3, 3}, 2, 1, 0, 1},
        {SIZES(3, 7, 7, 7), 144, 144, {5, 5}, 1, 1, 2, 2},
        {SIZES(1, 2, 21, 301), 4, 4, {5, 5}, 2, 1, 2, 2},
        {SIZES(1, 3, 14, 9), 16, 16, {3, 2}, 1, 2, 2, 2},
        {SIZES(1, 4, 14, 9), 9, 9, {1, 2}, 3, 1, 0, 0},
        {SIZES(1, 3, 1, 1), 5, 5, {3, 3}, 1, 1, 9, 9},
        {SIZES(1, 0, 4, 4), 5, 5, {3, 3}, 1, 1, 1, 1},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        scene s = {.absolute = 2e-5, .expected_kernel = "expansion"};
        scene_open(&s, "case %zu", i);
        value y = filter_channels(&s, &cases[i], expand_channels(&s, &cases[i], (int)(i + 5) % 6));
        scene_check(&s, add_epilogue(&s, y, 1, (int)(i % (EPILOGUE_COUNT - 1))));
    }
}

TEST(tuned_banded_chain, leaves_what_is_read_elsewhere_or_has_a_longer_epilogue)
{
    const window_case c = {SIZES(1, 5, 6, 7), 20, 20, {3, 3}, 1, 1, 1, 1};
    for (int is_shared = 0; is_shared <= 1; is_shared++) {
        scene s = {.absolute = 2e-5, .expected_kernel = "depthwise"};
        scene_open(&s, "shared %d", is_shared);
        value x = expand_channels(&s, &c, 3);
        scene_check(&s, is_shared ? ir_add(filter_channels(&s, &c, x), x)
                                  : filter_channels(&s, &c, ir_unary(OP_TANH, x)));
    }
}

/* `which` picks the kernel, and each has an epilogue of another kind. */
static value convolve_channels(scene *s, value x, int which)
{
    const int64_t channels = x->shape.sizes[1]->present;
    const int64_t groups = which % 3 == 2 ? channels : 1;
    const int64_t side = which % 3 == 0 ? 1 : 3;
    const window over = window_for(
        s, &(window_case){{.rank = 4}, 0, groups, {side, side}, 1, 1, side / 2, side / 2});
    const sizes weight = SIZES(groups > 1 ? groups : 17, channels / groups, side, side);
    value y = ir_convolution(x, ir_times(scene_weight(s, weight), 0.125), &over);
    return add_epilogue(s, y, 1, which);
}

TEST(tuned_convolution, results_go_straight_to_their_concats)
{
    for (int form = 0; form < 4; form++) {
        scene s = {.absolute = 1e-4};
        scene_open(&s, "form %d", form);
        value parts[5] = {scene_batched_input(&s, SIZES(2, 19, 7, 9))};
        /* A dense block, whose layers each read all the earlier ones. */
        for (int i = 1; i < 4; i++) {
            value seen = ir_unary(OP_TANH, ir_concat(i, parts, 1));
            parts[i] = convolve_channels(&s, seen, form + i - 1);
        }
        const value endings[] = {parts[0], parts[2], ir_concat(2, parts + 1, 1),
                                 convolve_channels(&s, parts[1], 1)};
        parts[4] = endings[form];
        scene_check(&s, ir_concat(5, parts, 1));
    }
}

TEST(tuned_convolution, overwrites_a_residual_only_where_it_may)
{
    /* The deep case takes several blocks. */
    const window_case cases[] = {{SIZES(1, 20, 9, 9), 20, 1, {1, 1}, 1, 1, 0, 0},
                                 {SIZES(1, 20, 9, 9), 20, 1, {3, 3}, 1, 1, 1, 1},
                                 {SIZES(1, 1700, 3, 3), 20, 1, {1, 1}, 1, 1, 0, 0}};
    for (size_t i = 0; i < 3 * COUNT_OF(cases); i++) {
        const window_case *c = &cases[i / 3];
        scene s = {0};
        value first = open_convolution(&s, OP_CONVOLUTION, c, i, true);
        const window over = window_for(&s, c);
        value residual = ir_max_pool(first, &over);
        value x = i % 3 == 1 ? residual : scene_image(&s, c->input);
        const sizes weight = SIZES(20, x->shape.sizes[1]->present, c->kernel[0], c->kernel[1]);
        value y = ir_add(ir_convolution(x, scene_weight(&s, weight), &over), residual);
        s.absolute *= 8; /* The second convolution may read the first one's larger numbers. */
        scene_check(&s, i % 3 == 2 ? ir_subtract(y, residual) : y);
    }
}

TEST(tuned_convolution, reads_a_slice_of_channels)
{
    for (int which = 0; which < 3; which++) {
        scene s = {.absolute = 1e-5};
        scene_open(&s, "kernel %d", which);
        value x = scene_image(&s, SIZES(2, 40, 8, 9));
        x = ir_slice(x, 1, dim_constant(s.dims, 21), dim_constant(s.dims, 19), 1);
        scene_check(&s, convolve_channels(&s, x, which));
    }
}

TEST(tuned_input_gradient, epilogues_with_and_without_strides)
{
    const opcode op = OP_CONVOLUTION_INPUT_GRADIENT;
    check_epilogues(op, &(window_case){SIZES(2, 6, 5, 7), 10, 2, {3, 3}, 1, 1, 1, 1},
                    "convolution");
    check_epilogues(op, &(window_case){SIZES(2, 6, 5, 7), 10, 2, {3, 3}, 2, 1, 1, 1},
                    "input_gradient");
    check_epilogues(op, &(window_case){SIZES(2, 9, 5, 7), 9, 9, {3, 3}, 2, 1, 1, 1}, "collect");
    check_epilogues(op, &(window_case){SIZES(1, 16, 7, 7), 17, 1, {3, 3}, 1, 1, 1, 1}, "winograd");
}

TEST(tuned_pool, windows_of_every_kind)
{
    const window_case cases[] = {
        {SIZES(2, 70, 13, 15), 0, 1, {3, 3}, 2, 1, 1, 1},
        {SIZES(1, 3, 9, 8), 0, 1, {2, 3}, 1, 2, 1, 1},
        {SIZES(3, 17, 21), 0, 1, {4}, 3, 1, 0, 3},
        {SIZES(1, 5, 4, 5, 6), 0, 1, {2, 2, 3}, 2, 1, 1, 0},
        {SIZES(1, 9, 7, 7), 0, 1, {7, 7}, 1, 1, 0, 0},
        {SIZES(1, 2, 2, 2), 0, 1, {2, 2}, 1, 1, 3, 3},
    };
    for (size_t i = 0; i < 4 * COUNT_OF(cases); i++) {
        const window_case *c = &cases[i / 4];
        scene s = {.absolute = 1e-5, .expected_kernel = "pool"};
        scene_open(&s, "case %zu, form %zu", i / 4, i % 4);
        const window over = window_for(&s, c);
        value x = i & 2 ? scene_image(&s, c->input) : scene_batched_input(&s, c->input);
        scene_floats(&s)[1] = NAN;
        scene_floats(&s)[6] = -INFINITY;
        scene_check(&s, i & 1 ? ir_max_pool(x, &over) : ir_sum_pool(x, &over));
    }
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        scene s = {.absolute = 1e-5, .expected_kernel = "pool_gradient"};
        scene_open(&s, "gradient %zu", i);
        const window over = window_for(&s, &cases[i]);
        value x = scene_image(&s, cases[i].input);
        scene_floats(&s)[1] = NAN;
        /* Rounding makes ties, which the first must win. */
        value y = ir_max_pool(ir_unary(OP_ROUND, x), &over);
        sizes pooled = {.rank = y->shape.rank};
        REQUIRE(shape_is_static(&y->shape, pooled.of));
        const value operands[] = {operand(y, 0), scene_input(&s, pooled)};
        recipe gradient = y->is;
        gradient.op = OP_MAX_POOL_GRADIENT;
        gradient.operand_count = 2;
        gradient.operands = operands;
        scene_check(&s, graph_intern(s.graph, &gradient));
    }
}
