/* Seeded random graphs with symbolic sizes, and their gradients. One cache, with every pass and the
 * tested kernels, sees each graph at many sizes. The oracle traces afresh for each, with constant
 * sizes, no passes and the reference kernels. */
#include "tests/runtime/random_graphs.h"

#include <math.h>
#include <stdlib.h>

#include "graph/autodiff/autodiff.h"
#include "graph/ops/window.h"
#include "kernels/reference/reference.h"
#include "runtime/execute/session.h"
#include "tests/graph/workbench.h"

enum {
    INPUTS = 2,
    RANK = 3,
    NODES = 14,
    OUTPUTS = 4,
    SIZES_TRIED = 6
};

/* Its choices depend on the seed and on ranks, never on sizes, so it is one model at all sizes. */
typedef struct generator {
    uint64_t state;
    graph *graph;
    int count;
    value values[INPUTS + NODES];
} generator;

static int choose(generator *r, int count)
{
    r->state = hash_word(r->state, 0x5eed);
    return (int)((r->state >> 24) % (uint64_t)count);
}

static value recent(generator *r)
{
    return r->values[choose(r, 2) ? r->count - 1 : choose(r, r->count)];
}

static dim number(const generator *r, int64_t size)
{
    return dim_constant(r->graph->dims, size);
}

/* Crops and pads x, at the end of each axis, to a shape of its rank. */
static value fit(generator *r, value x, const shape *target)
{
    dim before[RANK];
    dim after[RANK];
    for (int axis = 0; axis < RANK; axis++) {
        before[axis] = number(r, 0);
        after[axis] = dim_subtract(target->sizes[axis], x->shape.sizes[axis]);
    }
    return ir_pad(x, before, after, ir_scalar(x, 0.25));
}

static value fit_axis(generator *r, value x, int axis, dim size)
{
    shape target = x->shape;
    target.sizes[axis] = size;
    return fit(r, x, &target);
}

static value weight(generator *r, int rank, const int64_t *sizes)
{
    return patterned_weight(r->graph, rank, sizes, choose(r, 100));
}

static value random_unary(generator *r, value x)
{
    /* Smooth and bounded, so that rounding stays small and crosses no kink. */
    const opcode smooth[] = {OP_TANH, OP_SIGMOID, OP_NEGATE, OP_GELU, OP_SWISH, OP_SOFTSIGN};
    return ir_unary(smooth[choose(r, COUNT_OF(smooth))], x);
}

static value random_binary(generator *r, value x)
{
    const opcode ops[] = {OP_ADD, OP_SUBTRACT, OP_MULTIPLY};
    shape target = x->shape;
    for (int axis = 0; axis < RANK; axis++) {
        target.sizes[axis] = choose(r, 4) ? target.sizes[axis] : number(r, 1);
    }
    value y = fit(r, recent(r), &target);
    y = choose(r, 4) ? y : ir_broadcast(y, &x->shape);
    opcode op = ops[choose(r, COUNT_OF(ops))];
    return choose(r, 2) ? ir_binary(op, x, y) : ir_binary(op, y, x);
}

static value random_swap(generator *r, value x)
{
    int first = choose(r, RANK);
    return ir_swap_axes(x, first, choose(r, RANK));
}

static value random_slice(generator *r, value x)
{
    int axis = choose(r, RANK);
    int64_t spacing = 1 + choose(r, 2);
    dim size = x->shape.sizes[axis];
    dim skipped = dim_minimum(number(r, choose(r, 2)), size);
    dim count = dim_divide_up(dim_subtract(size, skipped), number(r, spacing));
    if (choose(r, 3) == 0) {
        return ir_slice(x, axis, dim_plus(dim_subtract(size, skipped), -1), count, -spacing);
    }
    return ir_slice(x, axis, skipped, count, spacing);
}

static value random_reshape(generator *r, value x)
{
    int axis = choose(r, RANK - 1);
    shape target = x->shape;
    dim *pair = target.sizes + axis;
    bool merges = choose(r, 2);
    dim first = merges ? dim_multiply(pair[0], pair[1]) : pair[1];
    pair[1] = merges ? number(r, 1) : pair[0];
    pair[0] = first;
    return fit_axis(r, ir_reshape(x, &target), axis, dim_minimum(first, number(r, 40)));
}

static value random_concat(generator *r, value x)
{
    int axis = choose(r, RANK);
    value y = recent(r);
    shape target = x->shape;
    target.sizes[axis] = dim_minimum(y->shape.sizes[axis], number(r, 5));
    return ir_concat(2, (value[]){x, fit(r, y, &target)}, axis);
}

static value random_reduction(generator *r, value x)
{
    value sum = ir_reduce(OP_REDUCE_SUM, x, 1 + choose(r, 7));
    return ir_add(x, ir_multiply(sum, ir_scalar(x, 1.0 / 64)));
}

static value random_matmul(generator *r, value x)
{
    if (choose(r, 2)) {
        value y = recent(r);
        shape target = y->shape;
        target.sizes[0] = x->shape.sizes[0];
        target.sizes[1] = x->shape.sizes[2];
        return ir_multiply(ir_matmul(x, fit(r, y, &target)), ir_scalar(x, 0.125));
    }
    value product =
        ir_matmul(fit_axis(r, x, 2, number(r, 9)), ir_transpose(weight(r, 2, (int64_t[]){18, 9})));
    return ir_add(product, weight(r, 1, (int64_t[]){18}));
}

static value random_window(generator *r, value x)
{
    int64_t groups = 1 << choose(r, 3);
    int64_t stride = 1 + choose(r, 2);
    window over = {1, groups, {3}, {stride}, {1}, {number(r, 2)}, {number(r, 1)}};
    if (choose(r, 3) == 0) {
        return ir_sum_pool(x, &over);
    }
    return ir_convolution(fit_axis(r, x, 1, number(r, 4)),
                          weight(r, 3, (int64_t[]){4, 4 / groups, 3}), &over);
}

static value random_composite(generator *r, value x)
{
    int axis = choose(r, RANK);
    switch (choose(r, 3)) {
    case 0:
        return ir_softmax(x, axis);
    case 1:
        return ir_layer_norm(x, NULL, NULL, axis, 0.5);
    default:
        return ir_matmul(ir_softmax(ir_matmul(ir_unary(OP_TANH, x), ir_transpose(x)), 2), x);
    }
}

static value random_gather(generator *r, value x)
{
    int axis = choose(r, RANK);
    value halves =
        ir_divide(ir_iota(r->graph, x->shape.sizes[axis]), ir_size(r->graph, number(r, 2)));
    return ir_gather(x, axis, 1, &halves);
}

typedef struct model {
    uint64_t seed;
    const onr_tensor *const *fixed; /* If not NULL, the inputs, whose sizes become constants. */
    bool is_promoted;
} model;

static void build_model(void *argument, trace *t, value *outputs)
{
    static value (*const kinds[])(generator *, value) = {
        random_unary,  random_unary,     random_binary, random_binary,    random_swap,
        random_slice,  random_reshape,   random_concat, random_reduction, random_matmul,
        random_window, random_composite, random_gather,
    };
    const model *m = argument;
    generator r = {.state = m->seed, .graph = trace_graph(t)};
    for (; r.count < INPUTS; r.count++) {
        shape s = {.rank = RANK};
        for (int axis = 0; axis < RANK; axis++) {
            s.sizes[axis] = m->fixed ? number(&r, m->fixed[r.count]->shape[axis])
                                     : trace_input_size(t, (size_t)r.count, axis);
        }
        r.values[r.count] = trace_input(t, (size_t)r.count, &s);
    }
    for (; r.count < INPUTS + NODES; r.count++) {
        value x = recent(&r);
        r.values[r.count] = kinds[choose(&r, COUNT_OF(kinds))](&r, x);
    }
    outputs[0] = r.values[r.count - 1];
    outputs[1] = r.values[choose(&r, r.count)];
    ir_gradients(outputs[0], ir_unary(OP_SIN, outputs[0]), INPUTS, r.values, outputs + 2);
    for (int i = 0; i < INPUTS; i++) {
        outputs[2 + i] = outputs[2 + i] ? outputs[2 + i] : ir_full_like(r.values[i], 0);
    }
    if (m->is_promoted) {
        ir_promote_to_double(OUTPUTS, outputs);
    }
}

static session *open_session(const backend *target, bool optimizes)
{
    compiler how = {target, &reference_backend, .optimizes = optimizes};
    cache *c = NULL;
    session *s = NULL;
    REQUIRE_OK(cache_create(&how, SIZE_MAX, &c));
    REQUIRE_OK(session_create(c, &(session_options){.threads = 1}, &s));
    return s;
}

static void close_session(session *s)
{
    cache *c = s->cache;
    session_free(s);
    cache_free(c);
}

static bool run_model(session *s, model m, const onr_tensor *const *inputs)
{
    const text selection = {0};
    request wanted = {.inputs = inputs,
                      .input_count = INPUTS,
                      .output_count = OUTPUTS,
                      .build = build_model,
                      .argument = &m,
                      .selection = &selection};
    return CHECK_THAT(session_run(s, &wanted) == ONR_OK, "graph %d: %s", (int)m.seed,
                      onr_last_error());
}

/* The largest difference, over the largest element or 1. Infinite if the shapes differ. */
static double error_between(const onr_tensor *actual, const onr_tensor *expected)
{
    double difference = 0;
    double largest = 1;
    for (int axis = 0; axis < RANK; axis++) {
        if (actual->shape[axis] != expected->shape[axis]) {
            return INFINITY;
        }
    }
    for (int64_t i = 0; i < expected->count; i++) {
        double gap_here = fabs(tensor_double(actual, i) - tensor_double(expected, i));
        difference = isnan(gap_here) ? INFINITY : fmax(difference, gap_here);
        largest = fmax(largest, fabs(tensor_double(expected, i)));
    }
    return difference / largest;
}

static void compare_at_random_sizes(session *tuned, uint64_t seed, generator *sizes)
{
    const int64_t awkward[] = {0, 1, 1, 1, 2, 2, 3, 3, 4, 5, 7, 9, 17};
    const onr_tensor *inputs[INPUTS];
    for (int i = 0; i < INPUTS; i++) {
        int64_t chosen[RANK];
        for (int axis = 0; axis < RANK; axis++) {
            chosen[axis] = awkward[choose(sizes, COUNT_OF(awkward))];
        }
        inputs[i] = patterned_tensor(RANK, chosen, i);
    }
    session *oracle = open_session(&reference_backend, false);
    session *exact = open_session(&reference_backend, false);
    if (run_model(oracle, (model){seed, inputs, false}, inputs) &&
        run_model(exact, (model){seed, inputs, true}, inputs) &&
        run_model(tuned, (model){seed, NULL, false}, inputs)) {
        for (size_t i = 0; i < OUTPUTS; i++) {
            /* The oracle's own distance from double shows how much this graph magnifies rounding.
             */
            double rounding = error_between(session_result(oracle, i), session_result(exact, i));
            double error = error_between(session_result(tuned, i), session_result(exact, i));
            CHECK_THAT(isfinite(error) && error < 1e-4 + 100 * rounding,
                       "graph %d, output %zu: error %g, rounding %g", (int)seed, i, error,
                       rounding);
        }
    }
    close_session(exact);
    close_session(oracle);
    for (int i = 0; i < INPUTS; i++) {
        onr_tensor_release((onr_tensor *)inputs[i]);
    }
}

void check_random_graphs(const backend *tested, uint64_t usual_count)
{
    const char *wanted = getenv("ONNXRUN_RANDOM_GRAPHS");
    uint64_t count = wanted ? strtoull(wanted, NULL, 10) : usual_count;
    for (uint64_t seed = 1; seed <= count; seed++) {
        session *tuned = open_session(tested, true);
        generator sizes = {.state = ~seed};
        for (int turn = 0; turn < SIZES_TRIED; turn++) {
            compare_at_random_sizes(tuned, seed, &sizes);
        }
        close_session(tuned);
    }
}
