/* A node that a C function computes, for work that is not array arithmetic: text, trees, boxes.
 *
 *     static onr_status count_words(const host_call *call) { ... }
 *     static const host_function word_counter = {"count_words", count_words};
 *
 *     ir_host_call(g, &(host_request){&word_counter, ONR_TYPE_INT64, &x->shape, HOST_OPERANDS(x)});
 *
 * The result depends on the operands and attributes alone, since equal calls are one node and a
 * call on constants is folded. Only a custom operator's has a derivative. Large tables are constant
 * operands, which stay on the host whatever the device. A result whose size depends on data is made
 * padded, with a count that the operator forces. Calls with an empty result are skipped; operands
 * may be empty.
 *
 * A call may have several results. Each is a node of its own, as a loop's are, and one call of the
 * function computes all those *siblings*. */
#ifndef GRAPH_OPS_HOST_CALL_H
#define GRAPH_OPS_HOST_CALL_H

#include "base/arena.h"
#include "base/pool.h"
#include "graph/graph.h"
#include "graph/ops/host/loops.h"

/* ---- What the function sees ---- */

/* The tensors are dense, row-major, aligned and on the host. They are borrowed: never retain
 * one. */
typedef struct host_call {
    /* Its elements are undefined, and are all to be written. Any other results follow it. */
    const onr_tensor *result;
    const onr_tensor *operands;
    const int64_t *integers;
    const double *doubles;
    const int64_t *sizes; /* Their present values. */
    int result_count;
    int operand_count;
    int integer_count;
    int double_count;
    int size_count;
    const origin *origin;    /* Or NULL. */
    void *prepared;          /* By prepare(). No other thread's call shares it. */
    const host_loops *loops; /* The back end's, or NULL. */
    pool *workers;
    arena *memory;
} host_call;

/* It must be static, because its address is part of the node's identity. */
typedef struct host_function {
    const char *name;

    /* Reports an error with fail(). The runtime adds the ONNX node. */
    onr_status (*run)(const host_call *call);

    /* Both may be NULL. prepare() is called before a context's first run(), and may depend on the
     * integers, the doubles and constant operands only. Whatever it sets, even if it then fails,
     * goes to release(). It must not keep memory from host_allocate(). */
    onr_status (*prepare)(const host_call *call, void **prepared);
    void (*release)(void *prepared);
} host_function;

/* Memory for scratch work, or for the text of the result's strings. It lasts until the plan's run
 * ends, and the next run reuses it. It is not zeroed. NULL calls for `return fail_memory()`. Tasks
 * on the pool must not call this. */
static inline void *host_allocate(const host_call *call, size_t count, size_t size)
{
    return arena_allocate_uninitialized(call->memory, count, size);
}

/* The same, at the start of a cache line. */
static inline void *host_allocate_aligned(const host_call *call, size_t size)
{
    char *block = host_allocate(call, size + MEMORY_ALIGNMENT, 1);
    return block ? block + (memory_align((uintptr_t)block) - (uintptr_t)block) : NULL;
}

/* ---- Building ---- */

/* The lists are copied. */
typedef struct host_request {
    const host_function *function;
    onr_type type;
    const shape *shape;
    int operand_count;
    int integer_count;
    int double_count;
    int size_count;
    const value *operands;
    const int64_t *integers;
    const double *doubles;
    const dim *sizes;
} host_request;

/* Each sets a list and its count in a request's initialiser. */
#define HOST_OPERANDS(...) HOST_LIST(operand, value, __VA_ARGS__)
#define HOST_INTEGERS(...) HOST_LIST(integer, int64_t, __VA_ARGS__)
#define HOST_DOUBLES(...) HOST_LIST(double, double, __VA_ARGS__)
#define HOST_SIZES(...) HOST_LIST(size, dim, __VA_ARGS__)
#define HOST_LIST(name, type, ...) \
    .name##_count = COUNT_OF(((type[]){__VA_ARGS__})), .name##s = ((type[]){__VA_ARGS__})

/* It checks nothing about the operands: the caller does, so that the function can trust them. */
value ir_host_call(graph *g, const host_request *wanted);

/* The request that a node was built from. The lists are the node's. */
host_request host_request_of(value x);

/* ---- Several results ---- */

typedef struct host_result {
    onr_type type;
    shape shape;
} host_result;

/* These take the place of the request's type and shape. It returns the first. */
value ir_host_call_of_many(graph *g, const host_request *wanted, int count,
                           const host_result *results);

int host_result_count(value x);
int host_result_index(value x);

/* Result `index` of the call that x is a result of. */
value host_sibling(value x, int index);
bool host_calls_are_siblings(value a, value b);

#endif
