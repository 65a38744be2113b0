/* Cumulative sums and products, and linear recurrences, along any axis of any strides. Totals of
 * float32 are kept in double. */
#include <stdalign.h>
#include <string.h>

#include "base/arithmetic.h"
#include "kernels/data/lowerings.h"
#include "kernels/loop_nest.h"
#include "kernels/pointwise/loops.h"
#include "runtime/compile/reversed.h"

enum {
    ITEM_ELEMENTS = 4096,
    BAND_COLUMNS = 2048,
    /* Threads with shorter parts of each row would prefetch each other's cache lines. */
    LEAST_SHARED_COLUMNS = 1024,
    FEWEST_COLUMNS = 8
};

#define SCAN(name, type, total_type, next)                                          \
    static void name(const scan_job *wanted)                                        \
    {                                                                               \
        const scan_job job = *wanted;                                               \
        for (int64_t line = 0; line < job.count; line++) {                          \
            type *results = (type *)job.data[0] + line * job.across[0];             \
            const type *terms = (const type *)job.data[1] + line * job.across[1];   \
            const type *factors = (const type *)job.data[2] + line * job.across[2]; \
            total_type total = *results = *terms;                                   \
            for (int64_t i = 1; i < job.length; i++) {                              \
                const total_type term = terms[i * job.along[1]];                    \
                const total_type factor = factors[i * job.along[2]];                \
                (void)factor;                                                       \
                total = (next);                                                     \
                results[i * job.along[0]] = (type)total;                            \
            }                                                                       \
        }                                                                           \
    }

#define SCANS(name, type, total_type)                      \
    SCAN(sum_##name, type, total_type, total + term)       \
    SCAN(product_##name, type, total_type, (total * term)) \
    SCAN(recurrence_##name, type, total_type, term + total * factor)

SCANS(float32, float, double)
SCANS(float64, double, double)
SCANS(uint32, uint32_t, uint32_t)
SCANS(uint64, uint64_t, uint64_t)

/* These scan one line after another, with any strides. */
static scan_loop *const line_scans[SCAN_TYPE_COUNT][SCAN_KIND_COUNT] = {
    {sum_float32, product_float32, recurrence_float32},
    {sum_float64, product_float64, recurrence_float64},
    {sum_uint32, product_uint32, recurrence_uint32},
    {sum_uint64, product_uint64, recurrence_uint64},
};

typedef struct scan {
    const simd *isa;
    int axis; /* As the views are arranged. */
} scan;

/* Outer loops around `count` lines, of which a work item has `piece`. */
typedef struct bound_scan {
    loop_nest outer;
    int64_t count;
    int64_t piece;
    bool is_side_by_side;
    scan_loop *loop;
    scan_job job; /* But for its data and count. */
} bound_scan;

/* A few lines are too little for a work item, so a longer loop outside them takes their place. */
static void prefer_longer_loop(loop_nest *loops)
{
    const int last = loops->rank - 1;
    if (last > 0 && loops->sizes[last] < smaller(FEWEST_COLUMNS, loops->sizes[last - 1])) {
        const loop_nest given = *loops;
        for (int i = 0; i < 2; i++) {
            loops->sizes[last - i] = given.sizes[last - 1 + i];
            loops->axes[last - i] = given.axes[last - 1 + i];
        }
    }
}

static size_t bind_scan(const kernel_call *call)
{
    const scan *s = call->parameters;
    bound_scan *bound = call->state;
    view others = call->views[0];
    bound->job.length = others.shape[s->axis];
    others.shape[s->axis] = 1;
    bound->outer = loop_nest_over(others.shape, others.rank, call->views, call->view_count);
    prefer_longer_loop(&bound->outer);
    int across = 0;
    bound->count = loop_nest_pop(&bound->outer, &across);

    const int type =
        (onr_type_is_floating(others.type) ? 0 : 2) + (onr_type_size(others.type) == 8);
    const int kind = (int)(call->node->is.op - OP_CUMULATIVE_SUM);
    scan_loop *side_by_side = s->isa->data->scan[type][kind];
    bound->is_side_by_side = side_by_side && bound->count >= FEWEST_COLUMNS;
    for (int i = 0; i < SCAN_VIEWS; i++) {
        bound->job.along[i] = call->views[i].strides[s->axis];
        bound->job.across[i] = call->views[i].strides[across];
        bound->is_side_by_side &= bound->job.across[i] == 1;
    }
    bound->loop = bound->is_side_by_side ? side_by_side : line_scans[type][kind];
    const int64_t shares = divide_up(pool_size(call->workers), loop_nest_count(&bound->outer));
    const int64_t share =
        larger(round_up(divide_up(bound->count, shares), 64), LEAST_SHARED_COLUMNS);
    bound->piece = bound->is_side_by_side ? smaller(BAND_COLUMNS, share)
                                          : divide_up(ITEM_ELEMENTS, bound->job.length);
    return 0;
}

static void scan_items(void *argument, int64_t first, int64_t end, int worker)
{
    (void)worker;
    const kernel_call *call = argument;
    const scan *s = call->parameters;
    const bound_scan *bound = call->state;
    const onr_type type = call->views->type;
    const int64_t size = (int64_t)onr_type_size(type);
    const int64_t pieces = divide_up(bound->count, bound->piece);
    alignas(64) char totals[BAND_COLUMNS * sizeof(double)];
    scan_job job = bound->job;
    job.totals = totals;
    for (int64_t index = first; index < end; index++) {
        const int64_t line = index % pieces * bound->piece;
        job.count = smaller(bound->piece, bound->count - line);
        for (int i = 0; i < SCAN_VIEWS; i++) {
            const int64_t outer = loop_nest_offset(&bound->outer, &call->views[i], index / pieces);
            job.data[i] = (char *)call->views[i].data + (outer + line * job.across[i]) * size;
        }
        if (bound->is_side_by_side) {
            memcpy(job.data[0], job.data[1], (size_t)(job.count * size));
            s->isa->elements->convert(type, job.data[1], 1,
                                      onr_type_is_floating(type) ? ONR_TYPE_FLOAT64 : type, totals,
                                      1, job.count);
        }
        bound->loop(&job);
    }
}

static onr_status run_scan(const kernel_call *call)
{
    const bound_scan *bound = call->state;
    run_ranges(
        call->workers, loop_nest_count(&bound->outer) * divide_up(bound->count, bound->piece),
        smaller(bound->piece, bound->count) * bound->job.length * 2, scan_items, (void *)call);
    return ONR_OK;
}

static const kernel scan_kernel = {"cumulative", sizeof(bound_scan), bind_scan, .run = run_scan};

/* A scan from the end is one of a reversed view, and its result is reversed in turn. So the result
 * is written in the operand's direction, and then needs no copy. */
void lower_scan(const simd *isa, lowering *l, const group *fused)
{
    value x = fused->result;
    const int axis = (int)x->is.integers[0];
    const placement terms = lower_operand(l, operand(x, 0));
    const placement factors = lower_operand(l, operand(x, x->is.operand_count - 1));
    const axis_order order = order_like_operands(&x->shape, &terms, 1);
    const placement result = terms.strides[axis]->present < 0
                                 ? lower_result_reversed(l, x, &order, axis)
                                 : lower_result(l, x, &order);
    const scan s = {isa, place_in_order(&order, axis)};
    const placement placements[SCAN_VIEWS] = {placement_arranged(&result, &order),
                                              placement_arranged(&terms, &order),
                                              placement_arranged(&factors, &order)};
    lower_emit(l, &scan_kernel, x, &s, sizeof s, placements, SCAN_VIEWS);
}
