/* What a host function keeps from one run of a binding to the next. */
#include <stdio.h>

#include "base/tensor/string_tensor.h"
#include "graph/build.h"
#include "graph/ops/host/call.h"
#include "kernels/reference/reference.h"
#include "runtime/execute/binding.h"
#include "tests/harness.h"

static int preparations;
static int releases;

/* It fails the first time, with something to release. */
static onr_status prepare_prefix(const host_call *call, void **prepared)
{
    (void)call;
    *prepared = memory_copy_string("item");
    return ++preparations == 1 ? fail(ONR_ERROR_INPUT, "not yet") : ONR_OK;
}

static void release_prefix(void *prepared)
{
    releases++;
    memory_free(prepared);
}

static onr_status write_names(const host_call *call)
{
    enum {
        ROOM = 100
    };
    for (int64_t i = 0; i < call->result->count; i++) {
        char *name = host_allocate(call, ROOM, 1);
        if (!name) {
            return fail_memory();
        }
        const int size =
            snprintf(name, ROOM, "%s %d", (const char *)call->prepared, (int)(call->sizes[0] - i));
        ((onr_string *)call->result->data)[i] = (onr_string){name, (size_t)size};
    }
    return ONR_OK;
}

static plan *compile_countdown(weight_store *store)
{
    static const host_function countdown = {"countdown", write_names, prepare_prefix,
                                            release_prefix};
    static const compiler how = {&reference_backend, &reference_backend, .optimizes = true};
    dim_table *dims = NULL;
    graph *g = NULL;
    REQUIRE_OK(dim_table_create(&dims));
    REQUIRE_OK(graph_create(dims, &g));
    const shape s = shape_from_dims(g, 1, &(dim){dim_symbol(dims, "count", 3, true)});
    value names =
        ir_host_call(g, &(host_request){&countdown, ONR_TYPE_STRING, &s, HOST_SIZES(s.sizes[0])});
    computation whole;
    extraction links;
    plan *compiled = NULL;
    REQUIRE_OK(computation_extract(g, &names, 1, NULL, NULL, &whole, &links));
    REQUIRE_OK(plan_compile(&how, store, NULL, &whole, &compiled));
    extraction_free(&links);
    graph_free(g);
    dim_table_free(dims);
    return compiled;
}

TEST(host_step, prepares_once_for_all_sizes_and_its_text_outlives_it)
{
    weight_store store;
    weight_store_initialise(&store, NULL);
    plan *compiled = compile_countdown(&store);
    binding *bound = NULL;
    storage *workspace = NULL;
    onr_tensor *few = NULL;
    onr_tensor *many = NULL;
    REQUIRE_OK(binding_create(compiled, NULL, NULL, &bound));
    REQUIRE_OK(binding_bind(bound, &(int64_t){3}));
    CHECK_EQUAL(binding_run(bound, &workspace, NULL, &few, false), ONR_ERROR_INPUT);
    CHECK_EQUAL(releases, 1);
    REQUIRE_OK(binding_run(bound, &workspace, NULL, &few, false));

    REQUIRE_OK(binding_bind(bound, &(int64_t){500}));
    REQUIRE_OK(binding_run(bound, &workspace, NULL, &many, false));
    const uint64_t allocations = onr_allocation_count();
    REQUIRE_OK(binding_run(bound, &workspace, NULL, &many, false));
    CHECK_EQUAL(onr_allocation_count(), allocations);
    binding_free(bound);
    CHECK_EQUAL(preparations, 2);
    CHECK_EQUAL(releases, 2);

    CHECK(strings_equal(tensor_strings(few)[0], (onr_string){"item 3", 6}));
    CHECK(strings_equal(tensor_strings(many)[0], (onr_string){"item 500", 8}));
    CHECK(strings_equal(tensor_strings(many)[499], (onr_string){"item 1", 6}));
    onr_tensor_release(few);
    onr_tensor_release(many);
    storage_release(workspace);
    plan_free(compiled);
    weight_store_finish(&store);
}
