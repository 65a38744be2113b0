/* onnxrun run: runs a model, and shows or saves its outputs. */
#include <string.h>

#include "cli/commands/commands.h"
#include "cli/commands/run_folder.h"
#include "cli/commands/run_text.h"
#include "cli/input/labels.h"
#include "cli/output/files/result_files.h"
#include "cli/output/files/saved_case.h"
#include "cli/output/files/standard_output.h"

static bool feed(input_set *inputs, text_input *text, const job *work, const settings *asked)
{
    const bool is_fed =
        inputs_read(inputs, work->model, asked) && text_input_open(text, work, asked, inputs) &&
        (!asked->wants_random || inputs_make_up(inputs, work->model, asked)) &&
        inputs_feed(&inputs->ports, work) &&
        (ports_check_filled(&inputs->ports, "; use -i NAME=FILE, --data DIR or --random") ||
         refuse_within(work->path));
    inputs_note_assumptions(inputs);
    return is_fed;
}

static bool run_once(const job *work, const settings *asked, const input_set *inputs,
                     const text_list *labels)
{
    result_list results;
    text_list paths = {0};
    const char *data_set = NULL;
    if (!(!asked->batch || refuse("--batch is for a folder of files, and no input is one")) ||
        !job_succeeded(work, onr_context_run(work->context)) ||
        !results_gather(work->context, asked, labels, &results) ||
        (asked->output_path && !results_save(&results, asked, work->model, &paths)) ||
        (asked->case_folder && !case_save(asked, work, inputs, &data_set))) {
        return false;
    }
    json_t *outputs = NULL;
    if (asked->wants_json) {
        outputs = results_report(&results, asked, MOST_REPORTED_VALUES);
    } else if (wants_summaries(asked)) {
        results_print(&results, asked);
    }
    for (size_t index = 0; outputs && index < paths.count; index++) {
        json_object_set_new(json_array_get(outputs, index), "file",
                            report_text(paths.items[index]));
    }
    job_finish_output(work, asked,
                      json_pack("{so* so*}", "outputs", outputs, "data_set",
                                data_set ? report_text(data_set) : NULL));
    return true;
}

static bool run_and_show(const job *work, const settings *asked)
{
    text_list labels = labels_of_model(work->model);
    input_set inputs = {.takes_folder = true};
    text_input text = {0};
    const size_t output_count = onr_context_output_count(work->context);
    const bool is_done = (!asked->labels_path || labels_read(asked->labels_path, &labels)) &&
                         feed(&inputs, &text, work, asked) &&
                         (!asked->output_path ||
                          results_check_target(asked, work, output_count, inputs.folder != NULL)) &&
                         (!asked->case_folder || case_check_target(asked, work, &inputs)) &&
                         (inputs.folder  ? run_folder(work, asked, &inputs, &labels)
                          : text.is_many ? run_texts(work, asked, &text, &inputs, &labels)
                                         : run_once(work, asked, &inputs, &labels));
    onr_text_model_release(text.model);
    inputs_release(&inputs);
    return is_done;
}

/* With `-o -`, --json stands for --format json. */
static bool settle_format(settings *asked)
{
    if (asked->wants_json && names_standard_output(asked->output_path)) {
        if (asked->output_format && strcmp(asked->output_format, "json") != 0) {
            return refuse("--json contradicts --format %s, since both are for standard output",
                          asked->output_format);
        }
        asked->output_format = "json";
        asked->wants_json = false;
    }
    return results_check_format(asked);
}

static exit_status run(const settings *given, onr_options *options)
{
    settings asked = *given;
    job work = {0};
    bool is_done = settle_format(&asked) && job_open(&work, &asked, options) &&
                   job_start(&work, &asked.outputs) && run_and_show(&work, &asked);
    job_close(&work);
    return is_done ? EXIT_DONE : EXIT_REFUSED;
}

const command run_command = {
    .name = "run",
    .operands = "MODEL",
    .fewest_operands = 1,
    .most_operands = 1,
    .flag_groups = FLAGS_RUN | FLAGS_TENSORS | FLAGS_TEXT | FLAGS_IMAGES | FLAGS_AUDIO |
                   FLAGS_MODEL | FLAGS_COMMON,
    .summary = "Run a model, and summarise or save its outputs",
    .details =
        "MODEL is an ONNX file, gzipped or not, or builtin:fashion-mnist. A file given with\n"
        "no NAME goes to the input that its tensor names, or else to the next in order.",
    .examples = "  onnxrun run resnet50.onnx -i cat.jpg --preset imagenet --labels classes.txt\n"
                "  onnxrun run resnet50.onnx -i photos/ --preset imagenet -o scores.csv\n"
                "  onnxrun run bert.onnx -i input_ids=101,2023,102 -i attention_mask=1,1,1 -o out\n"
                "  onnxrun run sentiment/model.onnx --text-file reviews.txt -o scores.csv\n"
                "  onnxrun run decoder.onnx --random --save-case zoo/decoder",
    .perform = run,
};
