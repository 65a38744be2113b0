/* Steps, passes over the data, and evaluation. */
#include <inttypes.h>
#include <math.h>

#include "api/trainer.h"
#include "base/arithmetic.h"

static void report(onr_trainer *trainer, const tally *sums)
{
    onr_progress *progress = &trainer->progress;
    progress->step = trainer->steps;
    progress->samples = sums->samples;
    progress->loss = sums->loss_weight > 0 ? sums->loss / sums->loss_weight : 0;
    progress->accuracy = sums->answers > 0 ? sums->hits / sums->answers : NAN;
    progress->seconds = sums->seconds;
    progress->ends_epoch = false;
}

static onr_status choose_batch_size(const onr_trainer *trainer, const onr_dataset *data,
                                    int64_t *size)
{
    onr_status status = trainer_fixed_batch_size(trainer, data, size);
    if (*size == 0 || trainer->settings.is_set[ONR_SETTING_BATCH_SIZE]) {
        *size = setting_integer(&trainer->settings, ONR_SETTING_BATCH_SIZE);
    }
    return status;
}

/* Completes a job that has its samples. The end of an epoch ends a step, however short. */
static onr_status train_batch(onr_trainer *trainer, batch_job *job, int64_t total_steps)
{
    const settings *chosen = &trainer->settings;
    bool ends_epoch = job->ends_step;
    job->trains = true;
    job->ends_step |=
        trainer->pending.batches + 1 >= setting_integer(chosen, ONR_SETTING_ACCUMULATION);
    job->learning_rate = settings_learning_rate(chosen, trainer->steps, total_steps);
    onr_status status = settings_check(chosen, total_steps);
    status = status == ONR_OK ? trainer_run_batch(trainer, job, &trainer->pending) : status;
    if (status != ONR_OK) {
        return status;
    }
    trainer->batches++;
    trainer->steps += job->ends_step;
    report(trainer, &trainer->pending);
    trainer->progress.epoch = trainer->epochs;
    trainer->progress.ends_epoch = ends_epoch;
    trainer->progress.learning_rate = job->learning_rate;
    if (job->ends_step) {
        trainer->pending = (tally){0};
    }
    return ONR_OK;
}

onr_status onr_trainer_step(onr_trainer *trainer, const onr_dataset *batch)
{
    if (!trainer || !batch) {
        return fail_for_null_argument();
    }
    batch_job job = {.data = batch};
    onr_status status = dataset_count_samples(batch, &job.samples.total);
    job.samples.count = job.samples.total;
    int64_t total_steps = setting_integer(&trainer->settings, ONR_SETTING_TOTAL_STEPS);
    return status == ONR_OK ? train_batch(trainer, &job, total_steps) : status;
}

/* ---- Fitting ---- */

typedef struct fit {
    onr_trainer *trainer;
    const onr_dataset *data;
    int64_t samples;
    int64_t epochs;
    int64_t planned_steps; /* Where the epochs end, by the settings at the start. */
    onr_step_callback *callback;
    void *argument;
    int64_t *order;
    bool has_begun;
    bool has_stopped;
} fit;

static onr_status plan_steps(fit *f)
{
    const onr_trainer *trainer = f->trainer;
    int64_t batch_size = 0;
    onr_status status = choose_batch_size(trainer, f->data, &batch_size);
    int64_t batches = divide_up(f->samples, batch_size);
    int64_t summed = setting_integer(&trainer->settings, ONR_SETTING_ACCUMULATION);
    /* Batches that are pending from single steps shorten the first group. */
    int64_t first = divide_up(batches + smaller(trainer->pending.batches, summed - 1), summed);
    int64_t later = 0;
    if (__builtin_mul_overflow(f->epochs - 1, divide_up(batches, summed), &later) ||
        __builtin_add_overflow(trainer->steps + first, later, &f->planned_steps)) {
        f->planned_steps = INT64_MAX;
    }
    return status;
}

/* The step at which the schedule reaches zero. A callback may change it, as it may any setting. */
static int64_t schedule_end(const fit *f)
{
    int64_t total_steps = setting_integer(&f->trainer->settings, ONR_SETTING_TOTAL_STEPS);
    return total_steps > 0 ? total_steps : f->planned_steps;
}

static bool is_over(const fit *f)
{
    int64_t total_steps = setting_integer(&f->trainer->settings, ONR_SETTING_TOTAL_STEPS);
    return f->has_stopped || (total_steps > 0 && f->trainer->steps >= total_steps);
}

static onr_status fit_batch(fit *f, draw *samples)
{
    int64_t count = 0;
    onr_status status = dataset_count_samples(f->data, &count);
    if (status == ONR_OK && count != f->samples) {
        return fail(ONR_ERROR_INPUT, "the dataset changed its length during the training");
    }
    status = status == ONR_OK ? choose_batch_size(f->trainer, f->data, &count) : status;
    if (status != ONR_OK) {
        return status;
    }
    samples->count = smaller(count, f->samples - samples->first);
    batch_job job = {
        .data = f->data,
        .samples = *samples,
        .checks_all_targets = !f->has_begun,
        .ends_step = samples->first + samples->count == f->samples,
    };
    f->has_begun = true;
    status = train_batch(f->trainer, &job, schedule_end(f));
    f->trainer->progress.total_steps = smaller(f->planned_steps, schedule_end(f));
    if (status == ONR_OK && job.ends_step && f->callback) {
        /* A copy, since the callback may evaluate. */
        const onr_progress progress = f->trainer->progress;
        f->has_stopped = !f->callback(f->argument, &progress);
    }
    return status;
}

static onr_status fit_epoch(fit *f)
{
    onr_trainer *trainer = f->trainer;
    draw samples = {.total = f->samples};
    if (setting_is_on(&trainer->settings, ONR_SETTING_SHUFFLE)) {
        shuffle_samples(f->order, f->samples, trainer->model->seed, trainer->epochs);
        samples.order = f->order;
    }
    onr_status status = ONR_OK;
    for (; status == ONR_OK && samples.first < f->samples && !is_over(f);
         samples.first += samples.count) {
        status = fit_batch(f, &samples);
    }
    trainer->epochs += status == ONR_OK;
    return status;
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
    fit f = {trainer, data, .epochs = epochs, .callback = callback, .argument = argument};
    onr_status status = dataset_count_samples(data, &f.samples);
    status = status == ONR_OK ? plan_steps(&f) : status;
    if (status != ONR_OK) {
        return status;
    }
    f.order = memory_allocate((size_t)f.samples, sizeof *f.order);
    if (!f.order) {
        return fail_memory();
    }
    for (int64_t epoch = 0; status == ONR_OK && epoch < epochs && !is_over(&f); epoch++) {
        status = fit_epoch(&f);
    }
    memory_free(f.order);
    trainer->progress.total_steps = 0;
    return status;
}

/* ---- Evaluation ---- */

onr_status onr_trainer_evaluate(onr_trainer *trainer, const onr_dataset *data)
{
    if (!trainer || !data) {
        return fail_for_null_argument();
    }
    batch_job job = {.data = data};
    draw *samples = &job.samples;
    int64_t batch_size = 0;
    onr_status status = dataset_count_samples(data, &samples->total);
    status = status == ONR_OK ? choose_batch_size(trainer, data, &batch_size) : status;
    tally sums = {0};
    for (; status == ONR_OK && samples->first < samples->total; samples->first += batch_size) {
        samples->count = smaller(batch_size, samples->total - samples->first);
        status = trainer_run_batch(trainer, &job, &sums);
    }
    if (status == ONR_OK) {
        report(trainer, &sums);
    }
    return status;
}
