/* Custom operators in lazy expressions, and their derivatives. */
#include "base/tensor/tensor.h"
#include "tests/engine/custom/operators.h"
#include "tests/fuzz/targets.h"
#include "tests/hardening/oom_injection.h"

static onr_graph *graph_with(operator_state *state)
{
    onr_options *options = options_with_operators(state);
    onr_graph *owner = NULL;
    REQUIRE_OK(onr_graph_create(options, 21, &owner));
    onr_options_release(options);
    return owner;
}

/* sin(2 x^2 s) + sum(x), for variables[] = {x, s}. */
static const onr_lazy *use_both_outputs(onr_graph *owner, const onr_lazy *const *variables)
{
    const onr_lazy *outputs[2];
    onr_lazy_apply_many(owner, "test::Pair", variables, 2, "k=2.0", outputs, 2);
    return APPLY(owner, "Add", NULL, APPLY(owner, "Sin", NULL, outputs[0]), outputs[1]);
}

static const onr_lazy *vector(onr_graph *owner, const char *name, const double *elements)
{
    return formula_variable(owner, name, ONR_TYPE_FLOAT32, "2", elements);
}

TEST(custom_expressions, the_text_of_an_attribute_decides_its_type)
{
    onr_graph *owner = graph_with(&(operator_state){0});
    onr_tensor *words = NULL;
    REQUIRE_OK(onr_tensor_create(ONR_TYPE_STRING, 1, &(int64_t){2}, &words));
    REQUIRE_OK(onr_tensor_set_string(words, 1, "word", 4));
    const char *attributes = "a=1 b=1.5 c=[1,2.5] d=[] e='p q' f=[1,x] g=int8:[3] h=true i=float32";
    /* The first is folded. */
    const onr_lazy *inputs[] = {onr_lazy_constant(owner, words),
                                onr_lazy_variable(owner, "w", words)};
    for (size_t i = 0; i < COUNT_OF(inputs); i++) {
        const onr_lazy *labels = APPLY(owner, "test::Label", attributes, inputs[i]);
        onr_tensor *result = NULL;
        REQUIRE_OK(onr_lazy_evaluate(&labels, 1, &result));
        const char *label = ((const onr_string *)onr_tensor_data(result))[1].bytes;
        CHECK_CONTAINS(label, i ? "word Label_1 " : "word Label_0 ");
        CHECK_CONTAINS(label, " a:int64[]=1 b:float32[]=1.5 c:float32[2]=1=2.5 d:int64[0] "
                              "e:string[]=p q f:string[2]=1=x g:int8[1]=3 h:int64[]=1 "
                              "i:string[]=float32");
        onr_tensor_release(result);
    }
    CHECK_FAILS(onr_lazy_status(APPLY(owner, "Label", NULL, inputs[0])), "unsupported operator");
    onr_tensor_release(words);
    onr_graph_release(owner);
}

TEST(custom_expressions, one_call_of_a_derivative_serves_every_input_and_output)
{
    operator_state state = {0};
    onr_graph *owner = graph_with(&state);
    const onr_lazy *xs[] = {vector(owner, "x", DOUBLES(1, 2)), vector(owner, "s", DOUBLES(0, 0))};
    const onr_lazy *y = use_both_outputs(owner, xs);
    const onr_lazy *gradients[2];
    onr_lazy_gradients(y, NULL, xs, 2, gradients);
    CHECK_VALUES(APPLY(owner, "Concat", "axis=0", y, gradients[0], gradients[1]), 3, 3, 2, 2, 2, 8);
    CHECK(state.compute_calls == 1 && state.vjp_calls == 1);
    CHECK_VALUES(onr_lazy_jvp(y, &xs[1], &xs[0], 1), 2, 16);

    const onr_lazy *squares = APPLY(owner, "test::Pair", NULL, xs[0]);
    const onr_lazy *gradient = formula_gradient(squares, NULL, xs[0]);
    CHECK_VALUES(gradient, 2, 4);
    CHECK_FAILS(formula_run(formula_gradient(gradient, NULL, xs[0])), "of the second order");
    CHECK_FAILS(formula_run(onr_lazy_jvp(gradient, xs, xs, 1)), "(Pair): a custom operator has no");
    formula_assign(xs[0], ONR_TYPE_FLOAT16, "3", DOUBLES(1, 2, 3));
    CHECK_VALUES(gradient, 2, 4, 6);
    onr_graph_release(owner);
}

TEST(custom_expressions, a_missing_derivative_is_an_error)
{
    onr_graph *owner = graph_with(&(operator_state){.lacks_jvp = true, .lacks_vjp = true});
    const onr_lazy *x = vector(owner, "x", NULL);
    const onr_lazy *y = APPLY(owner, "Add", NULL, x, APPLY(owner, "test::Pair", NULL, x));
    const onr_gradient_report *report = NULL;
    CHECK_FAILS(formula_run(formula_gradient(y, NULL, x)),
                "(Pair): the custom operator has no vjp");
    CHECK_FAILS(formula_run(onr_lazy_jvp(y, &x, &x, 1)), "(Pair): the custom operator has no jvp");
    CHECK_FAILS(onr_lazy_check_gradients(y, &x, 1, ONR_CHECK_FAST, &report), "has no jvp");
    onr_graph_release(owner);
}

TEST(custom_expressions, the_gradient_check_tests_each_mode_that_there_is)
{
    static const operator_state cases[] = {
        {0},
        {.lacks_jvp = true},
        {.lacks_vjp = true},
        {.vjp_error = 0.01},
        {.jvp_error = 0.01},
        {.lacks_jvp = true, .vjp_error = 0.01},
        {.lacks_vjp = true, .jvp_error = 0.01},
    };
    for (size_t i = 0; i < 2 * COUNT_OF(cases); i++) {
        operator_state state = cases[i / 2];
        onr_graph *owner = graph_with(&state);
        const onr_lazy *xs[] = {vector(owner, "x", DOUBLES(0.5, -0.25)),
                                vector(owner, "s", DOUBLES(1, 2))};
        const onr_gradient_report *report = NULL;
        REQUIRE_OK(onr_lazy_check_gradients(use_both_outputs(owner, xs), xs, 2,
                                            i % 2 ? ONR_CHECK_FULL : ONR_CHECK_FAST, &report));
        CHECK_THAT(report->passed == (state.vjp_error + state.jvp_error == 0), "case %zu", i);
        CHECK(report->checked_forward != state.lacks_jvp);
        CHECK(report->checked_reverse != state.lacks_vjp);
        CHECK(report->resolved > 0);
        CHECK_STRING(report->node, report->passed ? "" : "Pair_0");
        CHECK(report->is_reverse_mode == (state.vjp_error != 0));
        onr_graph_release(owner);
    }
}

TEST(custom_expressions, the_gradient_check_needs_float64_only_on_the_way_from_a_variable)
{
    onr_graph *owner = graph_with(&(operator_state){.refuses_double = true});
    const onr_lazy *x = vector(owner, "x", NULL);
    const onr_lazy *w = vector(owner, "w", NULL);
    const onr_lazy *y = APPLY(owner, "Mul", NULL, APPLY(owner, "test::Pair", NULL, x), w);
    const onr_gradient_report *report = NULL;
    CHECK_EQUAL(onr_lazy_check_gradients(y, &x, 1, ONR_CHECK_FAST, &report), ONR_ERROR_UNSUPPORTED);
    CHECK_STRING(onr_last_error(),
                 "node \"Pair_0\" (Pair): a gradient check computes in float64, so the custom "
                 "operator must take and give that type too: only float32 will do");
    REQUIRE_OK(onr_lazy_check_gradients(y, &w, 1, ONR_CHECK_FAST, &report));
    CHECK(report->passed);
    onr_graph_release(owner);
}

/* ---- Running out of memory ---- */

/* A failed expression stays failed, so all of it is built again. */
static onr_status differentiate(onr_graph *owner, const onr_tensor *point, onr_tensor **result)
{
    const onr_lazy *xs[] = {onr_lazy_variable(owner, "x", point),
                            onr_lazy_variable(owner, "s", point)};
    const onr_lazy *y = use_both_outputs(owner, xs);
    const onr_lazy *gradient = formula_gradient(y, NULL, xs[0]);
    const onr_gradient_report *report = NULL;
    const onr_status status = onr_lazy_check_gradients(y, xs, 1, ONR_CHECK_FAST, &report);
    return status == ONR_OK ? onr_lazy_evaluate(&gradient, 1, result) : status;
}

static uint64_t scenario_custom(const char *argument)
{
    (void)argument;
    static const float elements[] = {0.5F, -1};
    operator_state state = {0};
    onr_options *options = NULL;
    onr_graph *owner = NULL;
    onr_tensor *point = NULL;
    onr_tensor *result = NULL;
    RETRY_ON_OOM(onr_options_create(&options));
    RETRY_ON_OOM(add_operators(options, &state));
    RETRY_ON_OOM(onr_graph_create(options, 21, &owner));
    RETRY_ON_OOM(onr_tensor_borrow(ONR_TYPE_FLOAT32, 1, &(int64_t){2}, elements, &point));
    RETRY_ON_OOM(differentiate(owner, point, &result));
    const uint64_t hash = hash_tensor(0, result);
    onr_tensor_release(result);
    onr_tensor_release(point);
    onr_graph_release(owner);
    onr_options_release(options);
    return hash;
}

TEST(out_of_memory, custom_operators)
{
    const char *fault = fail_each_allocation(scenario_custom, "");
    CHECK_THAT(!fault, "%s", fault);
}
