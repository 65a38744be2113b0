/* onnxrun merge: writes a model with its adapters as one standard ONNX file. */
#include <stdio.h>

#include "cli/commands/commands.h"
#include "cli/job.h"
#include "cli/output/files/standard_output.h"
#include "cli/unicode.h"

static bool save_model(const void *model, const char *path)
{
    return succeeded(onr_model_save(model, path));
}

static bool write_model(const onr_model *model, const char *path)
{
    return names_standard_output(path) ? standard_output_check_binary("a model") &&
                                             standard_output_save(save_model, model, "onnx")
                                       : save_model(model, path);
}

static exit_status merge(const settings *asked, onr_options *options)
{
    job work = {0};
    const bool is_done = ((asked->adapters_path && asked->output_path) ||
                          refuse("merge needs --adapters FILE and -o OUT.onnx")) &&
                         job_open(&work, asked, options) &&
                         write_model(work.model, asked->output_path);
    if (is_done && !asked->wants_json && !asked->is_quiet &&
        !names_standard_output(asked->output_path)) {
        printf("saved %s\n", printable(asked->output_path));
    }
    if (is_done) {
        job_finish_output(&work, asked, json_pack("{so}", "file", report_text(asked->output_path)));
    }
    job_close(&work);
    return is_done ? EXIT_DONE : EXIT_REFUSED;
}

const command merge_command = {
    .name = "merge",
    .operands = "MODEL",
    .fewest_operands = 1,
    .most_operands = 1,
    .flag_groups = FLAGS_MERGE | FLAGS_MODEL | FLAGS_COMMON,
    .summary = "Write a model with its adapters as one ONNX file",
    .details =
        "The adapters come from `train --save-adapters`. Each is added into its weight, unless\n"
        "that is quantized or shared: then it stays beside it, as standard operators.",
    .examples = "  onnxrun merge bert.onnx --adapters topics.safetensors -o topics.onnx",
    .perform = merge,
};
