#include "graph/ops/host/scatter.h"

#include <string.h>

#include "base/error.h"
#include "base/tensor/string_tensor.h"
#include "base/tensor/types.h"
#include "graph/build.h"
#include "graph/ops/host/call.h"

enum {
    DATA,
    UPDATES,
    PLACES
};

static void combine_complex(opcode op, onr_type type, void *target, const void *update)
{
    const onr_type part = type == ONR_TYPE_COMPLEX64 ? ONR_TYPE_FLOAT32 : ONR_TYPE_FLOAT64;
    double a[2];
    double b[2];
    load_doubles(part, target, 1, 2, a);
    load_doubles(part, update, 1, 2, b);
    const double sum[] = {a[0] + b[0], a[1] + b[1]};
    const double product[] = {a[0] * b[0] - a[1] * b[1], a[0] * b[1] + a[1] * b[0]};
    store_doubles(part, target, 1, 2, op == OP_SCATTER_ADD ? sum : product);
}

/* The target's bytes must be the caller's own, and have room. */
static void append_string(onr_string *target, onr_string more)
{
    if (more.size > 0) {
        memcpy((char *)target->bytes + target->size, more.bytes, more.size);
        target->size += more.size;
    }
}

/* The length of each result is found first, so that many updates of one element do not copy it many
 * times. */
static onr_status join_strings(const host_call *job)
{
    onr_string *sums = job->result->data;
    const onr_string *firsts = tensor_strings(&job->operands[DATA]);
    const onr_string *updates = tensor_strings(&job->operands[UPDATES]);
    const int64_t *places = job->operands[PLACES].data;
    for (int64_t i = 0; i < job->operands[PLACES].count; i++) {
        sums[places[i]].size += updates[i].size;
    }
    for (int64_t i = 0; i < job->result->count; i++) {
        if (sums[i].size > firsts[i].size) {
            char *bytes = host_allocate(job, sums[i].size, 1);
            if (!bytes) {
                return fail_memory();
            }
            sums[i] = (onr_string){bytes, 0};
            append_string(&sums[i], firsts[i]);
        }
    }
    for (int64_t i = 0; i < job->operands[PLACES].count; i++) {
        append_string(&sums[places[i]], updates[i]);
    }
    return ONR_OK;
}

static void choose_string(opcode op, onr_string *target, const onr_string *update)
{
    if ((strings_compare(*update, *target) > 0) == (op == OP_SCATTER_MAXIMUM)) {
        *target = *update;
    }
}

static onr_status combine_elements(const host_call *job)
{
    const opcode op = (opcode)job->integers[0];
    const onr_type type = job->result->type;
    const size_t size = onr_type_size(type);
    const int64_t *places = job->operands[PLACES].data;
    memcpy(job->result->data, job->operands[DATA].data, tensor_bytes(job->result));
    if (type == ONR_TYPE_STRING && op == OP_SCATTER_ADD) {
        return join_strings(job);
    }
    for (int64_t i = 0; i < job->operands[PLACES].count; i++) {
        void *target = (char *)job->result->data + places[i] * size;
        const void *update = (const char *)job->operands[UPDATES].data + i * size;
        if (type == ONR_TYPE_STRING) {
            choose_string(op, target, update);
        } else {
            combine_complex(op, type, target, update);
        }
    }
    return ONR_OK;
}

value ir_host_scatter(opcode op, value x, value updates, int count, const value *indices)
{
    static const host_function combiner = {.name = "host_scatter", .run = combine_elements};
    graph *g = x->graph;
    if (updates->type != x->type) {
        return graph_fail(g, "the updates are %s, but the input is %s",
                          onr_type_name(updates->type), onr_type_name(x->type));
    }
    if (x->type == ONR_TYPE_STRING && op == OP_SCATTER_MULTIPLY) {
        return graph_fail(g, "a product has no meaning for strings");
    }
    if (x->type != ONR_TYPE_STRING && op != OP_SCATTER_ADD && op != OP_SCATTER_MULTIPLY) {
        return graph_fail(g, "a maximum or minimum has no meaning for complex numbers");
    }
    /* The gather checks the indices. */
    value positions = ir_reshape(ir_iota(g, element_count(x)), &x->shape);
    value places = ir_gather(positions, 0, count, indices);
    return ir_host_call(g, &(host_request){&combiner, x->type, &x->shape,
                                           HOST_OPERANDS(x, updates, places), HOST_INTEGERS(op)});
}
