/* Convolution of every kind, and its gradients. */
#include "tests/kernels/conv/windows.h"

static const opcode convolution_ops[] = {OP_CONVOLUTION, OP_CONVOLUTION_INPUT_GRADIENT,
                                         OP_CONVOLUTION_WEIGHT_GRADIENT};

/* Checks each convolution and both of its gradients. The names are of the kernels for the first and
 * the last. A convolution that is not of the usual form may be planar. */
static void check_convolutions(const window_case *cases, size_t count, const char *kernel_name,
                               const char *gradient_name)
{
    const char *const names[] = {kernel_name, NULL, gradient_name};
    for (size_t op = 0; op < COUNT_OF(convolution_ops); op++) {
        for (size_t i = 0; i < 2 * count; i++) {
            fixture f = {.expected_kernel = op == 0 && i % 2 == 0 ? NULL : names[op]};
            value y = open_convolution(&f, convolution_ops[op], &cases[i / 2], i / 2, i % 2);
            fixture_check(&f, with_channels_last(y));
        }
    }
}

static void check_epilogues(opcode op, const window_case *c, const char *kernel_name)
{
    for (int which = 0; which < EPILOGUE_COUNT; which++) {
        fixture f = {.expected_kernel = kernel_name};
        value y = open_convolution(&f, op, c, (size_t)which, true);
        fixture_check(&f, with_channels_last(add_epilogue(&f, y, 1, which)));
    }
}

TEST(tuned_convolution, windows_of_every_kind)
{
    const window_case cases[] = {
        {SIZES(1, 3, 23, 25), 31, 1, {7, 7}, 2, 1, 3, 3},
        {SIZES(2, 3, 16, 24), 20, 1, {8, 8}, 8, 1, 0, 0},
        {SIZES(2, 19, 9, 11), 35, 1, {1, 1}, 1, 1, 0, 0},
        {SIZES(2, 19, 9, 11), 9, 1, {1, 1}, 2, 1, 0, 0},
        {SIZES(1, 5, 9, 8), 7, 1, {3, 2}, 1, 2, 2, 1},
        {SIZES(1, 130, 13, 12), 18, 1, {3, 3}, 2, 1, 1, 1},
        {SIZES(1, 400, 3, 4), 5, 1, {2, 3}, 1, 1, 0, 1},
        {SIZES(1, 4, 12, 12), 14, 2, {9, 9}, 1, 1, 0, 0},
        {SIZES(2, 12, 7, 6), 30, 3, {3, 3}, 1, 1, 1, 1},
        {SIZES(1, 4, 7, 6), 8, 4, {3, 3}, 1, 1, 1, 0},
        {SIZES(2, 10, 41), 13, 1, {3}, 2, 1, 1, 1},
        {SIZES(1, 3, 5, 6, 4), 5, 1, {2, 3, 2}, 1, 1, 1, 1},
        {SIZES(1, 1, 1, 1), 4, 1, {3, 3}, 1, 1, 4, 1},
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

TEST(tuned_convolution, windows_that_are_largely_padding_are_clipped)
{
    const window_case cases[] = {
        {SIZES(2, 67, 9, 11), 35, 1, {3, 3}, 1, 5, 5, 5},
        {SIZES(1, 130, 20, 19), 34, 2, {3, 3}, 1, 12, 12, 12},
        {SIZES(3, 64, 2, 2), 70, 1, {3, 3}, 1, 1, 1, 1},
        {SIZES(1, 900, 3, 4), 33, 1, {3, 3}, 2, 3, 4, 3},
        {SIZES(1, 64, 4, 4), 33, 1, {8, 8}, 1, 1, 4, 3},
        {SIZES(2, 65, 11), 40, 1, {5}, 1, 6, 12, 12},
        {SIZES(1, 64, 3, 4, 2), 33, 1, {3, 2, 3}, 1, 2, 2, 2},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        fixture f = {.expected_kernel = "clipped_convolution"};
        fixture_check(&f,
                      with_channels_last(open_convolution(&f, OP_CONVOLUTION, &cases[i], i, true)));
    }
    check_epilogues(OP_CONVOLUTION, cases, "clipped_convolution");
}

TEST(tuned_convolution, enormous_pads_and_four_axes_become_matmuls)
{
    const int64_t far = 1000000;
    const window_case cases[] = {
        {SIZES(1, 2, 3, 3), 3, 1, {2, 1}, far, 1, far, far},
        {SIZES(2, 4, 3, 4, 5, 3), 6, 2, {2, 3, 2, 1}, 2, 1, 1, 0},
        {SIZES(0, 2, 3, 3, 3, 3), 3, 1, {1, 2, 2, 1}, 1, 2, 0, 1},
    };
    for (size_t i = 0; i < COUNT_OF(cases) * COUNT_OF(convolution_ops) * 2; i++) {
        /* cuDNN has no such convolutions, so a GPU takes a plain kernel. */
        fixture f = {.expects_fallback = fixture_device != NULL};
        const size_t number = i / 2 % COUNT_OF(cases);
        const opcode op = convolution_ops[i / 2 / COUNT_OF(cases)];
        fixture_check(&f,
                      with_channels_last(open_convolution(&f, op, &cases[number], number, i % 2)));
    }
}

TEST(tuned_convolution, other_types_become_matmuls)
{
    const onr_type types[] = {ONR_TYPE_FLOAT64, ONR_TYPE_INT32, ONR_TYPE_UINT8, ONR_TYPE_INT64};
    const window_case c = {SIZES(2, 4, 7, 6), 6, 2, {3, 2}, 2, 1, 1, 0};
    for (size_t i = 0; i < COUNT_OF(types) * COUNT_OF(convolution_ops); i++) {
        const onr_type type = types[i / COUNT_OF(convolution_ops)];
        fixture f = {.absolute = 1e-12,
                     .expects_fallback = fixture_device && type != ONR_TYPE_FLOAT64};
        fixture_open(&f, "%s, operator %zu", onr_type_name(type), i % COUNT_OF(convolution_ops));
        const window over = window_for(&f, &c);
        value x = fixture_typed_input(&f, type, c.input);
        value weight = fixture_typed_input(&f, type, SIZES(6, 2, 3, 2));
        value g = fixture_typed_input(&f, type, SIZES(2, 6, 3, 3));
        const value results[] = {
            ir_convolution(x, weight, &over),
            ir_convolution_input_gradient(g, weight, &over, x->shape.sizes + 2),
            ir_convolution_weight_gradient(x, g, &over)};
        fixture_check(&f, results[i % COUNT_OF(results)]);
    }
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

TEST(tuned_winograd, dilations)
{
    const window_case cases[] = {
        {SIZES(2, 35, 15, 17), 33, 1, {3, 3}, 1, 2, 2, 2},
        {SIZES(1, 16, 31, 37), 16, 1, {3, 3}, 1, 3, 0, 1},
        {SIZES(1, 32, 57, 66), 17, 1, {3, 3}, 1, 8, 8, 8},
    };
    check_convolutions(cases, COUNT_OF(cases), "winograd", "weight_gradient");
    check_epilogues(OP_CONVOLUTION, cases, "winograd");
}

TEST(tuned_winograd, three_axes)
{
    const window_case cases[] = {
        {SIZES(2, 16, 3, 7, 9), 17, 1, {3, 3, 3}, 1, 1, 1, 1},
        {SIZES(1, 32, 1, 9, 9), 33, 1, {1, 3, 3}, 1, 1, 1, 0},
        {SIZES(1, 48, 3, 9, 10), 16, 1, {2, 3, 3}, 1, 1, 0, 0},
    };
    for (size_t i = 0; i < COUNT_OF(cases) * 2; i++) {
        fixture f = {.expected_kernel = "winograd"};
        value y = open_convolution(&f, OP_CONVOLUTION, &cases[i / 2], i / 2, true);
        fixture_check(&f, with_channels_last(i % 2 ? add_epilogue(&f, y, 1, (int)i) : y));
    }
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
        {SIZES(2, 33, 11, 29), 33, 33, {5, 5}, 1, 3, 4, 7},
        {SIZES(1, 16, 2, 2), 16, 16, {3, 3}, 1, 4, 9, 8},
        {SIZES(1, 17, 9, 31), 17, 17, {2, 4}, 3, 1, 1, 0},
        {SIZES(1, 16, 1, 1), 16, 16, {3, 3}, 1, 1, 12, 12},
        {SIZES(2, 20, 30), 20, 20, {5}, 1, 1, 4, 0},
        {SIZES(1, 37, 700), 37, 37, {31}, 1, 1, 15, 15},
        {SIZES(1, 64, 900), 64, 64, {4}, 1, 3, 9, 0},
        {SIZES(1, 96, 3, 170), 96, 96, {5, 5}, 2, 1, 2, 2},
        {SIZES(2, 19, 11, 9), 19, 19, {13, 13}, 1, 1, 6, 6},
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
    check_epilogues(OP_CONVOLUTION, &(window_case){SIZES(2, 21, 5, 17), 21, 21, {3, 3}, 1, 2, 2, 2},
                    "depthwise");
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
        fixture_check(&f, with_channels_last(add_epilogue(&f, y, 1, (int)i)));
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

TEST(tuned_banded_chain, an_expansion_in_i16)
{
    const window_case cases[] = {
        {SIZES(2, 33, 27, 17), 70, 70, {3, 3}, 1, 1, 1, 1},
        {SIZES(1, 40, 31, 30), 131, 131, {5, 5}, 2, 1, 2, 1},
        {SIZES(1, 32, 1, 1), 64, 64, {3, 3}, 1, 1, 9, 9},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        fixture f = {
            .absolute = 3e-3, .expected_kernel = "banded_chain_i16", .precision = PRECISION_I16};
        fixture_open(&f, "case %zu", i);
        fixture_check(
            &f, filter_channels(&f, &cases[i], expand_channels(&f, &cases[i], (int)(2 * i + 1))));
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
    /* The deep case takes several blocks, and the tiny image is clipped. */
    const window_case cases[] = {{SIZES(1, 20, 9, 9), 20, 1, {1, 1}, 1, 1, 0, 0},
                                 {SIZES(1, 20, 9, 9), 20, 1, {3, 3}, 1, 1, 1, 1},
                                 {SIZES(1, 1700, 3, 3), 20, 1, {1, 1}, 1, 1, 0, 0},
                                 {SIZES(1, 64, 3, 3), 20, 1, {3, 3}, 1, 1, 1, 1}};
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

TEST(tuned_banded_chain, a_dynamic_width_may_be_one)
{
    const window_case c = {SIZES(2, 5, 9, 1), 20, 20, {3, 3}, 1, 1, 1, 1};
    fixture f = {.absolute = 2e-5, .expected_kernel = "banded_chain"};
    fixture_open(&f, "one column");
    value x = ir_swap_axes(fixture_batched_input(&f, SIZES(1, 5, 9, 2)), 0, 3);
    const window single = window_for(&f, &(window_case){c.input, 0, 1, {1, 1}, 1, 1, 0, 0});
    x = ir_convolution(x, fixture_weight(&f, SIZES(20, 5, 1, 1)), &single);
    fixture_check(&f, filter_channels(&f, &c, x));
}

TEST(tuned_banded_chain, reads_shuffled_or_cropped_channels)
{
    const window_case c = {SIZES(2, 12, 8, 9), 20, 20, {3, 3}, 1, 1, 1, 1};
    for (int is_cropped = 0; is_cropped <= 1; is_cropped++) {
        fixture f = {.absolute = 2e-5, .expected_kernel = "banded_chain"};
        fixture_open(&f, "cropped %d", is_cropped);
        value x = fixture_image(&f, SIZES(2, 24, 8, 9));
        const shape grouped = shape_from_sizes(f.graph, 5, ORDER(2, 2, 12, 8, 9));
        x = ir_reshape(ir_swap_axes(ir_reshape(x, &grouped), 1, 2), &x->shape);
        x = ir_slice(x, 1, dim_constant(f.dims, 12), dim_constant(f.dims, 12), 1);
        x = is_cropped ? ir_slice(x, 3, dim_constant(f.dims, 1), dim_constant(f.dims, 7), 1) : x;
        const window single = window_for(&f, &(window_case){c.input, 0, 1, {1, 1}, 1, 1, 0, 0});
        x = ir_convolution(x, fixture_weight(&f, SIZES(20, 12, 1, 1)), &single);
        fixture_check(&f, filter_channels(&f, &c, x));
    }
}

TEST(tuned_input_gradient, one_long_row_is_shared_among_threads)
{
    check_epilogues(OP_CONVOLUTION_INPUT_GRADIENT,
                    &(window_case){SIZES(1, 33, 1400), 20, 1, {16}, 8, 1, 4, 4}, "col2im");
}

TEST(tuned_input_gradient, epilogues_with_and_without_strides)
{
    const opcode op = OP_CONVOLUTION_INPUT_GRADIENT;
    check_epilogues(op, &(window_case){SIZES(2, 26, 5, 5), 10, 2, {3, 3}, 1, 1, 1, 1},
                    "convolution");
    check_epilogues(op, &(window_case){SIZES(2, 26, 5, 3), 10, 2, {3, 3}, 2, 1, 1, 1},
                    "input_gradient");
    check_epilogues(op, &(window_case){SIZES(2, 19, 5, 7), 19, 19, {3, 3}, 2, 1, 1, 1}, "col2im");
    check_epilogues(op, &(window_case){SIZES(1, 16, 7, 7), 17, 1, {3, 3}, 1, 1, 1, 1}, "winograd");
}

TEST(tuned_input_gradient, windows_that_tile_the_result_need_no_col2im)
{
    const opcode op = OP_CONVOLUTION_INPUT_GRADIENT;
    const window_case cases[] = {
        {SIZES(2, 26, 6, 10), 19, 1, {2, 2}, 2, 1, 0, 0},
        {SIZES(1, 70, 3, 159), 9, 1, {3, 3}, 3, 1, 0, 0},
        {SIZES(2, 32, 4, 2, 10), 20, 1, {2, 2, 2}, 2, 1, 0, 0},
        {SIZES(3, 17, 28), 33, 1, {4}, 4, 1, 0, 0},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        fixture f = {.expected_kernel = "upsampling"};
        fixture_check(&f, with_channels_last(open_convolution(&f, op, &cases[i], i, true)));
    }
    check_epilogues(op, cases, "upsampling");
}
