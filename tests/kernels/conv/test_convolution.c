/* Convolution of every kind, its gradients, and pooling. */
#include <math.h>

#include "graph/ops/window.h"
#include "tests/kernels/gemm/cases.h"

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

static window window_for(const fixture *f, const window_case *c)
{
    window over = {.rank = c->input.rank - 2, .groups = c->groups};
    for (int axis = 0; axis < over.rank; axis++) {
        over.kernel[axis] = c->kernel[axis];
        over.strides[axis] = c->stride;
        over.dilations[axis] = c->dilation;
        over.pads_before[axis] = dim_constant(f->dims, c->pad_before);
        over.pads_after[axis] = dim_constant(f->dims, c->pad_after);
    }
    return over;
}

static const opcode convolution_ops[] = {OP_CONVOLUTION, OP_CONVOLUTION_INPUT_GRADIENT,
                                         OP_CONVOLUTION_WEIGHT_GRADIENT};

/* The usual form has a constant weight and its channels innermost; the other has neither. */
static value open_convolution(fixture *f, opcode op, const window_case *c, size_t number,
                              bool is_usual)
{
    sizes weight = {c->input.rank, {c->outputs, c->input.of[1] / c->groups}};
    sizes output = {c->input.rank, {c->input.of[0], c->outputs}};
    int64_t taps = 1;
    int64_t pixels = output.of[0];
    for (int axis = 2; axis < weight.rank; axis++) {
        weight.of[axis] = c->kernel[axis - 2];
        const int64_t span = c->input.of[axis] + c->pad_before + c->pad_after - 1;
        output.of[axis] = (span - (weight.of[axis] - 1) * c->dilation) / c->stride + 1;
        taps *= weight.of[axis];
        pixels *= output.of[axis];
    }
    const int64_t channels = op == OP_CONVOLUTION ? weight.of[1] : c->outputs / c->groups;
    f->absolute =
        fixture_for_depth(2 * (op == OP_CONVOLUTION_WEIGHT_GRADIENT ? pixels : taps * channels))
            .absolute;
    fixture_open(f, "operator %d, case %zu, usual %d", op - OP_CONVOLUTION, number, is_usual);
    const window over = window_for(f, c);
    value (*const image)(fixture *, sizes) = is_usual ? fixture_image : fixture_batched_input;
    value first = image(f, op == OP_CONVOLUTION_INPUT_GRADIENT ? output : c->input);
    if (op == OP_CONVOLUTION_WEIGHT_GRADIENT) {
        return ir_convolution_weight_gradient(first, image(f, output), &over);
    }
    value second = is_usual ? fixture_weight(f, weight) : fixture_image(f, weight);
    const shape input = shape_from_sizes(f->graph, c->input.rank, c->input.of);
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
            fixture f = {.expected_kernel = names[op]};
            value y = open_convolution(&f, convolution_ops[op], &cases[i / 2], i / 2, i % 2);
            fixture_check(&f, y);
        }
    }
}

static void check_epilogues(opcode op, const window_case *c, const char *kernel_name)
{
    for (int which = 0; which < EPILOGUE_COUNT; which++) {
        fixture f = {.expected_kernel = kernel_name};
        value y = open_convolution(&f, op, c, (size_t)which, true);
        fixture_check(&f, add_epilogue(&f, y, 1, which));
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
    fixture f = {.expects_fallback = true};
    const int64_t far = 1000000;
    value y = open_convolution(&f, OP_CONVOLUTION,
                               &(window_case){SIZES(1, 2, 3, 3), 3, 1, {1, 1}, far, 1, far, far}, 0,
                               true);
    fixture_check(&f, y);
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
        fixture f = {.expected_kernel =
                         cases[i].outputs <= 4 * cases[i].groups ? "depthwise" : NULL};
        value y = open_convolution(&f, OP_CONVOLUTION, &cases[i], i, true);
        fixture_check(&f, add_epilogue(&f, y, 1, (int)i));
    }
}

/* A 1x1 convolution to the case's outputs, with none, one or both of a bias and an activation. */
static value expand_channels(fixture *f, const window_case *c, int which)
{
    const window single = window_for(f, &(window_case){c->input, 0, 1, {1, 1}, 1, 1, 0, 0});
    value x = fixture_batched_input(f, c->input);
    value y =
        ir_convolution(x, fixture_weight(f, SIZES(c->outputs, c->input.of[1], 1, 1)), &single);
    y = which & 1 ? ir_add(y, fixture_weight(f, SIZES(c->outputs, 1, 1))) : y;
    switch (which / 2) {
    case 0:
        return y;
    case 1:
        return ir_pointwise(OP_CLIP, &y, (const double[]){-0.5, 0.75});
    default:
        return ir_pointwise(OP_SWISH, &y, (const double[]){1.5});
    }
}

static value filter_channels(fixture *f, const window_case *c, value x)
{
    const window over = window_for(f, c);
    const sizes weight = SIZES(c->outputs, 1, c->kernel[0], c->kernel[1]);
    return ir_convolution(x, fixture_weight(f, weight), &over);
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
        fixture f = {.absolute = 2e-5, .expected_kernel = "banded_chain"};
        fixture_open(&f, "case %zu", i);
        value y = filter_channels(&f, &cases[i], expand_channels(&f, &cases[i], (int)(i + 5) % 6));
        fixture_check(&f, add_epilogue(&f, y, 1, (int)(i % (EPILOGUE_COUNT - 1))));
    }
}

TEST(tuned_banded_chain, leaves_what_is_read_elsewhere_or_has_a_longer_epilogue)
{
    const window_case c = {SIZES(1, 5, 6, 7), 20, 20, {3, 3}, 1, 1, 1, 1};
    for (int is_shared = 0; is_shared <= 1; is_shared++) {
        fixture f = {.absolute = 2e-5, .expected_kernel = "depthwise"};
        fixture_open(&f, "shared %d", is_shared);
        value x = expand_channels(&f, &c, 3);
        fixture_check(&f, is_shared ? ir_add(filter_channels(&f, &c, x), x)
                                    : filter_channels(&f, &c, ir_unary(OP_TANH, x)));
    }
}

/* `which` picks the kernel, and each has an epilogue of another kind. */
static value convolve_channels(fixture *f, value x, int which)
{
    const int64_t channels = x->shape.sizes[1]->present;
    const int64_t groups = which % 3 == 2 ? channels : 1;
    const int64_t side = which % 3 == 0 ? 1 : 3;
    const window over = window_for(
        f, &(window_case){{.rank = 4}, 0, groups, {side, side}, 1, 1, side / 2, side / 2});
    const sizes weight = SIZES(groups > 1 ? groups : 17, channels / groups, side, side);
    value y = ir_convolution(x, ir_times(fixture_weight(f, weight), 0.125), &over);
    return add_epilogue(f, y, 1, which);
}

TEST(tuned_convolution, results_go_straight_to_their_concats)
{
    for (int form = 0; form < 4; form++) {
        fixture f = {.absolute = 1e-4};
        fixture_open(&f, "form %d", form);
        value parts[5] = {fixture_batched_input(&f, SIZES(2, 19, 7, 9))};
        /* A dense block, whose layers each read all the earlier ones. */
        for (int i = 1; i < 4; i++) {
            value seen = ir_unary(OP_TANH, ir_concat(i, parts, 1));
            parts[i] = convolve_channels(&f, seen, form + i - 1);
        }
        const value last_parts[] = {parts[0], parts[2], ir_concat(2, parts + 1, 1),
                                    convolve_channels(&f, parts[1], 1)};
        parts[4] = last_parts[form];
        fixture_check(&f, ir_concat(5, parts, 1));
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
        fixture f = {0};
        value first = open_convolution(&f, OP_CONVOLUTION, c, i, true);
        const window over = window_for(&f, c);
        value residual = ir_max_pool(first, &over);
        value x = i % 3 == 1 ? residual : fixture_image(&f, c->input);
        const sizes weight = SIZES(20, x->shape.sizes[1]->present, c->kernel[0], c->kernel[1]);
        value y = ir_add(ir_convolution(x, fixture_weight(&f, weight), &over), residual);
        f.absolute *= 8; /* The second convolution may read the first one's larger numbers. */
        fixture_check(&f, i % 3 == 2 ? ir_subtract(y, residual) : y);
    }
}

TEST(tuned_convolution, reads_a_slice_of_channels)
{
    for (int which = 0; which < 3; which++) {
        fixture f = {.absolute = 1e-5};
        fixture_open(&f, "kernel %d", which);
        value x = fixture_image(&f, SIZES(2, 40, 8, 9));
        x = ir_slice(x, 1, dim_constant(f.dims, 21), dim_constant(f.dims, 19), 1);
        fixture_check(&f, convolve_channels(&f, x, which));
    }
}

TEST(tuned_input_gradient, epilogues_with_and_without_strides)
{
    const opcode op = OP_CONVOLUTION_INPUT_GRADIENT;
    check_epilogues(op, &(window_case){SIZES(2, 6, 5, 7), 10, 2, {3, 3}, 1, 1, 1, 1},
                    "convolution");
    check_epilogues(op, &(window_case){SIZES(2, 6, 5, 7), 10, 2, {3, 3}, 2, 1, 1, 1},
                    "input_gradient");
    check_epilogues(op, &(window_case){SIZES(2, 9, 5, 7), 9, 9, {3, 3}, 2, 1, 1, 1}, "col2im");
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
        fixture f = {.absolute = 1e-5, .expected_kernel = "pool"};
        fixture_open(&f, "case %zu, form %zu", i / 4, i % 4);
        const window over = window_for(&f, c);
        value x = i & 2 ? fixture_image(&f, c->input) : fixture_batched_input(&f, c->input);
        fixture_floats(&f)[1] = NAN;
        fixture_floats(&f)[6] = -INFINITY;
        fixture_check(&f, i & 1 ? ir_max_pool(x, &over) : ir_sum_pool(x, &over));
    }
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        fixture f = {.absolute = 1e-5, .expected_kernel = "pool_gradient"};
        fixture_open(&f, "gradient %zu", i);
        const window over = window_for(&f, &cases[i]);
        value x = fixture_image(&f, cases[i].input);
        fixture_floats(&f)[1] = NAN;
        /* Rounding makes ties, which the first must win. */
        value y = ir_max_pool(ir_unary(OP_ROUND, x), &over);
        sizes pooled = {.rank = y->shape.rank};
        REQUIRE(shape_is_static(&y->shape, pooled.of));
        const value operands[] = {operand(y, 0), fixture_input(&f, pooled)};
        recipe gradient = y->is;
        gradient.op = OP_MAX_POOL_GRADIENT;
        gradient.operand_count = 2;
        gradient.operands = operands;
        fixture_check(&f, graph_intern(f.graph, &gradient));
    }
}
