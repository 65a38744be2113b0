/* Runs the kernel tests' fixtures, and some random graphs, on the first GPU. */
#include <stdlib.h>
#include <string.h>

#include "cuda/backend.h"
#include "kernels/reference/reference.h"
#include "runtime/execute/binding.h"
#include "tests/kernels/fixture.h"
#include "tests/runtime/random_graphs.h"

typedef struct device_run {
    const fixture *fixture;
    const accelerator *accelerator;
    extraction links;
    plan *plan;
    queue *work;
} device_run;

static void run_bound(const device_run *run, binding *bound, onr_tensor **result)
{
    onr_tensor *inputs[MAX_FIXTURE_TENSORS] = {0};
    storage *workspace = NULL;
    for (size_t i = 0; i < run->links.inputs.count; i++) {
        const onr_tensor *source =
            run->fixture->tensors[run->links.inputs.items[i]->is.integers[1]];
        REQUIRE_OK(tensor_copy_to(run->accelerator->device, source, &inputs[i]));
    }
    REQUIRE_OK(binding_run(bound, &workspace, (const onr_tensor *const *)inputs, result, false));
    REQUIRE_OK(run->accelerator->wait(run->work));
    storage_release(workspace);
    for (size_t i = 0; i < run->links.inputs.count; i++) {
        onr_tensor_release(inputs[i]);
    }
}

/* The stand-ins can be told to fuse nothing, and then other kernels must give the same results. */
static void check_steps(const fixture *f, const binding *bound)
{
    bool is_there = !f->device_kernel;
    int64_t launches = 0;
    for (size_t i = 0; i < bound->plan->steps.count; i++) {
        is_there = is_there || strcmp(bound->steps[i].cost.method, f->device_kernel) == 0;
        launches += bound->steps[i].cost.launches;
    }
    if (!getenv("STANDIN_EPILOGUES")) {
        CHECK_THAT(is_there, "%s: no %s step", f->name, f->device_kernel);
        CHECK_THAT(f->device_launches == 0 || launches == f->device_launches, "%s: %d launches",
                   f->name, (int)launches);
    }
}

static onr_tensor *bind_and_run(const device_run *run)
{
    binding *bound = NULL;
    onr_tensor *on_device = NULL;
    onr_tensor *on_host = NULL;
    int64_t *symbols = dim_table_present_symbols(run->plan->computation.dims);
    REQUIRE_OK(run->accelerator->enter(run->work));
    REQUIRE_OK(binding_create(run->plan, NULL, run->work, &bound));
    if (CHECK_THAT(binding_bind(bound, symbols) == ONR_OK, "%s: %s", run->fixture->name,
                   onr_last_error())) {
        check_steps(run->fixture, bound);
        run_bound(run, bound, &on_device);
        CHECK_OK(tensor_copy_to(NULL, on_device, &on_host));
    }
    const size_t refusals = run->accelerator->leave(run->work).fallbacks;
    CHECK_THAT(refusals == 0 || run->fixture->expects_fallback, "%s: a library offered nothing",
               run->fixture->name);
    onr_tensor_release(on_device);
    binding_free(bound);
    memory_free(symbols);
    return on_host;
}

static const backend *first_gpu(const char *precision)
{
    const device *gpu = NULL;
    const backend *found = NULL;
    REQUIRE_OK(cuda_device(0, &gpu));
    REQUIRE_OK(cuda_backend(gpu, precision ? precision : "f32", &found));
    return found;
}

static onr_tensor *compute_on_gpu(const fixture *f, value result)
{
    static queue *work; /* Shared, since cuDNN's handle is slow to create on a real GPU. */
    const compiler how = {first_gpu(f->device_precision), &reference_backend, .optimizes = true};
    if (!work) {
        REQUIRE_OK(how.backend->accelerator->open(how.backend->accelerator, &work));
    }
    device_run run = {f, how.backend->accelerator, .work = work};
    weight_store store;
    weight_store_initialise(&store, backend_device(how.backend));
    computation whole;
    onr_tensor *computed = NULL;
    REQUIRE_OK(computation_extract(f->graph, &result, 1, NULL, NULL, &whole, &run.links));
    if (CHECK_THAT(plan_compile(&how, &store, NULL, &whole, &run.plan) == ONR_OK, "%s: %s", f->name,
                   onr_last_error())) {
        CHECK_THAT(run.plan->fallback_count == 0 || f->expects_fallback, "%s: a plain kernel",
                   f->name);
        computed = bind_and_run(&run);
    }
    plan_free(run.plan);
    extraction_free(&run.links);
    weight_store_finish(&store);
    return computed;
}

__attribute__((constructor)) static void use_the_gpu(void)
{
    fixture_device = compute_on_gpu;
}

/* Few, since each is compiled for the host and later twice by NVRTC. */
TEST(cuda_graphs, random_ones_agree_with_the_reference_kernels)
{
    check_random_graphs(first_gpu(NULL), 5);
}
