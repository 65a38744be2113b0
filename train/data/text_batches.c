#include "train/data/text_batches.h"

#include <inttypes.h>

#include "base/arithmetic.h"
#include "base/tensor/types.h"
#include "engine/roles.h"

/* Its types are the marks. */
static token_row row_at(const token_samples *tokens, const sample_range *chosen, int64_t row)
{
    const int64_t texts = tokens->ends->shape[1];
    const int64_t index = sample_at(chosen, row / texts) * texts + row % texts;
    const int64_t *ends = tokens->ends->data;
    const int64_t start = index > 0 ? ends[index - 1] : 0;
    return (token_row){element_address(tokens->ids, start), element_address(tokens->marks, start),
                       ends[index] - start, .mask_end = ends[index] - start};
}

static onr_status open_inputs(onr_trainer *trainer)
{
    text_inputs *ports = &trainer->text_ports;
    const onr_status status =
        ports->items ? ONR_OK : text_inputs_open(ports, trainer->model, trainer->make_inputs);
    if (status != ONR_OK) {
        text_inputs_close(ports);
        *ports = (text_inputs){0};
    }
    return status;
}

/* It is the same on every rank. */
static onr_status find_width(onr_trainer *trainer, const batch_job *job, int64_t *width)
{
    const onr_status status = open_inputs(trainer);
    *width = 0;
    for (int64_t row = 0; row < job->samples.count * rows_of_sample(job->data); row++) {
        *width = larger(*width, row_at(&job->data->tokens, &job->samples, row).count);
    }
    const int64_t fixed = trainer->text_ports.fixed_width;
    if (status == ONR_OK && fixed > 0 && *width > fixed) {
        return fail(ONR_ERROR_INPUT, "a text has %" PRId64 " tokens, and the model takes %" PRId64,
                    *width, fixed);
    }
    *width = larger(*width, fixed);
    return status;
}

static double target_at(const token_samples *tokens, const token_row *row, int64_t column,
                        int64_t ignore_index)
{
    if (tokens->task == ONR_TEXT_TASK_MATCHING) {
        return column < row->count ? pooling_weight(tokens->pooling, column, row->count) : 0;
    }
    return (double)(column < row->count && row->type_ids[column] ? row->ids[column] : ignore_index);
}

onr_status text_batch_targets(onr_trainer *trainer, const batch_job *job, batch_targets *targets)
{
    const token_samples *tokens = &job->data->tokens;
    const bool matches = tokens->task == ONR_TEXT_TASK_MATCHING;
    onr_tensor **made = &trainer->made_targets[0];
    int64_t width = 0;
    onr_status status = find_width(trainer, job, &width);
    const int64_t sizes[] = {job->samples.count, matches ? 2 : width, width};
    if (status == ONR_OK) {
        status = tensor_recycle(matches ? trainer->parameters.float_type : ONR_TYPE_INT64,
                                2 + matches, sizes, made);
    }
    for (int64_t i = 0; status == ONR_OK && i < (*made)->count / width; i++) {
        const token_row row = row_at(tokens, &job->samples, i);
        for (int64_t column = 0; column < width; column++) {
            const double target = target_at(tokens, &row, column, targets->source.ignore_index);
            store_doubles((*made)->type, element_address(*made, i * width + column), 1, 1, &target);
        }
    }
    batch_targets_replace(targets, *made);
    return status;
}

/* The tokens that were given as an array, if the model is a decoder whose cache was not. */
static const onr_tensor *tokens_without_cache(const onnx_summary *summary,
                                              const onr_tensor *const *inputs)
{
    for (size_t i = 0; i < summary->input_count; i++) {
        if (!inputs[i] && is_own_cache(&summary->inputs[i])) {
            const onr_port *port = find_token_input(summary, false);
            const onr_tensor *given = port ? inputs[port - summary->inputs] : NULL;
            return given && given->rank == 2 ? given : NULL;
        }
    }
    return NULL;
}

static onr_status make_inputs(onr_trainer *trainer, const token_batch *batch, bool has_texts,
                              const onr_tensor **inputs)
{
    onr_status status = ONR_OK;
    for (size_t i = 0; status == ONR_OK && i < trainer->text_ports.count; i++) {
        const text_input *input = &trainer->text_ports.items[i];
        /* Beside arrays, only its name shows that a float input was not simply forgotten. */
        const bool is_forgotten =
            !has_texts && input->kind == INPUT_CACHE && !is_cache(input->port);
        if (!inputs[i] && input->kind != INPUT_OTHER && !is_forgotten) {
            status = text_input_make(input, batch, &trainer->batch[i]);
            inputs[i] = trainer->batch[i];
        }
    }
    return status;
}

onr_status text_batch_inputs(onr_trainer *trainer, const batch_job *job, const sample_range *own,
                             int64_t rows, const onr_tensor **inputs)
{
    const token_samples *tokens = &job->data->tokens;
    const onr_tensor *given = tokens_without_cache(trainer->model->summary, inputs);
    if (!tokens->ends && !given) {
        return ONR_OK;
    }
    int64_t width = given ? given->shape[1] : 0;
    onr_status status = given ? open_inputs(trainer) : find_width(trainer, job, &width);
    if (status != ONR_OK || !array_reserve(&trainer->text_rows, (size_t)rows)) {
        return status == ONR_OK ? fail_memory() : status;
    }
    const bool completes = tokens->task == ONR_TEXT_TASK_COMPLETION;
    for (int64_t i = 0; i < rows; i++) {
        token_row *row = &trainer->text_rows.items[i];
        *row = given ? (token_row){.mask_end = width} : row_at(tokens, own, i);
        /* A row that fills up a fixed batch may be longer than those that count. */
        row->mask_end = smaller(row->mask_end, width);
        row->type_ids = completes ? NULL : row->type_ids;
    }
    const token_batch batch = {
        trainer->text_rows.items, rows, .width = width, .keeps_all_logits = true,
        .is_causal = completes || text_inputs_find(&trainer->text_ports, INPUT_CACHE)};
    /* No token attends to the padding after it. */
    status = completes ? ONR_OK : text_inputs_check_padding(&trainer->text_ports, &batch);
    return status == ONR_OK ? make_inputs(trainer, &batch, !given, inputs) : status;
}
