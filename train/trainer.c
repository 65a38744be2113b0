#include "train/trainer.h"

#include <math.h>

#include "train/adapt/adapted_model.h"
#include "train/adapt/adapter_file.h"
#include "train/adapt/latent_weights.h"
#include "train/adapt/merge.h"
#include "train/checkpoint.h"
#include "train/step/scalars.h"

static onr_status add_latent_weights(onr_trainer *trainer)
{
    onr_model *latent = NULL;
    const onr_status status = model_with_latent_weights(trainer->model, &latent);
    if (latent) {
        trainer->quantized = trainer->model;
        trainer->model = latent;
    }
    return status;
}

static onr_status initialize(onr_trainer *trainer)
{
    const onr_model *model = trainer->model;
    trainer->settings.optimizer = ONR_OPTIMIZER_ADAMW;
    trainer->progress.loss = trainer->progress.accuracy = trainer->progress.f1 = NAN;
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
        status = onr_tensor_create(trainer->parameters.float_type, 1, &scalars,
                                   &trainer->batch[model->summary->input_count + EXTRA_SCALARS]);
    }
    if (status == ONR_OK) {
        compiler how = model->cache->how;
        how.packs_matrices_each_run = model_has_lora(model);
        status = cache_create(&how, model->cache->byte_limit, &trainer->cache);
    }
    return status == ONR_OK
               ? session_create(trainer->cache, &model->session_options, &trainer->session)
               : status;
}

onr_status trainer_create(const onr_model *model, input_maker *make, onr_trainer **trainer)
{
    onr_trainer *created = memory_allocate(1, sizeof *created);
    if (!created) {
        return fail_memory();
    }
    created->callers_model = model_retain(model);
    created->make_inputs = make;
    onr_status status = onnx_model_check_supported(model->source);
    status = status == ONR_OK ? onnx_model_detach(model->source) : status;
    status = status == ONR_OK ? model_separate_weights(model, &created->model) : status;
    status = status == ONR_OK ? add_latent_weights(created) : status;
    status = status == ONR_OK ? initialize(created) : status;
    if (status == ONR_OK) {
        *trainer = created;
    } else {
        trainer_free(created);
    }
    return status;
}

void trainer_free(onr_trainer *trainer)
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
    for (size_t i = 0; i < MOST_LOSSES; i++) {
        onr_tensor_release(trainer->made_targets[i]);
    }
    text_inputs_close(&trainer->text_ports);
    array_free(&trainer->text_rows);
    onr_tensor_release(trainer->outcomes.counts);
    preprocessing_record_free(&trainer->preprocessing);
    ranks_free(&trainer->ranks);
    stream_free(&trainer->stream);
    array_free(&trainer->inputs);
    text_free(&trainer->selection);
    objective_free(&trainer->goal);
    parameters_free(&trainer->parameters);
    model_release(trainer->model);
    model_release(trainer->quantized);
    model_release(trainer->callers_model);
    memory_free(trainer);
}

/* ---- Saving ---- */

onr_status trainer_save(onr_trainer *trainer, const char *path)
{
    onr_tensor **changed = NULL;
    int64_t fingerprint = -1;
    onr_status status = parameters_list_changed(&trainer->parameters, &changed);
    /* A checkpoint cannot be resumed on a model that its adapters were merged into. */
    if (status == ONR_OK && !model_has_lora(trainer->model)) {
        status = trainer_fingerprint(trainer, changed, &fingerprint);
    }
    const onr_tensor *const *tensors = (const onr_tensor *const *)changed;
    const onr_metadata entry = preprocessing_entry(&trainer->preprocessing);
    if (status == ONR_OK) {
        status = trainer->quantized ? model_save_quantized(trainer->quantized, trainer->model,
                                                           tensors, entry, path)
                                    : model_save_merged(trainer->model, tensors, entry, path);
    }
    trainer->saved_fingerprint = status == ONR_OK ? fingerprint : trainer->saved_fingerprint;
    parameters_release_list(&trainer->parameters, changed);
    return status;
}

onr_status trainer_save_adapters(onr_trainer *trainer, const char *path)
{
    if (trainer->quantized) {
        return fail(ONR_ERROR_UNSUPPORTED,
                    "adapters cannot hold quantized weights; save the model");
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
