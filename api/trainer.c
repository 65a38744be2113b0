/* The trainer handle. */
#include <inttypes.h>

#include "api/arguments.h"
#include "diagnose/inputs/search.h"
#include "engine/descriptions.h"
#include "train/fit.h"

onr_status onr_trainer_create(const onr_model *model, onr_trainer **trainer)
{
    if (trainer) {
        *trainer = NULL;
    }
    return model && trainer ? trainer_create(model, make_inputs, trainer)
                            : fail_for_null_argument();
}

void onr_trainer_release(onr_trainer *trainer)
{
    trainer_free(trainer);
}

/* ---- Configuration ---- */

onr_status onr_trainer_select(onr_trainer *trainer, const char *pattern)
{
    return trainer && pattern ? parameters_select(&trainer->parameters, pattern)
                              : fail_for_null_argument();
}

onr_status onr_trainer_freeze(onr_trainer *trainer, const char *pattern)
{
    return trainer && pattern ? parameters_freeze(&trainer->parameters, pattern)
                              : fail_for_null_argument();
}

onr_status onr_trainer_set_loss(onr_trainer *trainer, onr_loss loss, const char *output)
{
    return trainer ? objective_set(&trainer->goal, trainer->model->source, loss, output)
                   : fail_for_null_argument();
}

onr_status onr_trainer_add_loss(onr_trainer *trainer, onr_loss loss, const char *output,
                                const char *target, double weight)
{
    return trainer
               ? objective_add(&trainer->goal, trainer->model->source, loss, output, target, weight)
               : fail_for_null_argument();
}

onr_status onr_trainer_set_class_weights(onr_trainer *trainer, const double *weights, size_t count)
{
    return trainer && (weights || count == 0)
               ? objective_set_class_weights(&trainer->goal, trainer->parameters.float_type,
                                             weights, count)
               : fail_for_null_argument();
}

onr_status onr_trainer_set_lazy_loss(onr_trainer *trainer, const onr_lazy *loss)
{
    return trainer ? objective_set_expression(&trainer->goal, trainer->model->source, loss)
                   : fail_for_null_argument();
}

onr_status onr_trainer_set_optimizer(onr_trainer *trainer, onr_optimizer optimizer)
{
    if (!trainer) {
        return fail_for_null_argument();
    }
    if ((unsigned)optimizer > ONR_OPTIMIZER_ADAMW) {
        return fail(ONR_ERROR_ARGUMENT, "unknown optimizer %d", (int)optimizer);
    }
    if (optimizer != trainer->settings.optimizer) {
        parameters_forget_moments(&trainer->parameters);
    }
    trainer->settings.optimizer = optimizer;
    return ONR_OK;
}

onr_status onr_trainer_set_schedule(onr_trainer *trainer, onr_schedule schedule)
{
    if (!trainer) {
        return fail_for_null_argument();
    }
    if ((unsigned)schedule > ONR_SCHEDULE_COSINE) {
        return fail(ONR_ERROR_ARGUMENT, "unknown schedule %d", (int)schedule);
    }
    trainer->settings.schedule = schedule;
    return ONR_OK;
}

onr_status onr_trainer_set(onr_trainer *trainer, onr_setting setting, double number)
{
    return trainer ? settings_set(&trainer->settings, setting, number) : fail_for_null_argument();
}

onr_status onr_trainer_set_for(onr_trainer *trainer, const char *pattern, onr_setting setting,
                               double number)
{
    if (!trainer || !pattern) {
        return fail_for_null_argument();
    }
    if (setting != ONR_SETTING_LEARNING_RATE && setting != ONR_SETTING_WEIGHT_DECAY) {
        return fail(ONR_ERROR_ARGUMENT,
                    "only the learning rate and the weight decay can differ between weights");
    }
    const onr_status status = settings_set(&(settings){0}, setting, number);
    return status == ONR_OK ? parameters_set_own(&trainer->parameters, pattern, setting, number)
                            : status;
}

onr_status onr_trainer_set_ranks(onr_trainer *trainer, int rank, int count, onr_reducer *reducer,
                                 void *argument)
{
    if (!trainer || (count > 1 && !reducer)) {
        return fail_for_null_argument();
    }
    if (rank < 0 || rank >= count) {
        return fail(ONR_ERROR_ARGUMENT, "there is no rank %d among %d", rank, count);
    }
    if (trainer->pending.batches > 0) {
        return fail(ONR_ERROR_ARGUMENT,
                    "the ranks cannot change while a step is being accumulated");
    }
    ranks_free(&trainer->ranks);
    if (count > 1) {
        trainer->ranks = (rank_group){rank, count, reducer, .argument = argument};
    }
    return ONR_OK;
}

void onr_trainer_set_overlap(onr_trainer *trainer, bool is_on)
{
    if (trainer) {
        trainer->may_overlap = is_on;
    }
}

/* ---- Training ---- */

onr_status onr_trainer_step(onr_trainer *trainer, const onr_dataset *batch)
{
    return trainer && batch ? trainer_step(trainer, batch) : fail_for_null_argument();
}

onr_status onr_trainer_fit(onr_trainer *trainer, const onr_dataset *data, int64_t epochs,
                           onr_step_callback *callback, void *argument)
{
    if (!trainer || !data) {
        return fail_for_null_argument();
    }
    if (epochs < 1) {
        return fail(ONR_ERROR_ARGUMENT, "the number of epochs must be 1 or more, not %" PRId64,
                    epochs);
    }
    return trainer_fit(trainer, data, epochs, callback, argument);
}

onr_status onr_trainer_evaluate(onr_trainer *trainer, const onr_dataset *data)
{
    return trainer && data ? trainer_evaluate(trainer, data) : fail_for_null_argument();
}

onr_status onr_trainer_set_time_limit(onr_trainer *trainer, double seconds)
{
    return trainer ? stop_set_time_limit(&trainer->session->stop, seconds)
                   : fail_for_null_argument();
}

void onr_trainer_set_cancelled(onr_trainer *trainer, bool is_cancelled)
{
    if (trainer) {
        atomic_store(&trainer->session->stop.is_cancelled, is_cancelled);
    }
}

onr_status onr_trainer_describe(const onr_trainer *trainer, onr_description what, char **string)
{
    return session_describe(trainer ? trainer->session : NULL, what, string);
}

void onr_trainer_set_profiling(onr_trainer *trainer, bool is_on)
{
    if (trainer) {
        session_set_timing(trainer->session, is_on);
    }
}

const onr_plan_step *onr_trainer_plan_step(onr_trainer *trainer, size_t index)
{
    return trainer ? session_step(trainer->session, index, &trainer->shown_step) : NULL;
}

/* ---- Results ---- */

const onr_parameter *onr_trainer_parameter(onr_trainer *trainer, size_t index)
{
    if (!trainer || index >= trainer->parameters.count) {
        return NULL;
    }
    const parameter *p = &trainer->parameters.items[index];
    const onr_tensor *original = p->weight->tensor;
    trainer->shown =
        (onr_parameter){.name = p->weight->name,
                        .type = original->type,
                        .rank = original->rank,
                        .shape = original->shape,
                        .count = original->count,
                        .is_trained = parameter_owner(p)->is_trained,
                        .is_doubtful = p->is_doubtful && p->owner_distance == 0,
                        .tied_to = p->owner_distance ? parameter_owner(p)->weight->name : NULL};
    return &trainer->shown;
}

onr_status onr_trainer_read_parameter(const onr_trainer *trainer, size_t index, onr_tensor **tensor)
{
    if (tensor) {
        *tensor = NULL;
    }
    if (!trainer || !tensor) {
        return fail_for_null_argument();
    }
    if (index >= trainer->parameters.count) {
        return fail(ONR_ERROR_ARGUMENT, "there is no weight %zu: the model has %zu", index,
                    trainer->parameters.count);
    }
    onr_status status = parameter_export(&trainer->parameters.items[index], tensor);
    if (status != ONR_OK) {
        onr_tensor_release(*tensor);
        *tensor = NULL;
    }
    return status;
}

onr_status onr_trainer_read_confusion(const onr_trainer *trainer, onr_tensor **matrix)
{
    if (matrix) {
        *matrix = NULL;
    }
    return trainer && matrix ? confusion_export(&trainer->outcomes, matrix)
                             : fail_for_null_argument();
}

const onr_progress *onr_trainer_progress(const onr_trainer *trainer)
{
    return trainer ? &trainer->progress : NULL;
}

uint64_t onr_trainer_counter(const onr_trainer *trainer, onr_counter counter)
{
    return trainer ? cache_counter(trainer->cache, counter) : 0;
}

onr_status onr_trainer_save(onr_trainer *trainer, const char *path)
{
    return trainer && path ? trainer_save(trainer, path) : fail_for_null_argument();
}

onr_status onr_trainer_save_adapters(onr_trainer *trainer, const char *path)
{
    return trainer && path ? trainer_save_adapters(trainer, path) : fail_for_null_argument();
}
