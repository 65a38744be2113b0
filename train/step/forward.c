#include "train/step/forward.h"

#include "graph/autodiff/autodiff.h"
#include "graph/build.h"
#include "train/step/straight_through.h"

typedef struct forward_pass {
    const step_description *what;
    trace *trace;
    graph *graph;
    const value *model_inputs;
    value *statistics;
    model_in_training model;
    arena memory;
} forward_pass;

value step_fixed_input(const step_description *what, trace *t, size_t index)
{
    const onr_tensor *tensor = what->inputs[index];
    if (!tensor) {
        return NULL;
    }
    shape s = shape_from_sizes(trace_graph(t), tensor->rank, tensor->shape);
    return trace_input(t, index, &s);
}

static value symbolic_input(const forward_pass *pass, size_t index)
{
    const onr_tensor *tensor = pass->what->inputs[index];
    return tensor ? expression_trace_input(pass->trace, index, tensor) : NULL;
}

/* ---- The model ---- */

static value own_weight(const forward_pass *pass, size_t index)
{
    const parameter *p = &pass->what->parameters->items[index];
    value held =
        step_fixed_input(pass->what, pass->trace, step_state_input(pass->what, index, STATE_VALUE));
    if (held) {
        return parameter_to_model(p, held);
    }
    return p->frozen ? ir_constant(pass->graph, p->frozen) : NULL;
}

/* NULL for the model's own constant. */
static value present_weight(const forward_pass *pass, size_t index)
{
    const parameter *p = &pass->what->parameters->items[index];
    value owned = own_weight(pass, index - (size_t)p->owner_distance);
    return owned && p->is_transposed ? ir_permute(owned, (int64_t[]){1, 0}) : owned;
}

/* The gradient is taken of the recognised graph. The loss and the statistics must come from that
 * same graph, or the forward pass would be computed twice. */
static void recognise_together(forward_pass *pass, size_t count, value *tensors)
{
    size_t weights = pass->what->parameters->count;
    value *all = arena_allocate(&pass->memory, count + weights, sizeof(value));
    if (!all) {
        graph_fail_memory(pass->graph);
        return;
    }
    size_t total = 0;
    for (size_t i = 0; i < count + weights; i++) {
        all[total] = i < count ? tensors[i] : pass->statistics[i - count];
        total += all[total] != NULL;
    }
    if (pass->what->trains) {
        pass_straight_through(step_state_input(pass->what, 0, STATE_VALUE), total, all);
    }
    ir_recognise(total, all);
    for (size_t i = count + weights; i-- > 0;) {
        value *place = i < count ? &tensors[i] : &pass->statistics[i - count];
        *place = *place ? all[--total] : NULL;
    }
}

/* Returns false if the graph has failed. */
static bool trace_model(forward_pass *pass, const char *const *names, size_t count, value *tensors)
{
    const step_description *what = pass->what;
    value *weights = arena_allocate(&pass->memory, what->parameters->count, sizeof(value));
    if (!weights) {
        graph_fail_memory(pass->graph);
        return false;
    }
    for (size_t i = 0; i < what->parameters->count; i++) {
        weights[i] = present_weight(pass, i);
    }
    const onnx_overrides overrides = {
        .weights = weights,
        .batch_statistics = what->trains_batch_norm ? ONNX_FORCED_ON : ONNX_FORCED_OFF,
        .dropout = what->drops_out ? ONNX_FORCED_ON : ONNX_FORCED_OFF,
        .statistics = pass->statistics,
    };
    pass->model = (model_in_training){what->callers_model, what->parameters->model, overrides};
    onnx_trace_with(what->parameters->model, pass->trace, pass->model_inputs, &overrides, names,
                    count, tensors);
    if (!graph_has_failed(pass->graph)) {
        recognise_together(pass, count, tensors);
    }
    graph_set_origin(pass->graph, NULL);
    return !graph_has_failed(pass->graph);
}

/* ---- Padded batches ---- */

/* The size of the batch that x is computed from, or NULL if it comes from weights alone. */
static dim batch_size_under(const forward_pass *pass, value x)
{
    size_t model_inputs = step_extra_input(pass->what, 0);
    value_list nodes = walk(pass->graph, &x, 1, NULL, NULL);
    dim size = NULL;
    for (size_t i = 0; !size && i < nodes.count; i++) {
        value n = nodes.items[i];
        if (n->is.op == OP_INPUT && (size_t)n->is.integers[1] < model_inputs) {
            size = n->shape.sizes[0];
        }
    }
    array_free(&nodes);
    return size;
}

static value without_padding(const forward_pass *pass, value x)
{
    size_t index = step_extra_input(pass->what, EXTRA_VALID_ROWS);
    dim size = pass->what->inputs[index] && x->shape.rank > 0 ? batch_size_under(pass, x) : NULL;
    if (!size || !dim_equal(size, x->shape.sizes[0])) {
        return x;
    }
    dim rows = trace_input_size(pass->trace, index, 0);
    trace_name_size(pass->trace, rows, "rows");
    return ir_slice(x, 0, dim_constant(pass->graph->dims, 0), rows, 1);
}

/* ---- The loss ---- */

static void trace_outputs(forward_pass *pass, value *outputs, int *class_axes)
{
    const objective *goal = pass->what->goal;
    const char *names[MOST_LOSSES];
    for (size_t i = 0; i < goal->term_count; i++) {
        names[i] =
            i == 0 && pass->what->embedding ? pass->what->embedding->name : goal->terms[i].output;
    }
    const bool is_traced = trace_model(pass, names, goal->term_count, outputs);
    for (size_t i = 0; is_traced && i < goal->term_count; i++) {
        outputs[i] = without_padding(
            pass, loss_find_logits(goal->terms[i].kind, outputs[i], &class_axes[i]));
    }
}

/* Sets the values of the variables that stand for the model's tensors, from one trace of it. */
static bool trace_named_tensors(forward_pass *pass, const expression_list *variables, value *given)
{
    onr_status status = variables_check_named(variables, pass->what->parameters->model);
    if (status != ONR_OK) {
        graph_fail_with(pass->graph, status, "%s", onr_last_error());
        return false;
    }
    const char **names = arena_allocate(&pass->memory, variables->count, sizeof(char *));
    value *tensors = arena_allocate(&pass->memory, variables->count, sizeof(value));
    if (!names || !tensors) {
        graph_fail_memory(pass->graph);
        return false;
    }
    size_t count = 0;
    for (size_t i = 0; i < variables->count; i++) {
        names[count] = variable_name(variables->items[i]);
        count += variable_is_model_tensor(variables->items[i]);
    }
    if (!trace_model(pass, names, count, tensors)) {
        return false;
    }
    for (size_t i = 0; i < variables->count; i++) {
        if (variable_is_model_tensor(variables->items[i])) {
            given[i] = without_padding(pass, *tensors++);
        }
    }
    return true;
}

static value trace_expression(forward_pass *pass, value target)
{
    const objective *goal = pass->what->goal;
    value *given = arena_allocate(&pass->memory, goal->variables.count, sizeof(value));
    if (!given) {
        return graph_fail_memory(pass->graph);
    }
    for (size_t i = 0; i < goal->variables.count; i++) {
        given[i] = variable_is_target(goal->variables.items[i])
                       ? target
                       : symbolic_input(pass, step_variable_input(pass->what, i));
    }
    value terms = &pass->graph->invalid;
    if (trace_named_tensors(pass, &goal->variables, given)) {
        expression_replay(pass->trace, &goal->variables, given, &pass->model, &goal->expression, 1,
                          &terms);
    }
    return terms;
}

static loss_nodes build_term(const forward_pass *pass, size_t term, value output, int class_axis,
                             loss_seeds *seeds)
{
    const step_description *what = pass->what;
    loss_operands given = {
        .output = output,
        .target = symbolic_input(pass, step_extra_input(what, EXTRA_TARGET) + term),
        .has_labels = what->has_labels[term],
        .scalars = step_fixed_input(what, pass->trace, step_extra_input(what, EXTRA_SCALARS)),
    };
    if (term == 0) {
        given.class_weights =
            step_fixed_input(what, pass->trace, step_extra_input(what, EXTRA_CLASS_WEIGHTS));
        given.labelled = symbolic_input(pass, step_extra_input(what, EXTRA_LABELLED));
    }
    const size_t first_seed = seeds->cotangents.count;
    loss_nodes built = loss_build(what->goal->terms[term].kind, &given, class_axis, seeds);
    if (term > 0 && !graph_has_failed(pass->graph)) {
        value weight =
            scalar_at(given.scalars, SCALAR_LOSS_WEIGHT + (int64_t)term, built.loss->type);
        built.loss = ir_multiply(built.loss, weight);
        for (size_t i = first_seed; i < seeds->cotangents.count; i++) {
            seeds->cotangents.items[i] = ir_multiply(seeds->cotangents.items[i], weight);
        }
    }
    return built;
}

static value add_totals(value total, value x)
{
    return ir_add(ir_reduce_all(OP_REDUCE_SUM, total),
                  ir_cast(ir_reduce_all(OP_REDUCE_SUM, x), total->type));
}

void forward_build(const step_description *what, trace *t, const value *model_inputs,
                   value *statistics, loss_seeds *seeds, loss_nodes *terms)
{
    forward_pass pass = {what, t, trace_graph(t), model_inputs, statistics, .memory = {0}};
    value outputs[MOST_LOSSES] = {0};
    int class_axes[MOST_LOSSES] = {-1};
    if (what->goal->expression) {
        outputs[0] =
            trace_expression(&pass, symbolic_input(&pass, step_extra_input(what, EXTRA_TARGET)));
    } else {
        trace_outputs(&pass, outputs, class_axes);
    }
    for (size_t i = 0; i < what->goal->term_count && !graph_has_failed(pass.graph); i++) {
        terms[i] = build_term(&pass, i, outputs[i], class_axes[i], seeds);
        if (i > 0) {
            terms->loss = add_totals(terms->loss, terms[i].loss);
            terms->start = add_totals(terms->start, terms[i].start);
        }
    }
    arena_free(&pass.memory);
}
