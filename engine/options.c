#include "engine/options.h"

#include "cuda/backend.h"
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
    compiler how = {NULL, &reference_backend, .optimizes = options->optimizes};
    onr_status status = choose_backend(options, &how.backend);
    return status == ONR_OK ? cache_create(&how, options->plan_cache_bytes, created) : status;
}
