#include "train/fit.h"

#include <inttypes.h>
#include <math.h>

#include "base/arithmetic.h"
#include "train/batch.h"
#include "train/data/fingerprint.h"

static void report(onr_trainer *trainer, const metric_sums *sums)
{
    onr_progress *progress = &trainer->progress;
    progress->step = trainer->at.steps;
    progress->samples = sums->samples;
    progress->loss = sums->loss_weight > 0 ? sums->loss / sums->loss_weight : 0;
    progress->accuracy = sums->labels > 0 ? sums->correct / sums->labels : NAN;
    progress->seconds = sums->seconds;
    progress->ends_epoch = false;
    progress->f1 = NAN;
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
    job->rate_factor = settings_rate_factor(chosen, trainer->at.steps, total_steps);
    onr_status status = settings_check(chosen, total_steps);
    status = status == ONR_OK ? trainer_run_batch(trainer, job, &trainer->pending) : status;
    if (status != ONR_OK) {
        return status;
    }
    trainer->at.batches++;
    trainer->at.steps += job->ends_step;
    report(trainer, &trainer->pending);
    trainer->progress.epoch = trainer->at.epochs;
    trainer->progress.ends_epoch = ends_epoch;
    trainer->progress.learning_rate =
        job->rate_factor * setting_number(chosen, ONR_SETTING_LEARNING_RATE);
    if (job->ends_step) {
        trainer->pending = (metric_sums){0};
    }
    return ONR_OK;
}

onr_status trainer_step(onr_trainer *trainer, const onr_dataset *batch)
{
    batch_job job = {.data = batch};
    onr_status status = dataset_all_samples(batch, &job.samples);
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
    int64_t left = divide_up(f->samples - trainer->at.next_sample, batch_size);
    /* Batches that are pending from single steps shorten the first group. */
    int64_t first = divide_up(left + smaller(trainer->pending.batches, summed - 1), summed);
    int64_t later = 0;
    if (__builtin_mul_overflow(f->epochs - 1, divide_up(batches, summed), &later) ||
        __builtin_add_overflow(trainer->at.steps + first, later, &f->planned_steps)) {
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
    return f->has_stopped || (total_steps > 0 && f->trainer->at.steps >= total_steps);
}

/* Sets the counts of a batch that starts at `job->samples.first`, and of the one after it. */
static void cut_batch(batch_job *job, int64_t size)
{
    job->samples.count = smaller(size, job->samples.total - job->samples.first);
    job->next = job->samples;
    job->next.first += job->samples.count;
    job->next.count = smaller(size, job->next.total - job->next.first);
}

static onr_status fit_batch(fit *f)
{
    training_position *at = &f->trainer->at;
    int64_t count = 0;
    onr_status status = dataset_count_samples(f->data, &count);
    if (status == ONR_OK &&
        (count != f->samples || (at->next_sample > 0 && at->samples != count))) {
        return fail(ONR_ERROR_INPUT, "the dataset changed its length during the training");
    }
    status = status == ONR_OK ? choose_batch_size(f->trainer, f->data, &count) : status;
    if (status != ONR_OK) {
        return status;
    }
    batch_job job = {
        .data = f->data,
        .samples = {.order = f->order, .total = f->samples, .first = at->next_sample},
        .checks_all_targets = !f->has_begun,
    };
    cut_batch(&job, count);
    const bool ends_epoch = job.next.count == 0;
    job.ends_step = ends_epoch;
    f->has_begun = true;
    status = train_batch(f->trainer, &job, schedule_end(f));
    f->trainer->progress.total_steps = smaller(f->planned_steps, schedule_end(f));
    if (status != ONR_OK) {
        return status;
    }
    /* Before the callback, which may save a checkpoint. */
    at->samples = f->samples;
    at->next_sample = ends_epoch ? 0 : job.next.first;
    at->epochs += ends_epoch;
    if (job.ends_step && f->callback) {
        /* A copy, since the callback may evaluate. */
        const onr_progress progress = f->trainer->progress;
        f->has_stopped = !f->callback(f->argument, &progress);
    }
    return ONR_OK;
}

static onr_status fit_epoch(fit *f)
{
    const training_position *at = &f->trainer->at;
    const int64_t epoch = at->epochs;
    const bool shuffles = setting_is_on(&f->trainer->settings, ONR_SETTING_SHUFFLE);
    if (shuffles) {
        shuffle_samples(f->order, f->samples, (uint64_t)at->seed, epoch);
    }
    sample_range all;
    onr_status status = dataset_all_samples(f->data, &all);
    for (int64_t i = 0; status == ONR_OK && i < f->samples; i++) {
        f->order[i] = sample_at(&all, shuffles ? f->order[i] : i);
    }
    while (status == ONR_OK && at->epochs == epoch && !is_over(f)) {
        status = fit_batch(f);
    }
    return status;
}

/* An epoch that was left unfinished goes on, unless this is other data. */
static onr_status resume_epoch(onr_trainer *trainer, const onr_dataset *data, int64_t samples)
{
    training_position *at = &trainer->at;
    int64_t fingerprint = 0;
    const onr_status status = dataset_fingerprint(data, &fingerprint);
    if (status != ONR_OK) {
        return status;
    }
    if (trainer->is_resuming && at->samples > 0 && at->samples != samples) {
        return fail(ONR_ERROR_INPUT,
                    "the checkpoint was training on %" PRId64
                    " samples, and this data has %" PRId64,
                    at->samples, samples);
    }
    const bool is_other_data = at->data != 0 && at->data != fingerprint;
    if (trainer->is_resuming && is_other_data) {
        return fail(ONR_ERROR_INPUT,
                    "the checkpoint was training on other data: the samples, their order, their "
                    "targets or their preprocessing differ");
    }
    if (at->next_sample > 0 && (at->samples != samples || is_other_data)) {
        at->next_sample = 0;
        at->epochs++;
    }
    at->data = fingerprint;
    trainer->is_resuming = false;
    return ONR_OK;
}

onr_status trainer_fit(onr_trainer *trainer, const onr_dataset *data, int64_t epochs,
                       onr_step_callback *callback, void *argument)
{
    fit f = {trainer, data, .epochs = epochs, .callback = callback, .argument = argument};
    onr_status status = dataset_count_samples(data, &f.samples);
    status = status == ONR_OK ? resume_epoch(trainer, data, f.samples) : status;
    status = status == ONR_OK ? plan_steps(&f) : status;
    if (status != ONR_OK) {
        return status;
    }
    f.order = memory_allocate((size_t)f.samples, sizeof *f.order);
    if (!f.order) {
        return fail_memory();
    }
    stop_begin_series(&trainer->session->stop);
    for (int64_t epoch = 0; status == ONR_OK && epoch < epochs && !is_over(&f); epoch++) {
        status = fit_epoch(&f);
    }
    stop_end_series(&trainer->session->stop);
    memory_free(f.order);
    trainer->progress.total_steps = 0;
    return status;
}

/* ---- Evaluation ---- */

onr_status trainer_evaluate(onr_trainer *trainer, const onr_dataset *data)
{
    batch_job job = {.data = data};
    sample_range *samples = &job.samples;
    int64_t batch_size = 0;
    onr_status status = dataset_all_samples(data, samples);
    status = status == ONR_OK ? choose_batch_size(trainer, data, &batch_size) : status;
    metric_sums sums = {0};
    confusion *tally = &trainer->outcomes;
    tally->classes = 0;
    stop_begin_series(&trainer->session->stop);
    for (; status == ONR_OK && samples->first < samples->total; samples->first += batch_size) {
        cut_batch(&job, batch_size);
        status = trainer_run_batch(trainer, &job, &sums);
    }
    stop_end_series(&trainer->session->stop);
    if (status == ONR_OK && tally->classes > 0) {
        status = ranks_sum_tensor(&trainer->ranks, tally->counts);
    }
    if (status == ONR_OK) {
        report(trainer, &sums);
        trainer->progress.f1 =
            confusion_f1(tally, trainer->goal.terms[0].kind == ONR_LOSS_BINARY_CROSS_ENTROPY);
    }
    tally->classes = status == ONR_OK ? tally->classes : 0;
    return status;
}
