/* Gathers a batch's inputs and targets from its dataset. */
#include <inttypes.h>
#include <string.h>

#include "base/arithmetic.h"
#include "base/tensor/types.h"
#include "engine/inputs.h"
#include "engine/roles.h"
#include "train/batch_run.h"
#include "train/data/text_batches.h"

/* ---- The model's inputs ---- */

onr_status trainer_fixed_batch_size(const onr_trainer *trainer, const onr_dataset *data,
                                    int64_t *size)
{
    const onnx_summary *summary = trainer->model->summary;
    const onr_port *tokens = data->tokens.ends ? find_token_input(summary, false) : NULL;
    *size = tokens && tokens->rank > 0 ? larger(tokens->sizes[0], 0) : 0;
    for (size_t i = 0; i < data->inputs.count; i++) {
        size_t index = 0;
        onr_status status = input_find(summary, data->inputs.items[i].name, &index);
        if (status != ONR_OK) {
            return status;
        }
        const onr_port *port = &summary->inputs[index];
        if (*size == 0 && port->rank > 0 && port->sizes[0] > 0) {
            *size = port->sizes[0];
        }
    }
    return ONR_OK;
}

/* Sets the sizes after the first, with axes of size 1 where the port has them and the samples do
 * not, and returns the rank. */
static int batch_shape(const onr_port *port, const onr_tensor *samples, int64_t sizes[MAX_RANK])
{
    int missing = port->rank - samples->rank;
    int rank = 1;
    int taken = 1;
    for (; rank < port->rank; rank++) {
        bool has_more = taken < samples->rank;
        if (missing > 0 && port->sizes[rank] == 1 && (!has_more || samples->shape[taken] != 1)) {
            sizes[rank] = 1;
            missing--;
        } else if (has_more) {
            sizes[rank] = samples->shape[taken++];
        } else {
            break;
        }
    }
    if (rank == port->rank && taken == samples->rank) {
        return rank;
    }
    memcpy(sizes + 1, samples->shape + 1, (size_t)(samples->rank - 1) * sizeof *sizes);
    return samples->rank;
}

static onr_status gather_array(const batch_run *run, const dataset_input *input,
                               const sample_range *chosen, size_t index, int64_t rows)
{
    const onr_port *port = &run->trainer->model->summary->inputs[index];
    onr_type type = port->type == ONR_TYPE_UNDEFINED ? input->samples->type : port->type;
    if (input->scale != 1 && !onr_type_is_floating(type)) {
        return fail(ONR_ERROR_INPUT,
                    "input \"%s\" is %s, and only floating-point inputs are scaled", input->name,
                    onr_type_name(type));
    }
    const onr_type given = input->samples->type;
    if (given != type && !(type_is_convertible(given) && type_is_convertible(type))) {
        return fail(ONR_ERROR_INPUT, "input \"%s\" is %s, but its samples are %s", input->name,
                    onr_type_name(type), onr_type_name(given));
    }
    onr_tensor **batch = &run->trainer->batch[index];
    int64_t sizes[MAX_RANK] = {rows};
    onr_status status =
        tensor_recycle(type, batch_shape(port, input->samples, sizes), sizes, batch);
    status = status == ONR_OK ? input_check(port, *batch) : status;
    if (status == ONR_OK) {
        gather_samples(input->samples, chosen, input->scale, *batch);
        run->what.inputs[index] = *batch;
    }
    return status;
}

static onr_status gather_input(const batch_run *run, const dataset_input *input, int64_t fixed)
{
    size_t index = 0;
    dataset_input ready = *input;
    sample_range chosen = run->own;
    onr_tensor decoded;
    onr_status status = input_find(run->trainer->model->summary, input->name, &index);
    if (status == ONR_OK) {
        status =
            image_batch_input(&run->images, input, index, fixed, &decoded, &ready.samples, &chosen);
    }
    return status == ONR_OK
               ? gather_array(run, &ready, &chosen, index, fixed > 0 ? fixed : run->own.count)
               : status;
}

static onr_status gather_inputs(batch_run *run)
{
    const onr_dataset *data = run->job->data;
    int64_t count = run->own.count;
    int64_t fixed = 0;
    onr_status status = trainer_fixed_batch_size(run->trainer, data, &fixed);
    if (status == ONR_OK && fixed > 0 && count > fixed) {
        return fail(ONR_ERROR_INPUT,
                    "a batch of %" PRId64 " samples is too large: the model's batch size is fixed "
                    "at %" PRId64 "; accumulate several batches instead",
                    count, fixed);
    }
    if (status == ONR_OK && fixed > 0) {
        size_t index = step_extra_input(&run->what, EXTRA_VALID_ROWS);
        status =
            tensor_recycle(ONR_TYPE_BOOL, 2, (int64_t[]){count, 0}, &run->trainer->batch[index]);
        run->what.inputs[index] = run->trainer->batch[index];
    }
    for (size_t i = 0; status == ONR_OK && i < data->inputs.count; i++) {
        status = gather_input(run, &data->inputs.items[i], fixed);
    }
    if (status == ONR_OK) {
        status =
            text_batch_inputs(run->trainer, run->job, &run->own,
                              fixed > 0 ? fixed : count * rows_of_sample(data), run->what.inputs);
    }
    if (data->tokens.task == ONR_TEXT_TASK_MATCHING && !run->trainer->goal.names_output &&
        (size_t)data->tokens.output < run->trainer->model->summary->output_count) {
        run->what.embedding = &run->trainer->model->summary->outputs[data->tokens.output];
    }
    return status == ONR_OK ? inputs_check_complete(run->trainer->model->summary, run->what.inputs)
                            : status;
}

/* ---- The targets ---- */

static onr_status find_targets(batch_run *run, size_t index)
{
    onr_trainer *trainer = run->trainer;
    const batch_job *job = run->job;
    term_targets *term = &run->terms[index];
    const int64_t ignore_index = setting_integer(&trainer->settings, ONR_SETTING_IGNORE_INDEX);
    onr_status status =
        objective_targets(&trainer->goal, index, job->data, ignore_index, &term->given);
    term->seen = (batch_targets){term->given, job->samples, run->own};
    term->checked = run->own;
    if (status == ONR_OK && index == 0 && has_text_targets(job->data)) {
        status = text_batch_targets(trainer, job, &term->seen);
        term->given = term->seen.source;
        term->checked = term->seen.own;
        return status;
    }
    if (status == ONR_OK && job->checks_all_targets) {
        status = dataset_all_samples(job->data, &term->checked);
    }
    return status == ONR_OK ? image_batch_targets(&run->images, index, &term->seen) : status;
}

/* A loss is a mean over all the labels of a step, whichever batch or rank has them. */
static void weigh_batch(batch_run *run, const metric_sums *sums)
{
    const batch_targets *seen = &run->terms[0].seen;
    const double whole = targets_weigh(&seen->source, &seen->whole);
    if (run->share > 0 && run->share < 1) {
        run->share = whole > 0 ? targets_weigh(&seen->source, &seen->own) / whole : 0;
    }
    run->unit = sums->unit > 0 ? sums->unit : whole;
    run->weight = whole > 0 ? whole / run->unit : 0;
}

static onr_status gather_target(batch_run *run, size_t which)
{
    onr_trainer *trainer = run->trainer;
    term_targets *term = &run->terms[which];
    const target_kind kind = term->given.kind;
    if (kind == TARGET_NONE) {
        return ONR_OK;
    }
    onr_status status = ONR_OK;
    if (kind == TARGET_PROBABILITIES) {
        status = probabilities_check(&term->given, &term->checked);
    } else if (kind == TARGET_LABELS) {
        run->what.has_labels[which] = true;
        term->labels = labels_summarise(&term->seen.source, &term->seen.own);
        if (run->job->checks_all_targets) {
            term->labels.highest = labels_summarise(&term->given, &term->checked).highest;
        }
    }
    size_t index = step_extra_input(&run->what, EXTRA_TARGET) + which;
    if (status == ONR_OK) {
        status = targets_gather(&term->seen.source, &term->seen.own, trainer->parameters.float_type,
                                &trainer->batch[index]);
    }
    const onr_tensor *target = run->what.inputs[index] = trainer->batch[index];
    if (status == ONR_OK && which == 0 && kind == TARGET_LABELS && target->rank > 1) {
        index = step_extra_input(&run->what, EXTRA_LABELLED);
        status = labels_locate(target, &trainer->batch[index]);
        run->what.inputs[index] = trainer->batch[index];
    }
    return status;
}

/* ---- The whole ---- */

static void choose_samples(batch_run *run)
{
    const sample_range *whole = &run->job->samples;
    run->own = ranks_share(&run->trainer->ranks, whole);
    run->share = (double)run->own.count / (double)whole->count;
    /* A rank with no sample of its own runs one that counts for nothing. */
    if (run->own.count == 0) {
        run->own.first = whole->first;
        run->own.count = 1;
    }
}

onr_status batch_gather(batch_run *run, const metric_sums *sums)
{
    onr_trainer *trainer = run->trainer;
    if (!array_reserve(&trainer->inputs, step_input_count(&run->what))) {
        return fail_memory();
    }
    run->what.inputs = trainer->inputs.items;
    memset((void *)run->what.inputs, 0, trainer->batch_count * sizeof(onr_tensor *));
    choose_samples(run);
    onr_status status = image_batch_begin(trainer, run->job, &run->images);
    for (size_t i = 0; status == ONR_OK && i < trainer->goal.term_count; i++) {
        status = find_targets(run, i);
    }
    if (status == ONR_OK) {
        weigh_batch(run, sums);
        status = gather_inputs(run);
    }
    for (size_t i = 0; status == ONR_OK && i < trainer->goal.term_count; i++) {
        status = gather_target(run, i);
    }
    return status;
}
