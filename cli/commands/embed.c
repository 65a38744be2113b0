/* onnxrun embed: makes a vector of each text. */
#include "cli/commands/commands.h"
#include "cli/input/texts.h"
#include "cli/output/files/result_files.h"
#include "cli/output/progress.h"

static const char *const pooling_names[] = {
    [ONR_TEXT_POOLING_MEAN] = "mean",
    [ONR_TEXT_POOLING_CLS] = "cls",
    [ONR_TEXT_POOLING_LAST] = "last",
    [ONR_TEXT_POOLING_MAX] = "max",
    [ONR_TEXT_POOLING_MEAN_SQRT_LENGTH] = "mean-sqrt-length",
    [ONR_TEXT_POOLING_WEIGHTED_MEAN] = "weighted-mean",
    [ONR_TEXT_POOLING_OUTPUT] = "output",
};

static onr_text_pooling pooling_named(const char *name)
{
    for (size_t index = 0; index < COUNT_OF(pooling_names); index++) {
        if (strcmp(name, pooling_names[index]) == 0) {
            return (onr_text_pooling)index;
        }
    }
    /* `train` calls it "first". */
    return ONR_TEXT_POOLING_CLS;
}

static bool choose_pooling(onr_text_model *model, const text_settings *flags)
{
    if ((flags->pooling &&
         !succeeded(onr_text_model_set_pooling(model, pooling_named(flags->pooling)))) ||
        (flags->normalizes.flag &&
         !succeeded(onr_text_model_set_normalizes(model, flags->normalizes.number != 0)))) {
        return false;
    }
    const onr_text_model_facts *facts = onr_text_model_get_facts(model);
    if (!facts->has_recipe && !flags->pooling && facts->pooling != ONR_TEXT_POOLING_OUTPUT) {
        note("the model has no sentence-transformers settings, so this takes the mean%s; see "
             "--pool and --normalize",
             facts->normalizes ? "" : " and does not normalise");
    }
    return true;
}

static bool show_progress(void *meter, const onr_progress *progress)
{
    progress_update(meter, progress);
    return true;
}

static json_t *report_vectors(const onr_tensor *vectors)
{
    const int64_t *shape = onr_tensor_shape(vectors);
    json_t *rows = json_array();
    for (int64_t row = 0; row < shape[0]; row++) {
        json_t *vector = json_array();
        for (int64_t column = 0; column < shape[1]; column++) {
            json_array_append_new(vector, report_element(vectors, row * shape[1] + column));
        }
        json_array_append_new(rows, vector);
    }
    return rows;
}

static bool show_vectors(const job *work, const settings *asked, const onr_text_model *model,
                         const onr_tensor *vectors)
{
    const result_list results = {&(const char *){"embeddings"}, &vectors, .count = 1};
    text_list paths = {0};
    if (asked->output_path && !results_save(&results, asked, work->model, &paths)) {
        return false;
    }
    if (!asked->wants_json && wants_summaries(asked)) {
        results_print(&results, asked);
    }
    const onr_text_model_facts *facts = onr_text_model_get_facts(model);
    json_t *values = asked->wants_json && !asked->output_path ? report_vectors(vectors) : NULL;
    job_finish_output(
        work, asked,
        json_pack("{so ss sb sI so* so*}", "shape", report_sizes(2, onr_tensor_shape(vectors)),
                  "pooling", pooling_names[facts->pooling], "normalized", facts->normalizes,
                  "truncated", (json_int_t)facts->truncated_count, "file",
                  paths.count > 0 ? report_text(paths.items[0]) : NULL, "embeddings", values));
    return true;
}

static bool embed_texts(const job *work, const settings *asked, onr_text_model *model,
                        const text_set *read)
{
    progress_meter meter = progress_start("text", asked->is_quiet);
    onr_tensor *vectors = NULL;
    const onr_status status = onr_text_model_embed(
        model, read->texts, read->count, (size_t)asked->batch, show_progress, &meter, &vectors);
    progress_clear(&meter);
    if (!job_succeeded(work, status)) {
        return false;
    }
    note_truncation(model, onr_text_model_get_facts(model)->truncated_count);
    const bool is_shown = show_vectors(work, asked, model, vectors);
    onr_tensor_release(vectors);
    return is_shown;
}

static exit_status embed(const settings *asked, onr_options *options)
{
    job work = {0};
    onr_text_model *model = NULL;
    text_set read;
    const bool is_done = results_check_format(asked) && texts_read(asked, &read) &&
                         job_open(&work, asked, options) &&
                         (!asked->output_path || results_check_target(asked, &work, 1, false)) &&
                         text_model_open(&work, asked, &model) &&
                         choose_pooling(model, &asked->text) &&
                         embed_texts(&work, asked, model, &read);
    onr_text_model_release(model);
    job_close(&work);
    return is_done ? EXIT_DONE : EXIT_REFUSED;
}

const command embed_command = {
    .name = "embed",
    .operands = "MODEL",
    .fewest_operands = 1,
    .most_operands = 1,
    .operand_advice = "text goes after --text",
    .flag_groups = FLAGS_EMBED | FLAGS_TEXT | FLAGS_MODEL | FLAGS_COMMON,
    .summary = "Make a vector of each text",
    .details =
        "The vectors are float32 [texts, width], in the order of the texts. They are pooled\n"
        "and normalised as the model's sentence-transformers files say.",
    .examples = "  onnxrun embed minilm/onnx/model.onnx --text-file lines.txt -o vectors.npy\n"
                "  onnxrun embed bge.onnx --text \"a red boot\" --pool cls --normalize --json",
    .perform = embed,
};
