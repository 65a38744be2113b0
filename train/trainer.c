/* Creating a trainer, choosing what it does, and what can be asked of it. */
#include "train/trainer.h"

#include <math.h>

#include "train/adapt/adapted_model.h"
#include "train/scalars.h"

static onr_status equip(onr_trainer *trainer)
{
    const onr_model *model = trainer->model;
    trainer->settings.optimizer = ONR_OPTIMIZER_ADAMW;
    trainer->progress.loss = trainer->progress.accuracy = NAN;
    trainer->batch_count = model->summary->input_count + EXTRA_INPUTS;
    trainer->batch = (onr_tensor **)memory_allocate(trainer->batch_count, sizeof(onr_tensor *));
    trainer->loaders = memory_allocate(model->summary->input_count, sizeof *trainer->loaders);
    trainer->start_fingerprint = trainer->saved_fingerprint = -1;
    trainer->at.seed = (int64_t)model->seed;
    if (!trainer->batch || !trainer->loaders) {
        return fail_memory();
    }
    onr_status status = parameters_create(model->source, backend_device(model->cache->how.backend),
                                          &trainer->parameters);
    if (status == ONR_OK && model_has_lora(model)) {
        parameters_prefer_added(&trainer->parameters);
    }
    if (status == ONR_OK) {
        status = objective_set(&trainer->goal, model->source, ONR_LOSS_CROSS_ENTROPY, NULL);
    }
    if (status == ONR_OK) {
        int64_t scalars = weight_scalar(trainer->parameters.count, SCALAR_HAS_SUM);
        status = onr_tensor_create(trainer->parameters.real_type, 1, &scalars,
                                   &trainer->batch[model->summary->input_count + EXTRA_SCALARS]);
    }
    if (status == ONR_OK) {
        compiler how = model->cache->how;
        how.packs_matrices_each_run = model_has_lora(model);
        status = cache_create(&how, model->cache->byte_limit, &trainer->cache);
    }
    return status == ONR_OK ? session_create(trainer->cache, model->threads, &trainer->session)
                            : status;
}

onr_status onr_trainer_create(const onr_model *model, onr_trainer **trainer)
{
    if (trainer) {
        *trainer = NULL;
    }
    if (!model || !trainer) {
        return fail_for_null_argument();
    }
    onr_trainer *created = memory_allocate(1, sizeof *created);
    if (!created) {
        return fail_memory();
    }
    created->callers_model = model_retain(model);
    onr_status status = onnx_model_check_supported(model->source);
    status = status == ONR_OK ? onnx_model_detach(model->source) : status;
    status = status == ONR_OK ? model_separate_weights(model, &created->model) : status;
    status = status == ONR_OK ? equip(created) : status;
    if (status == ONR_OK) {
        *trainer = created;
    } else {
        onr_trainer_release(created);
    }
    return status;
}

void onr_trainer_release(onr_trainer *trainer)
{
    if (!trainer) {
        return;
    }
    session_free(trainer->session);
    cache_free(trainer->cache);
    for (size_t i = 0; trainer->batch && i < trainer->batch_count; i++) {
        onr_tensor_release(trainer->batch[i]);
    }
    memory_free((void *)trainer->batch);
    for (size_t i = 0; trainer->loaders && i < trainer->model->summary->input_count; i++) {
        image_loader_free(&trainer->loaders[i]);
    }
    memory_free(trainer->loaders);
    preprocessing_record_free(&trainer->preprocessing);
    ranks_free(&trainer->ranks);
    array_free(&trainer->inputs);
    text_free(&trainer->selection);
    objective_free(&trainer->goal);
    parameters_free(&trainer->parameters);
    onr_model_release(trainer->model);
    onr_model_release(trainer->callers_model);
    memory_free(trainer);
}

/* ---- Choices ---- */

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

const onr_progress *onr_trainer_progress(const onr_trainer *trainer)
{
    return trainer ? &trainer->progress : NULL;
}

onr_status onr_trainer_save(onr_trainer *trainer, const char *path)
{
    if (!trainer || !path) {
        return fail_for_null_argument();
    }
    onr_tensor **changed = NULL;
    int64_t fingerprint = -1;
    onr_status status = parameters_list_changed(&trainer->parameters, &changed);
    /* A checkpoint cannot be resumed on a model that its adapters were merged into. */
    if (status == ONR_OK && !model_has_lora(trainer->model)) {
        status = trainer_fingerprint(trainer, changed, &fingerprint);
    }
    if (status == ONR_OK) {
        status = model_save_merged(trainer->model, (const onr_tensor *const *)changed,
                                   preprocessing_entry(&trainer->preprocessing), path);
    }
    trainer->saved_fingerprint = status == ONR_OK ? fingerprint : trainer->saved_fingerprint;
    parameters_release_list(&trainer->parameters, changed);
    return status;
}

onr_status onr_trainer_save_adapters(onr_trainer *trainer, const char *path)
{
    if (!trainer || !path) {
        return fail_for_null_argument();
    }
    onr_tensor **changed = NULL;
    onr_status status = parameters_list_changed(&trainer->parameters, &changed);
    if (status == ONR_OK) {
        status = model_save_adapters(trainer->model, (const onr_tensor *const *)changed,
                                     preprocessing_entry(&trainer->preprocessing), path);
    }
    parameters_release_list(&trainer->parameters, changed);
    return status;
}

uint64_t onr_trainer_counter(const onr_trainer *trainer, onr_counter counter)
{
    return trainer ? cache_counter(trainer->cache, counter) : 0;
}

onr_status onr_trainer_describe(const onr_trainer *trainer, onr_description what, char **string)
{
    return session_describe(trainer ? trainer->session : NULL, what, string);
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
