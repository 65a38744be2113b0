/* The scatters, for every type, and the check of labels. The updates are a dense [outer, lookups,
 * block]. Those of one element are applied in order by one thread, so threads share out the result:
 * by positions along the outer axes, and if those are few, by ranges of offsets. */
#include <math.h>

#include "base/arithmetic.h"
#include "base/stop.h"
#include "kernels/data/copy.h"
#include "kernels/data/lookups.h"
#include "kernels/data/lowerings.h"
#include "kernels/data/moves.h"
#include "runtime/compile/cache_update.h"
#include "runtime/faults.h"
#include "runtime/view.h"

enum {
    ITEM_ELEMENTS = 8192,
    REMOTE_COST = 8, /* Of an update to an element in another core's cache. */
    /* A block this wide is worth a call of its own. */
    WIDE_BLOCK = 16,
    /* The views are the result, its first contents, the updates, and then the indices. */
    FIRST_INDICES = 3
};

/* One tile of updates, at one position along the outer axes. */
typedef struct batch {
    char *target;
    const char *updates;
    const lookup_tile *tile;
    int64_t block; /* In elements. */
} batch;

typedef void batch_loop(const batch *b);

#define LOOP(name, type, combined)                                   \
    static void name(const batch *wanted)                            \
    {                                                                \
        const batch b = *wanted;                                     \
        const type *updates = (const type *)b.updates;               \
        for (int64_t i = 0, count = b.tile->count; i < count; i++) { \
            type *target = (type *)(b.target + b.tile->offsets[i]);  \
            const type *end = target + b.block;                      \
            do {                                                     \
                const type x = *target;                              \
                const type y = *updates++;                           \
                *target = (type)(combined);                          \
            } while (++target < end);                                \
        }                                                            \
    }

/* Signed integers use those of the unsigned ones, which wrap. 1U keeps the narrow ones unsigned. */
#define ARITHMETIC(name, type)    \
    LOOP(add_##name, type, x + y) \
    LOOP(multiply_##name, type, (1U * x * y))

/* A NaN in x fails the comparison, and stays. */
#define EXTREMES(name, type, is_nan)                         \
    LOOP(minimum_##name, type, (is_nan) ? y : y < x ? y : x) \
    LOOP(maximum_##name, type, (is_nan) ? y : y > x ? y : x)

ARITHMETIC(float32, float)
ARITHMETIC(float64, double)
ARITHMETIC(uint8, uint8_t)
ARITHMETIC(uint16, uint16_t)
ARITHMETIC(uint32, uint32_t)
ARITHMETIC(uint64, uint64_t)
EXTREMES(float32, float, isnan(y))
EXTREMES(float64, double, isnan(y))
EXTREMES(int8, int8_t, false)
EXTREMES(int16, int16_t, false)
EXTREMES(int32, int32_t, false)
EXTREMES(int64, int64_t, false)
EXTREMES(uint8, uint8_t, false)
EXTREMES(uint16, uint16_t, false)
EXTREMES(uint32, uint32_t, false)
EXTREMES(uint64, uint64_t, false)

#define ROW(name, arithmetic) \
    add_##arithmetic, multiply_##arithmetic, minimum_##name, maximum_##name

static batch_loop *const combining_loops[LANE_TYPE_COUNT][COMBINE_MAXIMUM + 1] = {
    [ONR_TYPE_FLOAT32] = {ROW(float32, float32)},
    [ONR_TYPE_FLOAT64] = {ROW(float64, float64)},
    [ONR_TYPE_INT8] = {ROW(int8, uint8)},
    [ONR_TYPE_INT16] = {ROW(int16, uint16)},
    [ONR_TYPE_INT32] = {ROW(int32, uint32)},
    [ONR_TYPE_INT64] = {ROW(int64, uint64)},
    [ONR_TYPE_UINT8] = {ROW(uint8, uint8)},
    [ONR_TYPE_UINT16] = {ROW(uint16, uint16)},
    [ONR_TYPE_UINT32] = {ROW(uint32, uint32)},
    [ONR_TYPE_UINT64] = {ROW(uint64, uint64)},
    [ONR_TYPE_BOOL] = {maximum_uint8, minimum_uint8, minimum_uint8, maximum_uint8},
};

ALWAYS_INLINE void replace_blocks(move m, const void *job)
{
    const batch b = *(const batch *)job;
#pragma GCC unroll 2
    for (int64_t i = 0, count = b.tile->count; i < count; i++) {
        move_bytes(m, b.target + b.tile->offsets[i], b.updates + i * m.size);
    }
}

typedef struct scatter_job {
    lookups lookups;
    const char *updates;
    batch_loop *combine;          /* NULL if it replaces. */
    const combine_loops *vectors; /* For wide blocks, if it has them. */
    int64_t outer;
    int64_t outer_step; /* In the result, in bytes. */
    int64_t block;
    int64_t block_size; /* In bytes. */
    int64_t item_length;
    int64_t shares;
} scatter_job;

static bool has_wide_blocks(const scatter_job *s)
{
    return s->combine ? s->vectors && s->block >= WIDE_BLOCK : s->block_size > LONGEST_SHORT_MOVE;
}

static void apply_wide_blocks(const scatter_job *s, const batch *b, int64_t share)
{
    const int64_t span = divide_up(s->outer_step, s->shares);
    for (int64_t i = 0; i < b->tile->count; i++) {
        const int64_t offset = b->tile->offsets[i];
        const char *update = b->updates + i * s->block_size;
        if (b->tile->base + offset < share * span || b->tile->base + offset >= (share + 1) * span) {
            continue;
        }
        if (s->combine) {
            s->vectors->columns(
                &(strip){b->target + offset, update, 1, s->block, .accumulates = true});
        } else {
            memcpy(b->target + offset, update, (size_t)s->block_size);
        }
    }
}

static void scatter_items(void *argument, int64_t first, int64_t end, int worker)
{
    (void)worker;
    scatter_job *s = argument;
    lookup_tile tile;
    for (int64_t index = first; index < end; index++) {
        const int64_t start = index / s->shares * s->item_length;
        for (int64_t i = 0; i < s->lookups.tile_count && !stop_gives_up_soon(); i++) {
            if (!lookups_locate(&s->lookups, i, &tile)) {
                return;
            }
            for (int64_t outer = start; outer < smaller(s->outer, start + s->item_length);
                 outer++) {
                const batch b = {
                    (char *)s->lookups.indexed->data + outer * s->outer_step + tile.base,
                    s->updates + (outer * s->lookups.count + tile.first) * s->block_size, &tile,
                    s->block};
                if (has_wide_blocks(s)) {
                    apply_wide_blocks(s, &b, index % s->shares);
                } else if (s->combine) {
                    s->combine(&b);
                } else {
                    run_moves(replace_blocks, s->block_size, &b);
                }
            }
        }
    }
}

/* If threads have shared the copy, a lone one would have to fetch the result from their caches, at
 * several times the cost. So unless the updates are few, they are shared when the copy is. */
static int64_t cost_of_piece(const kernel_call *call, int64_t updates, int64_t pieces)
{
    const int64_t bytes = view_count(call->views) * (int64_t)onr_type_size(call->views->type);
    return larger(updates, smaller(cost_of_moving(bytes) / pieces, REMOTE_COST * updates));
}

static onr_status run_scatter(const kernel_call *call)
{
    const view *result = &call->views[0];
    const int64_t size = (int64_t)onr_type_size(result->type);
    if (result->data != call->views[1].data) {
        copy_view(result, &call->views[1], call->workers);
    }
    if (view_count(&call->views[2]) == 0) {
        return ONR_OK;
    }
    scatter_job s = {.updates = call->views[2].data,
                     .outer = product_of(result->shape, (int)call->node->is.integers[0])};
    if (call->node->is.op != OP_SCATTER_REPLACE) {
        const combine_kind kind = combine_kind_for(call->node->is.op);
        s.combine = combining_loops[result->type][kind];
        s.vectors = isa_of(call)->data->combine[result->type][kind];
    }
    s.outer_step = (int64_t)view_extent_of(result).size / s.outer;
    const int64_t per_outer = view_count(&call->views[2]) / s.outer;
    s.block = per_outer / view_count(&call->views[FIRST_INDICES]);
    s.block_size = s.block * size;
    lookups_open(&s.lookups, isa_of(call), call, result, FIRST_INDICES, s.block);
    s.item_length = divide_up(ITEM_ELEMENTS, smaller(per_outer, TILE_LOOKUPS * s.block));
    const int64_t pieces = divide_up(s.outer, s.item_length);
    const int64_t cost = cost_of_piece(call, smaller(s.outer, s.item_length) * per_outer, pieces);
    s.shares = has_wide_blocks(&s) ? smaller(divide_up(pool_size(call->workers), pieces),
                                             divide_up(cost, 4 * ITEM_ELEMENTS))
                                   : 1;
    run_ranges(call->workers, pieces * s.shares, cost / s.shares, scatter_items, &s);
    return lookups_status(&s.lookups);
}

static const kernel scatter_kernel = {"scatter", 0, NULL, .run = run_scatter};

void lower_scatter(const simd *isa, lowering *l, const group *fused)
{
    value x = fused->result;
    const axis_order order = order_row_major();
    placement placements[FIRST_INDICES + MAX_RANK];
    placements[1] = lower_operand_unaligned(l, operand(x, 0));
    placements[2] = lower_operand_in(l, operand(x, 1), &order);
    for (int i = 2; i < x->is.operand_count; i++) {
        placements[1 + i] = lower_operand(l, operand(x, i));
    }
    placements[0] = lower_scatter_in_place(l, x) ? placements[1] : lower_result(l, x, &order);
    lower_step(isa, l, x, &scatter_kernel, placements, 1 + x->is.operand_count);
    lower_allow_overwrite(l, 1);
}

/* ---- Labels ---- */

static onr_status run_check_labels(const kernel_call *call)
{
    copy_view(&call->views[0], &call->views[1], call->workers);
    const int64_t *labels = call->views[0].data;
    const int64_t classes = call->sizes[0];
    for (int64_t i = 0, count = view_count(call->views); i < count; i++) {
        if ((uint64_t)labels[i] >= (uint64_t)classes) {
            return fail_for_label(labels[i], classes);
        }
    }
    return ONR_OK;
}

static const kernel check_labels_kernel = {"check_labels", 0, NULL, .run = run_check_labels};

void lower_check_labels(const simd *isa, lowering *l, const group *fused)
{
    (void)isa;
    value x = fused->result;
    const axis_order order = order_row_major();
    const placement labels = lower_operand_unaligned(l, operand(x, 0));
    const placement placements[] = {lower_result(l, x, &order), labels};
    lower_emit(l, &check_labels_kernel, x, NULL, 0, placements, 2);
}
