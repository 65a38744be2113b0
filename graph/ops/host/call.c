#include "graph/ops/host/call.h"

#include <string.h>

#include "graph/rules.h"

/* A node's integers start with these fields, and its sizes with its shape. */
enum {
    FIELD_FUNCTION,
    FIELD_TYPE,
    FIELD_RANK,
    FIELD_COUNT
};

static void infer_host_call(node *n)
{
    n->type = (onr_type)n->is.integers[FIELD_TYPE];
    n->shape = shape_from_dims(n->graph, (int)n->is.integers[FIELD_RANK], n->is.sizes);
    if (onr_type_size(n->type) == 0) {
        graph_fail_with(n->graph, ONR_ERROR_UNSUPPORTED, "the type %s is not supported",
                        onr_type_name(n->type));
    }
}

const rules host_call_rules = {"host_call", infer_host_call, .has_no_derivative = true,
                               .doubles_label = "argument"};

static value intern_request(graph *g, const host_request *wanted, int64_t *integers, dim *sizes)
{
    const int rank = wanted->shape->rank;
    memcpy(&integers[FIELD_FUNCTION], (const void *)&wanted->function, sizeof(void *));
    integers[FIELD_TYPE] = wanted->type;
    integers[FIELD_RANK] = rank;
    for (int i = 0; i < wanted->integer_count; i++) {
        integers[FIELD_COUNT + i] = wanted->integers[i];
    }
    for (int i = 0; i < rank + wanted->size_count; i++) {
        sizes[i] = i < rank ? wanted->shape->sizes[i] : wanted->sizes[i - rank];
    }
    return graph_intern(g, &(recipe){.op = OP_HOST_CALL,
                                     .operand_count = wanted->operand_count,
                                     .operands = wanted->operands,
                                     .integer_count = FIELD_COUNT + wanted->integer_count,
                                     .integers = integers,
                                     .double_count = wanted->double_count,
                                     .doubles = wanted->doubles,
                                     .size_count = rank + wanted->size_count,
                                     .sizes = sizes});
}

value ir_host_call(graph *g, const host_request *wanted)
{
    int64_t *integers =
        memory_allocate(FIELD_COUNT + (size_t)wanted->integer_count, sizeof(int64_t));
    dim *sizes = memory_allocate(MAX_RANK + (size_t)wanted->size_count, sizeof(dim));
    value x = integers && sizes ? intern_request(g, wanted, integers, sizes) : graph_fail_memory(g);
    memory_free(integers);
    memory_free((void *)sizes);
    return x;
}

host_request host_request_of(value x)
{
    host_request made = {
        .type = x->type,
        .shape = &x->shape,
        .operand_count = x->is.operand_count,
        .operands = x->is.operands,
        .integer_count = x->is.integer_count - FIELD_COUNT,
        .integers = x->is.integers + FIELD_COUNT,
        .double_count = x->is.double_count,
        .doubles = x->is.doubles,
        .size_count = x->is.size_count - x->shape.rank,
        .sizes = x->is.sizes + x->shape.rank,
    };
    memcpy((void *)&made.function, &x->is.integers[FIELD_FUNCTION], sizeof(void *));
    return made;
}
