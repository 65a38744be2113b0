/* onnxrun train: fine-tunes a model, and writes it back as ONNX. */
#include <inttypes.h>
#include <math.h>
#include <signal.h>

#include "cli/commands.h"
#include "cli/display.h"
#include "cli/folders.h"
#include "cli/progress.h"
#include "cli/timeline.h"
#include "cli/timing.h"
#include "cli/training_data.h"
#include "cli/training_setup.h"
#include "cli/unicode.h"

/* A zeroed one can be closed. */
typedef struct training {
    const settings *asked;
    job work;
    onr_trainer *trainer;
    training_data data;

    progress_meter meter;
    bool has_failed; /* In the callback, which has recorded why. */
    tally epoch;
    samples step_times;
    json_t *losses;
    json_t *epochs;
    const char *plan;
    profile times;
    timeline trace;
    double seconds;
    double peak_mb;
} training;

/* ---- Ctrl-C ---- */

static const int stop_signals[] = {SIGINT, SIGTERM};
static volatile sig_atomic_t caught_signal;

static void catch_signal(int number)
{
    caught_signal = number;
}

/* Training then stops between steps, and a save is finished, so that no temporary file is left. A
 * second signal ends the program at once. */
static void defer_stop_signals(void)
{
    for (size_t index = 0; index < COUNT_OF(stop_signals); index++) {
        struct sigaction action = {.sa_handler = catch_signal,
                                   .sa_flags = SA_RESETHAND | SA_RESTART};
        struct sigaction before;
        /* A shell makes its background jobs ignore Ctrl-C. */
        if (sigaction(stop_signals[index], NULL, &before) == 0 && before.sa_handler != SIG_IGN) {
            (void)sigaction(stop_signals[index], &action, NULL);
        }
    }
}

/* ---- After each step ---- */

static const char *score_text(double loss, double accuracy)
{
    return text_format("loss %#.4g%s", loss,
                       isnan(accuracy) ? "" : text_format(", accuracy %.2f%%", 100 * accuracy));
}

static json_t *report_score(double loss, double accuracy)
{
    return json_pack("{so so}", "loss", report_real(loss), "accuracy",
                     isnan(accuracy) ? json_null() : report_real(accuracy));
}

static bool evaluate(training *run)
{
    return succeeded(onr_trainer_evaluate(run->trainer, run->data.held_out)) ||
           refuse_within("the held-out data");
}

/* Also ends the part of an epoch at which --steps stops. */
static bool end_epoch(training *run, const onr_progress *step)
{
    double loss = run->epoch.loss / run->epoch.samples;
    double accuracy = run->epoch.accuracy / run->epoch.samples;
    run->epoch = (tally){0};
    if (run->data.held_out && !evaluate(run)) {
        return false;
    }
    const onr_progress *held_out = run->data.held_out ? onr_trainer_progress(run->trainer) : NULL;
    if (run->asked->wants_json) {
        json_t *entry = report_score(loss, accuracy);
        json_object_set_new(entry, "step", json_integer(step->step));
        if (held_out) {
            json_object_set_new(entry, "held_out",
                                report_score(held_out->loss, held_out->accuracy));
        }
        json_array_append_new(run->epochs, entry);
    } else if (!run->asked->is_quiet || step->step == step->total_steps) {
        progress_clear(&run->meter);
        printf("epoch %" PRId64 ", step %" PRId64 ": %s%s%s\n", step->epoch + 1, step->step,
               score_text(loss, accuracy), held_out ? "; held out: " : "",
               held_out ? score_text(held_out->loss, held_out->accuracy) : "");
        fflush(stdout);
    }
    return true;
}

static const onr_step *trainer_step(void *trainer, size_t index)
{
    return onr_trainer_plan_step(trainer, index);
}

/* Comes before the last evaluation, whose plan would take the step's place. */
static bool look_inside(training *run, const onr_progress *step)
{
    if (run->asked->wants_profile) {
        size_t profiled = step->step > 1 ? (size_t)step->step - 1 : 1;
        run->times = profile_collect(trainer_step, run->trainer, profiled);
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
    if (step->step == 1 && step->total_steps > 1) {
        /* Starts afresh, since the first step also meets all its memory for the first time. */
        onr_trainer_set_profiling(run->trainer, times_each_step(run->asked));
    } else if (run->asked->trace_path) {
        const double end = now_ms();
        timeline_add_run(&run->trace, trainer_step, run->trainer, end - step->seconds * 1e3, end);
    }
}

static bool after_step(void *argument, const onr_progress *borrowed)
{
    training *run = argument;
    /* An evaluation writes over the trainer's own. */
    const onr_progress step = *borrowed;
    bool is_last = step.step == step.total_steps;
    samples_add(&run->step_times, step.seconds * 1e3);
    if (run->asked->wants_json) {
        json_array_append_new(run->losses, report_real(step.loss));
    }
    tally_add(&run->epoch, &step);
    progress_update(&run->meter, &step);
    note_step_times(run, &step);
    run->has_failed = (is_last && !look_inside(run, &step)) ||
                      ((is_last || step.ends_epoch) && !end_epoch(run, &step));
    return !run->has_failed && !caught_signal;
}

/* ---- The whole ---- */

static bool fit(training *run)
{
    const training_settings *flags = &run->asked->training;
    int64_t epochs = flags->epochs ? flags->epochs : 1;
    epochs = flags->numbers[ONR_SETTING_TOTAL_STEPS].flag ? INT64_MAX : epochs;
    onr_trainer_set_profiling(run->trainer, times_each_step(run->asked));
    run->meter = progress_start("step", run->asked->is_quiet);
    defer_stop_signals();
    double start = now_ms();
    onr_status status = onr_trainer_fit(run->trainer, run->data.samples, epochs, after_step, run);
    run->seconds = (now_ms() - start) / 1e3;
    run->peak_mb = read_peak_mb();
    progress_clear(&run->meter);
    if (!job_succeeded(&run->work, status) || run->has_failed) {
        return run->step_times.count > 0 && refuse("%s; nothing was saved", failure_message());
    }
    return !caught_signal ||
           refuse("interrupted after step %zu; nothing was saved", run->step_times.count);
}

static void finish(const training *run, json_t *report)
{
    counters total = {0};
    for (int counter = 0; counter < COUNTER_COUNT; counter++) {
        total.values[counter] = onr_trainer_counter(run->trainer, (onr_counter)counter);
    }
    finish_output(run->asked, report, &total);
}

static json_t *report_result(const training *run, double step_ms)
{
    json_t *report = json_pack(
        "{sI sf sO sI si sO sf so sI so}", "steps", (json_int_t)run->step_times.count, "step_ms",
        step_ms, "losses", run->losses, "compiles",
        (json_int_t)onr_trainer_counter(run->trainer, ONR_COUNTER_COMPILES), "ranks", 1, "epochs",
        run->epochs, "seconds", run->seconds, "peak_mb", report_real(run->peak_mb),
        "trained_parameters", (json_int_t)count_parameters(run->trainer).trained, "file",
        report_text(run->asked->training.output_path));
    if (run->plan) {
        json_object_set_new(report, "plan", report_text(run->plan));
    }
    if (run->asked->wants_profile) {
        profile_report(&run->times, report);
    }
    return report;
}

static void print_result(const training *run, double step_ms)
{
    printf("saved %s after %s in %.1f s; the median step took %.3f ms\n",
           printable(run->asked->training.output_path),
           count_text((int64_t)run->step_times.count, "step"), run->seconds, step_ms);
    if (run->plan) {
        printf("\n%s", printable_lines(run->plan));
    }
    if (run->asked->wants_profile) {
        profile_print(&run->times);
    }
}

static bool train_and_save(training *run)
{
    const settings *asked = run->asked;
    if (!training_data_read(&run->data, run->work.model, asked)) {
        return false;
    }
    note("%s", parameter_totals_text(count_parameters(run->trainer)));
    if (!fit(run) || !succeeded(onr_trainer_save(run->trainer, asked->training.output_path))) {
        return false;
    }
    if (asked->trace_path && !timeline_save(&run->trace, asked->trace_path)) {
        return false;
    }
    samples_sort(&run->step_times);
    double step_ms = quantile(&run->step_times, 0.5);
    if (!asked->wants_json) {
        print_result(run, step_ms);
    }
    finish(run, asked->wants_json ? report_result(run, step_ms) : NULL);
    return true;
}

static bool list_parameters(const training *run)
{
    json_t *report = run->asked->wants_json ? json_object() : NULL;
    show_parameters(run->trainer, report);
    finish(run, report);
    return true;
}

static bool check_destination(const training_settings *flags)
{
    if (flags->wants_list) {
        return true;
    }
    return flags->output_path ? check_writable(flags->output_path)
                              : refuse("train needs -o OUT.onnx, for the trained model");
}

static exit_status train(const settings *asked, onr_options *options)
{
    training run = {.asked = asked, .losses = json_array(), .epochs = json_array()};
    bool is_done = check_training_flags(asked) && check_destination(&asked->training) &&
                   (!asked->trace_path || check_writable(asked->trace_path)) &&
                   job_load(&run.work, asked->operands.items[0], options) &&
                   trainer_set_up(&run.work, asked, &run.trainer) &&
                   (asked->training.wants_list ? list_parameters(&run) : train_and_save(&run));
    json_decref(run.losses);
    json_decref(run.epochs);
    training_data_release(&run.data);
    onr_trainer_release(run.trainer);
    job_close(&run.work);
    if (!is_done && caught_signal) {
        /* Only dying of the signal tells a shell to stop the script that it is running. */
        failure_print();
        (void)raise(caught_signal);
    }
    return is_done ? EXIT_DONE : EXIT_REFUSED;
}

const command train_command = {
    .name = "train",
    .operands = "MODEL",
    .fewest_operands = 1,
    .most_operands = 1,
    .flag_groups = FLAGS_TRAIN | FLAGS_TRAINING_DATA | FLAGS_LOSS | FLAGS_OPTIMIZER | FLAGS_COMMON,
    .summary = "Fine-tune a model, and write it back as ONNX",
    .details = "Each file holds all the samples along its first axis. The output is written only\n"
               "when training has ended well, and it may be the model itself.",
    .examples =
        "  onnxrun train net.onnx -o tuned.onnx -i images.npy --target labels.npy --epochs 3\n"
        "  onnxrun train bert.onnx -o tuned.onnx -i data.npz --target data.npz:label --lr 2e-5\n"
        "  onnxrun train resnet18.onnx --train 'fc.*' --list",
    .perform = train,
};
