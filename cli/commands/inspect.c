/* onnxrun inspect: describes a model, and what the engine makes of it. */
#include "cli/commands/commands.h"
#include "cli/input/inputs.h"
#include "cli/output/display.h"
#include "cli/output/overview.h"
#include "cli/unicode.h"

static bool wants_views(const settings *asked)
{
    return asked->wants_ir || asked->wants_plan || asked->wants_dot;
}

static bool prepare(job *work, input_set *inputs, const settings *asked)
{
    if (!job_start(work, &asked->outputs) || !inputs_make_up(inputs, work->model, asked) ||
        !inputs_feed(&inputs->ports, work)) {
        return false;
    }
    if (job_succeeded(work, onr_context_prepare(work->context))) {
        return true;
    }
    const char *assumed = assumed_dimensions_text(&inputs->dimensions);
    if (assumed[0] && failure_status() != ONR_ERROR_UNSUPPORTED) {
        failure_set(failure_status(), "%s (assuming %s; see --dim)", failure_message(), assumed);
    }
    return false;
}

/* A valid model may reject the random inputs that stood in for missing ones. */
static bool is_only_bad_guess(const settings *asked)
{
    bool is_guess = !asked->inputs.count && !asked->data_folder && !asked->dimensions.count;
    return is_guess && !wants_views(asked) &&
           (failure_status() == ONR_ERROR_INPUT || failure_status() == ONR_ERROR_MEMORY);
}

static double count_flops(onr_context *context)
{
    double flops = 0;
    const onr_plan_step *step = NULL;
    for (size_t index = 0; (step = onr_context_plan_step(context, index)); index++) {
        flops += step->flops;
    }
    return flops;
}

/* Puts them in the report if there is one, and otherwise prints them. */
static bool show_views(const job *work, const settings *asked, json_t *report)
{
    const struct {
        bool is_wanted;
        onr_description what;
        const char *key;
    } views[] = {
        {asked->wants_ir, ONR_DESCRIBE_IR, "ir"},
        {asked->wants_plan, ONR_DESCRIBE_PLAN, "plan"},
        {asked->wants_dot, ONR_DESCRIBE_DOT, "dot"},
    };
    const char *gap = "";
    for (size_t index = 0; index < COUNT_OF(views); index++) {
        char *text = NULL;
        if (!views[index].is_wanted) {
            continue;
        }
        if (!job_succeeded(work, onr_context_describe(work->context, views[index].what, &text))) {
            return false;
        }
        if (report) {
            json_object_set_new(report, views[index].key, report_text(text));
        } else {
            printf("%s%s", gap, printable_lines(text));
            gap = "\n";
        }
        onr_text_release(text);
    }
    return true;
}

static bool describe(job *work, input_set *inputs, const settings *asked)
{
    bool is_prepared = prepare(work, inputs, asked);
    double flops = is_prepared ? count_flops(work->context) : 0;
    json_t *report = NULL;
    if (asked->wants_json) {
        report = report_overview(work);
        json_object_set_new(report, "flops", is_prepared ? report_float(flops) : json_null());
        json_object_set_new(report, "input_shapes", inputs_report(inputs));
    } else if (!is_prepared && !asked->wants_dot) {
        print_overview(work, "unknown");
    } else if (!wants_views(asked)) {
        print_overview(work,
                       text_format("%s for %s", quantity_text(flops, ""), inputs_text(inputs)));
    } else if (is_prepared) {
        inputs_note_assumptions(inputs);
    }
    bool is_shown = is_prepared && show_views(work, asked, report);
    job_finish_output(work, asked, report);
    if (!is_prepared && is_only_bad_guess(asked)) {
        note("FLOPs are unknown: %s", failure_message());
        return true;
    }
    return is_shown;
}

static exit_status inspect(const settings *asked, onr_options *options)
{
    job work = {0};
    input_set inputs = {0};
    bool is_done = job_open(&work, asked, options) && job_check_tensors(&work, &asked->outputs) &&
                   inputs_read(&inputs, work.model, asked) && describe(&work, &inputs, asked);
    inputs_release(&inputs);
    job_close(&work);
    return is_done ? EXIT_DONE : EXIT_REFUSED;
}

const command inspect_command = {
    .name = "inspect",
    .operands = "MODEL",
    .fewest_operands = 1,
    .most_operands = 1,
    .flag_groups =
        FLAGS_INSPECT | FLAGS_TENSORS | FLAGS_IMAGES | FLAGS_AUDIO | FLAGS_MODEL | FLAGS_COMMON,
    .summary = "Show a model's inputs, outputs, operators and cost",
    .details = "FLOPs, --ir, --plan and --dot are for the inputs given, and made-up ones for the\n"
               "rest. A model that can't run is still described, and then the exit status is 2.",
    .examples = "  onnxrun inspect bert.onnx --dim sequence=128\n"
                "  onnxrun inspect resnet50.onnx --dot | dot -Tsvg > resnet50.svg",
    .perform = inspect,
};
