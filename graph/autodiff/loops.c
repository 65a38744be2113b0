/* The JVP and VJP of a loop. The JVP is a loop that carries tangents beside the values. The VJP is
 * a loop in the other direction (backpropagation through time), which recomputes each iteration
 * from the saved carried values. */
#include "graph/autodiff/autodiff.h"
#include "graph/build.h"
#include "graph/ops/loop.h"

/* One iteration of a loop, rebuilt inside the derivative's loop. */
typedef struct iteration {
    value original;
    loop_form form;
    loop derived;
    value_list arguments; /* By parameter, so the counter is first. */
    value_list outputs;   /* The next carried values, and then the yields. */
    value_list seeds;     /* A tangent for each argument, or a cotangent for each output. */
    value_list found; /* The result: a tangent for each output, or a cotangent for each argument. */
    /* By parameter: whether it takes part in the derivative. Any other carried value gets no
     * derivative at all, since one of zeros would become NaN where a partial derivative is
     * infinite, and spread to the rest. */
    bool *is_involved;
} iteration;

static bool is_floating(value x)
{
    return onr_type_is_floating(x->type);
}

static value or_zeros(value derivative, value x)
{
    return derivative ? derivative : ir_full_like(x, 0);
}

static bool is_scanned(const loop_form *form, int argument)
{
    return argument >= form->carried_count && argument < form->carried_count + form->scanned_count;
}

/* False if the graph has failed. */
static bool iteration_open(iteration *it, value n, bool reverses)
{
    *it = (iteration){.original = n, .form = loop_form_of(n)};
    graph *g = n->graph;
    loop_open(&it->derived, g, n->is.sizes[0], it->form.is_reversed != reverses);
    it->derived.guard = it->form.guard;
    value_list_append(&it->arguments, it->derived.counter);
    value_list_extend(&it->outputs, operand(n, LOOP_BODY)->is.operands,
                      (size_t)it->form.carried_count);
    size_t room = (size_t)n->is.operand_count + 1;
    it->is_involved = memory_allocate(room, sizeof(bool));
    if (!it->is_involved || !array_reserve(&it->seeds, room) || !array_reserve(&it->found, room)) {
        graph_fail_memory(g);
    }
    if (it->form.condition) {
        graph_fail_with(g, ONR_ERROR_INTERNAL, "a loop with a condition has no derivative");
    }
    return !graph_has_failed(g);
}

static void iteration_free(iteration *it)
{
    loop_free(&it->derived);
    array_free(&it->arguments);
    array_free(&it->outputs);
    array_free(&it->seeds);
    array_free(&it->found);
    memory_free(it->is_involved);
}

/* An argument that is not carried, as the body sees it. */
static value uncarried_argument(iteration *it, int index, bool is_variable)
{
    value x = loop_argument(it->original, index);
    if (is_scanned(&it->form, index)) {
        return loop_scan(&it->derived, x);
    }
    return is_variable ? ir_variable(x) : x;
}

/* ---- JVP ---- */

static bool reads_a_tangent(const iteration *it, value next)
{
    value_list body = walk(next->graph, &next, 1, is_loop_body, NULL);
    bool does = false;
    for (size_t i = 0; i < body.count; i++) {
        value x = body.items[i];
        does |= x->is.op == OP_PARAMETER && it->is_involved[x->is.integers[1]];
    }
    array_free(&body);
    return does;
}

/* A tangent may take several iterations to reach a carried value. */
static void spread_tangents(iteration *it, const value *tangents)
{
    for (int i = 0; i < it->form.argument_count; i++) {
        it->is_involved[1 + i] = tangents[i] != NULL;
    }
    for (bool has_spread = true; has_spread;) {
        has_spread = false;
        for (int i = 0; i < it->form.carried_count; i++) {
            value next = it->outputs.items[i];
            if (!it->is_involved[1 + i] && is_floating(next) && reads_a_tangent(it, next)) {
                it->is_involved[1 + i] = has_spread = true;
            }
        }
    }
}

/* Each carried value is followed by its tangent, if it has one. If the loop's result is a carried
 * value, returns the index of its tangent. */
static int carry_with_tangents(iteration *it, const value *tangents)
{
    int result = 0;
    for (int i = 0; i < it->form.argument_count; i++) {
        value x = loop_argument(it->original, i);
        value *seed = &it->seeds.items[1 + i];
        if (i >= it->form.carried_count) {
            value_list_append(&it->arguments, uncarried_argument(it, i, tangents[i] != NULL));
            bool is_stepped = tangents[i] && is_scanned(&it->form, i);
            *seed = is_stepped ? loop_scan(&it->derived, tangents[i]) : tangents[i];
            continue;
        }
        value_list_append(&it->arguments, loop_carry(&it->derived, x));
        result = i == it->form.result ? (int)it->derived.carried.count : result;
        *seed = it->is_involved[1 + i] ? loop_carry(&it->derived, or_zeros(tangents[i], x)) : NULL;
    }
    return result;
}

static value build_jvp_loop(iteration *it, const value *tangents)
{
    const int carried_count = it->form.carried_count;
    spread_tangents(it, tangents);
    if (it->form.result != LOOP_STACK && !it->is_involved[1 + it->form.result]) {
        return NULL;
    }
    const int result = carry_with_tangents(it, tangents);
    if (it->form.result == LOOP_STACK) {
        value_list_append(&it->outputs, loop_row_of(it->original));
    }
    if (graph_has_failed(it->derived.graph)) {
        return &it->derived.graph->invalid;
    }
    value *outputs = it->outputs.items;
    loop_substitute(it->outputs.count, outputs, it->arguments.items);
    ir_tangents_of_many(it->outputs.count, outputs, it->arguments.count, it->arguments.items,
                        it->seeds.items, it->found.items);
    for (int i = 0; i < carried_count; i++) {
        loop_continue(&it->derived, outputs[i]);
        if (it->seeds.items[1 + i]) {
            loop_continue(&it->derived, or_zeros(it->found.items[i], outputs[i]));
        }
    }
    if (it->form.result != LOOP_STACK) {
        loop_close(&it->derived);
        return loop_final(&it->derived, result);
    }
    if (!it->found.items[carried_count]) {
        return NULL;
    }
    int yield = loop_yield(&it->derived, it->found.items[carried_count]);
    loop_close(&it->derived);
    return loop_stack(&it->derived, yield);
}

value loop_jvp(value n, const value *tangents)
{
    iteration it;
    value tangent = iteration_open(&it, n, false)
                        ? build_jvp_loop(&it, tangents + LOOP_FIRST_ARGUMENT)
                        : &n->graph->invalid;
    iteration_free(&it);
    return tangent;
}

/* ---- VJP ---- */

/* The carried values' cotangents are carried, and those of the stacks are scanned. */
static void seed_cotangents(iteration *it, size_t count, const value *siblings,
                            const value *cotangents)
{
    loop_find_reads(count, siblings, it->is_involved);
    it->seeds.count = (size_t)it->form.carried_count;
    for (size_t i = 0; i < count; i++) {
        int result = loop_form_of(siblings[i]).result;
        if (result != LOOP_STACK) {
            it->seeds.items[result] = cotangents[i];
            continue;
        }
        value_list_append(&it->outputs, loop_row_of(siblings[i]));
        value_list_append(&it->seeds, loop_scan(&it->derived, cotangents[i]));
    }
    for (int i = 0; i < it->form.carried_count; i++) {
        value x = loop_argument(it->original, i);
        value *seed = &it->seeds.items[i];
        bool has_one = is_floating(x) && it->is_involved[1 + i];
        *seed = has_one ? loop_carry(&it->derived, or_zeros(*seed, x)) : NULL;
    }
}

/* The gradient of an argument in one iteration, or NULL if it has none or none is wanted. */
static value gradient_in_iteration(const iteration *it, int index, const bool *is_wanted)
{
    value argument = it->arguments.items[1 + index];
    if (index < it->form.carried_count) {
        return it->seeds.items[index] ? or_zeros(it->found.items[1 + index], argument) : NULL;
    }
    return is_wanted[index] ? it->found.items[1 + index] : NULL;
}

/* The gradients of a scanned tensor's elements are stacked, and those of a loop invariant are
 * summed. */
static void propagate_gradients(iteration *it, const bool *is_wanted)
{
    loop *back = &it->derived;
    for (int i = 0; i < it->form.argument_count; i++) {
        value gradient = gradient_in_iteration(it, i, is_wanted);
        if (gradient && i < it->form.carried_count) {
            loop_continue(back, gradient);
        } else if (gradient && is_scanned(&it->form, i)) {
            loop_yield(back, gradient);
        } else if (gradient) {
            loop_continue(back, ir_add(loop_carry(back, ir_full_like(gradient, 0)), gradient));
        }
        it->found.items[1 + i] = gradient;
    }
}

static void collect_gradients(iteration *it, const bool *is_wanted, value *gradients)
{
    int carried = 0;
    int yield = 0;
    for (int i = 0; i < it->form.argument_count; i++) {
        if (it->found.items[1 + i]) {
            value gradient = is_scanned(&it->form, i) ? loop_stack(&it->derived, yield++)
                                                      : loop_final(&it->derived, carried++);
            gradients[i] = is_wanted[i] ? gradient : NULL;
        }
    }
}

static void build_vjp_loop(iteration *it, const bool *is_wanted, value *gradients)
{
    for (int i = 0; i < it->form.argument_count; i++) {
        value_list_append(&it->arguments,
                          i < it->form.carried_count
                              ? loop_scan(&it->derived, loop_history(it->original, i))
                              : uncarried_argument(it, i, is_wanted[i]));
    }
    /* The counter, which has no gradient, stands in for the arguments that need none. */
    value_list variables = {0};
    for (size_t i = 0; i < it->arguments.count; i++) {
        bool needs_one = i <= (size_t)it->form.carried_count || is_wanted[i - 1];
        value_list_append(&variables, it->arguments.items[needs_one ? i : 0]);
    }
    if (!graph_has_failed(it->derived.graph)) {
        loop_substitute(it->outputs.count, it->outputs.items, it->arguments.items);
        ir_gradients_of_many(it->outputs.count, it->outputs.items, it->seeds.items, variables.count,
                             variables.items, it->found.items);
        propagate_gradients(it, is_wanted);
        loop_close(&it->derived);
        collect_gradients(it, is_wanted, gradients);
    }
    array_free(&variables);
}

void loop_siblings_vjp(size_t count, const value *siblings, const value *cotangents,
                       const bool *is_wanted, value *gradients)
{
    for (int i = 0; i < siblings[0]->is.operand_count; i++) {
        gradients[i] = NULL;
    }
    iteration it;
    if (iteration_open(&it, siblings[0], true)) {
        seed_cotangents(&it, count, siblings, cotangents);
        build_vjp_loop(&it, is_wanted + LOOP_FIRST_ARGUMENT, gradients + LOOP_FIRST_ARGUMENT);
    }
    iteration_free(&it);
}

value loop_vjp(value n, int index, value g)
{
    bool *is_wanted = memory_allocate((size_t)n->is.operand_count, sizeof(bool));
    value *gradients = memory_allocate((size_t)n->is.operand_count, sizeof(value));
    value gradient = NULL;
    if (is_wanted && gradients) {
        is_wanted[index] = true;
        loop_siblings_vjp(1, &n, &g, is_wanted, gradients);
        gradient = gradients[index];
    } else {
        gradient = graph_fail_memory(n->graph);
    }
    memory_free(is_wanted);
    memory_free((void *)gradients);
    return gradient;
}
