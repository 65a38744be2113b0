/* Turns recorded expressions into the nodes of a trace. */
#include <inttypes.h>
#include <string.h>

#include "engine/lazy/graph.h"
#include "graph/autodiff/autodiff.h"
#include "graph/build.h"
#include "graph/ops/container.h"

/* What one replay knows of an expression. */
typedef struct expression_state {
    value result;
    int pending_reads;
    bool is_differentiated_by;
    const onr_lazy *first_member; /* Of a group. */
    const onr_lazy *next_member;  /* Of a member's group. */
    size_t member_count;
} expression_state;

typedef struct replay {
    trace *trace;
    graph *graph;
    const expression_list *variables;
    const model_in_training *trained; /* Or NULL. */
    arena memory;
    expression_state *states; /* By id. */
    /* Every state with a result and pending reads, and some with none left. */
    ARRAY(expression_state *) live;
} replay;

static void *allocate(replay *r, size_t count, size_t size)
{
    void *block = arena_allocate(&r->memory, count, size);
    if (!block) {
        graph_fail_memory(r->graph);
    }
    return block;
}

static value result_of(const replay *r, const onr_lazy *x)
{
    return x ? r->states[x->id].result : NULL;
}

/* Returns NULL, and fails the graph, if memory runs out. */
static value *operand_values(replay *r, const onr_lazy *x)
{
    value *values = allocate(r, x->operand_count, sizeof(value));
    for (size_t i = 0; values && i < x->operand_count; i++) {
        values[i] = result_of(r, x->operands[i]);
    }
    return values;
}

static void store(replay *r, const onr_lazy *x, value result)
{
    expression_state *own = &r->states[x->id];
    own->result = own->is_differentiated_by ? ir_variable(result) : result;
    if (!array_push(&r->live, own)) {
        graph_fail_memory(r->graph);
    }
}

static void keep_live_values(void *argument, trace *t)
{
    replay *r = argument;
    expression_state **kept = r->live.items;
    for (expression_state **next = kept; next < r->live.items + r->live.count; next++) {
        if ((*next)->pending_reads > 0) {
            trace_keep(t, (*next)->result);
            *kept++ = *next;
        }
    }
    r->live.count = (size_t)(kept - r->live.items);
}

static const onr_lazy *first_member(const replay *r, const onr_lazy *producer)
{
    return r->states[producer->id].first_member;
}

static const onr_lazy *next_member(const replay *r, const onr_lazy *member)
{
    return r->states[member->id].next_member;
}

/* ---- Operators and models ---- */

static void replay_operation(replay *r, const onr_lazy *x)
{
    value *inputs = operand_values(r, x);
    value *outputs = allocate(r, x->number, sizeof(value));
    if (!inputs || !outputs) {
        return;
    }
    onnx_operation_apply(x->operation, r->trace, inputs, outputs);
    for (const onr_lazy *m = first_member(r, x); m; m = next_member(r, m)) {
        store(r, m, outputs[m->number]);
    }
}

/* x, with the sizes that the port fixes as constants, which is how the model expects them. */
static value fit_to_port(value x, const onr_port *port)
{
    graph *g = x->graph;
    if (port->type == ONR_TYPE_OPTIONAL && port->items && x->type != ONR_TYPE_OPTIONAL) {
        value element = fit_to_port(x, &port->items[0]);
        return ir_container(g, ONR_TYPE_OPTIONAL, 1, &element);
    }
    if (port->type != ONR_TYPE_UNDEFINED && port->type != x->type) {
        return graph_fail_with(g, ONR_ERROR_INPUT, "\"%s\" must be %s, not %s", port->name,
                               onr_type_name(port->type), onr_type_name(x->type));
    }
    if (is_container(x)) {
        return x;
    }
    if (port->rank > 0 && port->rank != x->shape.rank) {
        return graph_fail_with(g, ONR_ERROR_INPUT, "\"%s\" must have rank %d, not the shape %s",
                               port->name, port->rank, shape_text(&x->shape).characters);
    }
    shape fitted = x->shape;
    for (int axis = 0; axis < port->rank; axis++) {
        int64_t size = port->sizes[axis];
        if (size >= 0 && !dim_is(fitted.sizes[axis], size)) {
            return graph_fail_with(g, ONR_ERROR_INPUT,
                                   "\"%s\" must have size %" PRId64 " on axis %d, not the shape %s",
                                   port->name, size, axis, shape_text(&x->shape).characters);
        }
        fitted.sizes[axis] = size >= 0 ? dim_constant(g->dims, size) : fitted.sizes[axis];
    }
    return ir_reshape(x, &fitted);
}

static value fit_to_weight(value x, const onnx_weight *weight)
{
    const onr_tensor *like = weight->tensor;
    onr_port port = {.name = weight->name, .type = like->type, .rank = like->rank};
    memcpy(port.sizes, like->shape, sizeof port.sizes);
    return fit_to_port(x, &port);
}

bool model_takes_argument(const onnx_model *model, const char *name)
{
    const onnx_summary *summary = onnx_model_summary(model);
    size_t weight_count = 0;
    const onnx_weight *weights = onnx_model_weights(model, &weight_count);
    bool is_known = false;
    for (size_t i = 0; !is_known && i < summary->input_count; i++) {
        is_known = strcmp(summary->inputs[i].name, name) == 0;
    }
    for (size_t i = 0; !is_known && i < weight_count; i++) {
        is_known = strcmp(weights[i].name, name) == 0;
    }
    return is_known;
}

static void place_arguments(replay *r, const onr_lazy *x, const onnx_model *model, value *inputs,
                            value *replacements)
{
    const onnx_summary *summary = onnx_model_summary(model);
    size_t weight_count = 0;
    const onnx_weight *weights = onnx_model_weights(model, &weight_count);
    for (size_t j = 0; j < summary->input_count; j++) {
        if (summary->inputs[j].type == ONR_TYPE_OPTIONAL && !summary->inputs[j].has_default) {
            inputs[j] = ir_container(r->graph, ONR_TYPE_OPTIONAL, 0, NULL);
        }
    }
    for (size_t i = 0; i < x->operand_count; i++) {
        value argument = result_of(r, x->operands[i]);
        bool is_input = false;
        for (size_t j = 0; !is_input && j < summary->input_count; j++) {
            is_input = strcmp(summary->inputs[j].name, x->argument_names[i]) == 0;
            inputs[j] = is_input ? fit_to_port(argument, &summary->inputs[j]) : inputs[j];
        }
        for (size_t j = 0; !is_input && j < weight_count; j++) {
            if (strcmp(weights[j].name, x->argument_names[i]) == 0) {
                replacements[j] = fit_to_weight(argument, &weights[j]);
            }
        }
    }
}

/* A variable that stands for a weight is that weight, so that derivatives by it see the call. */
static value weight_in_training(const replay *r, const onnx_weight *weight, size_t index)
{
    for (size_t i = 0; i < r->variables->count; i++) {
        const onr_lazy *variable = r->variables->items[i];
        if (!variable->tensor && strcmp(variable->name, weight->name) == 0) {
            return result_of(r, variable);
        }
    }
    const onnx_overrides *trainers = &r->trained->overrides;
    return trainers->statistics[index] ? trainers->statistics[index] : trainers->weights[index];
}

static void trace_call(replay *r, const onr_lazy *x, const char *const *names, size_t count,
                       value *outputs)
{
    const bool is_trained = r->trained && x->model == r->trained->called;
    const onnx_model *model = is_trained ? r->trained->traced : x->model;
    size_t weight_count = 0;
    const onnx_weight *listed = onnx_model_weights(model, &weight_count);
    value *inputs = allocate(r, onnx_model_summary(model)->input_count, sizeof(value));
    value *weights = allocate(r, weight_count, sizeof(value));
    value *statistics = allocate(r, weight_count, sizeof(value));
    if (!inputs || !weights || !statistics) {
        return;
    }
    for (size_t i = 0; is_trained && i < weight_count; i++) {
        weights[i] = weight_in_training(r, &listed[i], i);
    }
    place_arguments(r, x, model, inputs, weights);
    onnx_overrides overrides = is_trained ? r->trained->overrides : (onnx_overrides){0};
    overrides.weights = weights;
    overrides.statistics = is_trained ? statistics : NULL;
    onnx_trace_with(model, r->trace, inputs, &overrides, names, count, outputs);
    for (size_t i = 0; is_trained && i < weight_count; i++) {
        if (statistics[i]) {
            r->trained->overrides.statistics[i] = statistics[i];
        }
    }
}

static void replay_call(replay *r, const onr_lazy *x)
{
    size_t count = r->states[x->id].member_count;
    value *outputs = allocate(r, count, sizeof(value));
    const char **names = allocate(r, count, sizeof(char *));
    if (!outputs || !names) {
        return;
    }
    const onr_lazy *m = first_member(r, x);
    for (size_t i = 0; i < count; i++, m = next_member(r, m)) {
        names[i] = m->name;
    }
    trace_call(r, x, names, count, outputs);
    m = first_member(r, x);
    for (size_t i = 0; i < count && !graph_has_failed(r->graph); i++, m = next_member(r, m)) {
        store(r, m, outputs[i]);
    }
}

/* ---- Derivatives ---- */

static bool require_derivative(value x, const char *what)
{
    if (!onr_type_is_floating(x->type)) {
        graph_fail_with(x->graph, ONR_ERROR_INPUT,
                        "%s is %s, but only floating-point tensors have derivatives", what,
                        onr_type_name(x->type));
    }
    return !graph_has_failed(x->graph);
}

/* One reverse pass (a VJP) gives every gradient of this y that is wanted. An x that has no value
 * yet was built after y, and cannot affect it. */
static void replay_backward(replay *r, const onr_lazy *pass)
{
    const onr_lazy *y = pass->operands[0];
    value cotangent = result_of(r, pass->operands[1]);
    size_t most = r->states[pass->id].member_count;
    const onr_lazy **members = allocate(r, most, sizeof(const onr_lazy *));
    value *xs = allocate(r, most, sizeof(value));
    value *gradients = allocate(r, most, sizeof(value));
    if (!members || !xs || !gradients || !require_derivative(result_of(r, y), "y")) {
        return;
    }
    size_t count = 0;
    for (const onr_lazy *m = first_member(r, pass); m; m = next_member(r, m)) {
        if (result_of(r, m->operands[1]) && require_derivative(result_of(r, m->operands[1]), "x")) {
            members[count] = m;
            xs[count++] = result_of(r, m->operands[1]);
        }
    }
    ir_gradients(result_of(r, y), cotangent, count, xs, gradients);
    for (size_t i = 0; i < count; i++) {
        if (gradients[i]) {
            store(r, members[i], gradients[i]);
        }
    }
}

static void replay_gradient(replay *r, const onr_lazy *member)
{
    value x = result_of(r, member->operands[1]);
    if (!result_of(r, member) && require_derivative(x, "x")) {
        store(r, member, ir_full_like(x, 0));
    }
}

static value replay_tangent(const value *operands, size_t count)
{
    value y = operands[0];
    const value *xs = operands + 1;
    const value *tangents = xs + count;
    bool is_valid = require_derivative(y, "y");
    for (size_t i = 0; is_valid && i < count; i++) {
        is_valid = require_derivative(xs[i], "x");
    }
    value tangent = is_valid ? ir_tangent(y, count, xs, tangents) : NULL;
    return tangent ? tangent : ir_full_like(y, 0);
}

/* ---- Strides ---- */

static int force_integers(trace *t, value x, const char *what, int rank, dim *integers)
{
    if (x->type != ONR_TYPE_INT64 || x->shape.rank != rank) {
        graph_fail_with(x->graph, ONR_ERROR_INPUT, "the %s must be an int64 %s, not %s%s", what,
                        rank ? "vector" : "scalar", onr_type_name(x->type),
                        shape_text(&x->shape).characters);
        return 0;
    }
    return trace_force_sizes(t, x, integers, rank ? MAX_RANK : 1);
}

static value replay_strided(replay *r, const onr_lazy *x, const value *operands)
{
    dim sizes[MAX_RANK] = {0};
    dim strides[MAX_RANK] = {0};
    dim offset = NULL;
    int rank = force_integers(r->trace, operands[1], "sizes", 1, sizes);
    int stride_count = force_integers(r->trace, operands[2], "strides", 1, strides);
    (void)force_integers(r->trace, operands[3], "offset", 0, &offset);
    graph_set_origin(r->graph, &x->origin);
    if (rank != stride_count) {
        graph_fail_with(r->graph, ONR_ERROR_INPUT, "there are %d sizes but %d strides", rank,
                        stride_count);
    }
    if (graph_has_failed(r->graph)) {
        return &r->graph->invalid;
    }
    shape s = shape_from_dims(r->graph, rank, sizes);
    return x->kind == EXPRESSION_AS_STRIDED
               ? ir_as_strided(operands[0], &s, strides, offset)
               : ir_as_strided_scatter(operands[0], operands[4], &s, strides, offset);
}

/* ---- The walk ---- */

static value replay_single(replay *r, const onr_lazy *x)
{
    const value *operands = operand_values(r, x);
    if (!operands) {
        return &r->graph->invalid;
    }
    switch (x->kind) {
    case EXPRESSION_CONSTANT:
        return ir_constant(r->graph, x->tensor);
    case EXPRESSION_TANGENT:
        return replay_tangent(operands, x->operand_count / 2);
    case EXPRESSION_SCALE_DERIVATIVES:
        return ir_scale_derivatives(operands[0], x->factors[0], x->factors[1]);
    default:
        return replay_strided(r, x, operands);
    }
}

static void replay_one(replay *r, const onr_lazy *x)
{
    const onr_lazy *place = x->kind == EXPRESSION_GRADIENT ? x->operands[0] : x;
    graph_set_origin(r->graph, place->origin.operator_name ? &place->origin : NULL);
    /* Set each time, since tracing a model replaces the callback. */
    trace_set_liveness(r->trace, keep_live_values, r);
    switch (x->kind) {
    case EXPRESSION_VARIABLE:
    case EXPRESSION_OUTPUT:
        break;
    case EXPRESSION_OPERATION:
        replay_operation(r, x);
        break;
    case EXPRESSION_CALL:
        replay_call(r, x);
        break;
    case EXPRESSION_BACKWARD:
        replay_backward(r, x);
        break;
    case EXPRESSION_GRADIENT:
        replay_gradient(r, x);
        break;
    default:
        store(r, x, replay_single(r, x));
    }
}

static void count_reads(replay *r, const onr_lazy *const *xs, size_t count, int change)
{
    for (size_t i = 0; i < count; i++) {
        if (xs[i]) {
            r->states[xs[i]->id].pending_reads += change;
        }
    }
}

/* Counts reads, links members to their groups, and marks the xs of derivatives, which must be known
 * before anything is built on them. */
static void record_uses(replay *r, const onr_lazy *x)
{
    count_reads(r, x->operands, x->operand_count, 1);
    if (x->kind == EXPRESSION_OUTPUT || x->kind == EXPRESSION_GRADIENT) {
        expression_state *producer = &r->states[x->operands[0]->id];
        r->states[x->id].next_member = producer->first_member;
        producer->first_member = x;
        producer->member_count++;
    }
    bool is_derivative = x->kind == EXPRESSION_GRADIENT || x->kind == EXPRESSION_TANGENT;
    for (size_t i = 1; is_derivative && i <= x->operand_count / 2; i++) {
        r->states[x->operands[i]->id].is_differentiated_by = true;
    }
}

static void replay_all(replay *r, const expression_list *order, const value *given)
{
    for (size_t i = order->count; i-- > 0;) {
        record_uses(r, order->items[i]);
    }
    for (size_t i = 0; i < r->variables->count; i++) {
        store(r, r->variables->items[i], given[i]);
    }
    for (size_t i = 0; i < order->count && !graph_has_failed(r->graph); i++) {
        const onr_lazy *x = order->items[i];
        replay_one(r, x);
        count_reads(r, x->operands, x->operand_count, -1);
    }
}

void expression_replay(trace *t, const expression_list *variables, const value *given,
                       const model_in_training *trained, const onr_lazy *const *xs, size_t count,
                       value *outputs)
{
    replay r = {t, trace_graph(t), variables, .trained = trained};
    expression_list order = {0};
    onr_status status = expression_walk(xs, count, &order);
    if (status != ONR_OK) {
        graph_fail_with(r.graph, status, "%s", onr_last_error());
    } else if (count > 0) {
        r.states = allocate(&r, xs[0]->owner->expressions.count, sizeof(expression_state));
    }
    if (r.states) {
        count_reads(&r, xs, count, 1);
        replay_all(&r, &order, given);
    }
    for (size_t i = 0; i < count; i++) {
        outputs[i] =
            r.states && !graph_has_failed(r.graph) ? result_of(&r, xs[i]) : &r.graph->invalid;
    }
    trace_set_liveness(t, NULL, NULL);
    graph_set_origin(r.graph, NULL);
    array_free(&order);
    array_free(&r.live);
    arena_free(&r.memory);
}
