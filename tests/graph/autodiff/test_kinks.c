/* Derivatives where a function has a corner or a tie. The expected values are PyTorch 2.16's. */
#include <math.h>

#include "graph/autodiff/autodiff.h"
#include "graph/ops/window.h"
#include "kernels/backend.h"
#include "kernels/reference/reference.h"
#include "runtime/evaluate.h"
#include "tests/graph/workbench.h"

enum {
    POINTS = 3
};

/* y is a function of x, which is input 0 and has POINTS elements. */
static void check_derivatives(value y, value x, const float *points, const double *expected)
{
    graph *g = x->graph;
    value sum = ir_sum_to(y, &g->invalid.shape);
    value outputs[1 + POINTS];
    ir_gradients(sum, NULL, 1, &x, outputs);
    for (int i = 0; i < POINTS; i++) {
        value is_here =
            ir_binary(OP_EQUAL, ir_iota(g, element_count(x)), ir_integer(g, ONR_TYPE_INT64, i));
        outputs[1 + i] = ir_tangent(sum, 1, &x, &(value){ir_cast(is_here, x->type)});
    }
    onr_tensor *input = NULL;
    REQUIRE_OK(onr_tensor_borrow(ONR_TYPE_FLOAT32, 1, &(int64_t){POINTS}, points, &input));
    const char *const kernels[] = {"reference", "plain", "auto"};
    for (size_t k = 0; k < COUNT_OF(kernels); k++) {
        compiler how = {.host = &reference_backend, .optimizes = k > 0};
        onr_tensor *results[1 + POINTS];
        REQUIRE_OK(cpu_backend(kernels[k], &how.backend));
        REQUIRE_OK(evaluate(&how, NULL, (const onr_tensor **)&input, outputs, 1 + POINTS, results));
        for (int i = 0; i < POINTS; i++) {
            double reverse = tensor_double(results[0], i);
            double forward = tensor_double(results[1 + i], 0);
            CHECK_THAT(fabs(reverse - expected[i]) < 1e-6 && fabs(forward - expected[i]) < 1e-6,
                       "%s at %g on %s: reverse %g, forward %g, expected %g", opcode_name(y->is.op),
                       points[i], kernels[k], reverse, forward, expected[i]);
            onr_tensor_release(results[1 + i]);
        }
        onr_tensor_release(results[0]);
    }
    onr_tensor_release(input);
}

TEST(kinks, activations_follow_pytorch)
{
    const struct {
        opcode op;
        const double *scalars;
        float points[POINTS];
        double derivatives[POINTS];
    } cases[] = {
        {OP_HARD_SIGMOID, NULL, {-2.5F, 0, 2.5F}, {0, 0.2, 0}},
        {OP_HARD_SIGMOID, (double[]){1.0F / 6, 0.5}, {-3, 2.999F, 3}, {0, 1.0 / 6, 0}},
        {OP_HARD_SWISH, NULL, {-3, 0, 3}, {0, 0.5, 1}},
        {OP_SHRINK, NULL, {-0.5F, 0.5F, 0.50001F}, {0, 0, 1}},
        {OP_SHRINK, (double[]){1.5, 1.5}, {-1.5F, 1.5F, -1.6F}, {0, 0, 1}},
        {OP_SELU, NULL, {0, 1e-30F, -200}, {1.7580993, 1.050701, 0}},
        {OP_ELU, (double[]){2}, {0, 1e-30F, 200}, {2, 1, 1}},
        {OP_CELU, (double[]){2}, {0, 200, -200}, {1, 1, 0}},
        {OP_SWISH, NULL, {0, 200, -200}, {0.5, 1, 0}},
        {OP_GELU_TANH, NULL, {0, 200, -200}, {0.5, 1, 0}},
        {OP_MISH, NULL, {0, 200, -200}, {0.6, 1, 0}},
        {OP_CLIP, (double[]){-1, 1}, {-1, 0.99F, 1}, {0, 1, 0}},
        {OP_RELU, NULL, {0, -0.0F, 1e-30F}, {0, 0, 1}},
        {OP_LEAKY_RELU, NULL, {0, -1, 1}, {0.01, 0.01, 1}},
        {OP_THRESHOLDED_RELU, NULL, {1, 0, 2}, {0, 0, 1}},
        {OP_ABS, NULL, {0, -1, 1}, {0, -1, 1}},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        graph *g = workbench_open();
        value x = INPUT(g, POINTS);
        check_derivatives(ir_pointwise(cases[i].op, &x, cases[i].scalars), x, cases[i].points,
                          cases[i].derivatives);
    }
}

TEST(kinks, ties_share_evenly_except_in_a_pool_where_the_first_wins)
{
    graph *g = workbench_open();
    value x = INPUT(g, POINTS);
    const float tied[] = {1, 1, 0};
    check_derivatives(ir_binary(OP_MAXIMUM, x, ir_scalar(x, 1)), x, tied, (double[]){0.5, 0.5, 0});
    check_derivatives(ir_binary(OP_MINIMUM, ir_scalar(x, 1), x), x, tied, (double[]){0.5, 0.5, 1});
    check_derivatives(ir_binary(OP_MAXIMUM, x, x), x, tied, (double[]){1, 1, 1});
    check_derivatives(ir_reduce(OP_REDUCE_MAXIMUM, x, 1), x, tied, (double[]){0.5, 0.5, 0});
    dim zero = dim_constant(g->dims, 0);
    const window over = {1, 1, {3}, {1}, {1}, {zero}, {zero}};
    check_derivatives(ir_max_pool(ir_raise_rank(x, 3), &over), x, tied, (double[]){1, 0, 0});
}

TEST(kinks, zeros_in_products_and_powers_give_no_nan)
{
    graph *g = workbench_open();
    value x = INPUT(g, POINTS);
    const float points[] = {2, 0, 3};
    const double zeros[POINTS] = {0};
    check_derivatives(ir_reduce(OP_REDUCE_PRODUCT, x, 1), x, points, (double[]){0, 6, 0});
    check_derivatives(ir_reduce(OP_REDUCE_PRODUCT, x, 1), x, (float[]){0, 0, 3}, zeros);
    check_derivatives(ir_binary(OP_POWER, x, ir_scalar(x, 0)), x, points, zeros);
    check_derivatives(ir_binary(OP_POWER, ir_scalar(x, 0), x), x, points, zeros);
    check_derivatives(ir_binary(OP_PRELU, x, ir_scalar(x, 0.25)), x, points,
                      (double[]){1, 0.25, 1});
}

TEST(kinks, a_wholly_masked_row_of_attention_has_zero_derivatives)
{
    graph *g = workbench_open();
    value x = INPUT(g, POINTS);
    value column = ir_unsqueeze(x, axis_bit(1));
    value y = ir_attention(column, column, column, ir_scalar(x, -INFINITY), 1, true);
    check_derivatives(y, x, (float[]){1, 2, 3}, (double[]){0, 0, 0});
}

static value total(value x)
{
    return ir_reduce(OP_REDUCE_SUM, x, 1);
}

static value power(value x, double exponent)
{
    return ir_binary(OP_POWER, x, ir_scalar(x, exponent));
}

static value root(value x)
{
    return ir_unary(OP_SQRT, x);
}

static value deviation(value x)
{
    value centred = ir_subtract(x, ir_reduce(OP_REDUCE_MEAN, x, 1));
    value variance = ir_reduce(OP_REDUCE_MEAN, ir_multiply(centred, centred), 1);
    return root(ir_divide(ir_times(variance, POINTS), ir_scalar(x, POINTS - 1)));
}

TEST(kinks, a_norm_that_is_spelled_with_a_root_has_the_subgradient_zero)
{
    graph *g = workbench_open();
    value x = INPUT(g, POINTS);
    value squares = power(x, 2);
    value magnitudes = ir_unary(OP_ABS, x);
    value by_parts = ir_add(power(ir_pick(x, 0, 0), 2), power(ir_pick(x, 0, 2), 2));
    value by_products = ir_subtract(ir_times(total(squares), 2), ir_matmul(x, x));
    value signed_size =
        ir_multiply(ir_unary(OP_SIGN, total(squares)), ir_unary(OP_RELU, total(squares)));
    const value euclidean[] = {
        root(total(squares)),
        power(total(squares), 0.5),
        ir_binary(OP_POWER, total(squares), ir_unary(OP_RECIPROCAL, ir_scalar(x, 2))),
        root(ir_matmul(x, x)),
        root(ir_plus(by_parts, 0)),
        root(ir_binary(OP_MAXIMUM, by_products, ir_scalar(x, 0))),
        root(ir_pointwise(OP_CLIP, &by_products, (double[]){0, INFINITY})),
        power(signed_size, 0.5),
        ir_cast(root(ir_cast(total(squares), ONR_TYPE_FLOAT64)), x->type),
    };
    const float at_zero[POINTS] = {0};
    const double zeros[POINTS] = {0};
    for (size_t i = 0; i < COUNT_OF(euclidean); i++) {
        check_derivatives(euclidean[i], x, at_zero, zeros);
        check_derivatives(euclidean[i], x, (float[]){3, 0, -4}, (double[]){0.6, 0, -0.8});
    }
    const double orders[] = {0.5, 1.5, 3, 4};
    for (size_t i = 0; i < COUNT_OF(orders); i++) {
        value norm = power(total(power(magnitudes, orders[i])), 1 / orders[i]);
        check_derivatives(norm, x, at_zero, zeros);
        check_derivatives(norm, x, (float[]){0, -1, 0}, (double[]){0, -1, 0});
    }
    check_derivatives(deviation(x), x, (float[]){2, 2, 2}, zeros);
    check_derivatives(deviation(x), x, (float[]){1, 2, 3}, (double[]){-0.5, 0, 0.5});
}

TEST(kinks, the_second_derivatives_of_a_norm_are_zero_at_zero_too)
{
    graph *g = workbench_open();
    value x = INPUT(g, POINTS);
    value squares = total(power(x, 2));
    const value norms[] = {root(squares), power(squares, 0.5)};
    for (size_t i = 0; i < COUNT_OF(norms); i++) {
        value gradient = NULL;
        ir_gradients(norms[i], NULL, 1, &x, &gradient);
        check_derivatives(gradient, x, (float[POINTS]){0}, (double[POINTS]){0});
        check_derivatives(gradient, x, (float[]){2, 0, 0}, (double[]){0, 0.5, 0.5});
    }
}

TEST(kinks, any_other_root_keeps_its_infinite_derivative)
{
    graph *g = workbench_open();
    value x = INPUT(g, POINTS);
    const value roots[] = {root(x), power(x, 0.5), root(total(x)),
                           root(ir_add(power(ir_flip(x, 0), 2), x))};
    const float at_zero[POINTS] = {0};
    onr_tensor *input = NULL;
    REQUIRE_OK(onr_tensor_borrow(ONR_TYPE_FLOAT32, 1, &(int64_t){POINTS}, at_zero, &input));
    const compiler how = {.backend = &reference_backend, .host = &reference_backend};
    for (size_t i = 0; i < COUNT_OF(roots); i++) {
        value gradient = NULL;
        onr_tensor *result = NULL;
        ir_gradients(roots[i], NULL, 1, &x, &gradient);
        REQUIRE_OK(evaluate(&how, NULL, (const onr_tensor **)&input, &gradient, 1, &result));
        CHECK_THAT(!isfinite(tensor_double(result, 0)), "root %zu has a finite derivative", i);
        onr_tensor_release(result);
    }
    onr_tensor_release(input);
}
