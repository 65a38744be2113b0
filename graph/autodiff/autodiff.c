#include "graph/autodiff/autodiff.h"

#include <limits.h>

#include "graph/autodiff/recomputation.h"
#include "graph/build.h"
#include "graph/ops/host/custom.h"
#include "graph/ops/loop.h"
#include "graph/passes/passes.h"
#include "graph/rules.h"

/* ---- One node ---- */

value node_jvp(value n, const value *tangents)
{
    const rules *own = rules_of(n->is.op);
    return own->jvp && onr_type_is_floating(n->type) ? own->jvp(n, tangents) : NULL;
}

static value operand_vjp(value n, int index, value cotangent)
{
    const rules *own = rules_of(n->is.op);
    bool has_one = own->vjp && onr_type_is_floating(operand(n, index)->type);
    return has_one ? own->vjp(n, index, cotangent) : NULL;
}

void node_vjp(value n, value cotangent, const bool *is_wanted, value *cotangents)
{
    for (int i = 0; i < n->is.operand_count; i++) {
        cotangents[i] = is_wanted[i] ? operand_vjp(n, i, cotangent) : NULL;
    }
}

/* The decomposition of n, with each operand replaced by an independent variable. Sets `variables`
 * to those. */
static value decompose_over_variables(value n, value *variables)
{
    for (int i = 0; i < n->is.operand_count; i++) {
        variables[i] = ir_variable(operand(n, i));
    }
    value rebuilt = graph_rebuild(n->graph, n, variables);
    return graph_has_failed(n->graph) ? rebuilt : ir_decompose(rebuilt);
}

value jvp_by_decomposition(value n, const value *tangents)
{
    const size_t count = (size_t)n->is.operand_count;
    value *variables = memory_allocate(count, sizeof(value));
    if (!variables) {
        return graph_fail_memory(n->graph);
    }
    value tangent = ir_tangent(decompose_over_variables(n, variables), count, variables, tangents);
    memory_free((void *)variables);
    return tangent;
}

value vjp_by_decomposition(value n, int index, value g)
{
    value *variables = memory_allocate((size_t)n->is.operand_count, sizeof(value));
    if (!variables) {
        return graph_fail_memory(n->graph);
    }
    value gradient = NULL;
    ir_gradients(decompose_over_variables(n, variables), g, 1, &variables[index], &gradient);
    memory_free((void *)variables);
    return gradient;
}

/* ---- Rewrites ---- */

static value simplify_and_recognise(void *argument, value original, value rebuilt)
{
    return recognise_node(argument, original, simplify_node(argument, original, rebuilt));
}

void ir_recognise(size_t count, value *values)
{
    if (count > 0) {
        rewrite_values(values[0]->graph, count, values, 0, simplify_and_recognise, NULL);
    }
}

/* A host function only accepts the types that it was built for, so its operands are cast back. */
static value with_original_types(value original, value rebuilt)
{
    value *operands = memory_allocate((size_t)rebuilt->is.operand_count, sizeof(value));
    if (!operands) {
        return graph_fail_memory(rebuilt->graph);
    }
    for (int i = 0; i < rebuilt->is.operand_count; i++) {
        value given = operand(original, i);
        operands[i] = given->is_constant ? given : ir_cast(operand(rebuilt, i), given->type);
    }
    value restored = graph_rebuild(rebuilt->graph, rebuilt, operands);
    memory_free((void *)operands);
    return restored;
}

/* The argument says by id which of the original nodes may depend on a variable. */
static value promote(void *argument, value original, value rebuilt)
{
    bool *may_move = argument;
    bool has_cause = original->is.op == OP_MARK || original->is.op == OP_PARAMETER;
    for (int i = 0; i < original->is.operand_count; i++) {
        has_cause |= may_move[operand(original, i)->id];
    }
    may_move[original->id] = has_cause && onr_type_is_floating(original->type);
    if (has_cause && is_floating_custom_call(rebuilt)) {
        return custom_call_in_double(original, rebuilt);
    }
    if (rebuilt->is.op == OP_HOST_CALL) {
        rebuilt = with_original_types(original, rebuilt);
    }
    if (!onr_type_is_floating(rebuilt->type)) {
        return rebuilt;
    }
    if (rebuilt->is.op == OP_PARAMETER) {
        return loop_retype_parameter(rebuilt, ONR_TYPE_FLOAT64);
    }
    return ir_cast(rebuilt->is.op == OP_CAST ? operand(rebuilt, 0) : rebuilt, ONR_TYPE_FLOAT64);
}

void ir_promote_to_double(size_t count, value *values)
{
    bool *may_move = count > 0 ? allocate_per_node(values[0]->graph, sizeof(bool)) : NULL;
    if (may_move) {
        rewrite_values(values[0]->graph, count, values, 0, promote, may_move);
    }
    memory_free(may_move);
}

/* ---- The tape: the part of a graph between the variables and the results ---- */

typedef struct tape_entry {
    bool is_active; /* Floating-point, and depends on a variable through such values. */
    value derivative;
} tape_entry;

typedef struct tape {
    graph *graph;
    const origin *outer_origin;
    bool is_forward;
    recomputation *copies; /* NULL if nothing is recomputed. */
    value_list variables;  /* Sorted. */
    value *marks;          /* The mark node of each variable on the tape, or NULL. */
    value_list ys;         /* The results, as rewritten for the tape. */
    value_list order;
    tape_entry *entries; /* By position in `order`, plus one for nodes that are not in it. */
} tape;

/* Decomposing such a node first lets one pass serve all of its operands. */
static bool lacks_own_rule(const tape *t, value x)
{
    const rules *own = rules_of(x->is.op);
    return (own->has_closed_form && !own->has_closed_form(x)) ||
           (t->is_forward ? own->jvp == jvp_by_decomposition : own->vjp == vjp_by_decomposition);
}

/* A variable gets a mark, so that no pattern absorbs it and no rule takes it for a constant. */
static value prepare_node(void *argument, value original, value rebuilt)
{
    tape *t = argument;
    value x = simplify_and_recognise(NULL, original, rebuilt);
    x = lacks_own_rule(t, x) ? ir_decompose(x) : x;
    size_t position = walk_position(&t->variables, original);
    if (position < t->variables.count && onr_type_is_floating(x->type)) {
        x = t->marks[position] = ir_variable(x);
    }
    return x;
}

static tape_entry *entry_of(const tape *t, value x)
{
    return &t->entries[x ? walk_position(&t->order, x) : t->order.count];
}

static tape_entry *entry_of_variable(const tape *t, value x)
{
    return entry_of(t, t->marks[walk_position(&t->variables, x)]);
}

static void find_active(tape *t, int first_id)
{
    for (size_t i = 0; i < t->variables.count; i++) {
        entry_of(t, t->marks[i])->is_active = true;
    }
    t->entries[t->order.count].is_active = false;
    for (size_t i = 0; i < t->order.count; i++) {
        value x = t->order.items[i];
        for (int j = 0; x->id >= first_id && j < x->is.operand_count; j++) {
            t->entries[i].is_active |=
                onr_type_is_floating(x->type) && entry_of(t, operand(x, j))->is_active;
        }
    }
}

/* There is at least one y. False if the graph has failed. */
static bool tape_open(tape *t, bool is_forward, size_t y_count, const value *ys, size_t count,
                      const value *xs)
{
    *t = (tape){ys[0]->graph, ys[0]->graph->dims->origin, .is_forward = is_forward};
    value_list_extend(&t->ys, ys, y_count);
    t->marks = memory_allocate(count + 1, sizeof(value));
    if (!t->marks || !array_reserve(&t->variables, count)) {
        graph_fail_memory(t->graph);
        return false;
    }
    /* A node built before the first variable cannot depend on any. */
    int first_id = INT_MAX;
    for (size_t i = 0; i < count; i++) {
        t->variables.items[t->variables.count++] = xs[i];
        first_id = xs[i]->id < first_id ? xs[i]->id : first_id;
    }
    value_list_sort(&t->variables);
    rewrite_values(t->graph, t->ys.count, t->ys.items, first_id, prepare_node, t);
    t->order = walk(t->graph, t->ys.items, t->ys.count, is_built_before, &first_id);
    t->entries = memory_allocate(t->order.count + 1, sizeof(tape_entry));
    if (!t->entries) {
        graph_fail_memory(t->graph);
        return false;
    }
    find_active(t, first_id);
    return !graph_has_failed(t->graph);
}

static void tape_close(tape *t)
{
    graph_set_origin(t->graph, t->outer_origin);
    array_free(&t->variables);
    array_free(&t->ys);
    array_free(&t->order);
    memory_free((void *)t->marks);
    memory_free(t->entries);
    recomputation_free(t->copies);
}

static void accumulate(tape_entry *entry, value derivative)
{
    if (entry->is_active) {
        entry->derivative = add_derivatives(entry->derivative, derivative);
    }
}

/* A caller's tangent or cotangent, checked against the value that it belongs to. */
static value seed_for(value x, value seed, const char *what)
{
    if (seed->type != x->type) {
        return graph_fail(x->graph, "the %s is %s, but its value is %s", what,
                          onr_type_name(seed->type), onr_type_name(x->type));
    }
    if (seed->shape.rank > 0 && !shapes_equal(&seed->shape, &x->shape)) {
        return graph_fail(x->graph, "the %s has the shape %s, but its value has %s", what,
                          shape_text(&seed->shape).characters, shape_text(&x->shape).characters);
    }
    return ir_broadcast(seed, &x->shape);
}

/* ---- Reverse mode and forward mode ---- */

/* One reversed loop, or one call, serves a run of adjacent siblings: none of them uses another, so
 * all their cotangents are complete. `lists` has room for two values per sibling and one per
 * operand. */
static void pull_back_siblings(const tape *t, size_t first, size_t end, bool *is_wanted,
                               value *lists)
{
    value n = t->order.items[end - 1];
    value *cotangents = lists + (end - first);
    value *gradients = cotangents + (end - first);
    size_t count = 0;
    for (size_t i = first; i < end; i++) {
        if (t->entries[i].derivative) {
            lists[count] = t->order.items[i];
            cotangents[count++] = t->entries[i].derivative;
            t->entries[i].derivative = NULL;
        }
    }
    for (int i = 0; i < n->is.operand_count; i++) {
        is_wanted[i] = entry_of(t, operand(n, i))->is_active;
    }
    (n->is.op == OP_LOOP ? loop_siblings_vjp : custom_siblings_vjp)(count, lists, cotangents,
                                                                    is_wanted, gradients);
    for (int i = 0; i < n->is.operand_count; i++) {
        accumulate(entry_of(t, operand(n, i)), gradients[i]);
    }
}

static bool are_siblings(value a, value b)
{
    return b->is.op == OP_LOOP ? a->is.op == OP_BODY || loops_are_siblings(a, b)
                               : host_calls_are_siblings(a, b);
}

static void pull_back_with_siblings(const tape *t, size_t position)
{
    const value *order = t->order.items;
    size_t first = position;
    while (first > 0 && are_siblings(order[first - 1], order[position])) {
        first--;
    }
    size_t operand_count = (size_t)order[position]->is.operand_count;
    bool *is_wanted = memory_allocate(operand_count, sizeof(bool));
    value *lists = memory_allocate(2 * (position + 1 - first) + operand_count, sizeof(value));
    if (is_wanted && lists) {
        pull_back_siblings(t, first, position + 1, is_wanted, lists);
    } else {
        graph_fail_memory(t->graph);
    }
    memory_free(is_wanted);
    memory_free((void *)lists);
}

static void pull_back(const tape *t, size_t position)
{
    value n = t->order.items[position];
    graph_set_origin(t->graph, n->origin);
    if (n->is.op == OP_LOOP || n->is.op == OP_HOST_CALL) {
        pull_back_with_siblings(t, position);
        return;
    }
    value seen = t->copies ? recomputation_node(t->copies, position) : n;
    for (int i = 0; i < seen->is.operand_count; i++) {
        tape_entry *source = entry_of(t, operand(n, i));
        if (source->is_active) {
            accumulate(source, operand_vjp(seen, i, t->entries[position].derivative));
        }
    }
}

static void plan_recomputation(tape *t, recomputed_nodes wanted)
{
    bool *is_active = memory_allocate(t->order.count, sizeof *is_active);
    if (!is_active) {
        graph_fail_memory(t->graph);
        return;
    }
    for (size_t i = 0; i < t->order.count; i++) {
        is_active[i] = t->entries[i].is_active;
    }
    t->copies = recomputation_plan(&t->order, is_active, wanted);
    memory_free(is_active);
}

void ir_gradients_recomputing(recomputed_nodes wanted, size_t y_count, const value *ys,
                              const value *cotangents, size_t count, const value *xs,
                              value *gradients)
{
    tape t;
    if (tape_open(&t, false, y_count, ys, count, xs)) {
        if (wanted != RECOMPUTE_NOTHING) {
            plan_recomputation(&t, wanted);
        }
        for (size_t i = 0; i < y_count; i++) {
            if (cotangents[i]) {
                accumulate(entry_of(&t, t.ys.items[i]),
                           seed_for(ys[i], cotangents[i], "cotangent"));
            }
        }
        for (size_t i = t.order.count; i-- > 0 && !graph_has_failed(t.graph);) {
            if (t.entries[i].derivative) {
                pull_back(&t, i);
            }
        }
    }
    for (size_t i = 0; i < count; i++) {
        value found = graph_has_failed(t.graph) ? &t.graph->invalid
                                                : entry_of_variable(&t, xs[i])->derivative;
        gradients[i] = found ? ir_reshape(found, &xs[i]->shape) : NULL;
    }
    tape_close(&t);
}

void ir_gradients_of_many(size_t y_count, const value *ys, const value *cotangents, size_t count,
                          const value *xs, value *gradients)
{
    ir_gradients_recomputing(RECOMPUTE_NOTHING, y_count, ys, cotangents, count, xs, gradients);
}

void ir_gradients(value y, value cotangent, size_t count, const value *xs, value *gradients)
{
    value seed = cotangent ? cotangent : ir_scalar(y, 1);
    ir_gradients_of_many(1, &y, &seed, count, xs, gradients);
}

static value push_forward(const tape *t, value n, value_list *tangents)
{
    if (!array_reserve(tangents, (size_t)n->is.operand_count)) {
        return graph_fail_memory(t->graph);
    }
    bool has_any = false;
    for (int i = 0; i < n->is.operand_count; i++) {
        const tape_entry *source = entry_of(t, operand(n, i));
        tangents->items[i] = source->derivative;
        has_any |= source->derivative != NULL;
    }
    graph_set_origin(t->graph, n->origin);
    return has_any ? node_jvp(n, tangents->items) : NULL;
}

void ir_tangents_of_many(size_t y_count, const value *ys, size_t count, const value *xs,
                         const value *tangents, value *results)
{
    tape t;
    value_list scratch = {0};
    if (tape_open(&t, true, y_count, ys, count, xs)) {
        for (size_t i = 0; i < count; i++) {
            if (tangents[i]) {
                accumulate(entry_of_variable(&t, xs[i]), seed_for(xs[i], tangents[i], "tangent"));
            }
        }
        for (size_t i = 0; i < t.order.count && !graph_has_failed(t.graph); i++) {
            if (t.entries[i].is_active) {
                accumulate(&t.entries[i], push_forward(&t, t.order.items[i], &scratch));
            }
        }
    }
    for (size_t i = 0; i < y_count; i++) {
        results[i] =
            graph_has_failed(t.graph) ? &t.graph->invalid : entry_of(&t, t.ys.items[i])->derivative;
    }
    array_free(&scratch);
    tape_close(&t);
}

value ir_tangent(value y, size_t count, const value *xs, const value *tangents)
{
    value tangent = NULL;
    ir_tangents_of_many(1, &y, count, xs, tangents, &tangent);
    return tangent;
}

/* ---- Barriers ---- */

static bool stops_gradients(value n)
{
    return !onr_type_is_floating(n->type) || (is_pointwise(n->is.op) && !derivative_of(n->is.op)) ||
           (n->is.op == OP_MARK && n->is.doubles[1] == 0);
}

value ir_find_barrier(value y, value x)
{
    int first_id = x->id;
    value_list order = walk(y->graph, &y, 1, is_built_before, &first_id);
    bool *depends = memory_allocate(order.count + 1, sizeof(bool));
    value barrier = depends ? NULL : graph_fail_memory(y->graph);
    for (size_t i = 0; depends && !barrier && i < order.count; i++) {
        value n = order.items[i];
        for (int j = 0; n->id > first_id && j < n->is.operand_count; j++) {
            depends[i] |= depends[walk_position(&order, operand(n, j))];
        }
        barrier = depends[i] && stops_gradients(n) ? n : NULL;
        depends[i] |= n == x;
    }
    memory_free(depends);
    array_free(&order);
    return barrier;
}
