/* Training on a loss that is a lazy expression. */
#include "tests/api/formulas.h"
#include "tests/train/twin.h"

static const onr_lazy *squared_error(onr_graph *g, const char *output)
{
    const onr_lazy *error =
        APPLY(g, "Sub", NULL, onr_lazy_variable(g, output, NULL), onr_lazy_variable(g, "", NULL));
    return APPLY(g, "Mul", NULL, error, error);
}

TEST(lazy_loss, a_spelled_out_mse_trains_as_the_formula_says_and_outlives_its_graph)
{
    twin t = twin_create((twin_design){.loss = ONR_LOSS_MSE});
    onr_graph *g = formula_graph();
    REQUIRE_OK(onr_trainer_set_loss(t.trainer, ONR_LOSS_L1, NULL));
    REQUIRE_OK(onr_trainer_set_lazy_loss(t.trainer, squared_error(g, "y")));
    onr_graph_release(g);
    twin_step_both(&t, 0, 7);
    twin_step_both(&t, 4, 6);
    CHECK_EQUAL(onr_trainer_counter(t.trainer, ONR_COUNTER_COMPILES), 1);
    onr_trainer_release(t.trainer);
}

/* The mean of strength * b^2 over four elements has the gradient strength * b / 2. */
TEST(lazy_loss, may_read_weights_and_variables_that_change_between_steps)
{
    twin t = twin_create((twin_design){.loss = ONR_LOSS_MSE});
    onr_graph *g = formula_graph();
    const onr_lazy *b = onr_lazy_variable(g, "b", NULL);
    const onr_lazy *strength = formula_variable(g, "strength", ONR_TYPE_FLOAT32, "", REALS(0));
    REQUIRE_OK(onr_trainer_select(t.trainer, "b"));
    REQUIRE_OK(onr_trainer_set_lazy_loss(
        t.trainer, APPLY(g, "Mul", NULL, APPLY(g, "Mul", NULL, b, b), strength)));
    for (int step = 1; step <= 3; step++) {
        formula_assign(strength, ONR_TYPE_FLOAT32, "", REALS(step));
        CHECK_OK(twin_step(&t, 0, 5));
        for (int i = BIAS_START; i < UNKNOWNS; i++) {
            t.weights[i] *= 1 - 0.1 * step / 2;
        }
        CHECK_NEAR(twin_distance(&t), 0, TWIN_TOLERANCE);
    }
    CHECK_EQUAL(onr_trainer_counter(t.trainer, ONR_COUNTER_COMPILES), 1);
    onr_graph_release(g);
    onr_trainer_release(t.trainer);
}

TEST(lazy_loss, a_refused_one_leaves_the_old_loss_in_force)
{
    twin t = twin_create((twin_design){.loss = ONR_LOSS_MSE});
    onr_graph *g = formula_graph();
    CHECK_FAILS(onr_trainer_set_lazy_loss(t.trainer, squared_error(g, "depth")), "\"depth\"");
    CHECK_FAILS(onr_trainer_set_lazy_loss(t.trainer, APPLY(g, "Swirl", NULL, NULL)), "Swirl");
    CHECK_FAILS(onr_trainer_set_lazy_loss(t.trainer, NULL), "NULL");
    twin_step_both(&t, 0, 7);
    onr_graph_release(g);
    onr_trainer_release(t.trainer);
}
