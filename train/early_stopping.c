#include "train/early_stopping.h"

#include <math.h>

static bool improves(const onr_early_stopping *stopping, const onr_progress *validation)
{
    if (stopping->metric == ONR_METRIC_ACCURACY) {
        return validation->accuracy > stopping->best_accuracy;
    }
    return validation->loss < stopping->best_loss ||
           (isnan(stopping->best_loss) && !isnan(validation->loss));
}

void early_stopping_update(onr_early_stopping *stopping, const onr_progress *validation)
{
    if (stopping->has_best && !improves(stopping, validation)) {
        /* The count may have come from a file. */
        stopping->evaluations_since_best += stopping->evaluations_since_best < INT64_MAX;
        return;
    }
    stopping->has_best = true;
    stopping->best_step = validation->step;
    stopping->best_loss = validation->loss;
    stopping->best_accuracy = validation->accuracy;
    stopping->evaluations_since_best = 0;
}

bool early_stopping_should_stop(const onr_early_stopping *stopping)
{
    return stopping->patience > 0 && stopping->evaluations_since_best >= stopping->patience;
}
