#include "train/step/step.h"

#include <math.h>

#include "graph/autodiff/autodiff.h"
#include "train/step/forward.h"
#include "train/step/scalars.h"

/* What PyTorch's clip_grad_norm_ adds to the norm. */
#define CLIP_EPSILON 1e-6

/* ---- The request ---- */

size_t step_extra_input(const step_description *what, extra_input which)
{
    return onnx_model_summary(what->parameters->model)->input_count + which;
}

size_t step_state_input(const step_description *what, size_t weight, state_kind kind)
{
    return step_extra_input(what, EXTRA_INPUTS) + weight * STATE_KINDS + kind;
}

size_t step_variable_input(const step_description *what, size_t variable)
{
    return step_state_input(what, what->parameters->count, STATE_VALUE) + variable;
}

size_t step_input_count(const step_description *what)
{
    return step_variable_input(what, what->goal->variables.count);
}

size_t step_list_state(const step_description *what)
{
    size_t updates = 0;
    for (size_t i = 0; i < what->parameters->count; i++) {
        const onr_tensor **listed = &what->inputs[step_state_input(what, i, STATE_VALUE)];
        for (int kind = 0; kind < STATE_KINDS; kind++) {
            bool is_used = what->trains || kind == STATE_VALUE;
            listed[kind] = is_used ? what->parameters->items[i].state[kind] : NULL;
            updates += what->trains && listed[kind];
        }
    }
    const expression_list *variables = &what->goal->variables;
    for (size_t i = 0; i < variables->count; i++) {
        what->inputs[step_variable_input(what, i)] = variable_tensor(variables->items[i]);
    }
    return METRICS + updates + (what->streams ? what->parameters->count : 0);
}

void step_write_selection(const step_description *what, text *selection)
{
    const int64_t choices[] = {
        what->parameters->revision,
        what->goal->revision,
        what->embedding ? what->embedding - onnx_model_summary(what->parameters->model)->outputs
                        : -1,
        what->trains,
        what->phase,
        what->rule,
        what->clips,
        what->accumulates,
        what->trains_batch_norm,
        what->drops_out,
        what->recomputes,
        what->scales_loss,
        what->streams,
    };
    text_clear(selection);
    text_append(selection, choices, sizeof choices);
    text_append(selection, what->has_labels, sizeof what->has_labels);
}

/* ---- Gradients ---- */

/* Each array has an entry for each weight. */
typedef struct backward_pass {
    const step_description *what;
    trace *trace;
    graph *graph;
    size_t count;
    value scalars;
    value *statistics;
    value *gradients; /* NULL for a weight that has none. */
    value
        *conditions; /* NULL, or a bool scalar that says if the weight has a gradient after all. */
    arena memory;
} backward_pass;

static value state_of(const backward_pass *pass, size_t weight, state_kind kind)
{
    return step_fixed_input(pass->what, pass->trace, step_state_input(pass->what, weight, kind));
}

static void differentiate(backward_pass *pass, const loss_seeds *seeds)
{
    const parameter *parameters = pass->what->parameters->items;
    value *trained = arena_allocate(&pass->memory, pass->count, sizeof(value));
    value *found = arena_allocate(&pass->memory, pass->count, sizeof(value));
    if (!trained || !found) {
        graph_fail_memory(pass->graph);
        return;
    }
    size_t count = 0;
    for (size_t i = 0; i < pass->count; i++) {
        trained[count] = state_of(pass, i, STATE_VALUE);
        count += parameters[i].is_trained;
    }
    /* On a GPU each copy is one more launch and one more pass over memory. */
    const recomputed_nodes usual = pass->what->is_on_device ? RECOMPUTE_NOTHING : RECOMPUTE_CHEAP;
    ir_gradients_recomputing(pass->what->recomputes ? RECOMPUTE_SEGMENTS : usual,
                             seeds->values.count, seeds->values.items, seeds->cotangents.items,
                             count, trained, found);
    graph_set_origin(pass->graph, NULL);
    for (size_t i = 0; i < pass->count; i++) {
        pass->gradients[i] = parameters[i].is_trained ? *found++ : NULL;
    }
}

/* Whether any weight of this selection has a gradient; or with 0, any weight at all. */
static bool reaches_any(const backward_pass *pass, int selection)
{
    for (size_t i = 0; i < pass->count; i++) {
        if (pass->gradients[i] &&
            (selection == 0 || pass->what->parameters->items[i].chosen_by == selection)) {
            return true;
        }
    }
    return false;
}

static void refuse_barrier(graph *g, const char *weight, value barrier)
{
    const origin unknown = {"", opcode_name(barrier->is.op)};
    const origin *place = barrier->origin ? barrier->origin : &unknown;
    graph_fail_with(g, ONR_ERROR_INPUT,
                    "the weight \"%s\" has no gradient: its path to the loss goes through node "
                    "\"%s\" (%s), which has no derivative; freeze the weight, or take the loss of "
                    "an earlier tensor",
                    weight, place->name, place->operator_name);
}

/* A weight that the loss does not use is left alone, unless that makes its selection pointless. */
static void explain_missing_gradients(const backward_pass *pass, value start)
{
    const parameter *unused = NULL;
    for (size_t i = 0; i < pass->count && !graph_has_failed(pass->graph); i++) {
        const parameter *p = &pass->what->parameters->items[i];
        if (!p->is_trained || pass->gradients[i]) {
            continue;
        }
        value barrier = ir_find_barrier(start, state_of(pass, i, STATE_VALUE));
        if (barrier) {
            refuse_barrier(pass->graph, p->weight->name, barrier);
        } else if (!unused && !reaches_any(pass, p->chosen_by)) {
            unused = p;
        }
    }
    if (unused) {
        graph_fail_with(pass->graph, ONR_ERROR_INPUT,
                        "the weight \"%s\" has no gradient: the loss does not depend on it, nor on "
                        "any other that was chosen with it",
                        unused->weight->name);
    }
}

/* Of all the gradients' elements, or of their squares. */
static value sum_gradients(const backward_pass *pass, bool squares)
{
    value total = NULL;
    for (size_t i = 0; i < pass->count; i++) {
        value gradient = pass->gradients[i];
        if (gradient) {
            value sum =
                ir_reduce_all(OP_REDUCE_SUM, squares ? ir_multiply(gradient, gradient) : gradient);
            sum = ir_cast(sum, pass->scalars->type);
            total = total ? ir_add(total, sum) : sum;
        }
    }
    return total;
}

/* ---- Updates ---- */

static value scalar(const backward_pass *pass, step_scalar which)
{
    return scalar_at(pass->scalars, which, pass->scalars->type);
}

/* Replaces each gradient by its sum over the step so far. With another branch or another loss, the
 * earlier batches may have reached a weight that this one does not. */
static void accumulate(const backward_pass *pass, value is_valid)
{
    for (size_t i = 0; i < pass->count; i++) {
        value earlier = state_of(pass, i, STATE_ACCUMULATOR);
        if (!earlier) {
            continue;
        }
        value has_sum = scalar_at(pass->scalars, weight_scalar(i, SCALAR_HAS_SUM), ONR_TYPE_BOOL);
        value sum = ir_where(has_sum, earlier, ir_scalar(earlier, 0));
        const bool is_shared = pass->what->phase == PHASE_GRADIENTS;
        if (pass->gradients[i]) {
            value share = scalar_at(pass->scalars, SCALAR_SHARE, earlier->type);
            sum = ir_add(sum, ir_multiply(pass->gradients[i], share));
            /* A batch that overflows a loss scale is run again. */
            sum = is_shared && !pass->what->scales_loss ? sum : ir_where(is_valid, sum, earlier);
        } else if (!is_shared) {
            pass->conditions[i] = has_sum;
        }
        pass->gradients[i] = sum;
    }
}

static value gradient_scale(const backward_pass *pass)
{
    value scale = scalar(pass, SCALAR_SUM_SCALE);
    if (!pass->what->clips) {
        return scale;
    }
    value norm = ir_multiply(ir_unary(OP_SQRT, sum_gradients(pass, true)), scale);
    value ratio =
        ir_divide(scalar(pass, SCALAR_CLIP_NORM), ir_add(norm, ir_scalar(norm, CLIP_EPSILON)));
    return ir_multiply(scale, ir_binary(OP_MINIMUM, ratio, ir_scalar(ratio, 1)));
}

/* Returns the end of the outputs that it has set: one for each kind of state that there is. */
static value *update_weight(const backward_pass *pass, optimizer_step shared, value is_valid,
                            size_t weight, value *outputs)
{
    const parameter *p = &pass->what->parameters->items[weight];
    graph_set_origin(pass->graph, &p->update_origin);
    value next[STATE_KINDS];
    for (int kind = 0; kind < STATE_KINDS; kind++) {
        next[kind] = state_of(pass, weight, kind);
    }
    if (pass->conditions[weight]) {
        shared.applies = ir_binary(OP_AND, shared.applies, pass->conditions[weight]);
    } else if (pass->gradients[weight]) {
        next[STATE_ACCUMULATOR] = pass->gradients[weight];
    }
    if (pass->gradients[weight] && pass->what->phase != PHASE_GRADIENTS) {
        optimizer_update(&shared, weight, pass->gradients[weight], next);
    } else if (pass->statistics[weight] && next[STATE_VALUE]) {
        value moved = parameter_from_model(p, pass->statistics[weight]);
        next[STATE_VALUE] = ir_where(is_valid, moved, next[STATE_VALUE]);
    }
    for (int kind = 0; kind < STATE_KINDS; kind++) {
        value held = state_of(pass, weight, kind);
        if (held) {
            /* An empty output costs nothing, where an update to itself would be copied. */
            *outputs++ =
                next[kind] == held ? ir_sizes(pass->graph, 0, NULL) : ir_update(held, next[kind]);
        }
    }
    return outputs;
}

/* Returns whether the step is valid, given whether its forward pass was. */
static value update_state(const backward_pass *pass, value is_valid, value *outputs)
{
    static const origin gradients_origin = {"gradients", "Update"};
    graph_set_origin(pass->graph, &gradients_origin);

    /* A finite loss can still have a gradient that would ruin the weights. A sum shows it, and
     * clipping has one already. */
    const step_description *what = pass->what;
    value sum = sum_gradients(pass, what->clips && !what->accumulates);
    is_valid = sum ? ir_binary(OP_AND, is_valid, ir_is_finite(sum)) : is_valid;
    optimizer_step shared = {what->rule, what->parameters->has_groups, pass->scalars,
                             .applies = is_valid};
    if (what->accumulates) {
        accumulate(pass, is_valid);
        value ends = ir_cast(scalar(pass, SCALAR_ENDS_SUM), ONR_TYPE_BOOL);
        shared.applies = ir_binary(OP_AND, is_valid, ends);
    }
    shared.gradient_scale = gradient_scale(pass);
    for (size_t i = 0; i < pass->count; i++) {
        outputs = update_weight(pass, shared, is_valid, i, outputs);
    }
    return is_valid;
}

/* Only the running statistics change. Whoever takes the gradients checks them. */
static void stream_gradients(const backward_pass *pass, value is_valid, value *outputs)
{
    value *streamed = outputs + step_list_state(pass->what) - pass->count;
    outputs += METRICS;
    for (size_t i = 0; i < pass->count; i++) {
        streamed[i] = pass->gradients[i] ? pass->gradients[i] : ir_sizes(pass->graph, 0, NULL);
        pass->gradients[i] = NULL;
        outputs = update_weight(pass, (optimizer_step){0}, is_valid, i, outputs);
    }
}

static value list_reached(const backward_pass *pass)
{
    onr_tensor *reached = NULL;
    if (tensor_allocate(ONR_TYPE_BOOL, 1, &(int64_t){(int64_t)pass->count}, &reached) != ONR_OK) {
        return graph_fail_memory(pass->graph);
    }
    for (size_t i = 0; i < pass->count; i++) {
        ((bool *)reached->data)[i] = pass->gradients[i] != NULL;
    }
    value listed = ir_constant(pass->graph, reached);
    onr_tensor_release(reached);
    return listed;
}

/* ---- The whole ---- */

static void set_metrics(const backward_pass *pass, const loss_nodes *terms, value *outputs)
{
    graph *g = pass->graph;
    const size_t count = pass->what->goal->term_count;
    dim zero = dim_constant(g->dims, 0);
    outputs[METRIC_LOSS] = terms->loss;
    outputs[METRIC_CORRECT] = terms->correct ? terms->correct : ir_size(g, zero);
    outputs[METRIC_LABELS] = ir_size(g, terms->labels ? terms->labels : zero);
    const bool has_outcomes = terms->outcomes && !pass->what->trains;
    outputs[METRIC_OUTCOMES] = has_outcomes ? terms->outcomes : ir_sizes(g, 0, NULL);
    outputs[METRIC_IS_VALID] = ir_is_finite(terms->loss);
    dim classes[MOST_LOSSES];
    for (size_t i = 0; i < count; i++) {
        classes[i] = terms[i].classes ? terms[i].classes : zero;
        if (pass->what->has_labels[i]) {
            value highest = scalar(pass, (step_scalar)(SCALAR_HIGHEST_LABEL + i));
            value fits = ir_binary(OP_LESS, highest, ir_size_like(highest, classes[i]));
            outputs[METRIC_IS_VALID] = ir_binary(OP_AND, outputs[METRIC_IS_VALID], fits);
        }
    }
    outputs[METRIC_CLASSES] = ir_sizes(g, (int)count, classes);
}

static void build_update(backward_pass *pass, value *outputs)
{
    for (int metric = 0; metric < METRICS; metric++) {
        outputs[metric] = ir_sizes(pass->graph, 0, NULL);
    }
    outputs[METRIC_IS_VALID] =
        update_state(pass, ir_is_finite(scalar(pass, SCALAR_SUM_SCALE)), outputs + METRICS);
}

static void build(backward_pass *pass, const value *model_inputs, value *outputs)
{
    loss_seeds seeds = {.scale = pass->what->scales_loss ? scalar(pass, SCALAR_LOSS_SCALE) : NULL};
    loss_nodes terms[MOST_LOSSES] = {0};
    forward_build(pass->what, pass->trace, model_inputs, pass->statistics, &seeds, terms);
    if (pass->what->trains && !graph_has_failed(pass->graph)) {
        differentiate(pass, &seeds);
        explain_missing_gradients(pass, terms->start);
    }
    array_free(&seeds.values);
    array_free(&seeds.cotangents);
    if (graph_has_failed(pass->graph)) {
        return;
    }
    set_metrics(pass, terms, outputs);
    outputs[METRIC_REACHED] = list_reached(pass);
    if (pass->what->streams) {
        stream_gradients(pass, outputs[METRIC_IS_VALID], outputs);
    } else if (pass->what->trains) {
        outputs[METRIC_IS_VALID] = update_state(pass, outputs[METRIC_IS_VALID], outputs + METRICS);
    }
}

void step_build(const step_description *what, trace *t, const value *model_inputs, value *outputs)
{
    backward_pass pass = {what, t, trace_graph(t), .count = what->parameters->count};
    pass.scalars = step_fixed_input(what, t, step_extra_input(what, EXTRA_SCALARS));
    pass.statistics = arena_allocate(&pass.memory, pass.count, sizeof(value));
    pass.gradients = arena_allocate(&pass.memory, pass.count, sizeof(value));
    pass.conditions = arena_allocate(&pass.memory, pass.count, sizeof(value));
    if (!pass.statistics || !pass.gradients || !pass.conditions) {
        graph_fail_memory(pass.graph);
    } else if (what->phase == PHASE_UPDATE) {
        build_update(&pass, outputs);
    } else {
        build(&pass, model_inputs, outputs);
    }
    arena_free(&pass.memory);
}
