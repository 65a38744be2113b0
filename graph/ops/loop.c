#include "graph/ops/loop.h"

#include <inttypes.h>

#include "graph/build.h"
#include "graph/computation.h"
#include "graph/ops/container.h"
#include "graph/rules.h"

/* ---- Parameters and bodies ---- */

static void infer_parameter(node *n)
{
    n->type = (onr_type)n->is.integers[0];
    n->shape = shape_from_dims(n->graph, n->is.size_count, n->is.sizes);
}

static void infer_body(node *n)
{
    n->type = ONR_TYPE_UNDEFINED;
    n->shape.rank = 0;
}

const rules parameter_rules = {"parameter", infer_parameter, .has_no_derivative = true};
const rules body_rules = {"body", infer_body, .has_no_derivative = true};

static value parameter(graph *g, int64_t index, onr_type type, const shape *s)
{
    const int64_t integers[] = {type, index};
    return graph_intern(g, &(recipe){.op = OP_PARAMETER,
                                     .integer_count = 2,
                                     .integers = integers,
                                     .size_count = s->rank,
                                     .sizes = s->sizes});
}

/* While its loop is open a parameter has a unique index, so that loops can nest. */
static value open_parameter(graph *g, onr_type type, const shape *s)
{
    return parameter(g, -1 - (int64_t)g->nodes.count, type, s);
}

static value parameter_like(value x, size_t index)
{
    return parameter(x->graph, (int64_t)index, x->type, &x->shape);
}

value loop_retype_parameter(value x, onr_type type)
{
    return parameter(x->graph, x->is.integers[1], type, &x->shape);
}

static value body_of(graph *g, size_t count, const value *values)
{
    return graph_intern(g,
                        &(recipe){.op = OP_BODY, .operand_count = (int)count, .operands = values});
}

bool is_loop_body(void *argument, value x)
{
    (void)argument;
    return x->is.op == OP_BODY;
}

static bool has_no_parameter(void *argument, value x)
{
    (void)argument;
    return x->newest_parameter == 0;
}

static value put_argument(void *argument, value original, value rebuilt)
{
    const value *arguments = argument;
    return original->is.op == OP_PARAMETER ? arguments[original->is.integers[1]] : rebuilt;
}

void loop_substitute(size_t count, value *values, const value *arguments)
{
    if (count > 0) {
        rewrite_within(values[0]->graph, count, values, has_no_parameter, put_argument,
                       (void *)arguments);
    }
}

/* ---- The node ---- */

loop_form loop_form_of(value n)
{
    const int64_t *integers = n->is.integers;
    value body = operand(n, LOOP_BODY);
    int carried_count = (int)integers[0];
    return (loop_form){
        .carried_count = carried_count,
        .scanned_count = (int)integers[1],
        .argument_count = n->is.operand_count - LOOP_FIRST_ARGUMENT,
        .is_reversed = integers[2],
        .guard = integers[3] ? operand(n, n->is.operand_count - 1) : NULL,
        .result = (int)integers[4],
        .condition = body->is.operand_count > carried_count ? operand(body, carried_count) : NULL,
    };
}

static void check_carried(value initial, value next)
{
    if (initial->type != next->type || !shapes_equal(&initial->shape, &next->shape)) {
        graph_fail(next->graph, "a carried value begins as %s%s but becomes %s%s",
                   onr_type_name(initial->type), shape_text(&initial->shape).characters,
                   onr_type_name(next->type), shape_text(&next->shape).characters);
    }
}

static void infer_loop(node *n)
{
    const loop_form form = loop_form_of(n);
    if (form.result == LOOP_ITERATIONS) {
        n->type = ONR_TYPE_INT64;
        return;
    }
    if (form.result != LOOP_STACK) {
        value initial = loop_argument(n, form.result);
        check_carried(initial, loop_next_of(n, form.result));
        n->type = initial->type;
        n->shape = initial->shape;
        return;
    }
    value y = loop_row_of(n);
    n->type = y->type;
    shape_append(n->graph, &n->shape, n->is.sizes[0]);
    for (int axis = 0; axis < y->shape.rank; axis++) {
        shape_append(n->graph, &n->shape, y->shape.sizes[axis]);
    }
}

const rules loop_rules = {"loop",
                          infer_loop,
                          loop_jvp,
                          loop_vjp,
                          .integers_label = "carried_scanned_reversed_guarded_result",
                          .sizes_label = "count"};

bool loops_are_siblings(value a, value b)
{
    bool are_alike = a->is.op == OP_LOOP && b->is.op == OP_LOOP &&
                     a->is.operand_count == b->is.operand_count && a->is.sizes[0] == b->is.sizes[0];
    for (int i = 0; are_alike && i < a->is.integer_count - 1; i++) {
        are_alike = a->is.integers[i] == b->is.integers[i];
    }
    for (int i = 0; are_alike && i < a->is.operand_count; i++) {
        are_alike = i == LOOP_YIELD || operand(a, i) == operand(b, i);
    }
    return are_alike;
}

static void note_read(value n, int parameter, bool *is_read, value_list *pending)
{
    bool is_carried = parameter > 0 && parameter <= loop_form_of(n).carried_count;
    if (is_carried && !is_read[parameter]) {
        value_list_append(pending, loop_next_of(n, parameter - 1));
    }
    is_read[parameter] = true;
}

void loop_find_reads(size_t count, const value *siblings, bool *is_read)
{
    if (count == 0) {
        return;
    }
    value n = siblings[0];
    value condition = loop_form_of(n).condition;
    value_list pending = {0};
    value_list_extend(&pending, &condition, condition != NULL);
    for (size_t i = 0; i < count; i++) {
        int result = loop_form_of(siblings[i]).result;
        if (result == LOOP_STACK) {
            value_list_append(&pending, loop_row_of(siblings[i]));
        } else if (result != LOOP_ITERATIONS) {
            note_read(n, 1 + result, is_read, &pending);
        }
    }
    while (pending.count > 0) {
        value_list found = walk(n->graph, pending.items, pending.count, is_loop_body, NULL);
        pending.count = 0;
        for (size_t i = 0; i < found.count; i++) {
            if (found.items[i]->is.op == OP_PARAMETER) {
                note_read(n, (int)found.items[i]->is.integers[1], is_read, &pending);
            }
        }
        array_free(&found);
    }
    array_free(&pending);
}

/* ---- Building ---- */

void loop_open(loop *l, graph *g, dim count, bool is_reversed)
{
    *l = (loop){.graph = g, .count = count, .is_reversed = is_reversed};
    l->counter = open_parameter(g, ONR_TYPE_INT64, &g->invalid.shape);
}

void loop_free(loop *l)
{
    array_free(&l->initial);
    array_free(&l->carried);
    array_free(&l->scanned);
    array_free(&l->elements);
    array_free(&l->next);
    array_free(&l->yields);
    array_free(&l->operands);
}

value loop_carry(loop *l, value initial)
{
    value carried = open_parameter(l->graph, initial->type, &initial->shape);
    value_list_append(&l->initial, initial);
    value_list_append(&l->carried, carried);
    return carried;
}

value loop_scan(loop *l, value xs)
{
    if (xs->shape.rank == 0 || !dim_equal(xs->shape.sizes[0], l->count)) {
        return graph_fail(l->graph, "cannot take %" PRId64 " steps over a tensor of shape %s",
                          l->count->present, shape_text(&xs->shape).characters);
    }
    shape one = shape_of_row(xs);
    value element = open_parameter(l->graph, xs->type, &one);
    value_list_append(&l->scanned, xs);
    value_list_append(&l->elements, element);
    return element;
}

void loop_continue(loop *l, value next)
{
    if (!graph_has_failed(l->graph)) {
        check_carried(l->initial.items[l->next.count], next);
        value_list_append(&l->next, next);
    }
}

int loop_yield(loop *l, value y)
{
    value_list_append(&l->yields, y);
    return (int)l->yields.count - 1;
}

/* ---- Branches ---- */

static value scan_whole(loop *branch, value x)
{
    return loop_scan(branch, ir_unsqueeze(x, axis_bit(0)));
}

value loop_take_into_branch(loop *branch, value x)
{
    dim sizes[SMALL_CONSTANT_ELEMENTS];
    if (!is_container(x)) {
        const bool stays = x->is_constant || is_inside(branch, x) || ir_known_sizes(x, sizes) >= 0;
        return stays ? x : scan_whole(branch, x);
    }
    value_list items = {0};
    for (int i = 0; i < x->is.operand_count; i++) {
        value_list_append(&items, loop_take_into_branch(branch, operand(x, i)));
    }
    value taken = graph_rebuild(x->graph, x, items.items);
    array_free(&items);
    return taken;
}

/* Siblings must get the same parameter, or they would no longer be siblings. */
static value scan_whole_once(loop *branch, value x)
{
    const size_t count = branch->elements.count;
    return count > 0 && branch->scanned.items[count - 1] == ir_unsqueeze(x, axis_bit(0))
               ? branch->elements.items[count - 1]
               : scan_whole(branch, x);
}

static value confine_node(void *argument, value original, value x)
{
    (void)original;
    loop *branch = argument;
    if (is_inside(branch, x)) {
        return x;
    }
    if (x->is.op == OP_MARK) {
        return scan_whole(branch, x);
    }
    const int last = x->is.operand_count - 1;
    if (!can_fail_a_run(x->is.op) || last < 0 || operand(x, last)->is.op == OP_BODY) {
        return x;
    }
    value_list operands = {0};
    value_list_extend(&operands, x->is.operands, (size_t)last);
    value_list_append(&operands, scan_whole_once(branch, operand(x, last)));
    value confined = graph_rebuild(x->graph, x, operands.items);
    array_free(&operands);
    return confined;
}

void loop_confine_to_branch(loop *branch, size_t count, value *results)
{
    rewrite_within(branch->graph, count, results, is_loop_body, confine_node, branch);
}

/* ---- Closing ---- */

static bool is_invariant(void *argument, value x)
{
    return !is_inside(argument, x);
}

/* Makes `argument` the loop's next operand, and returns the parameter that follows it. */
static value add_argument(loop *l, value argument, value like)
{
    value_list_append(&l->operands, argument);
    return parameter_like(like, l->operands.count - LOOP_FIRST_ARGUMENT);
}

/* A scalar stays in the body, where patterns and kernels can see its value. */
static bool stays_inside(value x)
{
    double scalar = 0;
    return x->is.op == OP_BODY || (x->is_constant && ir_known_scalar(x, &scalar));
}

static value close_node(void *argument, value original, value rebuilt)
{
    loop *l = argument;
    if (is_invariant(l, original)) {
        return stays_inside(original) ? original : add_argument(l, original, original);
    }
    if (original->is.op != OP_PARAMETER) {
        return rebuilt;
    }
    size_t carried = walk_position(&l->carried, original);
    if (carried < l->carried.count) {
        return parameter_like(original, 1 + carried);
    }
    size_t element = walk_position(&l->elements, original);
    return parameter_like(original, original == l->counter ? 0 : 1 + carried + element);
}

/* Drops the scanned tensors that the body never reads, which saves a gradient from storing much of
 * the history. */
static void drop_unread_elements(loop *l, const value_list *outputs)
{
    value_list body = walk(l->graph, outputs->items, outputs->count, is_invariant, l);
    size_t kept = 0;
    for (size_t i = 0; i < l->elements.count; i++) {
        if (walk_position(&body, l->elements.items[i]) < body.count) {
            l->scanned.items[kept] = l->scanned.items[i];
            l->elements.items[kept++] = l->elements.items[i];
        }
    }
    l->scanned.count = l->elements.count = kept;
    array_free(&body);
}

void loop_close(loop *l)
{
    value_list outputs = {0};
    value_list_extend(&outputs, l->next.items, l->next.count);
    value_list_extend(&outputs, &l->condition, l->condition != NULL);
    const size_t body_count = outputs.count;
    value_list_extend(&outputs, l->yields.items, l->yields.count);
    drop_unread_elements(l, &outputs);
    for (int i = 0; i < LOOP_FIRST_ARGUMENT; i++) {
        value_list_append(&l->operands, &l->graph->invalid);
    }
    value_list_extend(&l->operands, l->initial.items, l->initial.count);
    value_list_extend(&l->operands, l->scanned.items, l->scanned.count);
    rewrite_within(l->graph, outputs.count, outputs.items, is_invariant, close_node, l);
    value_list_extend(&l->operands, &l->guard, l->guard != NULL);
    if (!graph_has_failed(l->graph)) {
        l->operands.items[LOOP_BODY] = body_of(l->graph, body_count, outputs.items);
        for (size_t i = 0; i < l->yields.count; i++) {
            l->yields.items[i] = body_of(l->graph, 1, &outputs.items[body_count + i]);
        }
    }
    array_free(&outputs);
}

void loop_fix_count(loop *l, dim count)
{
    if (!graph_has_failed(l->graph)) {
        value *body = &l->operands.items[LOOP_BODY];
        *body = body_of(l->graph, l->carried.count, (*body)->is.operands);
        l->count = count;
    }
}

/* ---- Results ---- */

/* `yield` is for a stack. */
static value result_of(loop *l, int result, int yield)
{
    if (graph_has_failed(l->graph)) {
        return &l->graph->invalid;
    }
    value *operands = l->operands.items;
    operands[LOOP_YIELD] = result == LOOP_STACK ? l->yields.items[yield] : operands[LOOP_BODY];
    const int64_t integers[] = {(int64_t)l->carried.count, (int64_t)l->scanned.count,
                                l->is_reversed, l->guard != NULL, result};
    return graph_intern(l->graph, &(recipe){.op = OP_LOOP,
                                            .operand_count = (int)l->operands.count,
                                            .operands = operands,
                                            .integer_count = COUNT_OF(integers),
                                            .integers = integers,
                                            .size_count = 1,
                                            .sizes = &l->count});
}

value loop_final(loop *l, int carried)
{
    return result_of(l, carried, 0);
}

value loop_stack(loop *l, int yield)
{
    return result_of(l, LOOP_STACK, yield);
}

value loop_iterations(loop *l)
{
    return result_of(l, LOOP_ITERATIONS, 0);
}

value loop_history(value n, int carried)
{
    graph *g = n->graph;
    value_list operands = {0};
    value_list_extend(&operands, n->is.operands, (size_t)n->is.operand_count);
    value before = parameter_like(loop_argument(n, carried), 1 + (size_t)carried);
    if (!graph_has_failed(g)) {
        operands.items[LOOP_YIELD] = body_of(g, 1, &before);
    }
    const int64_t integers[] = {n->is.integers[0], n->is.integers[1], n->is.integers[2],
                                n->is.integers[3], LOOP_STACK};
    recipe wanted = n->is;
    wanted.operands = operands.items;
    wanted.integers = integers;
    value history = graph_intern(g, &wanted);
    array_free(&operands);
    return history;
}
