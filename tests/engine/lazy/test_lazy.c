/* Lazy tensors: building, evaluating, differentiating, and calling models. */
#include <math.h>

#include "base/tensor/tensor.h"
#include "tests/api/exports.h"
#include "tests/api/formulas.h"

static const onr_lazy *vector(onr_graph *g, const char *name, const double elements[3])
{
    return formula_variable(g, name, ONR_TYPE_FLOAT32, "3", elements);
}

TEST(lazy, operators_are_built_by_name_with_attributes_and_omitted_inputs)
{
    onr_graph *g = formula_graph();
    const onr_lazy *x = vector(g, "x", DOUBLES(-2, 1, 4));
    CHECK_VALUES(x, -2, 1, 4);
    CHECK_VALUES(APPLY(g, "LeakyRelu", "alpha=0.25", x), -0.5, 1, 4);
    CHECK_VALUES(APPLY(g, "LeakyRelu", "alpha=0.5", x), -1, 1, 4);
    CHECK_VALUES(APPLY(g, "Clip", NULL, x, NULL, onr_lazy_scalar(g, ONR_TYPE_FLOAT32, 2)), -2, 1,
                 2);
    const onr_lazy *constant = onr_lazy_apply(g, "Constant", NULL, 0, "value=[1,2,3]");
    CHECK_VALUES(APPLY(g, "Add", NULL, x, constant), -1, 3, 7);
    onr_tensor *seven = tensor_of(ONR_TYPE_FLOAT32, "", DOUBLES(7));
    const onr_lazy *kept = onr_lazy_constant(g, seven);
    onr_tensor_release(seven);
    CHECK_VALUES(kept, 7);
    const onr_lazy *pads = onr_lazy_integers(g, (int64_t[]){1, 2}, 2);
    CHECK_VALUES(APPLY(g, "ai.onnx::Pad", "mode=edge", x, pads), -2, -2, 1, 4, 4, 4);
    const onr_lazy *parts[2];
    onr_lazy_apply_many(g, "Split", LAZIES(x, pads), 2, NULL, parts, 2);
    CHECK_VALUES(parts[0], -2);
    CHECK_VALUES(parts[1], 1, 4);
    onr_graph_release(g);
}

TEST(lazy, equal_expressions_are_one_but_variables_and_random_draws_are_not)
{
    onr_graph *g = formula_graph();
    const onr_lazy *x = vector(g, "x", NULL);
    CHECK(APPLY(g, "Relu", NULL, x) == APPLY(g, "Relu", NULL, x));
    CHECK(APPLY(g, "Elu", NULL, x) != APPLY(g, "Selu", NULL, x));
    CHECK(x != vector(g, "x", NULL));
    const onr_lazy *first = APPLY(g, "RandomUniformLike", NULL, x);
    const onr_lazy *second = APPLY(g, "RandomUniformLike", NULL, x);
    CHECK_VALUES(APPLY(g, "Equal", NULL, first, second), 0, 0, 0);
    CHECK_VALUES(APPLY(g, "Equal", NULL, first, first), 1, 1, 1);
    onr_graph_release(g);
}

TEST(lazy, a_failed_builder_passes_its_message_on)
{
    onr_graph *g = formula_graph();
    onr_graph *other = formula_graph();
    const onr_lazy *x = vector(g, "x", NULL);
    const onr_lazy *unknown = APPLY(g, "Swirl", NULL, x);
    CHECK_FAILS(onr_lazy_status(APPLY(g, "Elu", "beta=1", x)), "unknown attribute \"beta\"");
    CHECK_FAILS(onr_lazy_status(APPLY(g, "Elu", "alpha=soft", x)), "alpha");
    CHECK_FAILS(onr_lazy_status(APPLY(g, "Add", NULL, x)), "it has 1 input, but takes 2");
    CHECK_FAILS(onr_lazy_status(APPLY(g, "Add", NULL, x, NULL)), "input 1 is required");
    CHECK_FAILS(onr_lazy_status(APPLY(other, "Relu", NULL, x)), "another graph");
    CHECK_FAILS(onr_lazy_status(APPLY(NULL, "Relu", NULL, x)), "NULL");
    CHECK_FAILS(onr_lazy_status(formula_gradient(NULL, NULL, x)), "NULL");
    CHECK_FAILS(onr_lazy_status(onr_lazy_jvp(x, &x, NULL, 1)), "NULL");
    CHECK_FAILS(onr_lazy_status(onr_lazy_constant(g, NULL)), "NULL");
    CHECK_FAILS(formula_run(formula_gradient(APPLY(g, "Add", NULL, x, unknown), NULL, x)),
                "unsupported operator: Swirl");
    CHECK_FAILS(onr_lazy_assign(APPLY(g, "Relu", NULL, x), NULL), "only a variable");
    onr_graph_release(other);
    CHECK_FAILS(onr_graph_create(NULL, 1000, &other), "opset 1000");
    CHECK(other == NULL);
    onr_graph_release(g);
}

TEST(lazy, a_failed_evaluation_names_the_node_and_leaves_the_graph_usable)
{
    onr_graph *g = formula_graph();
    const onr_lazy *x = vector(g, "x", DOUBLES(1, 2, 3));
    const onr_lazy *late = onr_lazy_variable(g, "late", NULL);
    const onr_lazy *sum = APPLY(g, "Add", NULL, x, late);
    CHECK_FAILS(formula_run(sum), "the variable \"late\" has no value");
    formula_assign(late, ONR_TYPE_FLOAT32, "2", NULL);
    CHECK_FAILS(formula_run(sum), "node \"Add_0\" (Add)");
    formula_assign(late, ONR_TYPE_FLOAT32, "3", DOUBLES(10, 20, 30));
    CHECK_VALUES(sum, 11, 22, 33);
    formula_assign(late, ONR_TYPE_INT64, "3", NULL);
    CHECK_FAILS(formula_run(sum), "int64");
    CHECK_FAILS(formula_run(formula_gradient(late, NULL, x)), "only floating-point");
    onr_graph_release(g);
}

TEST(lazy, printing_shows_operators_under_their_own_names)
{
    onr_graph *g = formula_graph();
    const onr_lazy *y = APPLY(g, "HardSigmoid", "alpha=0.25", vector(g, "x", NULL));
    const char *const parts[] = {"alpha=0.25", "HardSigmoid_0", "digraph"};
    for (onr_description what = ONR_DESCRIBE_IR; what <= ONR_DESCRIBE_DOT; what++) {
        char *string = NULL;
        REQUIRE_OK(onr_lazy_describe(y, what, &string));
        CHECK_CONTAINS(string, "hard_sigmoid");
        CHECK_CONTAINS(string, parts[what]);
        onr_text_release(string);
    }
    onr_graph_release(g);
}

TEST(lazy, new_values_and_sizes_compile_nothing)
{
    onr_graph *g = formula_graph();
    const onr_lazy *x = vector(g, "x", DOUBLES(1, 2, 3));
    const onr_lazy *square = APPLY(g, "Mul", NULL, x, x);
    const onr_lazy *derivative = formula_gradient(square, NULL, x);
    CHECK_EQUAL(onr_graph_counter(g, ONR_COUNTER_COMPILES), 0);
    CHECK_VALUES(square, 1, 4, 9);
    CHECK_VALUES(derivative, 2, 4, 6);
    CHECK_EQUAL(onr_graph_counter(g, ONR_COUNTER_COMPILES), 2);
    formula_assign(x, ONR_TYPE_FLOAT32, "4", DOUBLES(5, 6, 7, 8));
    CHECK_VALUES(square, 25, 36, 49, 64);
    CHECK_VALUES(formula_gradient(APPLY(g, "Mul", NULL, x, x), NULL, x), 10, 12, 14, 16);
    CHECK_EQUAL(onr_graph_counter(g, ONR_COUNTER_COMPILES), 2);
    CHECK_EQUAL(onr_graph_counter(g, ONR_COUNTER_TRACES), 2);
    onr_graph_release(g);
}

TEST(lazy, results_outlive_later_evaluations_and_the_graph)
{
    onr_graph *g = formula_graph();
    const onr_lazy *x = vector(g, "x", DOUBLES(1, 2, 3));
    const onr_lazy *wanted[] = {APPLY(g, "Neg", NULL, x), x, APPLY(g, "Neg", NULL, x)};
    onr_tensor *results[2][3];
    REQUIRE_OK(onr_lazy_evaluate(wanted, 3, results[0]));
    formula_assign(x, ONR_TYPE_FLOAT32, "3", DOUBLES(2, 4, 6));
    REQUIRE_OK(onr_lazy_evaluate(wanted, 3, results[1]));
    onr_graph_release(g);
    for (int run = 0; run < 2; run++) {
        for (int i = 0; i < 3; i++) {
            CHECK_NEAR(tensor_double(results[run][i], 2), (run + 1) * (i == 1 ? 3 : -3), 0);
            onr_tensor_release(results[run][i]);
        }
    }
}

TEST(lazy, gradients_reach_variables_and_intermediates)
{
    onr_graph *g = formula_graph();
    const onr_lazy *a = vector(g, "a", DOUBLES(1, 2, 3));
    const onr_lazy *b = vector(g, "b", DOUBLES(4, 5, 6));
    const onr_lazy *product = APPLY(g, "Mul", NULL, a, b);
    const onr_lazy *y = APPLY(g, "Mul", NULL, product, a);
    const onr_lazy *unused = vector(g, "unused", NULL);
    const onr_lazy *found[4];
    onr_lazy_gradients(y, vector(g, "v", DOUBLES(1, 0, -1)), LAZIES(a, b, product, unused), 4,
                       found);
    CHECK_VALUES(found[0], 8, 0, -36);
    CHECK_VALUES(found[1], 1, 0, -9);
    CHECK_VALUES(found[2], 1, 0, -3);
    CHECK_VALUES(found[3], 0, 0, 0);
    CHECK_VALUES(APPLY(g, "Sum", NULL, found[0], found[1], found[2], found[3]), 10, 0, -48);
    const onr_lazy *misfit = formula_variable(g, "misfit", ONR_TYPE_FLOAT32, "2", NULL);
    CHECK_FAILS(formula_run(formula_gradient(y, misfit, a)), "the cotangent has the shape");
    onr_graph_release(g);
}

TEST(lazy, a_jvp_sums_the_tangents_and_obeys_scaled_derivatives)
{
    onr_graph *g = formula_graph();
    const onr_lazy *a = vector(g, "a", DOUBLES(1, 2, 3));
    const onr_lazy *b = vector(g, "b", DOUBLES(4, 5, 6));
    const onr_lazy *tangents[] = {vector(g, "u", DOUBLES(1, 0, 1)),
                                  vector(g, "v", DOUBLES(0, 1, 1))};
    const onr_lazy *y = APPLY(g, "Mul", NULL, a, b);
    CHECK_VALUES(onr_lazy_jvp(y, LAZIES(a, b), tangents, 2), 4, 2, 9);
    CHECK_VALUES(onr_lazy_jvp(b, &a, tangents, 1), 0, 0, 0);
    const onr_lazy *scaled = onr_lazy_scale_derivatives(y, 0, -1);
    CHECK_VALUES(scaled, 4, 10, 18);
    CHECK_VALUES(onr_lazy_jvp(scaled, &a, tangents, 1), 0, 0, 0);
    CHECK_VALUES(formula_gradient(scaled, NULL, a), -4, -5, -6);
    onr_graph_release(g);
}

/* The Hessian of x0 * x1 * x2 has x2, x1 and x0 off its diagonal. */
TEST(lazy, the_modes_compose_into_hessian_vector_products)
{
    onr_graph *g = formula_graph();
    const onr_lazy *x = vector(g, "x", DOUBLES(2, 3, 5));
    const onr_lazy *v = vector(g, "v", DOUBLES(1, -1, 2));
    const onr_lazy *y = APPLY(g, "ReduceProd", NULL, x);
    const onr_lazy *gradient = formula_gradient(y, NULL, x);
    CHECK_VALUES(gradient, 15, 10, 6);
    CHECK_VALUES(onr_lazy_jvp(gradient, &x, &v, 1), 1, 9, 1);
    CHECK_VALUES(formula_gradient(gradient, v, x), 1, 9, 1);
    CHECK_VALUES(formula_gradient(onr_lazy_jvp(y, &x, &v, 1), NULL, x), 1, 9, 1);
    onr_graph_release(g);
}

TEST(lazy, a_discarded_row_of_softmax_has_a_zero_gradient)
{
    onr_graph *g = formula_graph();
    const onr_lazy *x =
        formula_variable(g, "x", ONR_TYPE_FLOAT32, "2 2", DOUBLES(0, 0, -INFINITY, -INFINITY));
    const onr_lazy *v = formula_variable(g, "v", ONR_TYPE_FLOAT32, "2 2", DOUBLES(1, 0, 1, 0));
    const onr_lazy *weights = APPLY(g, "Softmax", NULL, x);
    const onr_lazy *cleaned = APPLY(g, "Where", NULL, APPLY(g, "IsNaN", NULL, weights),
                                    onr_lazy_scalar(g, ONR_TYPE_FLOAT32, 0), weights);
    CHECK_VALUES(formula_gradient(cleaned, v, x), 0.25, -0.25, 0, 0);
    CHECK_VALUES(formula_gradient(weights, v, x), 0.25, -0.25, NAN, NAN);
    onr_graph_release(g);
}

TEST(lazy, a_gradient_shares_the_mask_of_its_dropout_and_each_evaluation_draws_anew)
{
    onr_graph *g = formula_graph();
    const onr_lazy *x = formula_variable(g, "x", ONR_TYPE_FLOAT32, "200", NULL);
    const onr_lazy *y = APPLY(g, "Dropout", NULL, x, NULL, onr_lazy_scalar(g, ONR_TYPE_BOOL, 1));
    const onr_lazy *wanted[] = {y, formula_gradient(y, x, x)};
    onr_tensor *results[4];
    REQUIRE_OK(onr_lazy_evaluate(wanted, 2, results));
    REQUIRE_OK(onr_lazy_evaluate(wanted, 2, results + 2));
    CHECK(have_same_bits(results[0], results[1]));
    CHECK(have_same_bits(results[2], results[3]));
    CHECK(!have_same_bits(results[0], results[2]));
    for (size_t i = 0; i < COUNT_OF(results); i++) {
        onr_tensor_release(results[i]);
    }
    onr_graph_release(g);
}

/* The count of repeats is data, so the run pauses between the square and the sum. */
TEST(lazy, derivatives_cross_a_pause_to_read_a_tensor)
{
    onr_graph *g = formula_graph();
    const onr_lazy *x = vector(g, "x", DOUBLES(1, 2, 3));
    const onr_lazy *square = APPLY(g, "Mul", NULL, x, x);
    const onr_lazy *repeats = APPLY(g, "Cast", "to=int64", APPLY(g, "ReduceMax", NULL, square));
    const onr_lazy *y = APPLY(g, "ReduceSum", NULL, APPLY(g, "Tile", NULL, square, repeats));
    const onr_lazy *gradient = formula_gradient(y, NULL, x);
    CHECK_VALUES(gradient, 18, 36, 54);
    formula_assign(x, ONR_TYPE_FLOAT32, "2", DOUBLES(2, 1));
    CHECK_VALUES(gradient, 16, 8);
    CHECK_VALUES(onr_lazy_jvp(y, &x, &x, 1), 40);
    CHECK_VALUES(onr_lazy_jvp(gradient, &x, &x, 1), 16, 8);
    onr_graph_release(g);
}

/* y = relu(x w), where w is [[1], [-2]]. */
static onr_model *load_layer(void)
{
    model_builder model = {0};
    builder_add_input(&model, "x", ONR_TYPE_FLOAT32, "n 2");
    builder_add_weight(&model, "w", tensor_of(ONR_TYPE_FLOAT32, "2 1", DOUBLES(1, -2)));
    builder_add_node(&model, "MatMul", "x w", "product");
    builder_add_node(&model, "Relu", "product", "y");
    builder_add_output(&model, "y");
    return builder_load_model(&model, NULL);
}

TEST(lazy, a_call_takes_inputs_and_weights_and_keeps_its_model)
{
    onr_graph *g = formula_graph();
    onr_model *model = load_layer();
    const char *const names[] = {"x", "w"};
    const onr_lazy *x = formula_variable(g, "x", ONR_TYPE_FLOAT32, "2 2", DOUBLES(5, 1, 1, 3));
    const onr_lazy *w = formula_variable(g, "w", ONR_TYPE_FLOAT32, "2 1", DOUBLES(1, 1));
    const onr_lazy *y = onr_lazy_call(g, model, names, &x, 1, "y");
    const onr_lazy *product = onr_lazy_call(g, model, names, &x, 1, "product");
    const onr_lazy *reweighted = onr_lazy_call(g, model, names, LAZIES(x, w), 2, "y");
    onr_model_release(model);
    CHECK_VALUES(y, 3, 0);
    CHECK_VALUES(product, 3, -5);
    CHECK_VALUES(formula_gradient(y, NULL, x), 1, -2, 0, 0);
    CHECK_VALUES(APPLY(g, "Add", NULL, y, reweighted), 9, 4);
    CHECK_VALUES(formula_gradient(reweighted, NULL, w), 6, 4);
    onr_graph_release(g);
}

TEST(lazy, a_call_refuses_what_the_model_does_not_take)
{
    onr_graph *g = formula_graph();
    onr_model *model = load_layer();
    const char *const names[] = {"w", "x", "x", "z"};
    const onr_lazy *x = formula_variable(g, "x", ONR_TYPE_FLOAT32, "2 3", NULL);
    CHECK_FAILS(formula_run(onr_lazy_call(g, model, names, &x, 1, "y")), "\"x\" has no argument");
    CHECK_FAILS(formula_run(onr_lazy_call(g, model, names + 1, LAZIES(x, x), 2, "y")), "twice");
    CHECK_FAILS(formula_run(onr_lazy_call(g, model, names + 3, &x, 1, "y")), "or weight \"z\"");
    CHECK_FAILS(formula_run(onr_lazy_call(g, model, names + 1, &x, 1, "z")), "no tensor \"z\"");
    const onr_lazy *y = onr_lazy_call(g, model, names + 1, &x, 1, "y");
    CHECK_FAILS(formula_run(y), "\"x\" must have size 2 on axis 1");
    formula_assign(x, ONR_TYPE_FLOAT64, "2 2", NULL);
    CHECK_FAILS(formula_run(y), "\"x\" must be float32, not float64");
    onr_model_release(model);
    onr_graph_release(g);
}

TEST(lazy, a_sequence_can_be_a_variable_but_not_a_constant)
{
    onr_graph *g = formula_graph();
    onr_tensor *item = tensor_of(ONR_TYPE_FLOAT32, "2", DOUBLES(3, 4));
    onr_tensor *pair = NULL;
    REQUIRE_OK(
        onr_container_create(ONR_TYPE_SEQUENCE, (const onr_tensor *[]){item, item}, 2, &pair));
    const onr_lazy *s = onr_lazy_variable(g, "s", pair);
    const onr_lazy *joined = APPLY(g, "ConcatFromSequence", "axis=0", s);
    CHECK_VALUES(joined, 3, 4, 3, 4);
    CHECK_FAILS(onr_lazy_status(onr_lazy_constant(g, pair)), "but not a constant");
    onr_tensor *result = NULL;
    const onr_lazy *negated = APPLY(g, "Neg", NULL, s);
    CHECK_FAILS(onr_lazy_evaluate(&negated, 1, &result), "sequence");
    const onr_gradient_report *report = NULL;
    CHECK_FAILS(onr_lazy_check_gradients(joined, &s, 1, ONR_CHECK_FULL, &report), "sequence");
    onr_tensor_release(pair);
    onr_tensor_release(item);
    onr_graph_release(g);
}
