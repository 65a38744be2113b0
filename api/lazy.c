/* Graphs of lazy tensors, and what can be done with a finished expression. */
#include "diagnose/gradient_check.h"
#include "engine/model.h"

onr_status onr_graph_create(const onr_options *options, int64_t opset, onr_graph **owner)
{
    if (!owner) {
        return fail_for_null_argument();
    }
    *owner = NULL;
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
    created->seed = (options ? options : &default_options)->seed;
    created->threads = options_threads(options);
    created->release_model = onr_model_release;
    status = options_create_cache(options, &created->cache);
    if (status == ONR_OK) {
        status = session_create(created->cache, created->threads, &created->session);
    }
    if (status != ONR_OK) {
        expression_release_graph(created);
        return status;
    }
    *owner = created;
    return ONR_OK;
}

void onr_graph_release(onr_graph *owner)
{
    expression_release_graph(owner);
}

uint64_t onr_graph_counter(const onr_graph *owner, onr_counter counter)
{
    return owner ? cache_counter(owner->cache, counter) : 0;
}

onr_status onr_lazy_status(const onr_lazy *x)
{
    return expression_status(x);
}

onr_status onr_lazy_assign(const onr_lazy *variable, const onr_tensor *tensor)
{
    onr_status status = expression_status(variable);
    if (status != ONR_OK) {
        return status;
    }
    if (variable->kind != EXPRESSION_VARIABLE) {
        return fail(ONR_ERROR_ARGUMENT, "only a variable can be assigned to");
    }
    onr_tensor *previous = (onr_tensor *)variable->tensor;
    ((onr_lazy *)variable)->tensor = onr_tensor_retain(tensor);
    onr_tensor_release(previous);
    return ONR_OK;
}

onr_status onr_lazy_evaluate(const onr_lazy *const *xs, size_t count, onr_tensor **results)
{
    if (count == 0) {
        return ONR_OK;
    }
    for (size_t i = 0; results && i < count; i++) {
        results[i] = NULL;
    }
    if (!xs || !results) {
        return fail_for_null_argument();
    }
    onr_status status = expression_run(xs, count, false);
    for (size_t i = 0; status == ONR_OK && i < count; i++) {
        results[i] = onr_tensor_retain(session_result(xs[0]->owner->session, i));
    }
    return status;
}

onr_status onr_lazy_describe(const onr_lazy *x, onr_description what, char **string)
{
    if (!string) {
        return fail_for_null_argument();
    }
    *string = NULL;
    onr_status status = expression_run(&x, 1, true);
    return status == ONR_OK ? session_describe(x->owner->session, what, string) : status;
}

onr_status onr_lazy_check_gradients(const onr_lazy *y, const onr_lazy *const *variables,
                                    size_t count, onr_check_mode mode,
                                    const onr_gradient_report **report)
{
    if (report) {
        *report = NULL;
    }
    if (!report || (!variables && count > 0)) {
        return fail_for_null_argument();
    }
    if (mode != ONR_CHECK_FAST && mode != ONR_CHECK_FULL) {
        return fail(ONR_ERROR_ARGUMENT, "unknown mode of checking %d", (int)mode);
    }
    onr_status status = gradient_check(y, variables, count, mode);
    *report = status == ONR_OK ? &y->owner->report : NULL;
    return status;
}
