/* The options handle, and thread pools. */
#include <string.h>

#include "api/arguments.h"
#include "base/os/cpu.h"
#include "engine/devices.h"
#include "engine/options.h"
#include "kernels/backend.h"

onr_status onr_options_create(onr_options **options)
{
    if (!options) {
        return fail_for_null_argument();
    }
    *options = memory_allocate(1, sizeof **options);
    if (!*options) {
        return fail_memory();
    }
    **options = default_options;
    return ONR_OK;
}

void onr_options_release(onr_options *options)
{
    if (options) {
        session_options_free(&options->session);
        custom_operators_release(options->custom);
        memory_free(options->data_folder);
        memory_free(options);
    }
}

static onr_status check_threads(int threads)
{
    if (threads < 0 || threads > POOL_MAX_THREADS) {
        return fail(ONR_ERROR_ARGUMENT, "the number of threads must be from 0 to %d, not %d",
                    POOL_MAX_THREADS, threads);
    }
    return ONR_OK;
}

onr_status onr_options_set_threads(onr_options *options, int threads)
{
    const onr_status status = options ? check_threads(threads) : fail_for_null_argument();
    if (status == ONR_OK) {
        options->session.threads = threads;
    }
    return status;
}

onr_status onr_thread_pool_create(int threads, onr_thread_pool **shared)
{
    if (!shared) {
        return fail_for_null_argument();
    }
    *shared = NULL;
    const onr_status status = check_threads(threads);
    return status == ONR_OK ? pool_create_shared(threads ? threads : cpu_available_cores(), shared)
                            : status;
}

void onr_thread_pool_release(onr_thread_pool *shared)
{
    pool_release(shared);
}

onr_status onr_options_set_thread_pool(onr_options *options, onr_thread_pool *shared)
{
    if (!options) {
        return fail_for_null_argument();
    }
    pool *previous = options->session.shared_pool;
    options->session.shared_pool = pool_retain(shared);
    pool_release(previous);
    return ONR_OK;
}

onr_status onr_options_set_interrupt_check(onr_options *options, onr_interrupt_check *check,
                                           void *argument)
{
    if (!options) {
        return fail_for_null_argument();
    }
    options->session.interrupt = (interrupt_check){check, argument};
    return ONR_OK;
}

onr_status onr_options_set_device(onr_options *options, const char *name)
{
    if (!options || !name) {
        return fail_for_null_argument();
    }
    const device *chosen = NULL;
    onr_status status = device_find(name, &chosen);
    if (status == ONR_OK) {
        options->device = chosen;
    }
    return status;
}

onr_status onr_options_set_precision(onr_options *options, const char *precision)
{
    static const char *const names[] = {"f32", "tf32", "f16", "bf16", "i16"};
    if (!options || !precision) {
        return fail_for_null_argument();
    }
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (strcmp(precision, names[i]) == 0) {
            options->precision = names[i];
            return ONR_OK;
        }
    }
    return fail(ONR_ERROR_ARGUMENT,
                "unknown precision \"%s\"; choose from f32, tf32, f16, bf16, i16", precision);
}

onr_status onr_options_set_isa(onr_options *options, const char *isa)
{
    if (!options || !isa) {
        return fail_for_null_argument();
    }
    const backend *chosen = NULL;
    onr_status status = cpu_backend(isa, &chosen);
    if (status == ONR_OK) {
        options->backend = chosen;
    }
    return status;
}

onr_status onr_options_set_seed(onr_options *options, uint64_t seed)
{
    if (!options) {
        return fail_for_null_argument();
    }
    options->seed = seed;
    return ONR_OK;
}

onr_status onr_options_set_optimize(onr_options *options, bool optimize)
{
    if (!options) {
        return fail_for_null_argument();
    }
    options->optimizes = optimize;
    return ONR_OK;
}

onr_status onr_options_set_plan_cache_bytes(onr_options *options, size_t bytes)
{
    if (!options) {
        return fail_for_null_argument();
    }
    options->plan_cache_bytes = bytes;
    return ONR_OK;
}

onr_status onr_options_set_data_folder(onr_options *options, const char *folder)
{
    if (!options || !folder) {
        return fail_for_null_argument();
    }
    char *copy = memory_copy_string(folder);
    if (!copy) {
        return fail_memory();
    }
    memory_free(options->data_folder);
    options->data_folder = copy;
    return ONR_OK;
}

onr_status onr_options_set_data_reader(onr_options *options, onr_data_reader *reader,
                                       void *argument)
{
    if (!options) {
        return fail_for_null_argument();
    }
    options->data_reader = reader;
    options->data_argument = argument;
    return ONR_OK;
}
