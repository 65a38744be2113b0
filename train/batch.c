#include "train/batch.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/arithmetic.h"
#include "base/os/cpu.h"
#include "base/tensor/types.h"
#include "engine/inputs.h"
#include "engine/roles.h"
#include "train/data/image_batches.h"
#include "train/data/text_batches.h"
#include "train/step/scalars.h"

/* For one of the losses. */
typedef struct term_targets {
    target_source given;
    sample_range checked; /* The samples whose targets must be in range. */
    batch_targets seen;
    label_summary labels;
} term_targets;

typedef struct batch_run {
    onr_trainer *trainer;
    const batch_job *job;
    step_description what;
    sample_range own; /* This rank's part of the job's samples. It is never empty. */
    double share;     /* How much that part counts in the batch's loss. */
    double weight;    /* How much the batch counts among those that are summed. */
    double unit;      /* The next value of metric_sums.unit. */
    image_batch images;
    term_targets terms[MOST_LOSSES];
} batch_run;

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

/* ---- The trainer's inputs ---- */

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

static void set_scalars(const batch_run *run)
{
    const onr_trainer *trainer = run->trainer;
    const settings *chosen = &trainer->settings;
    size_t index = step_extra_input(&run->what, EXTRA_SCALARS);
    onr_tensor *scalars = trainer->batch[index];
    run->what.inputs[index] = scalars;
    run->what.inputs[step_extra_input(&run->what, EXTRA_CLASS_WEIGHTS)] =
        trainer->goal.class_weights;
    for (int64_t i = 0; i < (int64_t)trainer->goal.term_count; i++) {
        scalar_set(scalars, SCALAR_HIGHEST_LABEL + i, run->terms[i].labels.highest);
        scalar_set(scalars, SCALAR_LOSS_WEIGHT + i, trainer->goal.terms[i].weight);
    }
    scalar_set(scalars, SCALAR_TEMPERATURE, setting_number(chosen, ONR_SETTING_TEMPERATURE));
    scalar_set(scalars, SCALAR_SMOOTHING, setting_number(chosen, ONR_SETTING_LABEL_SMOOTHING));
    if (run->job->trains) {
        for (size_t i = 0; i < trainer->parameters.count; i++) {
            scalar_set(scalars, weight_scalar(i, SCALAR_HAS_SUM),
                       trainer->parameters.items[i].has_sum);
        }
        const double step_weight = trainer->pending.loss_weight + run->weight;
        scalar_set(scalars, SCALAR_SHARE, run->share * run->weight);
        scalar_set(scalars, SCALAR_ENDS_SUM, run->job->ends_step);
        scalar_set(scalars, SCALAR_SUM_SCALE, step_weight > 0 ? 1 / step_weight : 1);
        scalar_set(scalars, SCALAR_CLIP_NORM, setting_number(chosen, ONR_SETTING_CLIP_NORM));
        optimizer_set_scalars(chosen, run->job->rate_factor, &trainer->parameters, scalars);
    }
}

static onr_status prepare_state(batch_run *run)
{
    const settings *chosen = &run->trainer->settings;
    parameter_set *set = &run->trainer->parameters;
    step_description *what = &run->what;
    bool trains_batch_norm = setting_is_on(chosen, ONR_SETTING_TRAIN_BATCH_NORM);
    onr_status status = parameters_prepare_values(set, trains_batch_norm);
    if (status != ONR_OK || !run->job->trains) {
        return status;
    }
    if (!parameters_has_trained(set)) {
        return fail(ONR_ERROR_ARGUMENT,
                    "there is no weight to train: the model has none, or all are frozen");
    }
    what->trains = true;
    what->rule = optimizer_rule(chosen);
    what->clips = setting_is_on(chosen, ONR_SETTING_CLIP_NORM);
    what->phase = run->trainer->ranks.size > 1 ? PHASE_GRADIENTS : PHASE_WHOLE;
    what->accumulates = what->phase == PHASE_GRADIENTS ||
                        setting_integer(chosen, ONR_SETTING_ACCUMULATION) > 1 ||
                        run->trainer->pending.batches > 0;
    what->trains_batch_norm = trains_batch_norm;
    what->drops_out = setting_is_on(chosen, ONR_SETTING_DROPOUT);
    what->recomputes = run->trainer->lacks_memory || setting_is_on(chosen, ONR_SETTING_RECOMPUTE);
    status = optimizer_prepare(what->rule, set);
    return status == ONR_OK ? parameters_prepare_state(set, STATE_ACCUMULATOR, what->accumulates)
                            : status;
}

/* ---- Running ---- */

static void build_step(void *argument, trace *t, value *outputs)
{
    const batch_run *run = argument;
    const onnx_summary *summary = run->trainer->model->summary;
    value *model_inputs = (value *)memory_allocate(summary->input_count, sizeof(value));
    if (model_inputs) {
        inputs_trace(summary, run->what.inputs, t, model_inputs);
        step_build(&run->what, t, model_inputs, outputs);
    } else {
        graph_fail_memory(trace_graph(t));
    }
    memory_free((void *)model_inputs);
}

static onr_status run_plan(batch_run *run)
{
    onr_trainer *trainer = run->trainer;
    set_scalars(run);
    step_write_selection(&run->what, &trainer->selection);
    const request wanted = {
        .inputs = run->what.inputs,
        .input_count = step_input_count(&run->what),
        .output_count = step_list_state(&run->what),
        .build = build_step,
        .argument = run,
        .selection = &trainer->selection,
        .seed = (uint64_t)trainer->at.seed,
        .run_number = trainer->at.batches * larger(trainer->ranks.size, 1) + trainer->ranks.rank,
        /* Stopping now would leave this rank's weights different from the others'. */
        .ignores_stop = run->what.phase == PHASE_UPDATE,
        .listener = run->what.streams ? &trainer->stream.listener : NULL,
    };
    return trainer->selection.has_failed ? fail_memory() : session_run(trainer->session, &wanted);
}

/* A run that fails for lack of memory has changed nothing, so it can be made again. */
static onr_status run_plan_within_memory(batch_run *run)
{
    const onr_status status = run_plan(run);
    if (status != ONR_ERROR_MEMORY || !run->what.trains || run->what.recomputes ||
        !memory_is_limited() || (run->what.streams && run->trainer->stream.has_begun)) {
        return status;
    }
    run->what.recomputes = run->trainer->lacks_memory = true;
    return run_plan(run);
}

static onr_status run_plan_streaming(batch_run *run)
{
    onr_trainer *trainer = run->trainer;
    stream_start(&trainer->stream, step_list_state(&run->what) - trainer->parameters.count,
                 run->share * run->weight);
    const onr_status status = run_plan_within_memory(run);
    const onr_status summed =
        stream_finish(&trainer->stream, status == ONR_OK ? trainer->session : NULL);
    return status == ONR_OK ? summed : status;
}

static double metric(const batch_run *run, step_metric which)
{
    return tensor_double(session_result(run->trainer->session, which), 0);
}

/* The plan has already kept an invalid step from changing any state. This reports the cause. */
static onr_status explain_invalid_step(const batch_run *run)
{
    const int64_t *classes = session_result(run->trainer->session, METRIC_CLASSES)->data;
    for (size_t i = 0; i < run->trainer->goal.term_count; i++) {
        const term_targets *term = &run->terms[i];
        const onr_status status = run->what.has_labels[i]
                                      ? labels_check(&term->given, &term->checked, classes[i])
                                      : ONR_OK;
        if (status != ONR_OK) {
            return i == 0 ? status : fail_within(status, "loss %zu", i + 1);
        }
    }
    if (!run->job->trains) {
        return ONR_OK;
    }
    double loss = metric(run, METRIC_LOSS);
    const char *fault = isnan(loss) ? "the loss is NaN" : "the loss is infinite";
    const onr_status status =
        fail(ONR_ERROR_INPUT,
             "%s at step %" PRId64 ", so the weights were left as they were before it; check the "
             "data, or lower the learning rate",
             isfinite(loss) ? "a gradient is NaN or infinite" : fault, run->trainer->at.steps + 1);
    return name_non_finite_sample(status, run->job->data, &run->own);
}

static void note_gradients(const onr_trainer *trainer)
{
    const bool *is_reached = session_result(trainer->session, METRIC_REACHED)->data;
    for (size_t i = 0; i < trainer->parameters.count; i++) {
        trainer->parameters.items[i].has_sum |= is_reached[i];
    }
}

static onr_status note_outcomes(const batch_run *run, bool is_idle)
{
    const onr_tensor *outcomes = session_result(run->trainer->session, METRIC_OUTCOMES);
    return outcomes->rank == 2
               ? confusion_add(&run->trainer->outcomes, (int64_t)metric(run, METRIC_CLASSES),
                               is_idle ? NULL : outcomes)
               : ONR_OK;
}

static void clear_sums(const onr_trainer *trainer, bool were_applied)
{
    for (size_t i = 0; i < trainer->parameters.count; i++) {
        parameter *p = &trainer->parameters.items[i];
        p->updates += p->has_sum && were_applied;
        p->has_sum = false;
    }
}

/* A batch's metrics, in a form that adds up over the ranks. */
typedef enum score {
    SCORE_LOSS,
    SCORE_CORRECT,
    SCORE_LABELS,
    SCORES
} score;

static onr_status prepare_shard(batch_run *run)
{
    onr_trainer *trainer = run->trainer;
    if (!array_reserve(&trainer->inputs, step_input_count(&run->what))) {
        return fail_memory();
    }
    run->what.inputs = trainer->inputs.items;
    memset((void *)run->what.inputs, 0, trainer->batch_count * sizeof(onr_tensor *));
    onr_status status = gather_inputs(run);
    for (size_t i = 0; status == ONR_OK && i < trainer->goal.term_count; i++) {
        status = gather_target(run, i);
    }
    if (status == ONR_OK && run->job->trains) {
        status = preprocessing_propose(&trainer->preprocessing, trainer->model, run->job->data);
    }
    status = status == ONR_OK ? prepare_state(run) : status;
    return status == ONR_OK && run->what.streams
               ? stream_prepare(&trainer->stream, &trainer->ranks, &trainer->parameters)
               : status;
}

static onr_status run_shard(batch_run *run, double scores[SCORES])
{
    onr_trainer *trainer = run->trainer;
    const bool is_idle = run->share == 0;
    const bool streams = run->what.streams;
    onr_status status = streams ? run_plan_streaming(run) : run_plan_within_memory(run);
    if (status == ONR_OK &&
        (metric(run, METRIC_IS_VALID) == 0 || (streams && !trainer->stream.are_finite))) {
        status = explain_invalid_step(run);
    }
    if (status == ONR_OK && run->job->trains) {
        note_gradients(trainer);
    } else if (status == ONR_OK) {
        status = note_outcomes(run, is_idle);
    }
    if (status == ONR_OK && !is_idle) {
        scores[SCORE_LOSS] = metric(run, METRIC_LOSS) * run->share;
        scores[SCORE_CORRECT] = metric(run, METRIC_CORRECT);
        scores[SCORE_LABELS] = metric(run, METRIC_LABELS) - (double)run->terms[0].labels.ignored;
    }
    return status;
}

static onr_status reduce_and_update(batch_run *run)
{
    onr_trainer *trainer = run->trainer;
    onr_status status =
        run->what.streams ? ONR_OK : ranks_sum_gradients(&trainer->ranks, &trainer->parameters);
    if (status == ONR_OK && run->what.trains_batch_norm) {
        status = ranks_average_statistics(&trainer->ranks, &trainer->parameters);
    }
    run->what.phase = PHASE_UPDATE;
    run->what.streams = false;
    return status == ONR_OK ? run_plan(run) : status;
}

/* A hash of what every rank must have alike. */
static uint64_t hash_job(const batch_run *run)
{
    const onr_trainer *trainer = run->trainer;
    const sample_range *samples = &run->job->samples;
    const int64_t choices[] = {trainer->at.seed, trainer->at.steps,   trainer->at.data,
                               samples->total,   samples->first,      samples->count,
                               run->job->trains, run->job->ends_step, trainer->settings.optimizer,
                               run->what.streams};
    uint64_t hash = hash_bytes(0, choices, sizeof choices);
    hash = hash_bytes(hash, trainer->settings.numbers, sizeof trainer->settings.numbers);
    for (size_t i = 0; i < trainer->parameters.count; i++) {
        const parameter *p = &trainer->parameters.items[i];
        hash = hash_word(hash, p->is_trained ? (uint64_t)p->weight->tensor->count : 0);
    }
    return hash;
}

/* `own` is the status of the preparation. */
static onr_status run_on_all_ranks(batch_run *run, onr_status own, double scores[SCORES])
{
    onr_trainer *trainer = run->trainer;
    const uint64_t hash = hash_job(run);
    /* Ranks that differ, or that cannot start, would make different calls of the reducer. */
    onr_status status = run->what.streams ? ranks_agree(&trainer->ranks, own, hash, scores, SCORES,
                                                        &trainer->parameters)
                                          : ONR_OK;
    if (status == ONR_OK) {
        own = own == ONR_OK ? run_shard(run, scores) : own;
        status = ranks_agree(&trainer->ranks, own, hash, scores, SCORES, &trainer->parameters);
    }
    if (own == ONR_OK && status == ONR_OK && run->job->ends_step) {
        status = reduce_and_update(run);
    }
    if (status != ONR_OK && run->job->trains) {
        clear_sums(trainer, false);
        trainer->pending = (metric_sums){0};
    }
    return status;
}

static bool streams_gradients(const onr_trainer *trainer, const batch_job *job)
{
    bool streams = trainer->may_overlap && trainer->ranks.size > 1 && job->ends_step &&
                   !trainer->parameters.device;
    for (size_t i = 0; i < trainer->parameters.count; i++) {
        const parameter *p = &trainer->parameters.items[i];
        streams &= !p->is_trained || p->weight->tensor->type != ONR_TYPE_FLOAT64;
    }
    return streams;
}

static void add_scores(const batch_run *run, const double scores[SCORES], metric_sums *sums)
{
    sums->batches++;
    sums->samples += run->job->samples.count;
    sums->loss += scores[SCORE_LOSS] * run->weight;
    sums->loss_weight += run->weight;
    sums->unit = run->unit;
    sums->correct += scores[SCORE_CORRECT];
    sums->labels += scores[SCORE_LABELS];
}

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

onr_status trainer_run_batch(onr_trainer *trainer, const batch_job *job, metric_sums *sums)
{
    double start = cpu_clock();
    batch_run run = {
        .trainer = trainer,
        .job = job,
        .what = {.parameters = &trainer->parameters,
                 .callers_model = trainer->callers_model->source,
                 .goal = &trainer->goal,
                 .streams = streams_gradients(trainer, job)},
    };
    double scores[SCORES] = {0};
    choose_samples(&run);
    onr_status status = image_batch_begin(trainer, job, &run.images);
    for (size_t i = 0; status == ONR_OK && i < trainer->goal.term_count; i++) {
        status = find_targets(&run, i);
    }
    if (status == ONR_OK) {
        weigh_batch(&run, sums);
        status = prepare_shard(&run);
    }
    if (trainer->ranks.size > 1) {
        status = run_on_all_ranks(&run, status, scores);
    } else if (status == ONR_OK) {
        status = run_shard(&run, scores);
    }
    if (status != ONR_OK) {
        return status;
    }
    if (job->ends_step) {
        clear_sums(trainer, true);
    }
    if (job->trains) {
        preprocessing_accept(&trainer->preprocessing);
    }
    add_scores(&run, scores, sums);
    sums->seconds += cpu_clock() - start;
    return ONR_OK;
}
