/* Loop and Scan, on top of onnx/trace/repeat.h. */
#include <inttypes.h>

#include "onnx/trace/repeat.h"

/* Only trailing inputs may be left out, when there is nothing to carry. */
static bool require_inputs_from(const call *c, int first)
{
    for (int i = first; i < c->input_count; i++) {
        if (!c->inputs[i]) {
            graph_fail(c->graph, "input %d is required, but is left out", i);
        }
    }
    return !graph_has_failed(c->graph);
}

/* A node may leave out the last of its results. */
static value give_results(const call *c, const value *results, int count)
{
    if (c->output_count > count) {
        return graph_fail(c->graph, "it has %d outputs, but its body gives %d", c->output_count,
                          count);
    }
    for (int i = 0; i < c->output_count; i++) {
        set_output(c, i, results[i]);
    }
    return c->outputs[0];
}

static value *allocate_values(const call *c, int count)
{
    return call_allocate(c, (size_t)count, sizeof(value));
}

/* ---- Loop ---- */

static dim most_iterations(const call *c)
{
    dim zero = constant_size(c, 0);
    value condition = input(c, 1);
    if (condition && condition->type != ONR_TYPE_BOOL) {
        graph_fail(c->graph, "the condition is %s, not bool", onr_type_name(condition->type));
    }
    if (condition && dim_is(size_of_scalar(c, condition), 0)) {
        return zero;
    }
    return input(c, 0) ? dim_maximum(size_of_scalar(c, input(c, 0)), zero)
                       : constant_size(c, INT64_MAX);
}

static int count_slot(const int *slots, int count, int slot)
{
    int found = 0;
    for (int i = 0; i < count; i++) {
        found += slots[i] == slot;
    }
    return found;
}

/* If all that the body does with a carried value is append one tensor to it, that tensor's slot. */
static int appended_slot(const onnx_graph *body, int carried)
{
    const int before = body->first_slot + 2 + carried;
    const int after = body->outputs[1 + carried];
    int uses = count_slot(body->outputs, body->output_count, before) +
               count_slot(body->outputs, body->output_count, after);
    int appended = NO_SLOT;
    for (const onnx_node *n = body->nodes; n < body->nodes + body->node_count; n++) {
        uses += count_slot(n->reads, n->read_count, before) +
                count_slot(n->reads, n->read_count, after);
        if (is_operator(n, "SequenceInsert") && n->reads[0] == before && n->outputs[0] == after &&
            (n->input_count == 2 || n->reads[2] == NO_SLOT)) {
            appended = n->reads[1];
        }
    }
    return uses == 2 ? appended : NO_SLOT;
}

/* Exporters write a list that a loop fills as an empty sequence, carried and appended to. Each such
 * list becomes one more stack, and a dummy integer is carried in its place. `lists` says which they
 * were. */
static void stack_lists(repetition *r, onnx_graph *body, int *lists)
{
    const call *c = r->call;
    int *outputs =
        call_allocate(c, (size_t)body->output_count + (size_t)r->carried_count, sizeof(int));
    value *initial = allocate_values(c, r->carried_count);
    if (graph_has_failed(c->graph) || body->input_count != 2 + r->carried_count) {
        return;
    }
    memcpy(outputs, body->outputs, (size_t)body->output_count * sizeof(int));
    for (int i = 0; i < r->carried_count; i++) {
        value x = r->initial[i];
        const bool is_empty = x->type == ONR_TYPE_SEQUENCE && x->is.operand_count == 0;
        const int appended = is_empty ? appended_slot(body, i) : NO_SLOT;
        initial[i] = appended == NO_SLOT ? x : ir_integer(c->graph, ONR_TYPE_INT64, 0);
        if (appended != NO_SLOT) {
            outputs[1 + i] = body->first_slot + 2 + i;
            outputs[body->output_count + r->list_count] = appended;
            lists[r->list_count++] = i;
        }
    }
    body->outputs = outputs;
    body->output_count += r->list_count;
    r->stack_count += r->list_count;
    r->initial = initial;
}

static value loop_operator(const call *c)
{
    onnx_graph body = *find_attribute(c, "body")->graph;
    const int carried_count = c->input_count > 2 ? c->input_count - 2 : 0;
    const int result_count = body.output_count - 1;
    if (result_count < carried_count) {
        return graph_fail(c->graph, "the body has %d outputs, but must have at least %d",
                          body.output_count, carried_count + 1);
    }
    value *results = allocate_values(c, result_count + carried_count);
    int *lists = call_allocate(c, (size_t)carried_count, sizeof(int));
    if (!results || !lists || !require_inputs_from(c, 2)) {
        return &c->graph->invalid;
    }
    value truth = ir_integer(c->graph, ONR_TYPE_BOOL, true);
    repetition r = {c,
                    &body,
                    most_iterations(c),
                    ir_raise_rank(truth, input(c, 1) ? input(c, 1)->shape.rank : 0),
                    .carried_count = carried_count,
                    .stack_count = result_count - carried_count,
                    .initial = c->inputs + (c->input_count - carried_count)};
    stack_lists(&r, &body, lists);
    repeat(&r, results);
    for (int i = 0; i < r.list_count; i++) {
        results[lists[i]] = results[result_count + i];
    }
    return give_results(c, results, result_count);
}

/* ---- Scan ---- */

/* An entry of a list that has one for each of `count` tensors, or else zero. */
static int64_t listed(const call *c, const char *name, int index, int count)
{
    const attribute *list = find_attribute(c, name);
    if (list && list->count != count) {
        graph_fail(c->graph, "%s has %d entries, but must have %d", name, list->count, count);
        return 0;
    }
    return list ? list->integers[index] : 0;
}

static value in_direction(const call *c, value x, const char *name, int index, int count)
{
    int64_t direction = listed(c, name, index, count);
    if (direction != 0 && direction != 1) {
        return graph_fail(c->graph, "%s must hold 0 or 1, not %" PRId64, name, direction);
    }
    return direction ? ir_flip(x, 0) : x;
}

/* `first` is the first input that is a state. */
static bool count_scan(const call *c, int first, repetition *r)
{
    const int64_t scanned_count = integer_attribute(c, "num_scan_inputs", 0);
    *r = (repetition){c, .body = find_attribute(c, "body")->graph};
    if (scanned_count < 1 || scanned_count > c->input_count - first) {
        graph_fail(c->graph, "num_scan_inputs is %" PRId64 ", but must be from 1 to %d",
                   scanned_count, c->input_count - first);
        return false;
    }
    r->scanned_count = (int)scanned_count;
    r->carried_count = c->input_count - first - r->scanned_count;
    r->stack_count = r->body->output_count - r->carried_count;
    if (r->stack_count < 0) {
        graph_fail(c->graph, "the body has %d outputs, but must have at least %d",
                   r->body->output_count, r->carried_count);
    }
    return require_inputs_from(c, first);
}

static void repeat_over(repetition *r, const value *arguments, value *results)
{
    r->initial = arguments;
    r->scanned = arguments + r->carried_count;
    r->count = r->scanned[0]->shape.sizes[0];
    for (int i = 1; i < r->scanned_count; i++) {
        if (!dim_equal(r->scanned[i]->shape.sizes[0], r->count)) {
            graph_fail(r->call->graph, "the scan inputs have %" PRId64 " and %" PRId64 " steps",
                       r->count->present, r->scanned[i]->shape.sizes[0]->present);
        }
    }
    repeat(r, results);
}

static value scan_along_axes(const call *c)
{
    repetition r;
    if (!count_scan(c, 0, &r)) {
        return &c->graph->invalid;
    }
    value *arguments = allocate_values(c, c->input_count);
    value *results = allocate_values(c, r.body->output_count);
    if (!arguments || !results) {
        return &c->graph->invalid;
    }
    for (int i = 0; i < c->input_count; i++) {
        arguments[i] = c->inputs[i];
    }
    for (int i = 0; i < r.scanned_count; i++) {
        value *x = &arguments[r.carried_count + i];
        int64_t axis = listed(c, "scan_input_axes", i, r.scanned_count);
        *x = ir_move_axis(*x, ir_axis(c->graph, axis, (*x)->shape.rank), 0);
        *x = in_direction(c, *x, "scan_input_directions", i, r.scanned_count);
    }
    repeat_over(&r, arguments, results);
    for (int i = 0; i < r.stack_count; i++) {
        value *y = &results[r.carried_count + i];
        int64_t axis = listed(c, "scan_output_axes", i, r.stack_count);
        *y = in_direction(c, *y, "scan_output_directions", i, r.stack_count);
        *y = ir_move_axis(*y, 0, ir_axis(c->graph, axis, (*y)->shape.rank));
    }
    return give_results(c, results, r.body->output_count);
}

/* ---- Scan before opset 9, where everything has a batch axis, and sequences their own lengths ----
 */

static value padded_to(value stack, dim length)
{
    dim before[MAX_RANK];
    dim after[MAX_RANK];
    for (int axis = 0; axis < MAX_RANK; axis++) {
        before[axis] = after[axis] = dim_constant(stack->graph->dims, 0);
    }
    after[0] = dim_subtract(length, stack->shape.sizes[0]);
    return ir_pad(stack, before, after, ir_scalar(stack, 0));
}

/* `values` has room for the arguments and then for the results, which it sets. */
static void scan_one_sequence(repetition *r, int64_t sequence, value *values)
{
    const call *c = r->call;
    const int argument_count = r->carried_count + r->scanned_count;
    dim longest = input(c, 1 + r->carried_count)->shape.sizes[1];
    dim length = input(c, 0) ? size_of_scalar(c, ir_pick(input(c, 0), 0, sequence)) : longest;
    for (int i = 0; i < argument_count; i++) {
        value x = ir_pick(input(c, 1 + i), 0, sequence);
        if (i >= r->carried_count) {
            x = ir_slice(x, 0, constant_size(c, 0), length, 1);
            x = in_direction(c, x, "directions", i - r->carried_count, r->scanned_count);
        }
        values[i] = x;
    }
    value *results = values + argument_count;
    repeat_over(r, values, results);
    for (int i = r->carried_count; i < r->body->output_count; i++) {
        results[i] = padded_to(results[i], longest);
    }
}

static value scan_batch(const call *c)
{
    repetition r;
    if (!count_scan(c, 1, &r) ||
        !require_rank(input(c, c->input_count - 1), "a scan input", 2, MAX_RANK)) {
        return &c->graph->invalid;
    }
    const int count = r.body->output_count;
    const int64_t batch = dim_value(input(c, c->input_count - 1)->shape.sizes[0]);
    if (batch == 0 || batch > INT_MAX) {
        return graph_fail(c->graph, "the batch cannot have %" PRId64 " sequences", batch);
    }
    value *values = allocate_values(c, c->input_count - 1 + count);
    value *parts = call_allocate(c, (size_t)batch * (size_t)count, sizeof(value));
    for (int64_t sequence = 0; sequence < batch && !graph_has_failed(c->graph); sequence++) {
        scan_one_sequence(&r, sequence, values);
        for (int i = 0; i < count; i++) {
            parts[i * batch + sequence] = ir_unsqueeze(values[c->input_count - 1 + i], axis_bit(0));
        }
    }
    for (int i = 0; i < count && !graph_has_failed(c->graph); i++) {
        values[i] = ir_concat((int)batch, &parts[i * batch], 0);
    }
    return graph_has_failed(c->graph) ? &c->graph->invalid : give_results(c, values, count);
}

static value scan_operator(const call *c)
{
    return c->opset < 9 ? scan_batch(c) : scan_along_axes(c);
}

const operator_row loop_operators[] = {
    {OPERATOR("Loop", 1, ANY_TYPE, 0, MANY, loop_operator), .extra_outputs = MANY,
     .has_optional_inputs = true, .takes_containers = true, ATTRIBUTES(GRAPH("body", REQUIRED))},
    {OPERATOR("Scan", 8, ANY_TYPE, 0, MANY, scan_operator), .extra_outputs = MANY,
     .has_optional_inputs = true,
     ATTRIBUTES(GRAPH("body", REQUIRED), INT("num_scan_inputs", REQUIRED),
                INTS("directions", .before = 9), INTS("scan_input_axes", .since = 9),
                INTS("scan_input_directions", .since = 9), INTS("scan_output_axes", .since = 9),
                INTS("scan_output_directions", .since = 9))},
    {0},
};
