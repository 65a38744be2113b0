/* Traces, segments and the cache, with small front ends in place of ONNX. */
#include <math.h>

#include "graph/ops/loop.h"
#include "graph/ops/window.h"
#include "kernels/backend.h"
#include "kernels/reference/reference.h"
#include "runtime/execute/session.h"
#include "tests/graph/workbench.h"

/* Builds one output from a float32 vector of any length and an int64 scalar. */
typedef value front_end(trace *t, value x, value control);

typedef struct fixture {
    front_end *build;
    cache *cache;
    session *session;
    onr_tensor *x;
} fixture;

static fixture fixture_open(front_end *build, size_t byte_limit)
{
    fixture f = {.build = build};
    compiler how = {.host = &reference_backend, .optimizes = true};
    REQUIRE_OK(cpu_backend("auto", &how.backend));
    REQUIRE_OK(cache_create(&how, byte_limit, &f.cache));
    REQUIRE_OK(session_create(f.cache, &(session_options){.threads = 1}, &f.session));
    return f;
}

static void fixture_close(fixture *f)
{
    onr_tensor_release(f->x);
    session_free(f->session);
    cache_free(f->cache);
}

static void build_request(void *argument, trace *t, value *outputs)
{
    graph *g = trace_graph(t);
    shape vector = shape_from_dims(g, 1, &(dim){trace_input_size(t, 0, 0)});
    value x = trace_input(t, 0, &vector);
    outputs[0] = ((fixture *)argument)->build(t, x, trace_input(t, 1, &g->invalid.shape));
}

/* Returns the result, or NULL. `allocations` may be NULL. */
static const onr_tensor *run_counting(fixture *f, int64_t length, int64_t control,
                                      uint64_t *allocations)
{
    onr_tensor *scalar = NULL;
    onr_tensor_release(f->x);
    f->x = patterned_tensor(1, &length, 1);
    REQUIRE_OK(onr_tensor_borrow(ONR_TYPE_INT64, 0, NULL, &control, &scalar));
    const onr_tensor *inputs[] = {f->x, scalar};
    const text selection = {0};
    uint64_t before = onr_allocation_count();
    onr_status status = session_run(f->session, &(request){.inputs = inputs,
                                                           .input_count = 2,
                                                           .output_count = 1,
                                                           .build = build_request,
                                                           .argument = f,
                                                           .selection = &selection});
    if (allocations) {
        *allocations = onr_allocation_count() - before;
    }
    onr_tensor_release(scalar);
    return status == ONR_OK ? session_result(f->session, 0) : NULL;
}

static const onr_tensor *run(fixture *f, int64_t length, int64_t control)
{
    return run_counting(f, length, control, NULL);
}

static uint64_t counted(const fixture *f, onr_counter counter)
{
    return f->cache->counters[counter];
}

static dim forced(trace *t, value x)
{
    dim size = trace_graph(t)->dims->one;
    (void)trace_force_sizes(t, x, &size, 1);
    return size;
}

static void keep_one(void *argument, trace *t)
{
    trace_keep(t, argument);
}

static value branch_on_data(trace *t, value x, value control)
{
    value shared = ir_unary(OP_EXP, x);
    trace_set_liveness(t, keep_one, (void *)shared);
    bool is_zero = dim_is(forced(t, ir_add(control, control)), 0);
    return ir_unary(is_zero ? OP_NEGATE : OP_SQRT, shared);
}

TEST(session, both_branches_are_cached_and_share_their_first_segment)
{
    fixture f = fixture_open(branch_on_data, SIZE_MAX);
    for (int turn = 0; turn < 8; turn++) {
        uint64_t allocations = 0;
        const onr_tensor *y = run_counting(&f, 20 - turn, turn % 2 * turn, &allocations);
        REQUIRE(y && y->count == 20 - turn);
        double power = exp(tensor_double(f.x, 3));
        CHECK_NEAR(tensor_double(y, 3), turn % 2 ? sqrt(power) : -power, 1e-6);
        CHECK(turn < 2 || allocations == 0);
    }
    CHECK_EQUAL(counted(&f, ONR_COUNTER_TRACES), 2);
    CHECK_EQUAL(counted(&f, ONR_COUNTER_COMPILES), 3);
    fixture_close(&f);
}

static value take_prefix(trace *t, value x, value control)
{
    return ir_unary(OP_ABS, ir_slice(x, 0, dim_constant(x->graph->dims, 0), forced(t, control), 1));
}

TEST(session, a_forced_count_becomes_a_symbol_whose_bounds_are_guarded)
{
    fixture f = fixture_open(take_prefix, SIZE_MAX);
    for (int64_t count = 9; count >= 0; count--) {
        CHECK_EQUAL(onr_tensor_count(run(&f, 9, count)), count);
    }
    CHECK_EQUAL(counted(&f, ONR_COUNTER_TRACES), 1);
    CHECK(run(&f, 9, 10) == NULL);
    CHECK_CONTAINS(onr_last_error(), "do not fit");
    CHECK(run(&f, 9, -1) == NULL);
    CHECK_EQUAL(onr_tensor_count(run(&f, 12, 10)), 10);
    CHECK_EQUAL(counted(&f, ONR_COUNTER_COMPILES), 1);
    fixture_close(&f);
}

static value scale_by_length(trace *t, value x, value control)
{
    (void)t;
    (void)control;
    return ir_multiply(x, ir_scalar(x, (double)dim_value(x->shape.sizes[0])));
}

TEST(session, taking_a_size_costs_a_compile_and_not_a_wrong_answer)
{
    fixture f = fixture_open(scale_by_length, SIZE_MAX);
    for (int turn = 0; turn < 9; turn++) {
        int length = 2 + turn % 3;
        const onr_tensor *y = run(&f, length, 0);
        REQUIRE(y);
        CHECK_NEAR(tensor_double(y, 1), length * tensor_double(f.x, 1), 1e-6);
    }
    CHECK_EQUAL(counted(&f, ONR_COUNTER_COMPILES), 3);
    fixture_close(&f);
}

TEST(session, a_full_cache_starts_afresh_and_still_keeps_the_latest_plan)
{
    const size_t limit = 100000;
    fixture f = fixture_open(scale_by_length, limit);
    for (int length = 2; length < 200; length++) {
        const onr_tensor *y = run(&f, length, 0);
        REQUIRE(y);
        CHECK_NEAR(tensor_double(y, 1), length * tensor_double(f.x, 1), 1e-4);
        CHECK(f.cache->current->bytes < 2 * limit);
    }
    uint64_t compiles = counted(&f, ONR_COUNTER_COMPILES);
    REQUIRE(run(&f, 199, 0));
    CHECK_EQUAL(counted(&f, ONR_COUNTER_COMPILES), compiles);
    REQUIRE(run(&f, 2, 0));
    CHECK_EQUAL(counted(&f, ONR_COUNTER_COMPILES), compiles + 1);
    fixture_close(&f);
}

static value long_chain(trace *t, value x, value control)
{
    (void)t;
    (void)control;
    for (int i = 0; i < 50000; i++) {
        x = ir_softmax(ir_unary(OP_NEGATE, x), 0);
    }
    return x;
}

TEST(session, a_hundred_thousand_nodes_need_no_stack_and_little_arena)
{
    fixture f = fixture_open(long_chain, SIZE_MAX);
    const onr_tensor *y = run(&f, 16, 0);
    REQUIRE(y);
    CHECK_NEAR(tensor_double(y, 5), 1.0 / 16, 1e-6);
    CHECK(f.session->path.items[0]->arena_size <= 4 * MEMORY_ALIGNMENT);
    fixture_close(&f);
}

static value endless_empty_loop(trace *t, value x, value control)
{
    (void)t;
    (void)control;
    loop l;
    loop_open(&l, x->graph, dim_constant(x->graph->dims, INT64_MAX), false);
    loop_close(&l);
    value iterations = loop_iterations(&l);
    loop_free(&l);
    return iterations;
}

TEST(session, a_time_limit_stops_a_loop_whose_body_has_no_steps)
{
    fixture f = fixture_open(endless_empty_loop, SIZE_MAX);
    REQUIRE_OK(stop_set_time_limit(&f.session->stop, 0.05));
    CHECK(run(&f, 1, 0) == NULL);
    CHECK_CONTAINS(onr_last_error(), "time limit");
    fixture_close(&f);
}

static value residual_block(trace *t, value x, value control)
{
    (void)t;
    (void)control;
    graph *g = x->graph;
    dim zero = dim_constant(g->dims, 0);
    const window over = {2, 1, {2, 2}, {1, 1}, {1, 1}, {zero, zero}, {zero, zero}};
    shape image = shape_from_sizes(g, 4, (int64_t[]){1, 8, 5, 5});
    value bias = patterned_weight(g, 3, (int64_t[]){8, 1, 1}, 0);
    value parts[3];
    for (int i = 0; i < 3; i++) {
        value weight = patterned_weight(g, 4, (int64_t[]){8, 8, 2, 2}, i);
        parts[i] =
            ir_add(ir_convolution(i ? parts[0] : ir_reshape(x, &image), weight, &over), bias);
    }
    return ir_reduce(OP_REDUCE_MEAN, ir_unary(OP_RELU, ir_add(parts[1], parts[2])), 12);
}

TEST(session, a_residual_block_is_a_step_for_each_convolution_and_stays_channels_last)
{
    fixture f = fixture_open(residual_block, SIZE_MAX);
    REQUIRE(run(&f, 200, 0));
    const plan *p = f.session->path.items[0]->plan;
    const int member_counts[] = {1, 1, 3, 0};
    REQUIRE(p->steps.count == 5);
    CHECK_CONTAINS(p->steps.items[0].kernel->name, "copy");
    for (int i = 0; i < 4; i++) {
        CHECK_EQUAL(p->steps.items[1 + i].group->member_count, member_counts[i]);
    }
    CHECK_EQUAL(p->fallback_count, 0);
    fixture_close(&f);
}
