/* The checker must catch wrong derivatives, say where they are, and not pass on nothing. */
#include "tests/api/formulas.h"

static const onr_gradient_report *check(const onr_lazy *y, const onr_lazy *const *variables,
                                        size_t count, onr_check_mode mode)
{
    const onr_gradient_report *report = NULL;
    REQUIRE_OK(onr_lazy_check_gradients(y, variables, count, mode, &report));
    return report;
}

/* y = tanh(a * b + b[5]), where only the lone b[5] has its derivatives scaled. */
static const onr_gradient_report *check_scaled(onr_graph *g, onr_check_mode mode, double forward,
                                               double reverse)
{
    const onr_lazy *a = formula_variable(g, "a", ONR_TYPE_FLOAT32, "2 8", NULL);
    const onr_lazy *b = formula_variable(g, "b", ONR_TYPE_FLOAT32, "8", NULL);
    const onr_lazy *lone = APPLY(g, "Gather", NULL, b, onr_lazy_scalar(g, ONR_TYPE_INT64, 5));
    const onr_lazy *scaled = onr_lazy_scale_derivatives(lone, forward, reverse);
    const onr_lazy *sum = APPLY(g, "Add", NULL, APPLY(g, "Mul", NULL, a, b), scaled);
    return check(APPLY(g, "Tanh", NULL, sum), LAZIES(a, b), 2, mode);
}

TEST(gradient_check, right_derivatives_pass)
{
    for (onr_check_mode mode = ONR_CHECK_FAST; mode <= ONR_CHECK_FULL; mode++) {
        onr_graph *g = formula_graph();
        const onr_gradient_report *report = check_scaled(g, mode, 1, 1);
        CHECK(report->passed && report->resolved > 0);
        CHECK_EQUAL(report->comparisons, mode == ONR_CHECK_FULL ? 2 * 24 * 16 : 2 * (16 + 1));
        onr_graph_release(g);
    }
}

TEST(gradient_check, an_error_of_one_percent_is_caught_and_located_in_each_mode)
{
    for (int i = 0; i < 8; i++) {
        bool is_reverse = i & 1;
        onr_check_mode mode = i & 2 ? ONR_CHECK_FULL : ONR_CHECK_FAST;
        double factor = i & 4 ? 0.99 : 1.01;
        onr_graph *g = formula_graph();
        const onr_gradient_report *report =
            check_scaled(g, mode, is_reverse ? 1 : factor, is_reverse ? factor : 1);
        CHECK_THAT(!report->passed, "case %d passed", i);
        CHECK_EQUAL(report->is_reverse_mode, is_reverse);
        CHECK_STRING(report->variable, "b");
        CHECK_EQUAL(report->element, 5);
        CHECK_EQUAL(report->output_element < 0, is_reverse && mode == ONR_CHECK_FAST);
        CHECK_STRING(report->node, "ScaleDerivatives_1");
        CHECK_STRING(report->operator_name, "ScaleDerivatives");
        CHECK(report->compiles <= 4);
        onr_graph_release(g);
    }
}

TEST(gradient_check, the_first_of_two_faulty_nodes_is_named)
{
    for (int is_reverse = 0; is_reverse < 2; is_reverse++) {
        onr_graph *g = formula_graph();
        const onr_lazy *x = formula_variable(g, "x", ONR_TYPE_FLOAT16, "5", NULL);
        const onr_lazy *y = x;
        for (int i = 0; i < 2; i++) {
            y = onr_lazy_scale_derivatives(APPLY(g, "Sin", NULL, y), is_reverse ? 1 : 1.01,
                                           is_reverse ? 1.01 : 1);
        }
        const onr_gradient_report *report = check(y, &x, 1, ONR_CHECK_FAST);
        CHECK_STRING(report->node, "ScaleDerivatives_1");
        CHECK_NEAR(report->computed / report->measured, 1.01 * 1.01, 1e-6);
        onr_graph_release(g);
    }
}

TEST(gradient_check, one_wrong_element_among_many_does_not_escape_a_fast_check)
{
    for (int is_reverse = 0; is_reverse < 2; is_reverse++) {
        onr_graph *g = formula_graph();
        const onr_lazy *x = formula_variable(g, "x", ONR_TYPE_FLOAT32, "20000", NULL);
        const onr_lazy *place = onr_lazy_integers(g, (int64_t[]){12345}, 1);
        const onr_lazy *lone = onr_lazy_scale_derivatives(
            APPLY(g, "Gather", NULL, x, place), is_reverse ? 1 : 1.01, is_reverse ? 1.01 : 1);
        const onr_lazy *y = APPLY(g, "Sigmoid", NULL, APPLY(g, "Concat", "axis=0", x, lone));
        const onr_gradient_report *report = check(y, &x, 1, ONR_CHECK_FAST);
        CHECK(!report->passed);
        CHECK_EQUAL(report->element, 12345);
        onr_graph_release(g);
    }
}

TEST(gradient_check, compiles_at_most_four_plans_whatever_the_size)
{
    const char *const sizes[] = {"2", "8 8", "32 32"};
    for (size_t i = 0; i < 2 * COUNT_OF(sizes); i++) {
        onr_graph *g = formula_graph();
        const onr_lazy *x = formula_variable(g, "x", ONR_TYPE_FLOAT32, sizes[i / 2], NULL);
        const onr_gradient_report *report = check(APPLY(g, "HardSigmoid", "alpha=1", x), &x, 1,
                                                  i % 2 ? ONR_CHECK_FULL : ONR_CHECK_FAST);
        CHECK(report->passed);
        CHECK(report->compiles > 0 && report->compiles <= 4);
        CHECK_EQUAL(onr_graph_counter(g, ONR_COUNTER_COMPILES), report->compiles);
        onr_graph_release(g);
    }
}

TEST(gradient_check, kinks_and_idle_variables_are_reported)
{
    onr_graph *g = formula_graph();
    const onr_lazy *x = formula_variable(g, "x", ONR_TYPE_FLOAT32, "3", DOUBLES(-1, 0, 1));
    const onr_lazy *unused = formula_variable(g, "unused", ONR_TYPE_FLOAT32, "3", NULL);
    const onr_gradient_report *report =
        check(APPLY(g, "Relu", NULL, x), LAZIES(x, unused), 2, ONR_CHECK_FAST);
    CHECK(report->passed);
    CHECK_EQUAL(report->kinks, 1);
    REQUIRE(report->idle_count == 1);
    CHECK_STRING(report->idle[0], "unused");
    CHECK_EQUAL(check(APPLY(g, "Floor", NULL, x), &x, 1, ONR_CHECK_FAST)->resolved, 0);
    onr_graph_release(g);
}

TEST(gradient_check, having_nothing_to_compare_is_an_error)
{
    onr_graph *g = formula_graph();
    const onr_lazy *x = formula_variable(g, "x", ONR_TYPE_FLOAT32, "2", DOUBLES(-1, 1));
    const onr_lazy *other = formula_variable(g, "other", ONR_TYPE_FLOAT32, "2", NULL);
    const onr_lazy *whole = formula_variable(g, "whole", ONR_TYPE_INT64, "2", NULL);
    const struct {
        const onr_lazy *y;
        const onr_lazy *variable;
        const char *cause;
    } cases[] = {
        {APPLY(g, "Log", NULL, x), x, "element 0 of the result is NaN"},
        {APPLY(g, "Asin", NULL, x), x, "not finite a small step away"},
        {APPLY(g, "Less", NULL, x, other), x, "the result is bool"},
        {x, other, "no floating-point path leads to the result from \"other\""},
        {x, whole, "\"whole\" is int64"},
        {x, APPLY(g, "Neg", NULL, x), "only variables"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const onr_gradient_report *report = NULL;
        CHECK_FAILS(
            onr_lazy_check_gradients(cases[i].y, &cases[i].variable, 1, ONR_CHECK_FAST, &report),
            cases[i].cause);
        CHECK(report == NULL);
    }
    onr_graph_release(g);
}
