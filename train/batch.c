#include "train/batch.h"

#include <inttypes.h>
#include <math.h>

#include "base/arithmetic.h"
#include "base/os/cpu.h"
#include "base/tensor/types.h"
#include "engine/inputs.h"
#include "train/batch_run.h"
#include "train/loss_scale.h"

/* ---- The trainer's own inputs ---- */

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
        /* Accumulators hold gradients without the scale. */
        const double scale = run->what.scales_loss ? loss_scale(run->halvings) : 1;
        scalar_set(scalars, SCALAR_LOSS_SCALE, scale);
        scalar_set(scalars, SCALAR_SHARE, run->share * run->weight / scale);
        scalar_set(scalars, SCALAR_ENDS_SUM, run->job->ends_step);
        scalar_set(scalars, SCALAR_SUM_SCALE,
                   (step_weight > 0 ? 1 / step_weight : 1) / (run->what.accumulates ? 1 : scale));
        scalar_set(scalars, SCALAR_CLIP_NORM, setting_number(chosen, ONR_SETTING_CLIP_NORM));
        optimizer_set_scalars(chosen, run->job->rate_factor, &trainer->parameters, scalars);
    }
}

static bool has_float16_gradients(const onr_trainer *trainer)
{
    bool has = trainer->cache->how.backend->matmul_type == ONR_TYPE_FLOAT16;
    for (size_t i = 0; i < trainer->parameters.count; i++) {
        has |= trainer->parameters.items[i].weight->tensor->type == ONR_TYPE_FLOAT16;
    }
    return has;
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
    what->is_on_device = set->device;
    what->scales_loss = set->device && has_float16_gradients(run->trainer);
    run->halvings = loss_scale_to_try(run->trainer->at.halvings, run->trainer->at.batches);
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

static bool has_overflowed(const batch_run *run)
{
    return run->what.scales_loss && metric(run, METRIC_IS_VALID) == 0 &&
           isfinite(metric(run, METRIC_LOSS));
}

static onr_status run_plan_within_range(batch_run *run)
{
    onr_status status = run_plan_within_memory(run);
    while (status == ONR_OK && has_overflowed(run) && run->halvings < MOST_SCALE_HALVINGS) {
        run->halvings++;
        status = run_plan_within_memory(run);
    }
    return status;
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

static onr_status prepare_shard(batch_run *run, const metric_sums *sums)
{
    onr_trainer *trainer = run->trainer;
    onr_status status = batch_gather(run, sums);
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
    onr_status status = streams ? run_plan_streaming(run) : run_plan_within_range(run);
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
    for (size_t i = 0; streams && i < trainer->parameters.count; i++) {
        const parameter *p = &trainer->parameters.items[i];
        streams = !p->is_trained || p->weight->tensor->type != ONR_TYPE_FLOAT64;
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
    onr_status status = prepare_shard(&run, sums);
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
    if (run.what.scales_loss) {
        trainer->at.halvings = run.halvings;
    }
    if (job->trains) {
        preprocessing_accept(&trainer->preprocessing);
    }
    add_scores(&run, scores, sums);
    sums->seconds += cpu_clock() - start;
    return ONR_OK;
}
