#include "graph/ops/host/custom.h"

#include "graph/build.h"
#include "graph/ops/host/custom_callbacks.h"
#include "graph/walk.h"

static bool is_floating(value x)
{
    return onr_type_is_floating(x->type);
}

static const host_function shape_function = {"custom_shape", custom_run_shapes,
                                             custom_prepare_shapes, memory_free};
static const host_function compute_function = {"custom", custom_run_compute, custom_prepare_compute,
                                               custom_release_compute};
static const host_function jvp_function = {"custom_jvp", .run = custom_run_jvp};
static const host_function vjp_function = {"custom_vjp", .run = custom_run_vjp};

static bool calls(value x, const host_function *function)
{
    return x->is.op == OP_HOST_CALL && host_request_of(x).function == function;
}

static bool is_derivative(value x)
{
    return calls(x, &jvp_function) || calls(x, &vjp_function);
}

/* ---- Derivatives ---- */

/* Some of a derivative's operands, by position. */
typedef struct operand_range {
    int first;
    int end;
} operand_range;

/* `seeds` has a derivative, or NULL for zero, for each of `given`. The results are like the
 * floating-point operands in `found`, and that of operand `chosen` is returned. */
typedef struct derivative_request {
    const host_function *function;
    operand_range given;
    const value *seeds;
    operand_range found;
    int chosen;
} derivative_request;

static operand_range inputs_of(value n)
{
    return (operand_range){(int)host_request_of(n).integers[CUSTOM_ATTRIBUTE_COUNT],
                           n->is.operand_count};
}

static operand_range outputs_of(value n)
{
    return (operand_range){n->is.operand_count, n->is.operand_count + host_result_count(n)};
}

static void list_operands(value n, const derivative_request *asked, value_list *operands)
{
    value_list_extend(operands, n->is.operands, (size_t)n->is.operand_count);
    for (int i = 0; i < host_result_count(n); i++) {
        value_list_append(operands, host_sibling(n, i));
    }
    for (int i = asked->given.first; i < asked->given.end && !graph_has_failed(n->graph); i++) {
        value x = operands->items[i];
        value seed = asked->seeds[i - asked->given.first];
        if (is_floating(x)) {
            value_list_append(operands, seed ? ir_broadcast(seed, &x->shape) : ir_full_like(x, 0));
        }
    }
}

static value differentiate(value n, const derivative_request *asked)
{
    graph *g = n->graph;
    value_list operands = {0};
    list_operands(n, asked, &operands);
    host_result *results = memory_allocate(operands.count, sizeof *results);
    value derivative = results ? &g->invalid : graph_fail_memory(g);
    int count = 0;
    int chosen = 0;
    for (int i = asked->found.first; results && !graph_has_failed(g) && i < asked->found.end; i++) {
        chosen = i == asked->chosen ? count : chosen;
        results[count] = (host_result){operands.items[i]->type, operands.items[i]->shape};
        count += is_floating(operands.items[i]);
    }
    if (count > 0) {
        host_request wanted = host_request_of(n);
        wanted.function = asked->function;
        wanted.operand_count = (int)operands.count;
        wanted.operands = operands.items;
        derivative = host_sibling(ir_host_call_of_many(g, &wanted, count, results), chosen);
    }
    memory_free(results);
    array_free(&operands);
    return derivative;
}

static const onr_custom_operator *operator_of(value n)
{
    return custom_operator_of(host_request_of(n).integers);
}

/* False if the derivative is zero, or if there is none, which fails the graph. */
static bool can_differentiate(value n, bool is_reverse)
{
    if (is_derivative(n)) {
        graph_fail_with(n->graph, ONR_ERROR_UNSUPPORTED,
                        "a custom operator has no derivatives of the second order");
    }
    if (!calls(n, &compute_function)) {
        return false;
    }
    if (!(is_reverse ? operator_of(n)->vjp : operator_of(n)->jvp)) {
        graph_fail_with(n->graph, ONR_ERROR_UNSUPPORTED, "the custom operator has no %s",
                        is_reverse ? "vjp function, which gradients need"
                                   : "jvp function, which forward mode needs");
    }
    return !graph_has_failed(n->graph);
}

value custom_call_jvp(value n, const value *tangents)
{
    if (!can_differentiate(n, false)) {
        return NULL;
    }
    const operand_range inputs = inputs_of(n);
    const operand_range outputs = outputs_of(n);
    return differentiate(n, &(derivative_request){&jvp_function, inputs, tangents + inputs.first,
                                                  outputs, outputs.first + host_result_index(n)});
}

/* The gradient of one operand. Those of the others are its siblings. */
static value pull_back(size_t count, const value *siblings, const value *cotangents, int index)
{
    value n = siblings[0];
    if (!can_differentiate(n, true) || index < inputs_of(n).first) {
        return NULL;
    }
    value *by_output = memory_allocate((size_t)host_result_count(n), sizeof(value));
    if (!by_output) {
        return graph_fail_memory(n->graph);
    }
    for (size_t i = 0; i < count; i++) {
        by_output[host_result_index(siblings[i])] = cotangents[i];
    }
    value gradient = differentiate(
        n, &(derivative_request){&vjp_function, outputs_of(n), by_output, inputs_of(n), index});
    memory_free((void *)by_output);
    return gradient;
}

value custom_call_vjp(value n, int index, value g)
{
    return pull_back(1, &n, &g, index);
}

void custom_siblings_vjp(size_t count, const value *siblings, const value *cotangents,
                         const bool *is_wanted, value *gradients)
{
    for (int i = 0; i < siblings[0]->is.operand_count; i++) {
        gradients[i] = is_wanted[i] ? pull_back(count, siblings, cotangents, i) : NULL;
    }
}

/* ---- The operator ---- */

/* Sets the request's integers. False if memory runs out. */
static bool write_integers(graph *g, const custom_request *wanted, arena *memory,
                           host_request *made)
{
    size_t name_bytes = 0;
    for (int i = 0; i < wanted->attribute_count; i++) {
        name_bytes += strlen(wanted->attribute_names[i]) + 1;
    }
    const int first_name = custom_input_fields(wanted->input_count);
    made->integer_count = first_name + (int)(name_bytes / sizeof(int64_t)) + 1;
    int64_t *integers = arena_allocate(memory, (size_t)made->integer_count, sizeof(int64_t));
    made->integers = integers;
    if (!integers) {
        return false;
    }
    const char *name = g->dims->origin ? g->dims->origin->name : "";
    memcpy(&integers[CUSTOM_DEFINITION], (const void *)&wanted->definition, sizeof(void *));
    integers[CUSTOM_SERIAL] = wanted->definition->serial;
    integers[CUSTOM_NODE_HASH] = (int64_t)hash_bytes(0, name, strlen(name));
    integers[CUSTOM_INPUT_COUNT] = wanted->input_count;
    integers[CUSTOM_OUTPUT_COUNT] = wanted->output_count;
    integers[CUSTOM_ATTRIBUTE_COUNT] = wanted->attribute_count;
    for (int i = 0; i < wanted->input_count; i++) {
        value x = wanted->inputs[i];
        integers[custom_input_fields(i) + CUSTOM_INPUT_TYPE] = x ? x->type : ONR_TYPE_UNDEFINED;
        integers[custom_input_fields(i) + CUSTOM_INPUT_RANK] = x ? x->shape.rank : 0;
    }
    char *names = (char *)(integers + first_name);
    for (int i = 0; i < wanted->attribute_count; i++) {
        names = stpcpy(names, wanted->attribute_names[i]) + 1;
    }
    return true;
}

static value build(graph *g, const custom_request *wanted, const host_function *function, int count,
                   const host_result *results)
{
    const bool has_data = function != &shape_function || wanted->definition->given.shape_reads_data;
    arena memory = {0};
    const size_t most = (size_t)wanted->attribute_count + (size_t)wanted->input_count;
    value *operands = arena_allocate(&memory, most, sizeof(value));
    dim *sizes = arena_allocate(&memory, (size_t)wanted->input_count * MAX_RANK, sizeof(dim));
    host_request made = {function, .operands = operands, .sizes = sizes};
    if (!operands || !sizes || !write_integers(g, wanted, &memory, &made)) {
        arena_free(&memory);
        return graph_fail_memory(g);
    }
    for (int i = 0; i < wanted->attribute_count; i++) {
        operands[made.operand_count++] = wanted->attributes[i];
    }
    for (int i = 0; i < wanted->input_count; i++) {
        value x = wanted->inputs[i];
        if (x && has_data) {
            operands[made.operand_count++] = x;
        }
        for (int axis = 0; x && !has_data && axis < x->shape.rank; axis++) {
            sizes[made.size_count++] = x->shape.sizes[axis];
        }
    }
    value first = ir_host_call_of_many(g, &made, count, results);
    arena_free(&memory);
    return first;
}

value ir_custom_shapes(graph *g, const custom_request *wanted)
{
    const int64_t length = declared_fields_of(wanted->output_count);
    const host_result answer = {ONR_TYPE_INT64, shape_from_sizes(g, 1, &length)};
    return build(g, wanted, &shape_function, 1, &answer);
}

value ir_custom_call(graph *g, const custom_request *wanted, const host_result *outputs)
{
    return build(g, wanted, &compute_function, wanted->output_count, outputs);
}

/* ---- For gradient checks ---- */

bool is_floating_custom_call(value x)
{
    bool is = is_derivative(x);
    for (int i = 0; calls(x, &compute_function) && i < host_result_count(x); i++) {
        is |= is_floating(host_sibling(x, i));
    }
    return is;
}

value custom_call_in_double(value original, value rebuilt)
{
    graph *g = rebuilt->graph;
    const int count = host_result_count(rebuilt);
    host_request wanted = host_request_of(rebuilt);
    arena memory = {0};
    host_result *results = arena_allocate(&memory, (size_t)count, sizeof *results);
    value *operands = arena_copy(&memory, (const void *)wanted.operands,
                                 (size_t)wanted.operand_count, sizeof(value));
    int64_t *integers =
        arena_copy(&memory, wanted.integers, (size_t)wanted.integer_count, sizeof(int64_t));
    if (!results || !operands || !integers) {
        arena_free(&memory);
        return graph_fail_memory(g);
    }
    for (int i = 0; i < count; i++) {
        value y = host_sibling(original, i);
        results[i] = (host_result){is_floating(y) ? ONR_TYPE_FLOAT64 : y->type, y->shape};
    }
    /* The attributes keep their types. */
    for (int i = 0; i < integers[CUSTOM_ATTRIBUTE_COUNT]; i++) {
        operands[i] = ir_cast(operands[i], operand(original, i)->type);
    }
    integers[CUSTOM_IS_PROMOTED] = true;
    wanted.operands = operands;
    wanted.integers = integers;
    value first = ir_host_call_of_many(g, &wanted, count, results);
    arena_free(&memory);
    return host_sibling(first, host_result_index(original));
}

const onr_custom_operator *custom_operator_in_double(value x)
{
    const bool is_promoted =
        calls(x, &compute_function) && host_request_of(x).integers[CUSTOM_IS_PROMOTED];
    return is_promoted ? operator_of(x) : NULL;
}
