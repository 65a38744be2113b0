/* Inputs that a run overwrites, and random numbers. */
#include <math.h>

#include "kernels/backend.h"
#include "kernels/reference/reference.h"
#include "runtime/execute/session.h"
#include "tests/graph/workbench.h"

enum {
    SIDE = 40,
    ELEMENTS = SIDE * SIDE
};

/* Sets two outputs from two square matrices. */
typedef void pair_builder(trace *t, value a, value b, value *outputs);

typedef struct outcome {
    onr_status status;
    size_t step_count;
    double before[2][ELEMENTS];
    double after[2][ELEMENTS];
    double results[2][ELEMENTS];
} outcome;

static void build_pair(void *argument, trace *t, value *outputs)
{
    shape square = shape_from_sizes(trace_graph(t), 2, (int64_t[]){SIDE, SIDE});
    value a = trace_input(t, 0, &square);
    (*(pair_builder **)argument)(t, a, trace_input(t, 1, &square), outputs);
}

static void read_elements(const onr_tensor *tensor, double *elements)
{
    for (int i = 0; tensor && i < ELEMENTS; i++) {
        elements[i] = tensor_double(tensor, i);
    }
}

static void run_pair(pair_builder *build, uint64_t seed, int64_t run_number, outcome *seen)
{
    compiler how = {.host = &reference_backend, .optimizes = true};
    cache *c = NULL;
    session *s = NULL;
    onr_tensor *state[2];
    const text selection = {0};
    REQUIRE_OK(cpu_backend("auto", &how.backend));
    REQUIRE_OK(cache_create(&how, SIZE_MAX, &c));
    REQUIRE_OK(session_create(c, &(session_options){.threads = 2}, &s));
    for (int i = 0; i < 2; i++) {
        state[i] = patterned_tensor(2, (int64_t[]){SIDE, SIDE}, i);
        read_elements(state[i], seen->before[i]);
    }
    request wanted = {.inputs = (const onr_tensor **)state,
                      .input_count = 2,
                      .output_count = 2,
                      .build = build_pair,
                      .argument = &build,
                      .selection = &selection,
                      .seed = seed,
                      .run_number = run_number};
    seen->status = session_run(s, &wanted);
    seen->step_count = seen->status == ONR_OK ? s->path.items[0]->plan->steps.count : 0;
    for (int i = 0; i < 2; i++) {
        read_elements(state[i], seen->after[i]);
        read_elements(seen->status == ONR_OK ? session_result(s, i) : NULL, seen->results[i]);
        onr_tensor_release(state[i]);
    }
    session_free(s);
    cache_free(c);
}

static outcome seen;

static void momentum_step(trace *t, value a, value b, value *outputs)
{
    (void)t;
    value velocity = ir_add(ir_multiply(b, ir_scalar(b, 0.5)), ir_scalar(b, 1));
    outputs[0] = ir_update(b, velocity);
    outputs[1] = ir_update(a, ir_subtract(a, velocity));
}

TEST(updates, pointwise_updates_are_in_place_with_no_copy)
{
    run_pair(momentum_step, 0, 0, &seen);
    CHECK_EQUAL(seen.step_count, 2);
    for (int i = 0; i < ELEMENTS; i += 53) {
        CHECK_NEAR(seen.after[1][i], seen.before[1][i] / 2 + 1, 1e-6);
        CHECK_NEAR(seen.after[0][i], seen.before[0][i] - seen.after[1][i], 1e-6);
    }
}

static void swap(trace *t, value a, value b, value *outputs)
{
    (void)t;
    outputs[0] = ir_update(a, b);
    outputs[1] = ir_update(b, a);
}

static void read_across(trace *t, value a, value b, value *outputs)
{
    (void)t;
    outputs[1] = ir_update(b, ir_unary(OP_NEGATE, a));
    outputs[0] = ir_update(a, ir_add(a, ir_transpose(a)));
}

static void read_later(trace *t, value a, value b, value *outputs)
{
    (void)t;
    outputs[0] = ir_update(a, ir_unary(OP_NEGATE, a));
    outputs[1] = ir_update(b, ir_add(b, a));
}

TEST(updates, every_reader_sees_the_old_values)
{
    const int at = 7 * SIDE + 3;
    run_pair(swap, 0, 0, &seen);
    CHECK_NEAR(seen.after[0][at], seen.before[1][at], 0);
    CHECK_NEAR(seen.after[1][at], seen.before[0][at], 0);
    run_pair(read_across, 0, 0, &seen);
    for (int i = 0; i < ELEMENTS; i += 7) {
        int across = i % SIDE * SIDE + i / SIDE;
        CHECK_NEAR(seen.after[0][i], seen.before[0][i] + seen.before[0][across], 1e-6);
    }
    CHECK_NEAR(seen.after[1][at], -seen.before[0][at], 0);
    run_pair(read_later, 0, 0, &seen);
    CHECK_NEAR(seen.after[1][at], seen.before[1][at] + seen.before[0][at], 1e-6);
}

static void fail_late(trace *t, value a, value b, value *outputs)
{
    (void)t;
    outputs[0] = ir_update(a, ir_unary(OP_NEGATE, a));
    outputs[1] = ir_gather(b, 0, 1, &(value){ir_integer(a->graph, ONR_TYPE_INT64, SIDE)});
}

TEST(updates, a_run_that_fails_has_written_nothing)
{
    run_pair(fail_late, 0, 0, &seen);
    CHECK_EQUAL(seen.status, ONR_ERROR_INPUT);
    CHECK_NEAR(seen.after[0][5], seen.before[0][5], 0);
}

static void draw_twice(trace *t, value a, value b, value *outputs)
{
    outputs[0] = trace_random(t, a->type, &a->shape);
    outputs[1] = trace_random(t, b->type, &b->shape);
}

/* Of two lists of uniform numbers, scaled so that independence gives a standard normal. */
static double correlation(const double *a, const double *b, int count)
{
    double sum = 0;
    for (int i = 0; i < count; i++) {
        sum += 12 * (a[i] - 0.5) * (b[i] - 0.5);
    }
    return sum / sqrt(count);
}

TEST(updates, random_numbers_repeat_only_for_the_same_seed_run_and_stream)
{
    static outcome first;
    const double *drawn = first.results[0];
    run_pair(draw_twice, 1, 0, &first);
    CHECK_NEAR(correlation(drawn, drawn, ELEMENTS) / SIDE, 1, 0.1);
    CHECK_NEAR(correlation(drawn, drawn + 1, ELEMENTS - 1), 0, 4);
    CHECK_NEAR(correlation(drawn, first.results[1], ELEMENTS), 0, 4);
    run_pair(draw_twice, 2, 0, &seen);
    CHECK_NEAR(correlation(drawn, seen.results[0], ELEMENTS), 0, 4);
    run_pair(draw_twice, 1, 1, &seen);
    CHECK_NEAR(correlation(drawn, seen.results[0], ELEMENTS), 0, 4);
    run_pair(draw_twice, 1, 0, &seen);
    CHECK_NEAR(seen.results[0][ELEMENTS - 1], drawn[ELEMENTS - 1], 0);
}

static value first_columns(value x, int64_t count)
{
    return ir_slice(x, 1, dim_constant(x->graph->dims, 0), dim_constant(x->graph->dims, count), 1);
}

static void append_columns(trace *t, value a, value b, value *outputs)
{
    (void)t;
    value joined = ir_concat(2, (value[]){first_columns(a, 20), first_columns(b, 3)}, 1);
    outputs[0] = ir_update(first_columns(a, 23), joined);
    outputs[1] =
        ir_add(b, ir_slice(joined, 1, dim_constant(a->graph->dims, 22), a->graph->dims->one, 1));
}

TEST(updates, a_concat_onto_the_start_of_an_input_appends_in_place)
{
    run_pair(append_columns, 0, 0, &seen);
    REQUIRE_OK(seen.status);
    CHECK_EQUAL(seen.step_count, 2);
    int wrong = 0;
    for (int i = 0; i < ELEMENTS; i++) {
        const bool is_new = i % SIDE >= 20 && i % SIDE < 23;
        wrong += seen.after[0][i] != (is_new ? seen.before[1][i - 20] : seen.before[0][i]);
        const double sum = seen.before[1][i] + seen.before[1][i / SIDE * SIDE + 2];
        wrong += seen.results[1][i] != (float)sum;
    }
    CHECK_EQUAL(wrong, 0);
}
