/* The lifetime of a graph of lazy tensors. */
#include "engine/lazy/graph.h"
#include "engine/model.h"
#include "engine/options.h"

onr_status lazy_graph_create(const onr_options *options, int64_t opset, onr_graph **owner)
{
    onr_status status = onnx_check_opset(opset);
    if (status != ONR_OK) {
        return status;
    }
    onr_graph *created = memory_allocate(1, sizeof *created);
    if (!created) {
        return fail_memory();
    }
    atomic_init(&created->references, 1);
    created->opset = opset;
    options = options ? options : &default_options;
    created->seed = options->seed;
    created->session_options = session_options_copy(&options->session);
    created->custom = custom_operators_retain(options->custom);
    status = options_create_cache(options, &created->cache);
    if (status == ONR_OK) {
        status = session_create(created->cache, &created->session_options, &created->session);
    }
    if (status != ONR_OK) {
        expression_release_graph(created);
        return status;
    }
    *owner = created;
    return ONR_OK;
}

onr_graph *expression_retain_graph(const onr_lazy *x)
{
    atomic_fetch_add(&x->owner->references, 1);
    return x->owner;
}

void expression_release_graph(onr_graph *owner)
{
    if (!owner || atomic_fetch_sub(&owner->references, 1) > 1) {
        return;
    }
    session_free(owner->session);
    session_options_free(&owner->session_options);
    cache_free(owner->cache);
    custom_operators_release(owner->custom);
    for (size_t i = 0; i < owner->expressions.count; i++) {
        onr_tensor_release((onr_tensor *)owner->expressions.items[i]->tensor);
    }
    for (size_t i = 0; i < owner->models.count; i++) {
        model_release(owner->models.items[i]);
    }
    array_free(&owner->models);
    array_free(&owner->expressions);
    array_free(&owner->variables);
    array_free(&owner->inputs);
    array_free(&owner->idle_variables);
    text_free(&owner->selection);
    table_free(&owner->interned);
    arena_free(&owner->memory);
    memory_free(owner);
}
