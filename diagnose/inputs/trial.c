#include "diagnose/inputs/trial.h"

#include "engine/inputs.h"

enum {
    /* The last is usually the one that failed, but the cause may be a choice just before it. */
    GUARDS_TRIED = 4
};

onr_status trial_open(trial *attempt, const onr_model *model, input_axes *axes)
{
    *attempt = (trial){model, axes,
                       .uses = memory_allocate(model->summary->input_count, sizeof *attempt->uses)};
    onr_status status = attempt->uses ? ONR_OK : fail_memory();
    if (status == ONR_OK) {
        status = cache_create(&model->cache->how, model->cache->byte_limit, &attempt->cache);
    }
    if (status == ONR_OK) {
        status = session_create(attempt->cache, &model->session_options, &attempt->session);
    }
    if (status == ONR_OK) {
        stop_begin_series(&attempt->session->stop);
    }
    return status;
}

void trial_close(trial *attempt)
{
    for (size_t i = 0; attempt->uses && i < attempt->model->summary->input_count; i++) {
        use_clear(&attempt->uses[i]);
    }
    memory_free(attempt->uses);
    array_free(&attempt->moves);
    if (attempt->session) {
        stop_end_series(&attempt->session->stop);
    }
    session_free(attempt->session);
    cache_free(attempt->cache);
}

/* The variable behind each symbol, for memory_free(). */
static int *map_symbols(const trial *attempt, const dim_table *dims, const value *inputs)
{
    int *variable_of = memory_allocate(dims->symbols.count, sizeof *variable_of);
    for (size_t i = 0; variable_of && i < dims->symbols.count; i++) {
        variable_of[i] = NO_VARIABLE;
    }
    for (size_t i = attempt->model->summary->input_count; variable_of && i-- > 0;) {
        for (int axis = 0;
             is_missing(attempt->axes, i) && axis < tensor_port(attempt->axes, i)->rank; axis++) {
            dim size = first_tensor(inputs[i])->shape.sizes[axis];
            if (size->kind == DIM_SYMBOL) {
                variable_of[size->number] = attempt->axes->variable_of[i][axis];
            }
        }
    }
    return variable_of;
}

static onr_status find_moves(trial *attempt, const dim_table *dims, const value *inputs)
{
    int *variable_of = map_symbols(attempt, dims, inputs);
    onr_status status = variable_of ? ONR_OK : fail_memory();
    int solved = 0;
    for (size_t i = dims->guards.count; status == ONR_OK && solved < GUARDS_TRIED && i-- > 0;) {
        if (dims->guards.items[i].kind != GUARD_EQUAL) {
            status =
                solve_guard(attempt->axes, &dims->guards.items[i], variable_of, &attempt->moves);
            attempt->direct_moves = solved++ == 0 ? attempt->moves.count : attempt->direct_moves;
        }
    }
    memory_free(variable_of);
    return status;
}

static onr_status examine(trial *attempt, graph *g, const value *inputs)
{
    if (!uses_find(g, inputs, attempt->model->summary->input_count, attempt->uses)) {
        return fail_memory();
    }
    attempt->progress = g->nodes.count + g->dims->guards.count;
    const onr_status status = graph_status(g);
    if (status != ONR_ERROR_INPUT && status != ONR_ERROR_FORMAT) {
        return status;
    }
    const onr_status searched = find_moves(attempt, g->dims, inputs);
    return searched == ONR_OK ? ONR_ERROR_INPUT : searched;
}

static void build(void *argument, trace *t, value *outputs)
{
    trial *attempt = argument;
    const onnx_summary *summary = attempt->model->summary;
    value *inputs = memory_allocate(summary->input_count, sizeof(value));
    const char **names = (const char **)memory_allocate(summary->output_count, sizeof *names);
    attempt->has_begun = true;
    attempt->outcome = ONR_ERROR_MEMORY;
    if (inputs && names) {
        for (size_t i = 0; i < summary->output_count; i++) {
            names[i] = summary->outputs[i].name;
        }
        inputs_trace(summary, attempt->inputs, t, inputs);
        onnx_trace(attempt->model->source, t, inputs, names, summary->output_count, outputs);
        attempt->outcome = examine(attempt, trace_graph(t), inputs);
    }
    memory_free((void *)inputs);
    memory_free((void *)names);
    /* This keeps the last segment from being compiled. */
    graph_fail_with(trace_graph(t), ONR_ERROR_CANCELLED, "only a trace was wanted");
}

onr_status trial_trace(trial *attempt, const onr_tensor *const *inputs)
{
    /* No trace is like an earlier one, or that one's segments would be replayed first. */
    text selection = {0};
    text_append(&selection, &attempt->count, sizeof attempt->count);
    attempt->count++;
    attempt->inputs = inputs;
    attempt->moves.count = attempt->direct_moves = 0;
    attempt->has_begun = false;
    const request wanted = {.inputs = inputs,
                            .input_count = attempt->model->summary->input_count,
                            .output_count = attempt->model->summary->output_count,
                            .build = build,
                            .argument = attempt,
                            .selection = &selection,
                            .seed = attempt->model->seed,
                            .only_prepares = true};
    const onr_status status =
        selection.has_failed ? fail_memory() : session_run(attempt->session, &wanted);
    text_free(&selection);
    if (!attempt->has_begun || attempt->outcome == ONR_ERROR_CANCELLED) {
        return status;
    }
    return attempt->outcome == ONR_ERROR_MEMORY ? fail_memory() : ONR_OK;
}
