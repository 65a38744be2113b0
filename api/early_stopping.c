/* Tracking the best validation score. */
#include "train/early_stopping.h"

#include "api/arguments.h"

onr_status onr_early_stopping_update(onr_early_stopping *stopping, const onr_progress *validation)
{
    if (!stopping || !validation) {
        return fail_for_null_argument();
    }
    if (stopping->metric != ONR_METRIC_LOSS && stopping->metric != ONR_METRIC_ACCURACY) {
        return fail(ONR_ERROR_ARGUMENT, "unknown metric %d", (int)stopping->metric);
    }
    early_stopping_update(stopping, validation);
    return ONR_OK;
}

bool onr_early_stopping_should_stop(const onr_early_stopping *stopping)
{
    return stopping && early_stopping_should_stop(stopping);
}
