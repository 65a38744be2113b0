#include "onnx/trace/repeat.h"

#include <inttypes.h>

#include "graph/ops/loop.h"
#include "graph/ops/sequence.h"
#include "onnx/trace/subgraphs.h"

/* The body's inputs and outputs in one iteration. */
typedef struct body_values {
    const repetition *of;
    value *inputs;
    value *outputs;
    value *carried;  /* Among the inputs. */
    value *elements; /* Likewise. */
    value *next;     /* Among the outputs. */
    value *yields;   /* Likewise. */
} body_values;

static bool body_values_open(const repetition *r, body_values *p)
{
    const call *c = r->call;
    const int is_loop = r->truth != NULL;
    const int input_count = 2 * is_loop + r->carried_count + r->scanned_count;
    const int output_count = is_loop + r->carried_count + r->stack_count;
    if (r->body->input_count != input_count || r->body->output_count != output_count) {
        graph_fail(c->graph, "the body has %d inputs and %d outputs, but must have %d and %d",
                   r->body->input_count, r->body->output_count, input_count, output_count);
        return false;
    }
    *p = (body_values){r, .inputs = call_allocate(c, (size_t)input_count, sizeof(value)),
                       .outputs = call_allocate(c, (size_t)output_count, sizeof(value))};
    if (graph_has_failed(c->graph)) {
        return false;
    }
    p->carried = p->inputs + (is_loop ? 2 : 0);
    p->elements = p->carried + r->carried_count;
    p->next = p->outputs + is_loop;
    p->yields = p->next + r->carried_count;
    return true;
}

static void trace_with_invariants(const body_values *p, value counter)
{
    const repetition *r = p->of;
    value *given = call_allocate(r->call, (size_t)r->body->input_count, sizeof(value));
    for (int i = 0; given && i < r->body->input_count; i++) {
        const ptrdiff_t carried = p->inputs + i - p->carried;
        value invariant =
            carried >= 0 && carried < r->carried_count ? r->invariants[carried] : NULL;
        given[i] = invariant ? trace_import(r->call->trace, invariant) : p->inputs[i];
    }
    trace_iteration(r->call, r->body, counter, given, p->outputs);
    for (int i = 0; i < r->carried_count; i++) {
        p->next[i] = r->invariants[i] ? p->carried[i] : p->next[i];
    }
}

/* Traces the body once, and returns whether to continue, as a scalar. */
static value trace_body_once(const body_values *p, value counter)
{
    const repetition *r = p->of;
    graph *g = r->call->graph;
    if (r->truth) {
        p->inputs[0] = ir_raise_rank(counter, r->body->ports[0].rank == 1);
        p->inputs[1] = r->truth;
    }
    trace_with_invariants(p, counter);
    for (int i = 0; i < r->body->output_count; i++) {
        bool is_stacked = p->outputs + i >= p->yields;
        if (!p->outputs[i] || (is_stacked && is_container(p->outputs[i]))) {
            p->outputs[i] = graph_fail(g, "output %d of the body is not a tensor", i);
        }
    }
    if (r->truth && p->outputs[0]->type != ONR_TYPE_BOOL) {
        return graph_fail(g, "the body's condition is %s, not bool",
                          onr_type_name(p->outputs[0]->type));
    }
    return r->truth ? as_scalar(p->outputs[0]) : ir_integer(g, ONR_TYPE_BOOL, true);
}

static bool is_list(const repetition *r, int stack)
{
    return stack >= r->stack_count - r->list_count;
}

static bool is_whole(const repetition *r, int index)
{
    return r->is_whole && r->is_whole[index];
}

static void scan_in_loop(const body_values *p, loop *l)
{
    const repetition *r = p->of;
    for (int i = 0; i < r->scanned_count; i++) {
        p->elements[i] = is_whole(r, i) ? r->scanned[i] : loop_scan(l, r->scanned[i]);
    }
}

static void scan_at(const body_values *p, value counter)
{
    const repetition *r = p->of;
    for (int i = 0; i < r->scanned_count; i++) {
        value x = trace_import(r->call->trace, r->scanned[i]);
        p->elements[i] = is_whole(r, i) ? x : ir_gather(x, 0, 1, &counter);
        trace_keep(r->call->trace, x);
    }
}

/* ---- As one node ---- */

static bool keeps_its_form(const body_values *p)
{
    bool does = true;
    for (int i = 0; does && i < p->of->carried_count; i++) {
        does = p->next[i]->type == p->carried[i]->type &&
               shapes_equal(&p->next[i]->shape, &p->carried[i]->shape);
    }
    for (int i = 0; does && i < p->of->stack_count; i++) {
        does = loop_can_carry(p->yields[i]);
    }
    return does;
}

static void trace_for_all_iterations(const body_values *p, loop *l)
{
    const repetition *r = p->of;
    for (int i = 0; i < r->carried_count; i++) {
        if (!loop_can_carry(r->initial[i])) {
            trace_bail_out(r->call->trace);
        }
        p->carried[i] = loop_carry(l, r->initial[i]);
    }
    scan_in_loop(p, l);
    value condition = trace_body_once(p, l->counter);
    if (!keeps_its_form(p)) {
        trace_bail_out(r->call->trace);
    }
    l->condition = ir_is_uniformly(condition, 1) ? NULL : condition;
    for (int i = 0; i < r->carried_count; i++) {
        loop_continue(l, p->next[i]);
    }
    for (int i = 0; i < r->stack_count; i++) {
        loop_yield(l, p->yields[i]);
    }
}

static void take_finals(loop *l, int count, value *finals)
{
    for (int i = 0; i < count; i++) {
        finals[i] = loop_final(l, i);
    }
}

/* Runs the loop to learn its count, which stacks and derivatives need. That run's final values are
 * kept, so only those two ever run it again. */
static void fix_count(const body_values *p, loop *l, value *finals)
{
    const call *c = p->of->call;
    const int count = p->of->carried_count;
    value *kept = p->next;
    take_finals(l, count, kept);
    for (int i = 0; i < count; i++) {
        if (wants_output(c, i)) {
            trace_keep(c->trace, kept[i]);
        }
    }
    value iterations = loop_iterations(l);
    dim found = size_of_scalar(c, ir_relay(iterations, &iterations->shape));
    loop_fix_count(l, dim_maximum(found, constant_size(c, 0)));
    take_finals(l, count, finals);
    for (int i = 0; i < count; i++) {
        trace_share_slot(c->trace, finals[i], kept[i]);
    }
}

static void build_loop_node(const body_values *p, value *results)
{
    const repetition *r = p->of;
    loop l;
    loop_open(&l, r->call->graph, r->count, false);
    trace_for_all_iterations(p, &l);
    loop_close(&l);
    /* For its stacks, such a node would have to run twice. */
    const bool is_better_called = r->stack_count > 0 && can_call_subroutine(r->call);
    if (l.condition && (is_in_open_loop(r->call) || is_better_called)) {
        trace_bail_out(r->call->trace);
    } else if (l.condition) {
        fix_count(p, &l, results);
    } else {
        take_finals(&l, r->carried_count, results);
    }
    for (int i = 0; i < r->stack_count; i++) {
        results[r->carried_count + i] = loop_stack(&l, i);
    }
    for (int i = r->stack_count - r->list_count; i < r->stack_count; i++) {
        results[r->carried_count + i] = ir_sequence_of_rows(results[r->carried_count + i]);
    }
    loop_free(&l);
}

/* ---- As a subroutine, whose state is the carried values and a sequence for each stack ---- */

static value stack_row(value stack, value y)
{
    value row = ir_unsqueeze(y, axis_bit(0));
    return ir_sequence_of_rows(
        is_sequence_of_rows(stack) ? ir_concat(2, (value[]){operand(stack, 0), row}, 0) : row);
}

static value trace_call_of_body(const call *inner, const void *argument, dim counter, value *state)
{
    repetition r = *(const repetition *)argument;
    r.call = inner;
    r.truth = trace_import(inner->trace, r.truth);
    body_values p;
    if (!body_values_open(&r, &p)) {
        return &inner->graph->invalid;
    }
    for (int i = 0; i < r.carried_count; i++) {
        p.carried[i] = state[i];
    }
    scan_at(&p, ir_size(inner->graph, counter));
    value condition = trace_body_once(&p, ir_size(inner->graph, counter));
    for (int i = 0; i < r.carried_count; i++) {
        state[i] = p.next[i];
    }
    value *stacks = state + r.carried_count;
    for (int i = 0; i < r.stack_count; i++) {
        stacks[i] = is_list(&r, i) ? ir_sequence_append(stacks[i], p.yields[i])
                                   : stack_row(stacks[i], p.yields[i]);
    }
    return condition;
}

static void call_body(const repetition *r, value *results)
{
    const call *c = r->call;
    value *stacks = results + r->carried_count;
    for (int i = 0; i < r->carried_count; i++) {
        results[i] = r->initial[i];
        if (r->invariants[i]) {
            r->invariants[i] = ir_compact_sequence(r->invariants[i]);
            trace_keep(c->trace, r->invariants[i]);
        }
    }
    for (int i = 0; i < r->stack_count; i++) {
        stacks[i] = ir_container(c->graph, ONR_TYPE_SEQUENCE, 0, NULL);
    }
    for (int i = 0; i < r->scanned_count; i++) {
        trace_keep(c->trace, r->scanned[i]);
    }
    compact_live_sequences(c);
    call_subroutine(c, r->count, trace_call_of_body, r, r->carried_count + r->stack_count, results);
    for (int i = 0; i < r->stack_count - r->list_count && !graph_has_failed(c->graph); i++) {
        stacks[i] = operand(stacks[i], 0);
    }
}

/* ---- Unrolled, one iteration at a time ---- */

typedef struct unroller {
    const body_values *body_values;
    const call *call;
    dim counter;
    value_list *rows;    /* Of each stack. */
    value_list requests; /* What the end of an iteration reads back, each a vector of one int64. */
    ARRAY(dim) readbacks;
} unroller;

static bool has_new_size(value before, value after, int axis)
{
    return before->shape.rank != after->shape.rank ||
           before->shape.sizes[axis] != after->shape.sizes[axis];
}

static void request_readback(unroller *s, value scalar)
{
    value_list_append(&s->requests, ir_raise_rank(ir_cast(scalar, ONR_TYPE_INT64), 1));
}

/* Through a relay, so that a constant is stored like anything else and not compiled in. */
static value store_carried(unroller *s, value before, value after)
{
    if (after != before && !is_container(after)) {
        for (int axis = 0; axis < after->shape.rank; axis++) {
            if (has_new_size(before, after, axis)) {
                request_readback(s, ir_size(s->call->graph, after->shape.sizes[axis]));
            }
        }
        after = ir_relay(after, &after->shape);
    }
    trace_keep(s->call->trace, after);
    return after;
}

/* The stored value, with a new symbol for each size that changed. Those consume `readbacks`. */
static value resume_carried(const unroller *s, value before, value stored, const dim **readbacks)
{
    if (stored == before || is_container(stored)) {
        return stored;
    }
    shape general = stored->shape;
    for (int axis = 0; axis < general.rank; axis++) {
        if (has_new_size(before, stored, axis)) {
            general.sizes[axis] = dim_maximum(*(*readbacks)++, constant_size(s->call, 0));
        }
    }
    value resumed = ir_relay(stored, &general);
    trace_share_slot(s->call->trace, resumed, stored);
    return resumed;
}

static void store_yields(const unroller *s)
{
    for (int i = 0; i < s->body_values->of->stack_count; i++) {
        value y = s->body_values->yields[i];
        y = ir_relay(y, &y->shape);
        trace_keep(s->call->trace, y);
        value_list_append(&s->rows[i],
                          is_list(s->body_values->of, i) ? y : ir_unsqueeze(y, axis_bit(0)));
    }
}

/* Ends the iteration's segment, and returns whether its condition holds. */
static bool end_iteration(unroller *s, value condition)
{
    const body_values *p = s->body_values;
    graph *g = s->call->graph;
    s->requests.count = 0;
    request_readback(s, condition);
    request_readback(s, ir_size(g, dim_plus(s->counter, 1)));
    for (int i = 0; i < p->of->carried_count; i++) {
        p->next[i] = store_carried(s, p->carried[i], p->next[i]);
    }
    store_yields(s);
    const int count = (int)s->requests.count;
    if (!array_reserve(&s->readbacks, s->requests.count)) {
        graph_fail_memory(g);
    }
    if (graph_has_failed(g)) {
        return false;
    }
    value requested = ir_concat(count, s->requests.items, 0);
    if (!trace_force_sizes(s->call->trace, ir_relay(requested, &requested->shape),
                           s->readbacks.items, count)) {
        return false;
    }
    s->counter = s->readbacks.items[1];
    const dim *sizes = s->readbacks.items + 2;
    for (int i = 0; i < p->of->carried_count; i++) {
        p->carried[i] = resume_carried(s, p->carried[i], p->next[i], &sizes);
    }
    return !dim_is(s->readbacks.items[0], 0);
}

static void trace_iterations(unroller *s)
{
    const body_values *p = s->body_values;
    const repetition *r = p->of;
    for (int i = 0; i < r->carried_count; i++) {
        p->carried[i] = r->initial[i];
    }
    bool continues = true;
    while (continues && dim_less(s->counter, r->count)) {
        value counter = ir_size(s->call->graph, s->counter);
        scan_at(p, counter);
        continues = end_iteration(s, trace_body_once(p, counter));
    }
}

static void unroll(const body_values *p, value *results)
{
    const repetition *r = p->of;
    unroller s = {p, r->call, .counter = constant_size(r->call, 0),
                  .rows = call_allocate(r->call, (size_t)r->stack_count, sizeof(value_list))};
    if (!s.rows) {
        return;
    }
    trace_iterations(&s);
    for (int i = 0; i < r->carried_count; i++) {
        results[i] = p->carried[i];
    }
    for (int i = 0; i < r->stack_count; i++) {
        value_list *rows = &s.rows[i];
        if (!graph_has_failed(r->call->graph)) {
            results[r->carried_count + i] =
                is_list(r, i)
                    ? ir_container(r->call->graph, ONR_TYPE_SEQUENCE, (int)rows->count, rows->items)
                    : ir_concat((int)rows->count, rows->items, 0);
        }
        array_free(rows);
    }
    array_free(&s.requests);
    array_free(&s.readbacks);
}

/* ---- With no iteration ---- */

static value empty_stack(graph *g, onr_type type, const shape *row)
{
    const int64_t none = 0;
    onr_tensor *nothing = NULL;
    if (onr_tensor_create(type, 1, &none, &nothing) != ONR_OK) {
        return graph_fail_memory(g);
    }
    shape whole = shape_from_sizes(g, 1, &none);
    for (int axis = 0; axis < row->rank; axis++) {
        shape_append(g, &whole, row->sizes[axis]);
    }
    value stack = ir_reshape(ir_constant(g, nothing), &whole);
    onr_tensor_release(nothing);
    return stack;
}

/* A size that the body leaves open is taken as zero. */
static value declared_stack(const repetition *r, int index)
{
    const onnx_graph *body = r->body;
    const onr_port *port =
        &body->ports[body->input_count + body->output_count - r->stack_count + index];
    graph *g = r->call->graph;
    if (onr_type_size(port->type) == 0) {
        return graph_fail(g, "no iteration runs, and the body declares no type for scan output %d",
                          index);
    }
    shape row = {0};
    for (int axis = 0; axis < port->rank; axis++) {
        shape_append(g, &row,
                     constant_size(r->call, port->sizes[axis] < 0 ? 0 : port->sizes[axis]));
    }
    return empty_stack(g, port->type, &row);
}

/* Sets the yields, and returns false if they cannot be inferred without running the body. */
static bool dry_run_body(const body_values *p)
{
    const repetition *r = p->of;
    loop l;
    trace_begin_dry_run(r->call->trace);
    loop_open(&l, r->call->graph, r->count, false);
    for (int i = 0; i < r->carried_count; i++) {
        p->carried[i] = is_container(r->initial[i]) ? r->initial[i] : loop_carry(&l, r->initial[i]);
    }
    scan_in_loop(p, &l);
    (void)trace_body_once(p, l.counter);
    loop_free(&l);
    return trace_end_dry_run(r->call->trace);
}

/* No part of the body may run or fail, not even what a loop node would hoist out of it: a body that
 * reads the first of some rows is valid if it runs once for each row. */
static void skip(const body_values *p, value *results)
{
    const repetition *r = p->of;
    const bool knows_rows = r->stack_count > r->list_count && dry_run_body(p);
    for (int i = 0; i < r->carried_count; i++) {
        results[i] = r->initial[i];
    }
    for (int i = 0; i < r->stack_count; i++) {
        value y = p->yields[i];
        results[r->carried_count + i] =
            is_list(r, i) ? ir_container(r->call->graph, ONR_TYPE_SEQUENCE, 0, NULL)
            : knows_rows  ? empty_stack(y->graph, y->type, &y->shape)
                          : declared_stack(r, i);
    }
}

/* ---- Choosing ---- */

/* Whether the body gives a carried value back as it is. */
static bool passes_on(const repetition *r, int carried)
{
    const onnx_graph *body = r->body;
    const int is_loop = r->truth != NULL;
    int slot = body->outputs[is_loop + carried];
    for (int i = body->node_count - 1; i >= 0; i--) {
        const onnx_node *n = &body->nodes[i];
        if (n->output_count == 1 && n->outputs[0] == slot && is_operator(n, "Identity")) {
            slot = n->reads[0];
        }
    }
    return slot == body->first_slot + 2 * is_loop + carried;
}

/* Some exporters carry all that a body reads, weights included. The body is given each such value
 * from outside, and a dummy integer is carried in its place. */
static bool find_invariants(repetition *r)
{
    value *initial = call_allocate(r->call, (size_t)r->carried_count, sizeof(value));
    r->invariants = call_allocate(r->call, (size_t)r->carried_count, sizeof(value));
    for (int i = 0; initial && r->invariants && i < r->carried_count; i++) {
        r->invariants[i] = passes_on(r, i) ? r->initial[i] : NULL;
        initial[i] =
            r->invariants[i] ? ir_integer(r->call->graph, ONR_TYPE_INT64, 0) : r->initial[i];
    }
    r->initial = initial;
    return !graph_has_failed(r->call->graph);
}

static void trace_all_iterations(const body_values *p, value *results)
{
    const call *c = p->of->call;
    if (dim_is(p->of->count, 0)) {
        skip(p, results);
        return;
    }
    build_loop_node(p, results);
    /* Inside an open loop the bailout propagates, so that the outermost loop gives way first. */
    if (is_in_open_loop(c) || !trace_clear_bailout(c->trace)) {
        return;
    }
    if (can_call_subroutine(c)) {
        call_body(p->of, results);
    } else {
        unroll(p, results);
    }
}

void repeat(const repetition *wanted, value *results)
{
    repetition r = *wanted;
    body_values p;
    for (int i = 0; i < r.carried_count + r.stack_count; i++) {
        results[i] = &r.call->graph->invalid;
    }
    if (!body_values_open(&r, &p) || !find_invariants(&r)) {
        return;
    }
    trace_all_iterations(&p, results);
    for (int i = 0; i < r.carried_count; i++) {
        results[i] = r.invariants[i] ? wanted->initial[i] : results[i];
    }
}
