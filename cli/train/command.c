/* onnxrun train: fine-tunes a model, and writes it back as ONNX. */
#include <inttypes.h>
#include <signal.h>
#include <string.h>

#include "cli/commands/commands.h"
#include "cli/folders.h"
#include "cli/output/display.h"
#include "cli/train/adapting.h"
#include "cli/train/mpi.h"
#include "cli/train/run.h"
#include "cli/train/setup.h"
#include "cli/unicode.h"

/* ---- Before ---- */

/* guard_command() has checked that no output is an input or another output, except that -o may be
 * the model.
 */
static bool check_destinations(const settings *asked)
{
    const training_settings *flags = &asked->training;
    if (!flags->output_path && !flags->adapters_path) {
        return refuse("train needs -o OUT.onnx, for the trained model, or --save-adapters FILE");
    }
    const char *checkpoint = keeps_checkpoints(flags) ? checkpoint_path(flags) : NULL;
    const bool has_adapters = flags->lora_patterns.count > 0 || asked->adapters_path;
    if (checkpoint && has_adapters && flags->keeps_best &&
        is_same_file(flags->output_path, asked->operands.items[0])) {
        return refuse("a checkpoint of adapters needs their base, which --keep-best would replace "
                      "during training; -o and the model must differ");
    }
    const char *adapters = flags->adapters_path;
    const char *folder = adapters ? peft_folder_of(adapters) : NULL;
    if (folder && own_rank() == 0 && !make_folder(folder)) {
        return false;
    }
    adapters = folder ? path_join(folder, PEFT_TENSORS) : adapters;
    const char *const paths[] = {flags->output_path, adapters,         checkpoint,
                                 flags->log_path,    flags->plot_path, asked->trace_path};
    for (size_t index = 0; index < COUNT_OF(paths); index++) {
        if (paths[index] && own_rank() == 0 && !check_writable(paths[index])) {
            return false;
        }
    }
    return !flags->log_path || log_check_name(flags->log_path);
}

static bool load(training *run, onr_options *options)
{
    const settings *asked = run->asked;
    if (rank_count() > 1 && asked->device && strcmp(asked->device, "cpu") != 0) {
        return refuse("several ranks train on the CPU alone; for GPUs, give the C API a reducer");
    }
    return (rank_count() == 1 || asked->threads ||
            succeeded(onr_options_set_threads(options, rank_threads()))) &&
           job_open(&run->work, asked, options);
}

static bool make_trainer(training *run)
{
    const training_settings *flags = &run->asked->training;
    history *past = &run->past;
    past->stopping.metric = chosen_metric(run->asked);
    past->stopping.patience = flags->patience;
    if (!model_adapt(&run->work, run->asked, &run->data) ||
        !job_succeeded(&run->work, onr_trainer_create(run->work.model, &run->trainer)) ||
        !succeeded(
            onr_trainer_set_ranks(run->trainer, own_rank(), rank_count(), ranks_sum, NULL)) ||
        (!flags->wants_list && !checkpoint_resume(run))) {
        return false;
    }
    onr_trainer_set_overlap(run->trainer, ranks_gain_by_overlap());
    past->epochs_wanted = flags->epochs ? flags->epochs : past->epochs_wanted;
    past->epochs_wanted =
        flags->numbers[ONR_SETTING_TOTAL_STEPS].flag ? INT64_MAX : past->epochs_wanted;
    past->epochs_wanted += past->epochs_wanted == 0;
    return trainer_set_up(&run->work, run->asked, run->trainer) &&
           losses_apply(&run->data.losses, run->trainer);
}

static bool prepare(training *run, settings *asked, onr_options *options)
{
    const bool trains = !asked->training.wants_list;
    if (!check_training_flags(asked) || (trains && !check_destinations(asked)) ||
        !load(run, options) || (trains && !training_data_read(&run->data, &run->work, asked))) {
        return false;
    }
    asked->training.loss = trains ? run->data.loss : asked->training.loss;
    return make_trainer(run);
}

/* The library checks this too, but a rank that had no steps left would leave the others waiting. */
static bool check_same_start(const training *run)
{
    const int64_t latest = ranks_highest(run->first_step);
    return all_ranks_succeeded(latest == run->first_step ||
                               refuse("another rank resumes after step %" PRId64
                                      ", and this one after step %" PRId64
                                      "; every machine must see the same checkpoint",
                                      latest, run->first_step));
}

static bool open_files(training *run)
{
    const training_settings *flags = &run->asked->training;
    /* The checkpoint may have been made because the best model could not be saved. */
    const bool is_at_best = run->first_step > 0 && run->past.stopping.best_step == run->first_step;
    return (!keeps_checkpoints(flags) || checkpoint_set_aside(flags)) &&
           (!(flags->keeps_best && is_at_best) || training_save(run)) &&
           (!flags->log_path || log_open(&run->log, flags->log_path, run->first_step));
}

/* ---- After ---- */

static void finish(const training *run, json_t *report)
{
    counters total = {0};
    for (int counter = 0; counter < COUNTER_COUNT; counter++) {
        total.values[counter] = onr_trainer_counter(run->trainer, (onr_counter)counter);
    }
    finish_output(run->asked, report, &total);
}

static json_t *report_path(const char *path)
{
    return path ? report_text(path) : json_null();
}

static json_t *report_result(const training *run, double step_ms)
{
    const training_settings *flags = &run->asked->training;
    json_t *report = json_pack(
        "{sI sI sf sO sI si sO sf so sI so so so sb}", "steps",
        (json_int_t)(run->last_step - run->first_step), "earlier_steps",
        (json_int_t)run->first_step, "step_ms", step_ms, "losses", run->losses, "compiles",
        (json_int_t)onr_trainer_counter(run->trainer, ONR_COUNTER_COMPILES), "ranks", rank_count(),
        "epochs", run->epochs, "seconds", run->seconds, "peak_mb", report_float(run->peak_mb),
        "trained_parameters", (json_int_t)count_parameters(run->trainer).trained, "file",
        report_path(flags->output_path), "adapters", report_path(flags->adapters_path), "classes",
        report_texts(&run->data.classes), "stopped_early", stops_early(run));
    if (run->past.stopping.has_best) {
        json_object_set_new(report, "best_step", json_integer(run->past.stopping.best_step));
    }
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
    const training_settings *flags = &run->asked->training;
    const char *files = flags->output_path ? flags->output_path : flags->adapters_path;
    if (flags->output_path && flags->adapters_path) {
        files = text_format("%s and %s", files, flags->adapters_path);
    }
    if (stops_early(run)) {
        printf("stopped early, with no better score for %s\n",
               count_text(flags->patience, "epoch"));
    }
    printf("saved %s%s after %s in %.1f s; the median step took %.3f ms\n", printable(files),
           flags->keeps_best
               ? text_format(" from step %" PRId64 ", the best,", run->past.stopping.best_step)
               : "",
           count_text(run->last_step - run->first_step, run->first_step ? "more step" : "step"),
           run->seconds, step_ms);
    if (run->plan) {
        printf("\n%s", printable_lines(run->plan));
    }
    if (run->asked->wants_profile) {
        profile_print(&run->times);
    }
}

static bool save_and_report(training *run)
{
    const settings *asked = run->asked;
    const training_settings *flags = &asked->training;
    if (!(flags->keeps_best && run->past.stopping.has_best) && !training_save(run)) {
        return fail_with_checkpoint(run, true);
    }
    if ((flags->plot_path && !training_plot(run)) ||
        (asked->trace_path && !chrome_trace_save(&run->trace, asked->trace_path))) {
        return false;
    }
    samples_sort(&run->step_times);
    const double step_ms = run->step_times.count > 0 ? quantile(&run->step_times, 0.5) : 0;
    if (!asked->wants_json) {
        print_result(run, step_ms);
    }
    finish(run, asked->wants_json ? report_result(run, step_ms) : NULL);
    return true;
}

/* ---- The whole ---- */

static bool train_and_save(training *run)
{
    const bool leads = own_rank() == 0;
    note("%s", parameter_totals_text(count_parameters(run->trainer)));
    note_doubtful_parameters(run->trainer);
    return check_same_start(run) && all_ranks_succeeded(!leads || open_files(run)) &&
           training_fit(run) && all_ranks_succeeded(!leads || save_and_report(run));
}

static bool list_parameters(const training *run)
{
    if (own_rank() == 0) {
        json_t *report = run->asked->wants_json ? json_object() : NULL;
        show_parameters(run->trainer, report);
        finish(run, report);
    }
    return true;
}

static void close_run(training *run)
{
    json_decref(run->losses);
    json_decref(run->epochs);
    log_close(&run->log);
    training_data_release(&run->data);
    onr_trainer_release(run->trainer);
    job_close(&run->work);
}

static exit_status train(const settings *asked, onr_options *options)
{
    if (!ranks_start()) {
        return EXIT_REFUSED;
    }
    if (own_rank() != 0) {
        messages_silence();
    }
    settings resolved = *asked;
    training run = {.asked = &resolved, .losses = json_array(), .epochs = json_array()};
    const bool is_done =
        all_ranks_succeeded(prepare(&run, &resolved, options)) &&
        (asked->training.wants_list ? list_parameters(&run) : train_and_save(&run));
    close_run(&run);
    if (!is_done) {
        /* Now, since mpirun ends every rank once one has failed. */
        failure_print();
        messages_silence();
    }
    ranks_end();
    if (run.stop_signal && run.stop_signal != SIGUSR1 && rank_count() == 1) {
        /* Only dying of the signal tells a shell to stop the script that it is running. */
        (void)signal(run.stop_signal, SIG_DFL);
        (void)raise(run.stop_signal);
    }
    return is_done ? EXIT_DONE : EXIT_REFUSED;
}

const command train_command = {
    .name = "train",
    .operands = "MODEL",
    .fewest_operands = 1,
    .most_operands = 1,
    .flag_groups = FLAGS_TRAIN | FLAGS_ADAPTING | FLAGS_TRAINING_DATA | FLAGS_LOSS |
                   FLAGS_OPTIMIZER | FLAGS_KEEPING | FLAGS_IMAGES | FLAGS_MODEL | FLAGS_COMMON,
    .summary = "Fine-tune a model, and write it back as ONNX",
    .details =
        "Ctrl-C saves a checkpoint, and the same command with --resume goes on from it. Under\n"
        "`mpirun -n N`, the processes share each batch.",
    .examples =
        "  onnxrun train net.onnx -o tuned.onnx -i images.npy --target labels.npy --epochs 3\n"
        "  onnxrun train resnet18.onnx -o pets.onnx -i pets/ --classes 37 --preset imagenet "
        "--split 0.1\n"
        "  onnxrun train bert.onnx -o tuned.onnx -i reviews.csv --target stars --classes 5\n"
        "  onnxrun train smollm2/model.onnx -i answers.jsonl --lora '*_proj' --save-adapters "
        "lora/\n"
        "  onnxrun train resnet18.onnx --train 'fc.*' --list",
    .perform = train,
};
