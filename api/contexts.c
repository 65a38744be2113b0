/* The context handle: running a model, and inspecting the run. */
#include "api/arguments.h"
#include "engine/context.h"
#include "engine/descriptions.h"

onr_status onr_context_create(const onr_model *model, onr_context **context)
{
    if (context) {
        *context = NULL;
    }
    return model && context ? context_create(model, context) : fail_for_null_argument();
}

void onr_context_release(onr_context *context)
{
    context_free(context);
}

onr_status onr_context_set_input(onr_context *context, const char *name, const onr_tensor *tensor)
{
    return context && name ? context_set_input(context, name, tensor) : fail_for_null_argument();
}

onr_status onr_context_select_outputs(onr_context *context, const char *const *names, size_t count)
{
    return context && (names || count == 0) ? context_select_outputs(context, names, count)
                                            : fail_for_null_argument();
}

onr_status onr_context_set_output(onr_context *context, const char *name, onr_tensor *tensor)
{
    return context && name ? context_set_output(context, name, tensor) : fail_for_null_argument();
}

onr_status onr_context_carry(onr_context *context, const char *output, const char *input)
{
    return context && input ? context_carry(context, output, input) : fail_for_null_argument();
}

void onr_context_reset(onr_context *context)
{
    if (context) {
        carries_reset(&context->inputs);
    }
}

onr_status onr_context_keep_outputs_on_device(onr_context *context, bool keeps)
{
    if (!context) {
        return fail_for_null_argument();
    }
    context->keeps_outputs_on_device = keeps;
    return ONR_OK;
}

onr_status onr_context_set_time_limit(onr_context *context, double seconds)
{
    return context ? stop_set_time_limit(&context->session->stop, seconds)
                   : fail_for_null_argument();
}

void onr_context_set_cancelled(onr_context *context, bool is_cancelled)
{
    if (context) {
        atomic_store(&context->session->stop.is_cancelled, is_cancelled);
    }
}

onr_status onr_context_run(onr_context *context)
{
    return context ? context_run(context) : fail_for_null_argument();
}

onr_status onr_context_prepare(onr_context *context)
{
    return context ? context_prepare(context) : fail_for_null_argument();
}

size_t onr_context_output_count(const onr_context *context)
{
    return context ? context_output_count(context) : 0;
}

const char *onr_context_output_name(const onr_context *context, size_t index)
{
    return context ? context_output_name(context, index) : NULL;
}

const onr_tensor *onr_context_output(const onr_context *context, size_t index)
{
    return context ? context_output(context, index) : NULL;
}

/* ---- Inspecting a run ---- */

onr_status onr_context_describe(const onr_context *context, onr_description what, char **string)
{
    return session_describe(context ? context->session : NULL, what, string);
}

void onr_context_set_profiling(onr_context *context, bool is_on)
{
    if (context) {
        session_set_timing(context->session, is_on);
    }
}

onr_status onr_context_simulate_threads(onr_context *context, int threads)
{
    if (!context || threads < 0 || threads > POOL_MAX_THREADS) {
        return fail(ONR_ERROR_ARGUMENT,
                    "simulating threads needs a context, and from 0 to %d of them",
                    POOL_MAX_THREADS);
    }
    return session_simulate_threads(context->session, threads);
}

const onr_plan_step *onr_context_plan_step(onr_context *context, size_t index)
{
    return context ? session_step(context->session, index, &context->step) : NULL;
}
