/* The gradients of the norms and of softmax, and cross-entropy with its gradient. Each takes dense
 * rows, and reads and writes a row once, while it is in the cache. */
#include <string.h>

#include "base/arithmetic.h"
#include "graph/build.h"
#include "kernels/loop_nest.h"
#include "kernels/nn/loops.h"
#include "kernels/nn/lowerings.h"

enum {
    PASSES = 4, /* Roughly, over a row. */
    TILE_FLOATS = 4096,
    /* The scale's gradient is summed in parts that depend on the shape alone. */
    MOST_PARTS = 32,
    LEAST_PART_ROWS = 4
};

static int64_t row_length(const kernel_call *call)
{
    return call->views->shape[call->views->rank - 1];
}

static int64_t row_count(const kernel_call *call)
{
    return product_of(call->views->shape, call->views->rank - 1);
}

static float *row_of(const kernel_call *call, int which, int64_t row)
{
    return (float *)call->views[which].data + row * row_length(call);
}

/* The order in which x lies now, but with its last axis innermost. */
static axis_order order_of_rows(lowering *l, value x)
{
    const placement now = lower_operand_unaligned(l, x);
    return order_by_rows(&now);
}

/* ---- The norms ---- */

enum {
    NORM_INPUT = NORM_BY_SCALE + 1,
    NORM_SCALE,
    NORM_COTANGENT,
    NORM_VIEWS
};

static int64_t part_count(const kernel_call *call)
{
    return smaller(larger(row_count(call) / LEAST_PART_ROWS, 1), MOST_PARTS);
}

static int64_t part_stride(const kernel_call *call)
{
    return round_up(row_length(call), MEMORY_ALIGNMENT / sizeof(float));
}

static size_t bind_norm_gradient(const kernel_call *call)
{
    return (size_t)(part_count(call) * part_stride(call)) * sizeof(float);
}

static void differentiate_parts(void *argument, int64_t first, int64_t end, int worker)
{
    (void)worker;
    const kernel_call *call = argument;
    const view *scale = &call->views[NORM_SCALE];
    const int64_t length = row_length(call);
    for (int64_t part = first; part < end; part++) {
        const int64_t row = row_count(call) * part / part_count(call);
        const row_gradient_job job = {{(opcode)call->node->is.integers[0],
                                       row_of(call, NORM_BY_INPUT, row),
                                       row_of(call, NORM_INPUT, row), length,
                                       row_count(call) * (part + 1) / part_count(call) - row,
                                       length, .scale = {scale->data, scale->strides[0] == 0},
                                       .epsilon = (float)call->node->is.doubles[0]},
                                      row_of(call, NORM_COTANGENT, row),
                                      (float *)call->scratch + part * part_stride(call)};
        memset(job.by_scale, 0, (size_t)length * sizeof(float));
        isa_of(call)->nn->norm_gradient(&job);
    }
}

static onr_status run_norm_gradient(const kernel_call *call)
{
    const int64_t parts = part_count(call);
    run_ranges(call->workers, parts, PASSES * view_count(call->views) / parts, differentiate_parts,
               (void *)call);
    isa_of(call)->reduce_rows(&(reduce_job){REDUCE_SUM,
                                            {1, 1, parts},
                                            row_length(call),
                                            {call->scratch, {0, 0, part_stride(call)}},
                                            .output = call->views[NORM_BY_SCALE].data});
    return ONR_OK;
}

void lower_norm_gradient(const simd *isa, lowering *l, const group *fused)
{
    static const kernel norm_gradient_kernel = {"norm_gradient", .bind = bind_norm_gradient,
                                                .run = run_norm_gradient, .further_results = 1};
    value x = fused->result;
    const axis_order order = order_of_rows(l, operand(x, 0));
    const axis_order plain = order_row_major();
    placement placements[NORM_VIEWS];
    placements[NORM_INPUT] = lower_operand_in(l, operand(x, 0), &order);
    placements[NORM_SCALE] = lower_line_parameter(l, operand(x, 1));
    placements[NORM_COTANGENT] = lower_operand_in(l, operand(x, 2), &order);
    placements[NORM_BY_INPUT] =
        lower_sibling_result(l, x, NORM_BY_INPUT, &operand(x, 0)->shape, &order);
    placements[NORM_BY_SCALE] =
        lower_sibling_result(l, x, NORM_BY_SCALE, &operand(x, 1)->shape, &plain);
    lower_step(isa, l, x, &norm_gradient_kernel, placements, NORM_VIEWS);
    lower_allow_overwrite(l, NORM_COTANGENT);
}

/* ---- Softmax ---- */

static void differentiate_softmax(void *argument, int64_t first, int64_t end, int worker)
{
    (void)worker;
    const kernel_call *call = argument;
    const lines_job rows = {(opcode)call->node->is.integers[1], row_of(call, 0, first),
                            row_of(call, 1, first), .count = end - first,
                            .length = row_length(call)};
    isa_of(call)->nn->softmax_gradient(
        &(row_gradient_job){rows, .cotangent = row_of(call, 2, first)});
}

static onr_status run_softmax_gradient(const kernel_call *call)
{
    run_ranges(call->workers, row_count(call), PASSES * row_length(call), differentiate_softmax,
               (void *)call);
    return ONR_OK;
}

bool is_along_last_axis(value x)
{
    return x->is.integers[0] == x->shape.rank - 1;
}

void lower_softmax_gradient(const simd *isa, lowering *l, const group *fused)
{
    static const kernel softmax_gradient_kernel = {"softmax_gradient", .run = run_softmax_gradient};
    value x = fused->result;
    const axis_order order = order_of_rows(l, operand(x, 0));
    placement placements[3];
    placements[1] = lower_operand_in(l, operand(x, 0), &order);
    placements[2] = lower_operand_in(l, operand(x, 1), &order);
    placements[0] = lower_result(l, x, &order);
    lower_step(isa, l, x, &softmax_gradient_kernel, placements, COUNT_OF(placements));
    lower_allow_overwrite(l, 2);
}

/* ---- Cross-entropy ---- */

enum {
    ENTROPY_FIRST_OPERAND = ENTROPY_LOSSES + 1
};

static const float *entropy_operand(const kernel_call *call, int which)
{
    return call->views[ENTROPY_FIRST_OPERAND + which].data;
}

static void measure_entropy(void *argument, int64_t first, int64_t end, int worker)
{
    (void)worker;
    const kernel_call *call = argument;
    const simd *isa = isa_of(call);
    const int64_t classes = row_length(call);
    cross_entropy_job job = {.classes = classes, .floors = entropy_operand(call, ENTROPY_FLOORS)};
    job.floor_sum = isa->reduce_row(REDUCE_SUM, job.floors, classes);
    for (int64_t row = first; row < end; row += job.count) {
        job.count = smaller(divide_up(TILE_FLOATS, classes), end - row);
        job.rows = row_of(call, ENTROPY_GRADIENT, row);
        job.labels = entropy_operand(call, ENTROPY_LABELS) + row;
        job.peaks = entropy_operand(call, ENTROPY_PEAKS) + row;
        job.losses = (float *)call->views[ENTROPY_LOSSES].data + row;
        isa->nn->softmax_rows(&(lines_job){OP_LOG_SOFTMAX, job.rows,
                                           entropy_operand(call, ENTROPY_LOGITS) + row * classes,
                                           classes, job.count, .length = classes});
        isa->nn->cross_entropy(&job);
    }
}

static onr_status run_cross_entropy(const kernel_call *call)
{
    run_ranges(call->workers, row_count(call), 2 * PASSES * row_length(call), measure_entropy,
               (void *)call);
    return ONR_OK;
}

void lower_cross_entropy(const simd *isa, lowering *l, const group *fused)
{
    static const kernel cross_entropy_kernel = {"cross_entropy", .run = run_cross_entropy};
    value x = fused->result;
    const axis_order order = order_row_major();
    placement placements[ENTROPY_FIRST_OPERAND + ENTROPY_OPERANDS];
    for (int i = 0; i < ENTROPY_OPERANDS; i++) {
        placements[ENTROPY_FIRST_OPERAND + i] = lower_operand_in(l, operand(x, i), &order);
    }
    for (int result = 0; result < ENTROPY_FIRST_OPERAND; result++) {
        value like = operand(x, result == ENTROPY_LOSSES ? ENTROPY_LABELS : ENTROPY_LOGITS);
        placements[result] = lower_sibling_result(l, x, result, &like->shape, &order);
    }
    lower_step(isa, l, x, &cross_entropy_kernel, placements, COUNT_OF(placements));
    lower_allow_overwrite(l, ENTROPY_FIRST_OPERAND + ENTROPY_LOGITS);
}
