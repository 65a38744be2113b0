/* Recording expressions, walking them, and running them through their graph's plan cache. */
#include <stdio.h>
#include <string.h>

#include "engine/lazy/graph.h"

/* ---- Failures ---- */

static const onr_lazy without_memory = {.status = ONR_ERROR_MEMORY, .name = "out of memory"};
static const onr_lazy without_graph = {.status = ONR_ERROR_ARGUMENT,
                                       .name = "an expression was built from a NULL argument"};

const onr_lazy *expression_failure(onr_graph *owner, onr_status status)
{
    if (!owner) {
        return status == ONR_ERROR_MEMORY ? &without_memory : &without_graph;
    }
    return expression_add(owner, &(onr_lazy){.status = status, .name = onr_last_error()});
}

onr_status expression_status(const onr_lazy *x)
{
    if (!x) {
        return fail(ONR_ERROR_ARGUMENT, "the expression is NULL");
    }
    return x->status == ONR_OK ? ONR_OK : fail(x->status, "%s", x->name);
}

/* ---- Interning ---- */

static size_t operand_bytes(const onr_lazy *x)
{
    return x->operand_count * sizeof(const onr_lazy *);
}

static uint64_t hash_expression(const onr_lazy *x)
{
    return hash_bytes(hash_bytes(x->kind, x->identity, x->identity_size), (const void *)x->operands,
                      operand_bytes(x));
}

static bool same_bytes(const void *a, size_t a_size, const void *b, size_t b_size)
{
    return a_size == b_size && (a_size == 0 || memcmp(a, b, a_size) == 0);
}

static bool is_same_expression(const void *item, const void *key)
{
    const onr_lazy *a = item;
    const onr_lazy *b = key;
    return a->kind == b->kind &&
           same_bytes(a->identity, a->identity_size, b->identity, b->identity_size) &&
           same_bytes((const void *)a->operands, operand_bytes(a), (const void *)b->operands,
                      operand_bytes(b));
}

const onr_lazy *expression_find(const onr_graph *owner, const onr_lazy *wanted)
{
    return table_find(&owner->interned, hash_expression(wanted), is_same_expression, wanted);
}

/* As "Relu_3", counting over the whole graph. */
static const char *make_label(onr_graph *owner, const char *operator_name)
{
    char label[128];
    (void)snprintf(label, sizeof label, "%.100s_%d", operator_name, owner->label_count++);
    return arena_copy_string(&owner->memory, label, strlen(label));
}

const onr_lazy *expression_add(onr_graph *owner, const onr_lazy *wanted)
{
    arena *memory = &owner->memory;
    const char *name = wanted->name ? wanted->name : "";
    onr_lazy *x = arena_copy(memory, wanted, 1, sizeof *x);
    if (!x) {
        return &without_memory;
    }
    x->owner = owner;
    x->id = (int)owner->expressions.count;
    x->operands = arena_copy(memory, (const void *)x->operands, operand_bytes(x), 1);
    x->identity = arena_copy(memory, x->identity, x->identity_size, 1);
    x->name = arena_copy_string(memory, name, strlen(name));
    x->origin.name = x->origin.operator_name ? make_label(owner, x->origin.operator_name) : "";
    if (!x->operands || !x->identity || !x->name || !x->origin.name ||
        !array_push(&owner->expressions, x)) {
        return &without_memory;
    }
    (void)onr_tensor_retain(x->tensor);
    bool is_done = !wanted->identity || table_insert(&owner->interned, hash_expression(x), x);
    return is_done ? x : &without_memory;
}

const onr_lazy *expression_intern(onr_graph *owner, const onr_lazy *wanted)
{
    const onr_lazy *found = expression_find(owner, wanted);
    return found ? found : expression_add(owner, wanted);
}

/* ---- Walks ---- */

const char *variable_name(const onr_lazy *variable)
{
    return variable->name;
}

const onr_tensor *variable_tensor(const onr_lazy *variable)
{
    return variable->tensor;
}

static onr_status check_together(const onr_lazy *const *xs, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        onr_status status = expression_status(xs[i]);
        if (status != ONR_OK) {
            return status;
        }
        if (xs[i]->owner != xs[0]->owner) {
            return fail(ONR_ERROR_ARGUMENT, "the expressions belong to different graphs");
        }
    }
    return ONR_OK;
}

onr_status expression_walk(const onr_lazy *const *xs, size_t count, expression_list *found)
{
    onr_status status = check_together(xs, count);
    if (status != ONR_OK || count == 0) {
        return status;
    }
    const expression_list *all = &xs[0]->owner->expressions;
    bool *is_reached = memory_allocate(all->count, sizeof(bool));
    if (!is_reached) {
        return fail_memory();
    }
    for (size_t i = 0; i < count; i++) {
        is_reached[xs[i]->id] = true;
    }
    for (size_t id = all->count; id-- > 0;) {
        for (size_t i = 0; is_reached[id] && i < all->items[id]->operand_count; i++) {
            const onr_lazy *x = all->items[id]->operands[i];
            is_reached[x ? (size_t)x->id : id] = true;
        }
    }
    for (size_t id = 0; status == ONR_OK && id < all->count; id++) {
        if (is_reached[id] && !array_push(found, all->items[id])) {
            status = fail_memory();
        }
    }
    memory_free(is_reached);
    return status;
}

onr_status expression_variables(const onr_lazy *const *xs, size_t count, expression_list *variables)
{
    expression_list all = {0};
    onr_status status = expression_walk(xs, count, &all);
    for (size_t i = 0; status == ONR_OK && i < all.count; i++) {
        if (all.items[i]->kind == EXPRESSION_VARIABLE && !array_push(variables, all.items[i])) {
            status = fail_memory();
        }
    }
    array_free(&all);
    return status;
}

onr_status variables_check_assigned(const expression_list *variables)
{
    for (size_t i = 0; i < variables->count; i++) {
        if (!variables->items[i]->tensor) {
            return fail(ONR_ERROR_INPUT, "the variable \"%s\" has no value",
                        variables->items[i]->name);
        }
    }
    return ONR_OK;
}

/* ---- Running ---- */

value expression_trace_input(trace *t, size_t index, const onr_tensor *tensor)
{
    shape s = shape_from_sizes(trace_graph(t), tensor->rank, tensor->shape);
    for (int axis = 0; axis < s.rank; axis++) {
        s.sizes[axis] = trace_input_size(t, index, axis);
    }
    return trace_input(t, index, &s);
}

typedef struct evaluation {
    const onr_lazy *const *xs;
    size_t count;
} evaluation;

static void build_evaluation(void *argument, trace *t, value *outputs)
{
    const evaluation *asked = argument;
    const expression_list *variables = &asked->xs[0]->owner->variables;
    value *given = memory_allocate(variables->count, sizeof(value));
    if (!given) {
        graph_fail_memory(trace_graph(t));
        return;
    }
    for (size_t i = 0; i < variables->count; i++) {
        given[i] = expression_trace_input(t, i, variables->items[i]->tensor);
    }
    expression_replay(t, variables, given, NULL, asked->xs, asked->count, outputs);
    memory_free((void *)given);
}

static bool is_selected(const onr_graph *owner, const onr_lazy *const *xs, size_t count)
{
    const text *ids = &owner->selection;
    bool is_same = !ids->has_failed && ids->bytes.count == count * sizeof(int);
    for (size_t i = 0; is_same && i < count; i++) {
        is_same = memcmp(ids->bytes.items + i * sizeof(int), &xs[i]->id, sizeof(int)) == 0;
    }
    return is_same;
}

static onr_status select_outputs(onr_graph *owner, const onr_lazy *const *xs, size_t count)
{
    text_free(&owner->selection);
    owner->variables.count = 0;
    onr_status status = expression_variables(xs, count, &owner->variables);
    if (status == ONR_OK && !array_reserve(&owner->inputs, owner->variables.count)) {
        status = fail_memory();
    }
    for (size_t i = 0; status == ONR_OK && i < count; i++) {
        text_append(&owner->selection, &xs[i]->id, sizeof(int));
    }
    return owner->selection.has_failed ? fail_memory() : status;
}

onr_status expression_run(const onr_lazy *const *xs, size_t count, bool only_prepares)
{
    onr_status status = check_together(xs, count);
    if (status != ONR_OK) {
        return status;
    }
    onr_graph *owner = xs[0]->owner;
    status = is_selected(owner, xs, count) ? ONR_OK : select_outputs(owner, xs, count);
    status = status == ONR_OK ? variables_check_assigned(&owner->variables) : status;
    if (status != ONR_OK) {
        return status;
    }
    for (size_t i = 0; i < owner->variables.count; i++) {
        owner->inputs.items[i] = owner->variables.items[i]->tensor;
    }
    status = session_run(owner->session, &(request){.inputs = owner->inputs.items,
                                                    .input_count = owner->variables.count,
                                                    .output_count = count,
                                                    .build = build_evaluation,
                                                    .argument = &(evaluation){xs, count},
                                                    .selection = &owner->selection,
                                                    .seed = owner->seed,
                                                    .run_number = owner->run_count,
                                                    .only_prepares = only_prepares});
    owner->run_count += status == ONR_OK && !only_prepares;
    return status;
}
