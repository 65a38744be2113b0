/* Training on a loss that is a lazy expression. */
#include "tests/api/formulas.h"
#include "tests/train/reference_trainer.h"

static const onr_lazy *squared_error(onr_graph *g, const char *output)
{
    const onr_lazy *error =
        APPLY(g, "Sub", NULL, onr_lazy_variable(g, output, NULL), onr_lazy_variable(g, "", NULL));
    return APPLY(g, "Mul", NULL, error, error);
}

TEST(lazy_loss, a_spelled_out_mse_trains_as_the_formula_says_and_outlives_its_graph)
{
    reference_trainer t = reference_create((reference_design){.loss = ONR_LOSS_MSE});
    onr_graph *g = formula_graph();
    REQUIRE_OK(onr_trainer_set_loss(t.trainer, ONR_LOSS_L1, NULL));
    REQUIRE_OK(onr_trainer_set_lazy_loss(t.trainer, squared_error(g, "y")));
    onr_graph_release(g);
    reference_step_both(&t, 0, 7);
    reference_step_both(&t, 4, 6);
    CHECK_EQUAL(onr_trainer_counter(t.trainer, ONR_COUNTER_COMPILES), 1);
    onr_trainer_release(t.trainer);
}

/* The mean of strength * b^2 over four elements has the gradient strength * b / 2. */
TEST(lazy_loss, may_read_weights_and_variables_that_change_between_steps)
{
    reference_trainer t = reference_create((reference_design){.loss = ONR_LOSS_MSE});
    onr_graph *g = formula_graph();
    const onr_lazy *b = onr_lazy_variable(g, "b", NULL);
    const onr_lazy *strength = formula_variable(g, "strength", ONR_TYPE_FLOAT32, "", DOUBLES(0));
    REQUIRE_OK(onr_trainer_select(t.trainer, "b"));
    REQUIRE_OK(onr_trainer_set_lazy_loss(
        t.trainer, APPLY(g, "Mul", NULL, APPLY(g, "Mul", NULL, b, b), strength)));
    for (int step = 1; step <= 3; step++) {
        formula_assign(strength, ONR_TYPE_FLOAT32, "", DOUBLES(step));
        CHECK_OK(reference_step(&t, 0, 5));
        for (int i = BIAS_START; i < UNKNOWNS; i++) {
            t.weights[i] *= 1 - 0.1 * step / 2;
        }
        CHECK_NEAR(reference_distance(&t), 0, REFERENCE_TOLERANCE);
    }
    CHECK_EQUAL(onr_trainer_counter(t.trainer, ONR_COUNTER_COMPILES), 1);
    onr_graph_release(g);
    onr_trainer_release(t.trainer);
}

/* The gradient of y^2 / 2 with respect to y is y, so this too is the squared error. */
TEST(lazy_loss, may_hold_a_gradient)
{
    reference_trainer t = reference_create((reference_design){.loss = ONR_LOSS_MSE});
    onr_graph *g = formula_graph();
    const onr_lazy *y = onr_lazy_variable(g, "y", NULL);
    const onr_lazy *half = onr_lazy_scalar(g, ONR_TYPE_FLOAT32, 0.5);
    const onr_lazy *derivative = formula_gradient(APPLY(g, "Mul", NULL, y, y), half, y);
    const onr_lazy *error = APPLY(g, "Sub", NULL, derivative, onr_lazy_variable(g, "", NULL));
    REQUIRE_OK(onr_trainer_set_lazy_loss(t.trainer, APPLY(g, "Mul", NULL, error, error)));
    reference_step_both(&t, 0, 7);
    onr_graph_release(g);
    onr_trainer_release(t.trainer);
}

static onr_model *dense_layer(void)
{
    model_builder layer = {0};
    builder_add_input(&layer, "x", ONR_TYPE_FLOAT32, "n 2");
    builder_add_weight(&layer, "w", tensor_of(ONR_TYPE_FLOAT32, "2 1", DOUBLES(4, -8)));
    builder_add_node(&layer, "MatMul", "x w", "y");
    builder_add_output(&layer, "y");
    return builder_load_model(&layer, NULL);
}

/* For y = x w, the gradient by x is w, and the mean of its square over two elements has the
 * gradient w too. So a step with a learning rate of 0.25 takes a quarter off. */
TEST(lazy_loss, a_penalty_on_the_inputs_gradient_needs_a_call_of_the_model)
{
    onr_model *model = dense_layer();
    onr_trainer *trainer = NULL;
    REQUIRE_OK(onr_trainer_create(model, &trainer));
    REQUIRE_OK(onr_trainer_set_optimizer(trainer, ONR_OPTIMIZER_SGD));
    REQUIRE_OK(onr_trainer_set(trainer, ONR_SETTING_LEARNING_RATE, 0.25));

    onr_graph *g = formula_graph();
    const onr_lazy *x = onr_lazy_variable(g, "x", NULL);
    const onr_lazy *y = onr_lazy_variable(g, "y", NULL);
    CHECK_FAILS(onr_trainer_set_lazy_loss(trainer, formula_gradient(y, NULL, x)), "onr_lazy_call");
    CHECK_FAILS(onr_trainer_set_lazy_loss(trainer, onr_lazy_jvp(y, &x, &x, 1)), "onr_lazy_call");
    y = onr_lazy_call(g, model, (const char *[]){"x", "w"},
                      LAZIES(x, onr_lazy_variable(g, "w", NULL)), 2, "y");
    const onr_lazy *derivative = formula_gradient(y, NULL, x);
    REQUIRE_OK(onr_trainer_set_lazy_loss(trainer, APPLY(g, "Mul", NULL, derivative, derivative)));

    onr_dataset *data = dataset_of(tensor_of(ONR_TYPE_FLOAT32, "3 2", NULL), NULL);
    CHECK_OK(onr_trainer_step(trainer, data));
    double weights[2];
    (void)read_weight(trainer, "w", weights);
    CHECK_NEAR(weights[0], 3, 1e-6);
    CHECK_NEAR(weights[1], -6, 1e-6);
    onr_dataset_release(data);
    onr_graph_release(g);
    onr_trainer_release(trainer);
    onr_model_release(model);
}

static onr_trainer *train_on_call(const onr_model *model, const onr_lazy *loss)
{
    onr_trainer *trainer = NULL;
    REQUIRE_OK(onr_trainer_create(model, &trainer));
    REQUIRE_OK(onr_trainer_set_optimizer(trainer, ONR_OPTIMIZER_SGD));
    REQUIRE_OK(onr_trainer_set(trainer, ONR_SETTING_LEARNING_RATE, 0.25));
    REQUIRE_OK(onr_trainer_set_lazy_loss(trainer, loss));
    onr_dataset *data = dataset_of(tensor_of(ONR_TYPE_FLOAT32, "1 2", DOUBLES(1, 0)), NULL);
    CHECK_OK(onr_trainer_step(trainer, data));
    CHECK_OK(onr_trainer_step(trainer, data));
    onr_dataset_release(data);
    return trainer;
}

/* For x = (1, 0), y is the first element of w, and the gradient is twice that, or the
 * teacher's 4. */
TEST(lazy_loss, a_call_sees_the_present_weights_of_the_trainers_own_model_alone)
{
    onr_model *model = dense_layer();
    onr_model *teacher = dense_layer();
    onr_graph *g = formula_graph();
    const onr_lazy *x = onr_lazy_variable(g, "x", NULL);
    const onr_lazy *y = onr_lazy_variable(g, "y", NULL);
    const onr_lazy *w = onr_lazy_variable(g, "w", NULL);
    const onr_lazy *called = onr_lazy_call(g, model, (const char *[]){"x"}, &x, 1, "y");
    const onr_lazy *taught = onr_lazy_call(g, teacher, (const char *[]){"x"}, &x, 1, "y");
    const onr_lazy *square = APPLY(g, "Mul", NULL, called, called);
    const struct {
        const onr_lazy *loss;
        double weight;
    } cases[] = {
        {APPLY(g, "Mul", NULL, y, called), 1},
        {square, 1},
        {APPLY(g, "Mul", NULL, y, taught), 2},
        /* The mean of (2 y, 0) times w. */
        {APPLY(g, "Mul", NULL, formula_gradient(square, NULL, w), w), 1},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        onr_trainer *trainer = train_on_call(model, cases[i].loss);
        double weights[2];
        (void)read_weight(trainer, "w", weights);
        CHECK_NEAR(weights[0], cases[i].weight, 1e-6);
        onr_trainer_release(trainer);
    }
    onr_graph_release(g);
    onr_model_release(teacher);
    onr_model_release(model);
}

TEST(lazy_loss, a_refused_one_leaves_the_old_loss_in_force)
{
    reference_trainer t = reference_create((reference_design){.loss = ONR_LOSS_MSE});
    onr_graph *g = formula_graph();
    CHECK_FAILS(onr_trainer_set_lazy_loss(t.trainer, squared_error(g, "depth")), "\"depth\"");
    CHECK_FAILS(onr_trainer_set_lazy_loss(t.trainer, APPLY(g, "Swirl", NULL, NULL)), "Swirl");
    CHECK_FAILS(onr_trainer_set_lazy_loss(t.trainer, NULL), "NULL");
    reference_step_both(&t, 0, 7);
    onr_graph_release(g);
    onr_trainer_release(t.trainer);
}
