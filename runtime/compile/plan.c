#include "runtime/compile/plan.h"

#include <limits.h>

#include "graph/passes/passes.h"
#include "runtime/evaluate.h"

static onr_status evaluate_on_host(const void *argument, const value *outputs, size_t count,
                                   onr_tensor **results)
{
    return evaluate_constants(argument, outputs, count, results);
}

static bool has_kernel(const void *argument, value composite)
{
    const backend *target = argument;
    return target->has_kernel(target, composite);
}

static void run_passes(computation *c, const compiler *how)
{
    const bool is_on_host = !how->backend->accelerator;
    if (is_on_host) {
        widen_half_arithmetic(c);
    }
    if (how->optimizes) {
        /* Simplifying first keeps broadcasts from being materialised; constant folding then gives
         * it more scalars to see. */
        simplify(c);
        fuse_qdq(c, has_kernel, how->backend);
        fold_constants(c, is_on_host, evaluate_on_host, how);
        simplify(c);
        recognise(c);
        if (fold_affine_chains(c)) {
            fold_constants(c, is_on_host, evaluate_on_host, how);
        }
        trim_unread_positions(c);
        hoist_activations(c);
    }
    decompose(c, has_kernel, how->backend->expand, how->backend);
    if (how->backend->matmul_type != ONR_TYPE_UNDEFINED) {
        lower_precision(c, how->backend->matmul_type);
        fold_constants(c, is_on_host, evaluate_on_host, how);
    }
}

/* Lowering sees weights on the host, where it can rearrange them. Those that it used move last. */
static onr_status move_to_device(plan *p)
{
    onr_status status = ONR_OK;
    for (size_t i = 0; status == ONR_OK && i < p->buffers.count; i++) {
        buffer *used = &p->buffers.items[i];
        if (used->kind != BUFFER_WEIGHT || used->first_step < 0 || used->stays_on_host) {
            continue;
        }
        packed_weight *weight = NULL;
        bool was_copied = false;
        status = array_reserve(&p->weights, p->weights.count + 1)
                     ? weight_upload(p->store, used->tensor, &weight, &was_copied)
                     : fail_memory();
        if (status == ONR_OK) {
            p->weights.items[p->weights.count++] = weight;
            p->upload_count += was_copied && used->tensor->count > 0;
            used->tensor = weight->packed;
        }
    }
    return status;
}

static onr_status finish_compiling(plan *p, const compiler *how, pool *workers)
{
    p->accelerator = how->backend->accelerator;
    p->last_step_before_updates = -1;
    p->first_updating_step = INT_MAX;
    plan_lower(p, how, workers);
    onr_status status = graph_status(p->computation.graph);
    status = status == ONR_OK && p->accelerator ? move_to_device(p) : status;
    for (size_t i = 0; i < p->bodies.count; i++) {
        p->fallback_count += p->bodies.items[i]->fallback_count;
        p->upload_count += p->bodies.items[i]->upload_count;
    }
    return status;
}

const plan *plan_add_body(plan *p, const compiler *how, pool *workers, const value_list *outputs)
{
    graph *g = p->computation.graph;
    plan *body = memory_allocate(1, sizeof *body);
    if (!body || !array_push(&p->bodies, body)) {
        memory_free(body);
        graph_fail_memory(g);
        return NULL;
    }
    body->computation = (computation){.dims = g->dims, .graph = g};
    body->store = p->store;
    value_list_extend(&body->computation.outputs, outputs->items, outputs->count);
    const origin *place = g->dims->origin;
    onr_status status = finish_compiling(body, how, workers);
    graph_set_origin(g, place);
    if (status != ONR_OK) {
        graph_fail_with(g, status, "%s", onr_last_error());
    }
    return body;
}

onr_status plan_compile(const compiler *how, weight_store *store, pool *workers,
                        computation *source, plan **compiled)
{
    *compiled = NULL;
    plan *p = memory_allocate(1, sizeof *p);
    if (!p) {
        computation_free(source);
        return fail_memory();
    }
    p->computation = *source;
    *source = (computation){0};
    p->store = store;
    run_passes(&p->computation, how);
    onr_status status = finish_compiling(p, how, workers);
    if (status != ONR_OK) {
        plan_free(p);
        return status;
    }
    *compiled = p;
    return ONR_OK;
}

void plan_free(plan *p)
{
    if (!p) {
        return;
    }
    for (size_t i = 0; i < p->bodies.count; i++) {
        /* A body only borrows these. */
        p->bodies.items[i]->computation.graph = NULL;
        p->bodies.items[i]->computation.dims = NULL;
        plan_free(p->bodies.items[i]);
    }
    for (size_t i = 0; i < p->weights.count; i++) {
        weight_release(p->store, p->weights.items[i]);
    }
    if (p->code) {
        p->accelerator->unload(p->accelerator, p->code);
    }
    array_free(&p->bodies);
    array_free(&p->weights);
    array_free(&p->steps);
    array_free(&p->buffers);
    arena_free(&p->memory);
    computation_free(&p->computation);
    memory_free(p);
}

static size_t step_bytes(const plan *p)
{
    size_t bytes =
        p->memory.bytes + p->steps.capacity * sizeof(step) + p->buffers.capacity * sizeof(buffer);
    for (size_t i = 0; i < p->bodies.count; i++) {
        bytes += step_bytes(p->bodies.items[i]);
    }
    return bytes;
}

size_t plan_bytes(const plan *p)
{
    const graph *g = p->computation.graph;
    size_t bytes = step_bytes(p) + g->memory.bytes + g->dims->memory.bytes;
    for (size_t i = 0; i < g->nodes.count; i++) {
        const onr_tensor *tensor = g->nodes.items[i]->is.tensor;
        /* Only the graph holds a folded constant. */
        bytes += tensor && atomic_load(&tensor->references) == 1 ? tensor_bytes(tensor) : 0;
    }
    return bytes;
}
