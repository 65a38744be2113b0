/* Describing and comparing tensors, and finding the first node that diverges. */
#include <inttypes.h>

#include "api/arguments.h"
#include "diagnose/comparison.h"
#include "diagnose/divergence.h"
#include "diagnose/tensor_text.h"
#include "engine/context.h"

/* ---- Descriptions ---- */

onr_status onr_tensor_describe(const onr_tensor *tensor, char **string)
{
    if (string) {
        *string = NULL;
    }
    if (!tensor || !string) {
        return fail_for_null_argument();
    }
    text out = {0};
    describe_tensor(&out, tensor);
    return text_finish(&out, string);
}

onr_status onr_tensor_describe_element(const onr_tensor *tensor, int64_t index, int digits,
                                       char **string)
{
    if (string) {
        *string = NULL;
    }
    if (!tensor || !string) {
        return fail_for_null_argument();
    }
    if (index < 0 || index >= onr_tensor_count(tensor)) {
        return fail(ONR_ERROR_ARGUMENT, "there is no element %" PRId64 " among %" PRId64, index,
                    onr_tensor_count(tensor));
    }
    const onr_status status = tensor_require_host(tensor);
    if (status != ONR_OK) {
        return status;
    }
    text out = {0};
    describe_element(&out, tensor, index, digits);
    return text_finish(&out, string);
}

/* ---- Comparisons ---- */

static onr_status check_tolerance(const onr_tolerance *tolerance)
{
    return tolerance->relative >= 0 && tolerance->absolute >= 0
               ? ONR_OK
               : fail(ONR_ERROR_ARGUMENT, "a tolerance must be a number, 0 or more");
}

onr_status onr_tensor_compare(const onr_tensor *actual, const onr_tensor *expected,
                              const onr_tolerance *tolerance, onr_comparison **comparison)
{
    if (comparison) {
        *comparison = NULL;
    }
    if (!actual || !expected || !tolerance || !comparison) {
        return fail_for_null_argument();
    }
    onr_status status = check_tolerance(tolerance);
    status = status == ONR_OK ? tensor_require_host(actual) : status;
    status = status == ONR_OK ? tensor_require_host(expected) : status;
    return status == ONR_OK ? comparison_create(actual, expected, *tolerance, comparison) : status;
}

void onr_comparison_release(onr_comparison *comparison)
{
    memory_free(comparison);
}

/* ---- Divergences ---- */

static onr_status check_name(const onr_model *model, const char *name)
{
    if (!name) {
        return fail(ONR_ERROR_ARGUMENT, "the name of a stored tensor is NULL");
    }
    return onr_model_has_tensor(model, name)
               ? ONR_OK
               : fail(ONR_ERROR_ARGUMENT, "the model has no tensor \"%s\"", name);
}

static onr_status check_and_search(const divergence_request *asked, onr_divergence **divergence)
{
    onr_status status = check_tolerance(&asked->allowed);
    if (status == ONR_OK && asked->wrong_output) {
        status = check_name(asked->context->model, asked->wrong_output);
    }
    for (size_t i = 0; status == ONR_OK && i < asked->stored_count; i++) {
        status = check_name(asked->context->model, asked->stored_names[i]);
    }
    return status == ONR_OK ? divergence_find(asked, divergence) : status;
}

onr_status onr_context_find_divergence(onr_context *context, onr_context *reference,
                                       const char *wrong_output, const onr_tolerance *tolerance,
                                       onr_divergence **divergence)
{
    if (divergence) {
        *divergence = NULL;
    }
    if (!context || !reference || !tolerance || !divergence) {
        return fail_for_null_argument();
    }
    if (context == reference) {
        return fail(ONR_ERROR_ARGUMENT, "a context cannot be its own reference");
    }
    const divergence_request asked = {.context = context,
                                      .reference = reference,
                                      .wrong_output = wrong_output,
                                      .allowed = *tolerance};
    return check_and_search(&asked, divergence);
}

onr_status onr_context_find_divergence_from_stored(onr_context *context, const char *const *names,
                                                   size_t count, onr_tensor_reader *reader,
                                                   void *argument, const char *wrong_output,
                                                   const onr_tolerance *tolerance,
                                                   onr_divergence **divergence)
{
    if (divergence) {
        *divergence = NULL;
    }
    if (!context || (!names && count > 0) || !reader || !tolerance || !divergence) {
        return fail_for_null_argument();
    }
    const divergence_request asked = {.context = context,
                                      .stored_names = names,
                                      .stored_count = count,
                                      .reader = reader,
                                      .argument = argument,
                                      .wrong_output = wrong_output,
                                      .allowed = *tolerance};
    return check_and_search(&asked, divergence);
}

void onr_divergence_release(onr_divergence *divergence)
{
    memory_free(divergence);
}
