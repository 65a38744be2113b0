#include <string.h>

#include "base/os/cpu.h"
#include "cuda/backend.h"
#include "engine/model.h"
#include "kernels/backend.h"
#include "kernels/reference/reference.h"

const onr_options default_options = {
    .precision = "f32", .optimizes = true, .plan_cache_bytes = (size_t)256 << 20};

static onr_status choose_backend(const onr_options *options, const backend **chosen)
{
    if (options->device) {
        return cuda_backend(options->device, options->precision, chosen);
    }
    *chosen = options->backend;
    onr_status status = *chosen ? ONR_OK : cpu_backend("auto", chosen);
    return status == ONR_OK ? cpu_backend_at(options->precision, chosen) : status;
}

onr_status options_create_cache(const onr_options *options, cache **created)
{
    options = options ? options : &default_options;
    compiler how = {NULL, &reference_backend, .optimizes = options->optimizes};
    onr_status status = choose_backend(options, &how.backend);
    return status == ONR_OK ? cache_create(&how, options->plan_cache_bytes, created) : status;
}

int options_threads(const onr_options *options)
{
    return options && options->threads ? options->threads : cpu_available_cores();
}

const char *onr_version(void)
{
    return PACKAGE_VERSION;
}

int onr_available_cores(void)
{
    return cpu_available_cores();
}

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
        memory_free(options->data_folder);
        memory_free(options);
    }
}

onr_status onr_options_set_threads(onr_options *options, int threads)
{
    if (!options) {
        return fail_for_null_argument();
    }
    if (threads < 0 || threads > POOL_MAX_THREADS) {
        return fail(ONR_ERROR_ARGUMENT, "the number of threads must be from 0 to %d, not %d",
                    POOL_MAX_THREADS, threads);
    }
    options->threads = threads;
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
    static const char *const names[] = {"f32", "tf32", "f16", "bf16"};
    if (!options || !precision) {
        return fail_for_null_argument();
    }
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (strcmp(precision, names[i]) == 0) {
            options->precision = names[i];
            return ONR_OK;
        }
    }
    return fail(ONR_ERROR_ARGUMENT, "unknown precision \"%s\"; choose from f32, tf32, f16, bf16",
                precision);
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
