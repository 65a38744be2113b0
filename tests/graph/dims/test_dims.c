/* Symbolic sizes: their canonical form, bounds and guards. */
#include "base/arithmetic.h"
#include "tests/graph/workbench.h"

TEST(dims, equal_polynomials_are_one_pointer)
{
    graph *g = workbench_open();
    dim a = size_symbol(g, "a", 3);
    dim b = size_symbol(g, "b", 5);
    dim difference_of_squares = dim_subtract(dim_multiply(a, a), dim_multiply(b, b));
    CHECK(dim_multiply(dim_add(a, b), dim_subtract(a, b)) == difference_of_squares);
    CHECK(dim_subtract(dim_plus(a, 7), a) == dim_constant(g->dims, 7));
    CHECK(dim_minimum(a, dim_constant(g->dims, INT64_MAX)) == a);
    CHECK(dim_maximum(a, dim_plus(a, 1)) == dim_plus(a, 1));
    CHECK_EQUAL(g->dims->guards.count, 0);
}

TEST(dims, a_size_left_to_infer_divides_out)
{
    graph *g = workbench_open();
    dim batch = size_symbol(g, "batch", 2);
    dim length = dim_add(size_symbol(g, "past", 4), size_symbol(g, "new", 1));
    dim known = dim_times(dim_multiply(batch, length), 64);
    CHECK(dim_is_always(dim_divide_down(dim_times(known, 12), known), 12));
    CHECK(dim_divide_down(known, dim_times(batch, 64)) == length);
}

static bool holds_for(const graph *g, int64_t a, int64_t b, int64_t *values)
{
    return dim_table_evaluate(g->dims, (int64_t[]){a, b}, values);
}

TEST(dims, a_decision_holds_exactly_where_its_answer_is_the_same)
{
    graph *g = workbench_open();
    dim a = size_symbol(g, "a", 3);
    dim b = size_symbol(g, "b", 5);
    CHECK(!dim_is_negative(dim_multiply(a, b)));
    CHECK_EQUAL(g->dims->guards.count, 0);
    CHECK(dim_less(a, b));
    CHECK(!dim_is(a, 1));
    int64_t values[32];
    CHECK(holds_for(g, 0, 9, values));
    CHECK(!holds_for(g, 9, 9, values));
    CHECK(!holds_for(g, 1, 9, values));
    CHECK_EQUAL(dim_value(b), 5);
    CHECK(!holds_for(g, 0, 9, values));
    CHECK(holds_for(g, 4, 5, values));
}

TEST(dims, overflow_is_an_error_and_never_a_wrapped_size)
{
    graph *g = workbench_open();
    dim a = size_symbol(g, "a", 3);
    (void)dim_multiply(dim_multiply(a, a), size_symbol(g, "b", 3));
    int64_t values[32];
    CHECK(!holds_for(g, 1LL << 30, 1LL << 30, values));
    (void)dim_times(a, INT64_MAX);
    CHECK_FAILS(graph_status(g), "overflows");
}

enum {
    SAMPLES = 16
};

/* An expression, and its value at each sample by plain arithmetic. */
typedef struct sampled {
    dim expression;
    int64_t values[SAMPLES];
} sampled;

static int64_t next_random(uint64_t *state, int64_t count)
{
    *state = hash_word(*state, 1);
    return (int64_t)((*state >> 20) % (uint64_t)count);
}

static sampled combine(int64_t operation, const sampled *a, const sampled *b, int64_t divisor)
{
    dim x = a->expression;
    dim y = b->expression;
    const dim results[] = {dim_add(x, y),
                           dim_subtract(x, y),
                           dim_minimum(x, y),
                           dim_maximum(x, y),
                           dim_multiply(x, y),
                           dim_divide_down(x, dim_constant(x->table, divisor)),
                           dim_divide_down(x, dim_plus(dim_multiply(y, y), 1))};
    sampled result = {.expression = results[operation]};
    for (int i = 0; i < SAMPLES; i++) {
        int64_t p = a->values[i];
        int64_t q = b->values[i];
        const int64_t plain[] = {p + q,
                                 p - q,
                                 smaller(p, q),
                                 larger(p, q),
                                 p * q,
                                 divide_down(p, divisor),
                                 divide_down(p, q * q + 1)};
        result.values[i] = plain[operation];
    }
    return result;
}

TEST(dims, random_expressions_agree_with_plain_arithmetic_and_their_bounds)
{
    uint64_t state = 1;
    int checked = 0;
    for (int trial = 0; trial < 300; trial++) {
        graph *g = workbench_open();
        sampled known[8] = {{size_symbol(g, "a", 2), {0}}, {size_symbol(g, "b", 3), {0}}};
        int64_t constant = next_random(&state, 9) - 4;
        known[2].expression = dim_constant(g->dims, constant);
        for (int i = 0; i < SAMPLES; i++) {
            known[0].values[i] = i % 4;
            known[1].values[i] = i / 4;
            known[2].values[i] = constant;
        }
        for (int n = 3; n < 7; n++) {
            int64_t divisor = (next_random(&state, 4) + 1) * (trial % 5 ? 1 : -1);
            const sampled *a = &known[next_random(&state, n)];
            const sampled *b = &known[next_random(&state, n)];
            known[n] = combine(next_random(&state, 7), a, b, divisor);
        }
        int64_t *values = memory_allocate(g->dims->all.count, sizeof(int64_t));
        dim last = known[6].expression;
        for (int i = 0; i < SAMPLES; i++) {
            if (!graph_has_failed(g) && holds_for(g, i % 4, i / 4, values)) {
                CHECK_EQUAL(values[last->id], known[6].values[i]);
                CHECK(last->lowest <= values[last->id] && values[last->id] <= last->highest);
                checked++;
            }
        }
        memory_free(values);
    }
    CHECK(checked > 4000);
}
