/* What `train` does after each step: it reports, evaluates, saves, and decides whether to go on. */
#include <inttypes.h>
#include <math.h>
#include <signal.h>

#include "cli/folders.h"
#include "cli/train/mpi.h"
#include "cli/train/run.h"

enum {
    MOST_STEP_TIMES = 4096,
    /* A small model's epoch can take less time than its plot. */
    PLOT_INTERVAL_MS = 1000
};

/* ---- Signals ---- */

/* mpirun and Slurm pass SIGUSR1 on, and unlike with the others they then wait. Other schedulers
 * warn with SIGUSR2 or SIGXCPU. */
static const int stop_signals[] = {SIGINT, SIGTERM, SIGHUP, SIGPIPE, SIGUSR1, SIGUSR2, SIGXCPU};
static volatile sig_atomic_t caught_signal;

static void catch_signal(int number)
{
    caught_signal = caught_signal ? caught_signal : number;
}

/* Training then stops between steps. A second Ctrl-C ends the program at once, but the others often
 * come twice for one cause. */
static void defer_stop_signals(void)
{
    for (size_t index = 0; index < COUNT_OF(stop_signals); index++) {
        const int number = stop_signals[index];
        const struct sigaction action = {.sa_handler = catch_signal,
                                         .sa_flags =
                                             SA_RESTART | (number == SIGINT ? SA_RESETHAND : 0)};
        struct sigaction before;
        /* A shell makes its background jobs ignore Ctrl-C, and nohup ignores SIGHUP. */
        if (sigaction(number, NULL, &before) == 0 && before.sa_handler != SIG_IGN) {
            (void)sigaction(number, &action, NULL);
        }
    }
    /* A file that passes the limit on sizes is then a failed save like any other. */
    (void)signal(SIGXFSZ, SIG_IGN);
}

/* ---- Epochs ---- */

static const char *score_text(double loss, double accuracy)
{
    return text_format("loss %#.4g%s", loss,
                       isnan(accuracy) ? "" : text_format(", accuracy %.2f%%", 100 * accuracy));
}

static json_t *report_score(double loss, double accuracy)
{
    return json_pack("{so so}", "loss", report_float(loss), "accuracy",
                     isnan(accuracy) ? json_null() : report_float(accuracy));
}

static void show_epoch(training *run, const onr_progress *step, const onr_progress *validation)
{
    const double loss = run->past.epoch.loss / run->past.epoch.samples;
    const double accuracy = run->past.epoch.accuracy / run->past.epoch.samples;
    if (run->asked->wants_json) {
        json_t *entry = report_score(loss, accuracy);
        json_object_set_new(entry, "step", json_integer(step->step));
        if (validation) {
            json_t *held_out = report_score(validation->loss, validation->accuracy);
            json_object_set_new(held_out, "f1",
                                isnan(validation->f1) ? json_null() : report_float(validation->f1));
            json_object_set_new(entry, "held_out", held_out);
        }
        json_array_append_new(run->epochs, entry);
    } else if (!run->asked->is_quiet || step->step == step->total_steps || stops_early(run)) {
        progress_clear(&run->meter);
        printf("epoch %" PRId64 ", step %" PRId64 ": %s%s%s%s\n", step->epoch + 1, step->step,
               score_text(loss, accuracy), validation ? "; validation: " : "",
               validation ? score_text(validation->loss, validation->accuracy) : "",
               validation && !isnan(validation->f1) ? text_format(", F1 %.4f", validation->f1)
                                                    : "");
        fflush(stdout);
    }
}

static bool evaluate(training *run)
{
    if (!succeeded(onr_trainer_evaluate(run->trainer, run->data.validation))) {
        return refuse_within("the validation data");
    }
    const onr_progress *score = onr_trainer_progress(run->trainer);
    curve_add(&run->past.validation, score);
    return succeeded(onr_early_stopping_update(&run->past.stopping, score));
}

/* ---- Profiles and plans ---- */

static const onr_plan_step *trainer_step(void *trainer, size_t index)
{
    return onr_trainer_plan_step(trainer, index);
}

/* Comes before an evaluation, whose plan would take the step's place. */
static bool collect_profile_and_plan(training *run)
{
    if (run->asked->wants_profile) {
        const int64_t steps = run->last_step - run->first_step;
        run->times = profile_collect(trainer_step, run->trainer, steps > 1 ? (size_t)steps - 1 : 1);
    }
    if (!run->asked->wants_plan) {
        return true;
    }
    char *plan = NULL;
    if (!succeeded(onr_trainer_describe(run->trainer, ONR_DESCRIBE_PLAN, &plan))) {
        return false;
    }
    run->plan = text_format("%s", plan);
    onr_text_release(plan);
    return true;
}

static void note_step_times(training *run, const onr_progress *step)
{
    const size_t earlier = (size_t)(step->step - run->first_step - 1);
    run->step_times.milliseconds[earlier % MOST_STEP_TIMES] = step->seconds * 1e3;
    run->step_times.count += earlier < MOST_STEP_TIMES;
    if (earlier == 0 && step->total_steps > step->step) {
        /* Restarts the profile, since the first step also pays for its page faults. */
        onr_trainer_set_profiling(run->trainer, times_each_step(run->asked));
    } else if (run->asked->trace_path) {
        const double end = now_ms();
        chrome_trace_add_run(&run->trace, trainer_step, run->trainer, end - step->seconds * 1e3,
                             end);
    }
}

/* ---- Files ---- */

bool training_save(const training *run)
{
    const training_settings *flags = &run->asked->training;
    return (!flags->adapters_path ||
            succeeded(onr_trainer_save_adapters(run->trainer, flags->adapters_path))) &&
           (!flags->output_path || succeeded(onr_trainer_save(run->trainer, flags->output_path)));
}

bool training_plot(const training *run)
{
    confusion_matrix confusion = {.names = &run->data.classes};
    const bool is_drawn = succeeded(onr_trainer_read_confusion(run->trainer, &confusion.counts)) &&
                          curves_plot(&run->past.trained, &run->past.validation, &confusion,
                                      run->asked->training.plot_path);
    onr_tensor_release(confusion.counts);
    return is_drawn;
}

static bool save_checkpoint_if_due(training *run, const onr_progress *step, bool has_saved_model)
{
    const training_settings *flags = &run->asked->training;
    const bool is_due =
        flags->checkpoint_every ? step->step % flags->checkpoint_every == 0 : step->ends_epoch;
    const bool is_last = step->step == step->total_steps || stops_early(run);
    /* A checkpoint resumes only on a model that it knows of. */
    const bool has_new_base =
        has_saved_model && is_same_file(flags->output_path, run->asked->operands.items[0]);
    return !keeps_checkpoints(flags) || !(is_due || is_last || has_new_base) ||
           checkpoint_save(run, checkpoint_path(flags));
}

/* The checkpoint is last, so a run that is resumed from it has all the files that came before. */
static bool write_files(training *run, const onr_progress *step, const onr_progress *validation,
                        bool ends_epoch)
{
    const training_settings *flags = &run->asked->training;
    const bool saves_model =
        flags->keeps_best && validation && run->past.stopping.best_step == step->step;
    const bool plots =
        flags->plot_path &&
        (run->stop_signal || (ends_epoch && now_ms() - run->plotted_ms >= PLOT_INTERVAL_MS));
    run->plotted_ms = plots ? now_ms() : run->plotted_ms;
    return log_write(&run->log, step, validation) && (!saves_model || training_save(run)) &&
           (!plots || training_plot(run)) && save_checkpoint_if_due(run, step, saves_model);
}

/* ---- Steps ---- */

static void note_step(training *run, const onr_progress *step)
{
    run->last_step = step->step;
    if (run->asked->wants_json) {
        json_array_append_new(run->losses, report_float(step->loss));
    }
    metric_sums_add(&run->past.epoch, step);
    curve_add(&run->past.trained, step);
    progress_update(&run->meter, step);
    note_step_times(run, step);
}

/* The part of an epoch at which --steps stops counts as one. */
static bool follow_step(training *run, const onr_progress *step)
{
    const bool is_last = step->step == step->total_steps;
    const bool ends_epoch = is_last || step->ends_epoch;
    const bool may_be_last = is_last || (ends_epoch && run->asked->training.patience);
    const bool evaluates = ends_epoch && run->data.validation;
    if (may_be_last && !all_ranks_succeeded(collect_profile_and_plan(run))) {
        return false;
    }
    const arena_mark mark = scratch_mark();
    if (evaluates && !evaluate(run)) {
        return false;
    }
    const onr_progress *validation = evaluates ? onr_trainer_progress(run->trainer) : NULL;
    if (ends_epoch && own_rank() == 0) {
        show_epoch(run, step, validation);
    }
    run->past.epoch = step->ends_epoch ? (metric_sums){0} : run->past.epoch;
    run->stop_signal = is_last || stops_early(run) ? 0 : (int)ranks_highest(caught_signal);
    if (!all_ranks_succeeded(own_rank() != 0 || write_files(run, step, validation, ends_epoch))) {
        return false;
    }
    scratch_rewind(mark);
    return true;
}

static bool after_step(void *argument, const onr_progress *step)
{
    training *run = argument;
    note_step(run, step);
    run->has_failed = !follow_step(run, step);
    return !run->has_failed && !run->stop_signal && !stops_early(run);
}

bool training_fit(training *run)
{
    const int64_t epochs = run->past.epochs_wanted - onr_trainer_progress(run->trainer)->epoch;
    run->step_times.milliseconds = scratch_allocate(MOST_STEP_TIMES, sizeof(double));
    run->meter = progress_start("step", run->asked->is_quiet || own_rank() != 0);
    onr_trainer_set_profiling(run->trainer, times_each_step(run->asked));
    defer_stop_signals();
    const double start = now_ms();
    onr_status status =
        epochs > 0 && !stops_early(run)
            ? onr_trainer_fit(run->trainer, run->data.samples, epochs, after_step, run)
            : ONR_OK;
    run->seconds = (now_ms() - start) / 1e3;
    /* No checkpoint holds the confusion matrix. */
    if (status == ONR_OK && run->last_step == run->first_step && run->data.validation &&
        run->asked->training.plot_path) {
        status = onr_trainer_evaluate(run->trainer, run->data.validation);
    }
    run->peak_mb = read_peak_mb();
    progress_clear(&run->meter);
    if (!job_succeeded(&run->work, status)) {
        /* Weights that have run into a NaN must not replace a checkpoint that may be healthy. */
        return fail_with_checkpoint(run, run->checkpoint_step == 0);
    }
    if (run->stop_signal && !run->has_failed) {
        (void)refuse("interrupted");
    }
    return !(run->stop_signal || run->has_failed) || fail_with_checkpoint(run, true);
}
