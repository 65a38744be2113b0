#include "graph/ops/host/call.h"

#include <string.h>

#include "graph/ops/host/custom.h"
#include "graph/rules.h"

/* A node's integers start with these fields, and then a type and a rank for each result. Its sizes
 * start with the results' shapes. */
enum {
    FIELD_RESULT,
    FIELD_RESULT_COUNT,
    FIELD_FUNCTION,
    FIELD_TOTAL_RANK,
    FIELD_COUNT
};

enum {
    RESULT_TYPE,
    RESULT_RANK,
    RESULT_FIELD_COUNT
};

/* With the count of results, where the request's own integers start. */
static int fields_of_result(int index)
{
    return FIELD_COUNT + index * RESULT_FIELD_COUNT;
}

int host_result_count(value x)
{
    return (int)x->is.integers[FIELD_RESULT_COUNT];
}

int host_result_index(value x)
{
    return (int)x->is.integers[FIELD_RESULT];
}

static void infer_host_call(node *n)
{
    const dim *sizes = n->is.sizes;
    for (int i = 0; i < host_result_index(n); i++) {
        sizes += n->is.integers[fields_of_result(i) + RESULT_RANK];
    }
    const int64_t *own = n->is.integers + fields_of_result(host_result_index(n));
    n->type = (onr_type)own[RESULT_TYPE];
    n->shape = shape_from_dims(n->graph, (int)own[RESULT_RANK], sizes);
    if (onr_type_size(n->type) == 0) {
        graph_fail_with(n->graph, ONR_ERROR_UNSUPPORTED, "the type %s is not supported",
                        onr_type_name(n->type));
    }
}

const rules host_call_rules = {"host_call", infer_host_call, custom_call_jvp, custom_call_vjp,
                               .doubles_label = "argument"};

/* ---- Building ---- */

static value intern_request(graph *g, const host_request *wanted, int count,
                            const host_result *results, int64_t *integers, dim *sizes)
{
    int size_count = 0;
    for (int i = 0; i < count; i++) {
        integers[fields_of_result(i) + RESULT_TYPE] = results[i].type;
        integers[fields_of_result(i) + RESULT_RANK] = results[i].shape.rank;
        for (int axis = 0; axis < results[i].shape.rank; axis++) {
            sizes[size_count++] = results[i].shape.sizes[axis];
        }
    }
    integers[FIELD_RESULT_COUNT] = count;
    memcpy(&integers[FIELD_FUNCTION], (const void *)&wanted->function, sizeof(void *));
    integers[FIELD_TOTAL_RANK] = size_count;
    for (int i = 0; i < wanted->integer_count; i++) {
        integers[fields_of_result(count) + i] = wanted->integers[i];
    }
    for (int i = 0; i < wanted->size_count; i++) {
        sizes[size_count++] = wanted->sizes[i];
    }
    const recipe made = {.op = OP_HOST_CALL,
                         .operand_count = wanted->operand_count,
                         .operands = wanted->operands,
                         .integer_count = fields_of_result(count) + wanted->integer_count,
                         .integers = integers,
                         .double_count = wanted->double_count,
                         .doubles = wanted->doubles,
                         .size_count = size_count,
                         .sizes = sizes};
    /* Siblings that are built together are differentiated together. */
    value first = graph_intern(g, &made);
    while (++integers[FIELD_RESULT] < count) {
        (void)graph_intern(g, &made);
    }
    return graph_has_failed(g) ? &g->invalid : first;
}

value ir_host_call_of_many(graph *g, const host_request *wanted, int count,
                           const host_result *results)
{
    int64_t *integers = memory_allocate(
        (size_t)fields_of_result(count) + (size_t)wanted->integer_count, sizeof(int64_t));
    dim *sizes =
        memory_allocate((size_t)count * MAX_RANK + (size_t)wanted->size_count, sizeof(dim));
    value x = integers && sizes ? intern_request(g, wanted, count, results, integers, sizes)
                                : graph_fail_memory(g);
    memory_free(integers);
    memory_free((void *)sizes);
    return x;
}

value ir_host_call(graph *g, const host_request *wanted)
{
    return ir_host_call_of_many(g, wanted, 1, &(host_result){wanted->type, *wanted->shape});
}

/* ---- Reading ---- */

host_request host_request_of(value x)
{
    const int first_integer = fields_of_result(host_result_count(x));
    const int first_size = (int)x->is.integers[FIELD_TOTAL_RANK];
    host_request made = {
        .type = x->type,
        .shape = &x->shape,
        .operand_count = x->is.operand_count,
        .operands = x->is.operands,
        .integer_count = x->is.integer_count - first_integer,
        .integers = x->is.integers + first_integer,
        .double_count = x->is.double_count,
        .doubles = x->is.doubles,
        .size_count = x->is.size_count - first_size,
        .sizes = x->is.sizes + first_size,
    };
    memcpy((void *)&made.function, &x->is.integers[FIELD_FUNCTION], sizeof(void *));
    return made;
}

value host_sibling(value x, int index)
{
    if (graph_has_failed(x->graph) || index == host_result_index(x)) {
        return x;
    }
    int64_t *integers = memory_allocate((size_t)x->is.integer_count, sizeof(int64_t));
    if (!integers) {
        return graph_fail_memory(x->graph);
    }
    memcpy(integers, x->is.integers, (size_t)x->is.integer_count * sizeof(int64_t));
    integers[FIELD_RESULT] = index;
    recipe wanted = x->is;
    wanted.integers = integers;
    value sibling = graph_intern(x->graph, &wanted);
    memory_free(integers);
    return sibling;
}

bool host_calls_are_siblings(value a, value b)
{
    return a->is.op == OP_HOST_CALL && b->is.op == OP_HOST_CALL &&
           host_result_index(a) < host_result_count(b) &&
           host_sibling(b, host_result_index(a)) == a;
}
