/* In Winograd convolution, a NaN, an infinity or an outlier reaches only the results that depend on
 * it. */
#include <math.h>

#include "graph/ops/window.h"
#include "tests/kernels/fixture.h"

static const float outliers[] = {NAN, INFINITY, -INFINITY, -3.4e38F, 1e20F, -9999};

enum {
    IMAGES = 2,
    CHANNELS = 35,
    HEIGHT = 13,
    WIDTH = 18,
    PIXELS = IMAGES * HEIGHT * WIDTH
};

/* Sums of positive numbers have no cancellation, so a relative tolerance holds for each. */
static float *make_positive(fixture *f, int64_t count, float scale)
{
    float *elements = fixture_floats(f);
    for (int64_t i = 0; i < count; i++) {
        elements[i] = scale * (2 + elements[i]);
    }
    return elements;
}

typedef struct convolution_fixture {
    fixture f;
    window over;
    value input, gradient, weight;
    float *inputs, *gradients; /* As [image][y][x][channel]. */
    float *weights;            /* As [output][channel][y][x]. */
} convolution_fixture;

static void open_operands(convolution_fixture *c, const char *name, float outlier)
{
    fixture *f = &c->f;
    *f = (fixture){.relative = 1e-4};
    fixture_open(f, "%s, %g", name, outlier);
    dim one = f->dims->one;
    c->over = (window){2, 1, {3, 3}, {1, 1}, {1, 1}, {one, one}, {one, one}};
    c->input = fixture_image(f, SIZES(IMAGES, CHANNELS, HEIGHT, WIDTH));
    c->inputs = make_positive(f, PIXELS * CHANNELS, 0.25F);
    c->gradient = fixture_image(f, SIZES(IMAGES, CHANNELS, HEIGHT, WIDTH));
    c->gradients = make_positive(f, PIXELS * CHANNELS, 1e-3F);
    c->weight = fixture_input(f, SIZES(CHANNELS, CHANNELS, 3, 3));
    c->weights = make_positive(f, CHANNELS * CHANNELS * 9, 1e-3F);
}

static float *pixel(float *images, int image, int y, int x)
{
    return images + ((image * HEIGHT + y) * WIDTH + x) * CHANNELS;
}

/* The bounds are inclusive. */
static void fill_area(float *images, int top, int left, int bottom, int right, float filler)
{
    for (int y = top; y <= bottom; y++) {
        for (float *at = pixel(images, 0, y, left); at < pixel(images, 0, y, right + 1); at++) {
            *at = filler;
        }
    }
}

/* At each place in a patch, in one channel; and as a no-data area, in all. */
static void scatter_outliers(float *images, float outlier)
{
    for (int i = 0; i < 4; i++) {
        pixel(images, 1, 4 * i, 5 * i)[11 * i] = outlier;
        pixel(images, 1, 3 * i + 1, 16 - 5 * i)[7] = outlier;
    }
    fill_area(images, 0, 0, 5, 6, outlier);
}

/* As a ReLU leaves them. */
static void zero_some(float *images)
{
    for (int i = 0; i < PIXELS * CHANNELS; i += 3) {
        images[i] = 0;
    }
}

static value forward(convolution_fixture *c)
{
    c->f.expected_kernel = "winograd";
    return ir_convolution(c->input, c->weight, &c->over);
}

static value input_gradient(convolution_fixture *c)
{
    c->f.expected_kernel = "winograd";
    return ir_convolution_input_gradient(c->gradient, c->weight, &c->over,
                                         c->input->shape.sizes + 2);
}

static value weight_gradient(convolution_fixture *c)
{
    c->f.expected_kernel = "winograd_gradient";
    return ir_convolution_weight_gradient(c->input, c->gradient, &c->over);
}

static value in_the_input(convolution_fixture *c, float outlier)
{
    scatter_outliers(c->inputs, outlier);
    return forward(c);
}

static value amid_zeros(convolution_fixture *c, float outlier)
{
    fill_area(c->inputs, 0, 0, HEIGHT - 1, WIDTH - 1, 0);
    pixel(c->inputs, 0, 5, 6)[3] = outlier;
    return forward(c);
}

static value before_an_epilogue(convolution_fixture *c, float outlier)
{
    value bias = fixture_input(&c->f, SIZES(CHANNELS, 1, 1));
    make_positive(&c->f, CHANNELS, 1);
    value sum = ir_add(ir_add(in_the_input(c, outlier), bias), ir_unary(OP_ABS, c->gradient));
    return ir_times(ir_unary(OP_RELU, sum), 0.5);
}

static value in_a_weight(convolution_fixture *c, float outlier)
{
    c->weights[(4 * CHANNELS + 2) * 9] = outlier;
    return forward(c);
}

static value in_a_weight_for_the_input_gradient(convolution_fixture *c, float outlier)
{
    c->weights[(4 * CHANNELS + 2) * 9 + 5] = outlier;
    return input_gradient(c);
}

static value in_the_gradient(convolution_fixture *c, float outlier)
{
    scatter_outliers(c->gradients, outlier);
    return input_gradient(c);
}

static value at_a_border_of_the_input(convolution_fixture *c, float outlier)
{
    pixel(c->inputs, 0, 0, 6)[1] = outlier;
    pixel(c->inputs, 1, HEIGHT - 1, WIDTH - 1)[CHANNELS - 1] = outlier;
    return weight_gradient(c);
}

/* Only the first of these belongs in every tap. */
static value in_two_channels_of_the_input(convolution_fixture *c, float outlier)
{
    pixel(c->inputs, 0, 6, 6)[2] = 1000 * outlier;
    pixel(c->inputs, 0, 6, 0)[3] = 1000 * outlier;
    return weight_gradient(c);
}

static value in_an_area_that_the_loss_ignores(convolution_fixture *c, float outlier)
{
    fill_area(c->inputs, 2, 3, 8, 9, outlier);
    fill_area(c->gradients, 1, 2, 9, 10, 0);
    return weight_gradient(c);
}

static value in_the_gradient_over_a_sparse_input(convolution_fixture *c, float outlier)
{
    zero_some(c->inputs);
    pixel(c->gradients, 1, 6, 9)[5] = outlier;
    pixel(c->gradients, 0, 0, 0)[20] = outlier;
    return weight_gradient(c);
}

#define CASE(build)   \
    {                 \
#build, build \
    }

TEST(tuned_winograd, an_outlier_stays_in_its_windows)
{
    static const struct {
        const char *name;
        value (*build)(convolution_fixture *, float);
    } cases[] = {
        CASE(in_the_input),
        CASE(amid_zeros),
        CASE(before_an_epilogue),
        CASE(in_a_weight),
        CASE(in_a_weight_for_the_input_gradient),
        CASE(in_the_gradient),
        CASE(at_a_border_of_the_input),
        CASE(in_two_channels_of_the_input),
        CASE(in_an_area_that_the_loss_ignores),
        CASE(in_the_gradient_over_a_sparse_input),
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        for (size_t j = 0; j < COUNT_OF(outliers); j++) {
            convolution_fixture c;
            open_operands(&c, cases[i].name, outliers[j]);
            fixture_check(&c.f, cases[i].build(&c, outliers[j]));
        }
    }
}

TEST(tuned_winograd, an_outlier_stays_in_its_windows_with_a_stride_and_a_dilation_in_depth)
{
    for (size_t i = 0; i < COUNT_OF(outliers); i++) {
        fixture f = {.absolute = 1e-4, .relative = 1e-4, .expected_kernel = "winograd"};
        fixture_open(&f, "%g", outliers[i]);
        dim one = f.dims->one;
        const window over = {
            3, 1, {3, 3, 3}, {2, 1, 1}, {2, 1, 1}, {one, one, one}, {one, one, one}};
        value input = fixture_image(&f, SIZES(1, 16, 7, 7, 9));
        fixture_floats(&f)[(7 * 9 + 21) * 16 + 5] = outliers[i];
        value y = ir_convolution(input, fixture_weight(&f, SIZES(19, 16, 3, 3, 3)), &over);
        fixture_check(&f, ir_move_axis(y, 1, 4));
    }
}

TEST(tuned_winograd, a_weight_gradient_is_summed_directly_in_any_round)
{
    for (int image = 0; image < 3; image++) {
        fixture f = {.relative = 1e-4, .expected_kernel = "winograd_gradient"};
        fixture_open(&f, "image %d", image);
        dim none = dim_constant(f.dims, 0);
        const window over = {2, 1, {3, 3}, {1, 1}, {1, 1}, {none, none}, {none, none}};
        value input = fixture_image(&f, SIZES(3, 16, 17, 83));
        make_positive(&f, 3 * 16 * 17 * 83, 1)[(image * 17 * 83 + 70) * 16] = NAN;
        value gradient = fixture_image(&f, SIZES(3, 16, 15, 81));
        make_positive(&f, 3 * 16 * 15 * 81, 1);
        fixture_check(&f, ir_convolution_weight_gradient(input, gradient, &over));
    }
}
