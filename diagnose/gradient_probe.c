#include "diagnose/gradient_probe.h"

#include "graph/autodiff/autodiff.h"
#include "graph/build.h"
#include "graph/computation.h"
#include "graph/ops/host/custom.h"

/* These follow the variables. */
enum {
    INPUT_DIRECTION,
    INPUT_STEP,
    INPUT_COTANGENT,
    EXTRA_INPUTS
};

/* ---- Opening ---- */

static onr_status add_checked(probe *p, const onr_lazy *variable)
{
    onr_status status = expression_status(variable);
    if (status != ONR_OK) {
        return status;
    }
    if (variable->kind != EXPRESSION_VARIABLE || variable->owner != p->y->owner) {
        return fail(ONR_ERROR_ARGUMENT, "only variables of y's own graph can be checked");
    }
    status = variables_check_assigned(&(expression_list){.items = &variable, .count = 1});
    if (status != ONR_OK) {
        return status;
    }
    if (variable->tensor->device) {
        return tensor_require_host(variable->tensor);
    }
    if (!onr_type_is_floating(variable->tensor->type)) {
        return fail(ONR_ERROR_INPUT, "\"%s\" is %s, which has no derivative to check",
                    variable->name, onr_type_name(variable->tensor->type));
    }
    for (size_t i = 0; i < p->checked_count; i++) {
        if (p->checked[i].variable == variable) {
            return fail(ONR_ERROR_ARGUMENT, "the variable \"%s\" is listed twice", variable->name);
        }
    }
    int64_t first = p->checked_count > 0 ? p->checked[p->checked_count - 1].end : 0;
    p->checked[p->checked_count++] =
        (checked_variable){variable, first, first + variable->tensor->count, true};
    return ONR_OK;
}

/* The graph's own cache might drop a plan halfway. Without the passes, what runs is exactly what
 * was differentiated: recognising a pattern in one plan alone would shift it by a rounded constant.
 */
static onr_status create_session(probe *p)
{
    const onr_graph *owner = p->y->owner;
    compiler how = owner->cache->how;
    how.optimizes = false;
    onr_status status = cache_create(&how, SIZE_MAX, &p->cache);
    if (status == ONR_OK) {
        status = session_create(p->cache, &owner->session_options, &p->session);
    }
    if (status == ONR_OK) {
        status = onr_tensor_create(ONR_TYPE_FLOAT64, 1, &p->checked[p->checked_count - 1].end,
                                   &p->direction);
    }
    if (status == ONR_OK) {
        status = onr_tensor_create(ONR_TYPE_FLOAT64, 0, NULL, &p->step);
    }
    if (status != ONR_OK) {
        return status;
    }
    p->inputs = memory_allocate(p->variables.count + EXTRA_INPUTS, sizeof(onr_tensor *));
    if (!p->inputs) {
        return fail_memory();
    }
    for (size_t i = 0; i < p->variables.count; i++) {
        p->inputs[i] = p->variables.items[i]->tensor;
    }
    p->inputs[p->variables.count + INPUT_DIRECTION] = p->direction;
    p->inputs[p->variables.count + INPUT_STEP] = p->step;
    return ONR_OK;
}

onr_status probe_open(probe *p, const onr_lazy *y, const onr_lazy *const *variables, size_t count)
{
    *p = (probe){.y = y, .checked = memory_allocate(count, sizeof(checked_variable))};
    onr_status status = p->checked ? expression_variables(&y, 1, &p->variables) : fail_memory();
    if (status == ONR_OK && count == 0) {
        status = fail(ONR_ERROR_ARGUMENT, "there are no variables to check");
    }
    for (size_t i = 0; status == ONR_OK && i < count; i++) {
        status = add_checked(p, variables[i]);
    }
    status = status == ONR_OK ? variables_check_assigned(&p->variables) : status;
    return status == ONR_OK ? create_session(p) : status;
}

void probe_close(probe *p)
{
    for (int i = 0; p->cache && i < COUNTER_COUNT; i++) {
        cache_count(p->y->owner->cache, (onr_counter)i, cache_counter(p->cache, (onr_counter)i));
    }
    session_free(p->session);
    cache_free(p->cache);
    onr_tensor_release(p->direction);
    onr_tensor_release(p->step);
    onr_tensor_release(p->cotangent);
    array_free(&p->tested_nodes);
    array_free(&p->variables);
    memory_free((void *)p->inputs);
    memory_free(p->checked);
}

/* ---- What the plans share ---- */

/* The expression in one trace. Each list has a value for each checked variable. */
typedef struct traced_function {
    probe *probe;
    trace *trace;
    value y;
    value *xs;
    value *directions;
    value *scratch;
} traced_function;

typedef void plan_builder(const traced_function *s, value *outputs);

typedef struct plan_request {
    probe *probe;
    plan_builder *build;
} plan_request;

/* No size changes during a check. */
static value fixed_input(const traced_function *s, size_t index)
{
    const onr_tensor *tensor = s->probe->inputs[index];
    shape sizes = shape_from_sizes(trace_graph(s->trace), tensor->rank, tensor->shape);
    return trace_input(s->trace, index, &sizes);
}

static value extra_input(const traced_function *s, int which)
{
    return fixed_input(s, s->probe->variables.count + (size_t)which);
}

static value as_vector(value x)
{
    dim count = element_count(x);
    shape vector = shape_from_dims(x->graph, 1, &count);
    return ir_reshape(x, &vector);
}

static value mark_checked(const probe *p, graph *g, const onr_lazy *variable, value *given)
{
    for (size_t i = 0; i < p->variables.count; i++) {
        if (p->variables.items[i] == variable) {
            given[i] = ir_variable(given[i]);
            return given[i];
        }
    }
    shape sizes = shape_from_sizes(g, variable->tensor->rank, variable->tensor->shape);
    return ir_variable(ir_broadcast(ir_number(g, ONR_TYPE_FLOAT64, 0), &sizes));
}

/* A perturbation finds kinks only in primitives, and these composites have one at each pixel. */
static value expose_kinks(void *argument, value original, value n)
{
    (void)argument;
    (void)original;
    return n->is.op == OP_SAMPLE || n->is.op == OP_POOL_REGIONS ? ir_decompose(n) : n;
}

/* `xs` has room for y after the variables, so that all are rewritten together. */
static void trace_function(traced_function *s, value *given)
{
    const probe *p = s->probe;
    graph *g = trace_graph(s->trace);
    size_t count = p->checked_count;
    for (size_t i = 0; i < p->variables.count; i++) {
        given[i] = fixed_input(s, i);
    }
    for (size_t i = 0; i < count; i++) {
        s->xs[i] = mark_checked(p, g, p->checked[i].variable, given);
    }
    expression_replay(s->trace, &p->variables, given, NULL, &p->y, 1, &s->xs[count]);
    if (!onr_type_is_floating(s->xs[count]->type)) {
        graph_fail_with(g, ONR_ERROR_INPUT, "the result is %s, which has no derivative to check",
                        onr_type_name(s->xs[count]->type));
    }
    /* Promotion removes casts, which may reveal more patterns. */
    rewrite_values(g, count + 1, s->xs, 0, expose_kinks, NULL);
    ir_recognise(count + 1, s->xs);
    ir_promote_to_double(count + 1, s->xs);
    ir_recognise(count + 1, s->xs);
    s->y = s->xs[count];
    value direction = extra_input(s, INPUT_DIRECTION);
    for (size_t i = 0; i < count; i++) {
        const checked_variable *x = &p->checked[i];
        value part = ir_slice(direction, 0, dim_constant(g->dims, x->first),
                              dim_constant(g->dims, x->end - x->first), 1);
        s->directions[i] = ir_reshape(part, &s->xs[i]->shape);
    }
}

static void build_plan(void *argument, trace *t, value *outputs)
{
    const plan_request *asked = argument;
    size_t count = asked->probe->checked_count + 1;
    value *lists = memory_allocate(3 * count + asked->probe->variables.count, sizeof(value));
    if (!lists) {
        graph_fail_memory(trace_graph(t));
        return;
    }
    traced_function s = {asked->probe, t, NULL, lists, lists + count, lists + 2 * count};
    trace_function(&s, lists + 3 * count);
    if (!graph_has_failed(trace_graph(t))) {
        asked->build(&s, outputs);
    }
    memory_free((void *)lists);
}

/* The run number stays the same, and so do the expression's random numbers. */
static onr_status run(probe *p, char name, plan_builder *build, size_t output_count)
{
    char selection[] = {name, '\0'};
    p->inputs[p->variables.count + INPUT_COTANGENT] = name == 'g' ? p->cotangent : NULL;
    return session_run(p->session,
                       &(request){.inputs = p->inputs,
                                  .input_count = p->variables.count + EXTRA_INPUTS,
                                  .output_count = output_count,
                                  .build = build_plan,
                                  .argument = &(plan_request){p, build},
                                  .selection = &(text){.bytes = {.items = selection, .count = 1}},
                                  .seed = p->y->owner->seed});
}

static const double *result(const probe *p, size_t index)
{
    return session_result(p->session, index)->data;
}

static bool perturb(const traced_function *s, perturbation *steps)
{
    value step_size = extra_input(s, INPUT_STEP);
    for (size_t i = 0; i < s->probe->checked_count; i++) {
        s->scratch[i] = ir_multiply(s->directions[i], step_size);
    }
    return perturbation_build(steps, s->y, s->probe->checked_count, s->xs, s->scratch);
}

/* ---- The plans ---- */

/* Those that every custom operator on the way has. If there is none, both are tried, and fail with
 * the name of such a node. */
static derivative_modes find_modes(value y)
{
    derivative_modes modes = {true, true};
    value_list order = walk(y->graph, &y, 1, NULL, NULL);
    for (size_t i = 0; i < order.count; i++) {
        const onr_custom_operator *custom = custom_operator_in_double(order.items[i]);
        modes.forward &= !custom || custom->jvp;
        modes.reverse &= !custom || custom->vjp;
    }
    array_free(&order);
    return modes.forward || modes.reverse ? modes : (derivative_modes){true, true};
}

static void build_difference(const traced_function *s, value *outputs)
{
    probe *p = s->probe;
    perturbation steps;
    if (perturb(s, &steps)) {
        for (size_t i = 0; i < p->checked_count; i++) {
            p->checked[i].is_idle = !perturbation_find(&steps, s->xs[i]).ahead;
        }
        perturbed y = perturbation_find(&steps, s->y);
        value zeros = ir_full_like(s->y, 0);
        p->modes = find_modes(s->y);
        value tangent =
            p->modes.forward ? ir_tangent(s->y, p->checked_count, s->xs, s->directions) : NULL;
        outputs[0] = as_vector(s->y);
        outputs[1] = as_vector(y.ahead ? ir_subtract(y.ahead, y.behind) : zeros);
        outputs[2] = as_vector(tangent ? tangent : zeros);
        outputs[3] = steps.kinks;
    }
    perturbation_free(&steps);
}

onr_status probe_difference(probe *p, double step_size, difference *found)
{
    *(double *)p->step->data = step_size;
    onr_status status = run(p, 'd', build_difference, 4);
    if (status != ONR_OK) {
        return status;
    }
    *found = (difference){session_result(p->session, 0)->count, result(p, 0), result(p, 1),
                          result(p, 2), (int64_t)*result(p, 3)};
    return p->cotangent ? ONR_OK
                        : onr_tensor_create(ONR_TYPE_FLOAT64, 1, &found->count, &p->cotangent);
}

static void build_gradients(const traced_function *s, value *outputs)
{
    size_t count = s->probe->checked_count;
    value cotangent = ir_reshape(extra_input(s, INPUT_COTANGENT), &s->y->shape);
    ir_gradients(s->y, cotangent, count, s->xs, s->scratch);
    for (size_t i = 0; i < count; i++) {
        s->scratch[i] = as_vector(s->scratch[i] ? s->scratch[i] : ir_full_like(s->xs[i], 0));
    }
    outputs[0] = ir_concat((int)count, s->scratch, 0);
}

onr_status probe_gradients(probe *p, const double **gradients)
{
    onr_status status = run(p, 'g', build_gradients, 1);
    *gradients = status == ONR_OK ? result(p, 0) : NULL;
    return status;
}

static bool has_moving_operand(const perturbation *steps, value n)
{
    bool has_one = false;
    for (int i = 0; i < n->is.operand_count; i++) {
        has_one |= perturbation_find(steps, operand(n, i)).ahead != NULL;
    }
    return has_one && perturbation_find(steps, n).ahead;
}

static void build_rules(const traced_function *s, value *outputs)
{
    graph *g = s->y->graph;
    perturbation steps;
    value_list tests = {0};
    (void)perturb(s, &steps);
    for (size_t i = 0; i < steps.order.count && !graph_has_failed(g); i++) {
        value n = steps.order.items[i];
        if (!has_moving_operand(&steps, n)) {
            continue;
        }
        graph_set_origin(g, n->origin);
        value weights = ir_add(trace_random(s->trace, n->type, &n->shape), ir_scalar(n, 0.5));
        if (!array_push(&tests, perturbation_test_rules(&steps, n, weights, s->probe->modes)) ||
            !array_push(&s->probe->tested_nodes, n->origin)) {
            graph_fail_memory(g);
        }
    }
    outputs[0] = tests.count > 0 ? ir_concat((int)tests.count, tests.items, 0) : ir_scalar(s->y, 0);
    array_free(&tests);
    perturbation_free(&steps);
}

onr_status probe_rules(probe *p, double step_size, const rule_errors **errors)
{
    *(double *)p->step->data = step_size;
    onr_status status = run(p, 'r', build_rules, 1);
    *errors = status == ONR_OK ? session_result(p->session, 0)->data : NULL;
    return status;
}
