#include "runtime/evaluate.h"

#include "runtime/execute/binding.h"

static onr_status run_once(const plan *p, pool *workers, const extraction *links,
                           const onr_tensor *const *inputs, onr_tensor **results)
{
    int64_t *symbols = dim_table_present_symbols(p->computation.dims);
    const onr_tensor **used = memory_allocate(links->inputs.count, sizeof(onr_tensor *));
    binding *b = NULL;
    storage *workspace = NULL;
    onr_status status = symbols && used ? binding_create(p, workers, NULL, &b) : fail_memory();
    if (status == ONR_OK) {
        for (size_t i = 0; inputs && i < links->inputs.count; i++) {
            used[i] = inputs[links->inputs.items[i]->is.integers[1]];
        }
        status = binding_bind(b, symbols);
    }
    if (status == ONR_OK) {
        status = binding_run(b, &workspace, used, results, false);
    }
    storage_release(workspace);
    binding_free(b);
    memory_free((void *)used);
    memory_free(symbols);
    return status;
}

onr_status evaluate(const compiler *how, pool *workers, const onr_tensor *const *inputs,
                    const value *outputs, size_t count, onr_tensor **results)
{
    for (size_t i = 0; i < count; i++) {
        results[i] = NULL;
    }
    weight_store store;
    weight_store_initialise(&store, NULL);
    computation c;
    extraction links;
    plan *p = NULL;
    onr_status status =
        computation_extract(outputs[0]->graph, outputs, count, NULL, NULL, &c, &links);
    if (status == ONR_OK) {
        status = plan_compile(how, &store, workers, &c, &p);
    }
    if (status == ONR_OK) {
        status = run_once(p, workers, &links, inputs, results);
    }
    for (size_t i = 0; status != ONR_OK && i < count; i++) {
        onr_tensor_release(results[i]);
        results[i] = NULL;
    }
    plan_free(p);
    computation_free(&c);
    extraction_free(&links);
    weight_store_finish(&store);
    return status;
}

onr_status evaluate_constants(const compiler *how, const value *outputs, size_t count,
                              onr_tensor **results)
{
    compiler plain = {.backend = how->host, .host = how->host, .optimizes = false};
    return evaluate(&plain, NULL, NULL, outputs, count, results);
}
