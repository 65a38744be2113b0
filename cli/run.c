/* onnxrun run: runs a model once, and shows or saves its outputs. */
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "cli/commands.h"
#include "cli/display.h"
#include "cli/elements.h"
#include "cli/folders.h"
#include "cli/inputs.h"
#include "cli/labels.h"
#include "cli/ranking.h"
#include "cli/summary.h"

enum {
    DEFAULT_TOP = 5
};

static bool can_be_ranked(const onr_tensor *output)
{
    return onr_tensor_count(output) > 0 && holds_numbers(output);
}

static bool is_labelled(const onr_tensor *output, const text_list *labels)
{
    return can_be_ranked(output) && count_classes(output) == (int64_t)labels->count;
}

static const char *explain_label_count(const text_list *labels, int64_t classes)
{
    for (size_t index = 0; index < labels->count; index++) {
        if (!labels->items[index][0]) {
            return text_format("; line %zu is blank, and counts as one", index + 1);
        }
    }
    if ((int64_t)labels->count == classes + 1) {
        return text_format("; is the first line, \"%s\", a heading?", labels->items[0]);
    }
    return labels->count == 1 ? "; put one on each line" : "";
}

/* Labels that the user gave must suit an output. The model's own are dropped if they don't. */
static bool match_labels(const onr_context *context, const char *path, text_list *labels)
{
    size_t count = onr_context_output_count(context);
    for (size_t index = 0; index < count; index++) {
        if (is_labelled(onr_context_output(context, index), labels)) {
            return true;
        }
    }
    if (!path || count == 0) {
        *labels = (text_list){0};
        return true;
    }
    const onr_tensor *first = onr_context_output(context, 0);
    return refuse("%s has %s, but output \"%s\" is %s, with %" PRId64 " classes%s", path,
                  count_text((int64_t)labels->count, "label"), onr_context_output_name(context, 0),
                  tensor_text(first), count_classes(first),
                  explain_label_count(labels, count_classes(first)));
}

/* How many classes to list, or 0 to show the values instead. */
static int64_t choose_top(const onr_tensor *output, const settings *asked, const text_list *labels)
{
    if (labels->count) {
        return !is_labelled(output, labels) ? 0 : asked->top ? asked->top : DEFAULT_TOP;
    }
    return can_be_ranked(output) ? asked->top : 0;
}

static const char *output_path(const settings *asked, size_t index)
{
    const char *extension = asked->output_format ? asked->output_format : "npy";
    return path_join(asked->output_folder, text_format("output_%zu.%s", index, extension));
}

static bool save_outputs(const onr_context *context, const settings *asked)
{
    size_t count = onr_context_output_count(context);
    bool is_npy = !asked->output_format || strcmp(asked->output_format, "npy") == 0;
    for (size_t index = 0; is_npy && index < count; index++) {
        const onr_type type = onr_tensor_type(onr_context_output(context, index));
        /* NumPy has none of the types from this one on. */
        if (type >= ONR_TYPE_BFLOAT16) {
            return refuse("output \"%s\" is %s, which .npy cannot hold; add --format pb",
                          onr_context_output_name(context, index), onr_type_name(type));
        }
    }
    if (!make_folder(asked->output_folder)) {
        return false;
    }
    for (size_t index = 0; index < count; index++) {
        if (!succeeded(onr_tensor_save(onr_context_output(context, index),
                                       onr_context_output_name(context, index),
                                       output_path(asked, index)))) {
            return false;
        }
    }
    if (access(output_path(asked, count), F_OK) == 0) {
        note("%s is left from an earlier run", output_path(asked, count));
    }
    return true;
}

static void print_outputs(const onr_context *context, const settings *asked,
                          const text_list *labels)
{
    for (size_t index = 0; index < onr_context_output_count(context); index++) {
        const onr_tensor *output = onr_context_output(context, index);
        int64_t top = choose_top(output, asked, labels);
        print_heading(onr_context_output_name(context, index), output);
        if (top) {
            print_ranking(output, top, labels);
        } else {
            print_values(output);
        }
    }
}

static json_t *report_outputs(const onr_context *context, const settings *asked,
                              const text_list *labels)
{
    json_t *outputs = json_array();
    for (size_t index = 0; index < onr_context_output_count(context); index++) {
        const onr_tensor *output = onr_context_output(context, index);
        int64_t top = choose_top(output, asked, labels);
        json_t *entry = report_summary(onr_context_output_name(context, index), output);
        if (top) {
            json_object_set_new(entry, "top", report_ranking(output, top, labels));
        }
        if (asked->output_folder) {
            json_object_set_new(entry, "file", report_text(output_path(asked, index)));
        }
        json_array_append_new(outputs, entry);
    }
    return json_pack("{so}", "outputs", outputs);
}

static bool run_once(const job *work, const settings *asked)
{
    input_set inputs = {0};
    bool is_fed =
        inputs_read(&inputs, work->model, asked) &&
        (!asked->wants_random || inputs_make_up(&inputs, asked->seed)) &&
        inputs_feed(&inputs.ports, work) &&
        (ports_check_filled(&inputs.ports, "; use -i NAME=FILE, --data DIR or --random") ||
         refuse_within(work->path));
    inputs_note_assumptions(&inputs);
    inputs_release(&inputs);
    return is_fed && job_succeeded(work, onr_context_run(work->context));
}

static bool run_and_show(const job *work, const settings *asked)
{
    text_list labels = labels_of_model(work->model);
    if ((asked->labels_path && !labels_read(asked->labels_path, &labels)) ||
        !run_once(work, asked) || !match_labels(work->context, asked->labels_path, &labels) ||
        (asked->output_folder && !save_outputs(work->context, asked))) {
        return false;
    }
    json_t *report = NULL;
    if (asked->wants_json) {
        report = report_outputs(work->context, asked, &labels);
    } else if (!asked->is_quiet || !asked->output_folder || asked->top) {
        print_outputs(work->context, asked, &labels);
    }
    job_finish_output(work, asked, report);
    return true;
}

static exit_status run(const settings *asked, const onr_options *options)
{
    job work = {0};
    bool is_done = (asked->output_folder || !asked->output_format ||
                    refuse("--format is for the files that -o DIR writes, and there is no -o")) &&
                   job_load(&work, asked->operands.items[0], options) &&
                   job_start(&work, &asked->outputs) && run_and_show(&work, asked);
    job_close(&work);
    return is_done ? EXIT_DONE : EXIT_REFUSED;
}

const command run_command = {
    .name = "run",
    .operands = "MODEL",
    .fewest_operands = 1,
    .most_operands = 1,
    .flag_groups = FLAGS_RUN | FLAGS_TENSORS | FLAGS_PICTURES | FLAGS_COMMON,
    .summary = "Run a model once, and summarise or save its outputs",
    .details =
        "MODEL is an ONNX file, gzipped or not, or builtin:fashion-mnist. A file given with\n"
        "no NAME goes to the input that its tensor names, or else to the next in order.",
    .examples = "  onnxrun run resnet50.onnx -i cat.jpg --preset imagenet --labels classes.txt\n"
                "  onnxrun run bert.onnx -i input_ids=ids.npy -i attention_mask=mask.npy -o out",
    .perform = run,
};
