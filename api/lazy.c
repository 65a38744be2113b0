/* The handles of lazy tensors and their graphs. */
#include "api/arguments.h"
#include "engine/descriptions.h"
#include "engine/lazy/builders.h"

#define failure_for_null_argument(owner) expression_failure((owner), fail_for_null_argument())

onr_status onr_graph_create(const onr_options *options, int64_t opset, onr_graph **owner)
{
    if (owner) {
        *owner = NULL;
    }
    return owner ? lazy_graph_create(options, opset, owner) : fail_for_null_argument();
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

/* ---- Leaves ---- */

const onr_lazy *onr_lazy_variable(onr_graph *owner, const char *name, const onr_tensor *tensor)
{
    if (!owner || !name) {
        return failure_for_null_argument(owner);
    }
    return expression_add(owner,
                          &(onr_lazy){.kind = EXPRESSION_VARIABLE, .name = name, .tensor = tensor});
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

const onr_lazy *onr_lazy_constant(onr_graph *owner, const onr_tensor *tensor)
{
    if (!owner || !tensor) {
        return failure_for_null_argument(owner);
    }
    if (tensor->device) {
        return expression_failure(owner, tensor_require_host(tensor));
    }
    if (onr_type_is_container(tensor->type)) {
        return expression_failure(owner, fail(ONR_ERROR_ARGUMENT,
                                              "a %s can be a variable, but not a constant",
                                              onr_type_name(tensor->type)));
    }
    return lazy_constant(owner, tensor);
}

const onr_lazy *onr_lazy_scalar(onr_graph *owner, onr_type type, double number)
{
    return owner ? lazy_scalar(owner, type, number) : failure_for_null_argument(owner);
}

const onr_lazy *onr_lazy_integers(onr_graph *owner, const int64_t *integers, size_t count)
{
    return owner && (integers || count == 0) ? lazy_integers(owner, integers, count)
                                             : failure_for_null_argument(owner);
}

/* ---- Operators and models ---- */

void onr_lazy_apply_many(onr_graph *owner, const char *name, const onr_lazy *const *inputs,
                         size_t input_count, const char *attributes, const onr_lazy **outputs,
                         size_t output_count)
{
    if (!outputs || output_count == 0) {
        return;
    }
    const onr_lazy *producer = lazy_find_failure(owner, inputs, input_count, true);
    if (!producer) {
        producer = name ? lazy_operation(owner, name, inputs, input_count, attributes, output_count)
                        : failure_for_null_argument(owner);
    }
    for (size_t i = 0; i < output_count; i++) {
        outputs[i] = lazy_output(producer, i);
    }
}

const onr_lazy *onr_lazy_apply(onr_graph *owner, const char *name, const onr_lazy *const *inputs,
                               size_t input_count, const char *attributes)
{
    const onr_lazy *output = NULL;
    onr_lazy_apply_many(owner, name, inputs, input_count, attributes, &output, 1);
    return output;
}

const onr_lazy *onr_lazy_call(onr_graph *owner, const onr_model *model, const char *const *names,
                              const onr_lazy *const *arguments, size_t count, const char *output)
{
    const onr_lazy *failed = lazy_find_failure(owner, arguments, count, false);
    if (failed) {
        return failed;
    }
    bool is_complete = model && output && (names || count == 0);
    for (size_t i = 0; is_complete && i < count; i++) {
        is_complete = names[i] != NULL;
    }
    if (!is_complete) {
        return failure_for_null_argument(owner);
    }
    return lazy_call(owner, model, names, arguments, count, output);
}

const onr_lazy *onr_lazy_as_strided(const onr_lazy *x, const onr_lazy *sizes,
                                    const onr_lazy *strides, const onr_lazy *offset)
{
    const onr_lazy *operands[] = {x, sizes, strides, offset};
    return lazy_record(EXPRESSION_AS_STRIDED, "AsStrided", operands, COUNT_OF(operands));
}

const onr_lazy *onr_lazy_as_strided_scatter(const onr_lazy *x, const onr_lazy *source,
                                            const onr_lazy *sizes, const onr_lazy *strides,
                                            const onr_lazy *offset)
{
    const onr_lazy *operands[] = {x, sizes, strides, offset, source};
    return lazy_record(EXPRESSION_AS_STRIDED_SCATTER, "AsStridedScatter", operands,
                       COUNT_OF(operands));
}

/* ---- Derivatives ---- */

void onr_lazy_gradients(const onr_lazy *y, const onr_lazy *cotangent, const onr_lazy *const *xs,
                        size_t count, const onr_lazy **gradients)
{
    lazy_gradients(y, cotangent, xs, count, gradients);
}

const onr_lazy *onr_lazy_jvp(const onr_lazy *y, const onr_lazy *const *xs,
                             const onr_lazy *const *tangents, size_t count)
{
    return lazy_jvp(y, xs, tangents, count);
}

const onr_lazy *onr_lazy_scale_derivatives(const onr_lazy *x, double forward, double reverse)
{
    return lazy_scale_derivatives(x, forward, reverse);
}

/* ---- Evaluation ---- */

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
