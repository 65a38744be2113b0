/* onnxrun bench: times a model's runs. */
#include <math.h>
#include <string.h>

#include "cli/commands/commands.h"
#include "cli/folders.h"
#include "cli/input/inputs.h"
#include "cli/output/display.h"
#include "cli/output/files/chrome_trace.h"
#include "cli/timing.h"

enum {
    FEWEST_RUNS = 3
};

typedef struct measurement {
    double load_ms;
    double cold_ms;
    double peak_mb; /* NaN if the system doesn't say. */
    samples runs;   /* The fastest first. */
    profile times;
    chrome_trace trace;
} measurement;

static const onr_plan_step *context_step(void *context, size_t index)
{
    return onr_context_plan_step(context, index);
}

/* Counts the runs in `taken`, and keeps their times there too if `is_timed`. `trace` may be NULL.
 */
static bool repeat(const job *work, double seconds, bool is_timed, samples *taken,
                   chrome_trace *trace)
{
    size_t fewest = is_timed ? FEWEST_RUNS : 1;
    double end = now_ms();
    double deadline = end + seconds * 1e3;
    while (end < deadline || taken->count < fewest) {
        double start = now_ms();
        onr_status status = onr_context_run(work->context);
        end = now_ms();
        if (!job_succeeded(work, status)) {
            return false;
        }
        if (trace) {
            chrome_trace_add_run(trace, context_step, work->context, start, end);
        }
        if (is_timed) {
            samples_add(taken, end - start);
        } else {
            taken->count++;
        }
    }
    return true;
}

static bool make_resident(const job *work, input_set *inputs, const settings *asked)
{
    for (size_t i = 0; i < inputs->ports.count; i++) {
        onr_tensor **tensor = &inputs->ports.slots[i].tensor;
        onr_tensor *moved = NULL;
        if (*tensor && !succeeded(onr_tensor_copy_to(*tensor, asked->device ? asked->device : "cpu",
                                                     &moved))) {
            return false;
        }
        onr_tensor_release(*tensor);
        *tensor = moved;
    }
    return succeeded(onr_context_keep_outputs_on_device(work->context, true));
}

/* Reading or making up the inputs is left out of the time. */
static bool measure_cold(job *work, input_set *inputs, const settings *asked, onr_options *options,
                         measurement *result)
{
    double start = now_ms();
    if (!job_open(work, asked, options) || !job_start(work, &asked->outputs)) {
        return false;
    }
    result->load_ms = now_ms() - start;
    if (!inputs_read(inputs, work->model, asked) || !inputs_make_up(inputs, work->model, asked)) {
        return false;
    }
    inputs_note_assumptions(inputs);
    if (asked->is_resident && !make_resident(work, inputs, asked)) {
        return false;
    }
    start = now_ms();
    bool has_run =
        inputs_feed(&inputs->ports, work) && job_succeeded(work, onr_context_run(work->context));
    result->cold_ms = result->load_ms + now_ms() - start;
    return has_run;
}

static bool measure_scaling(const job *work, const settings *asked, profile *times)
{
    if (!job_succeeded(work, onr_context_simulate_threads(work->context, SIMULATED_THREADS)) ||
        !repeat(work, 0, false, &(samples){0}, NULL)) {
        return false;
    }
    /* The first run has touched the simulated threads' memory. */
    onr_context_set_profiling(work->context, true);
    if (!repeat(work, asked->seconds / 10, false, &(samples){0}, NULL)) {
        return false;
    }
    profile_add_scaling(times, context_step, work->context);
    return true;
}

static bool measure_warm(const job *work, const settings *asked, measurement *result)
{
    samples warm_up = {0};
    if (!repeat(work, fmin(asked->seconds / 10, 1), false, &warm_up, NULL)) {
        return false;
    }
    /* Later runs allocate nothing, and the samples of a fast model would add megabytes. */
    result->peak_mb = read_peak_mb();
    if (!repeat(work, asked->seconds, true, &result->runs, NULL)) {
        return false;
    }
    samples_sort(&result->runs);
    if (!times_each_step(asked)) {
        return true;
    }
    /* In runs of its own, since timing each step slows them. */
    samples profiled = {0};
    onr_context_set_profiling(work->context, true);
    if (!repeat(work, asked->seconds / 2, false, &profiled,
                asked->trace_path ? &result->trace : NULL)) {
        return false;
    }
    result->times = profile_collect(context_step, work->context, profiled.count);
    const bool is_on_cpu = !asked->device || strcmp(asked->device, "cpu") == 0;
    if (asked->wants_profile && is_on_cpu && !measure_scaling(work, asked, &result->times)) {
        return false;
    }
    return !asked->trace_path || chrome_trace_save(&result->trace, asked->trace_path);
}

static const char *time_text(double milliseconds)
{
    return text_format("%.*f ms", milliseconds < 0.01 ? 5 : 3, milliseconds);
}

static void print_result(const job *work, const input_set *inputs, const measurement *result)
{
    const samples *runs = &result->runs;
    text_table table = {.alignments = "ll"};
    table_add_row(&table, "model", work->path);
    table_add_row(&table, "inputs", inputs_text(inputs));
    table_add_row(&table, "kernels", onr_model_get_facts(work->model)->isa);
    table_add_row(&table, "median",
                  text_format("%s over %zu runs", time_text(quantile(runs, 0.5)), runs->count));
    table_add_row(&table, "p99", time_text(quantile(runs, 0.99)));
    table_add_row(&table, "min", time_text(quantile(runs, 0)));
    table_add_row(&table, "cold",
                  text_format("%s to the first result, %s of it loading",
                              time_text(result->cold_ms), time_text(result->load_ms)));
    table_add_row(&table, "peak",
                  isnan(result->peak_mb) ? "unknown" : text_format("%.1f MiB", result->peak_mb));
    table_print(&table, "");
}

static json_t *report_result(const job *work, const input_set *inputs, const measurement *result)
{
    const samples *runs = &result->runs;
    return json_pack("{sf sf sf sf sf so sI ss so}", "median_ms", quantile(runs, 0.5), "p99_ms",
                     quantile(runs, 0.99), "min_ms", quantile(runs, 0), "cold_ms", result->cold_ms,
                     "load_ms", result->load_ms, "peak_mb", report_float(result->peak_mb), "runs",
                     (json_int_t)runs->count, "isa", onr_model_get_facts(work->model)->isa,
                     "input_shapes", inputs_report(inputs));
}

static void show(const job *work, const input_set *inputs, const settings *asked,
                 const measurement *result)
{
    json_t *report = NULL;
    if (asked->wants_json) {
        report = report_result(work, inputs, result);
    } else {
        print_result(work, inputs, result);
    }
    if (asked->wants_profile && report) {
        profile_report(&result->times, report);
    } else if (asked->wants_profile) {
        profile_print(&result->times);
    }
    job_finish_output(work, asked, report);
}

static exit_status bench(const settings *asked, onr_options *options)
{
    job work = {0};
    input_set inputs = {0};
    measurement result = {0};
    bool is_measured = (!asked->trace_path || check_writable(asked->trace_path)) &&
                       measure_cold(&work, &inputs, asked, options, &result) &&
                       measure_warm(&work, asked, &result);
    if (is_measured) {
        show(&work, &inputs, asked, &result);
    }
    inputs_release(&inputs);
    job_close(&work);
    return is_measured ? EXIT_DONE : EXIT_REFUSED;
}

const command bench_command = {
    .name = "bench",
    .operands = "MODEL",
    .fewest_operands = 1,
    .most_operands = 1,
    .flag_groups =
        FLAGS_BENCH | FLAGS_TENSORS | FLAGS_IMAGES | FLAGS_AUDIO | FLAGS_MODEL | FLAGS_COMMON,
    .summary = "Time a model's runs",
    .details = "Inputs that aren't given are made up, for a batch of 1. A warm-up comes first.",
    .examples = "  onnxrun bench resnet50.onnx --threads 2 --profile --trace trace.json\n"
                "  onnxrun bench bert.onnx --dim batch=1 --dim sequence=128 --seconds 10 --json",
    .perform = bench,
};
