/* Which evaluation is the best, and when the patience runs out. */
#include <math.h>

#include "tests/harness.h"

/* Returns whether it is the new best. */
static bool record(onr_early_stopping *stopping, int64_t step, double loss, double accuracy)
{
    const onr_progress validation = {.step = step, .loss = loss, .accuracy = accuracy};
    REQUIRE_OK(onr_early_stopping_update(stopping, &validation));
    return stopping->evaluations_since_best == 0;
}

TEST(early_stopping, an_improvement_restores_the_patience_and_a_tie_does_not)
{
    onr_early_stopping stopping = {.patience = 2};
    CHECK(!onr_early_stopping_should_stop(&stopping));
    CHECK(record(&stopping, 10, 3, 0.5));
    CHECK(!record(&stopping, 20, 4, 0.9));
    CHECK(record(&stopping, 30, 2, 0.25));
    CHECK(!record(&stopping, 40, 2, 0.5));
    CHECK(!onr_early_stopping_should_stop(&stopping));
    CHECK(!record(&stopping, 50, 2.5, 0.5));
    CHECK(onr_early_stopping_should_stop(&stopping));
    CHECK_EQUAL(stopping.best_step, 30);
    CHECK_NEAR(stopping.best_loss, 2, 0);
    CHECK_NEAR(stopping.best_accuracy, 0.25, 0);
}

TEST(early_stopping, accuracy_must_rise_from_a_baseline_at_step_zero)
{
    onr_early_stopping stopping = {.metric = ONR_METRIC_ACCURACY};
    CHECK(record(&stopping, 0, 3, 0.5));
    CHECK(!record(&stopping, 1, 1, 0.5));
    CHECK(record(&stopping, 2, 9, 0.75));
}

TEST(early_stopping, any_loss_is_better_than_nan)
{
    onr_early_stopping stopping = {0};
    CHECK(record(&stopping, 1, NAN, NAN));
    CHECK(!record(&stopping, 2, NAN, NAN));
    CHECK(record(&stopping, 3, 100, NAN));
    CHECK(!record(&stopping, 4, NAN, NAN));
}

TEST(early_stopping, no_patience_never_stops_whatever_the_restored_count)
{
    onr_early_stopping stopping = {.has_best = true, .evaluations_since_best = INT64_MAX};
    CHECK(!record(&stopping, 1, 1, 0));
    CHECK_EQUAL(stopping.evaluations_since_best, INT64_MAX);
    CHECK(!onr_early_stopping_should_stop(&stopping));
}

TEST(early_stopping, bad_arguments_are_refused)
{
    onr_early_stopping stopping = {.metric = (onr_metric)2};
    const onr_progress validation = {0};
    CHECK_FAILS(onr_early_stopping_update(&stopping, &validation), "unknown metric 2");
    CHECK_FAILS(onr_early_stopping_update(&stopping, NULL), "NULL");
    CHECK_FAILS(onr_early_stopping_update(NULL, &validation), "NULL");
    CHECK(!stopping.has_best && !onr_early_stopping_should_stop(NULL));
}
