/* Gather, for every type. The result is a dense [outer, lookups, block]. */
#include "base/arithmetic.h"
#include "graph/build.h"
#include "kernels/data/copy.h"
#include "kernels/data/lookups.h"
#include "kernels/data/lowerings.h"
#include "kernels/data/moves.h"

enum {
    ITEM_ELEMENTS = 8192,
    /* How many lookups ahead a long block is prefetched. */
    PREFETCH_DISTANCE = 4,
    /* The views are the result, the source, and then the indices for each indexed axis. */
    FIRST_INDICES = 2
};

typedef struct gather {
    const simd *isa;
    axis_order order; /* The result's. */
} gather;

/* The source's axes that are not indexed, on one side of those that are: loops around a line. */
typedef struct other_axes {
    lattice loops;
    int64_t length;
    int64_t stride;
} other_axes;

typedef struct gather_job {
    lookups lookups;
    char *result;
    int64_t element_size;
    other_axes outer;
    other_axes block;
    int64_t block_size;  /* In bytes. */
    int64_t item_length; /* Of the outer line. */
} gather_job;

/* One tile of lookups, at each of several positions along the outer line. Steps are in bytes. */
typedef struct batch {
    char *target;
    char *source;
    const lookup_tile *tile;
    int64_t positions;
    int64_t target_step;
    int64_t source_step;
} batch;

ALWAYS_INLINE void move_blocks(move m, const void *job)
{
    const batch b = *(const batch *)job;
    const int64_t count = b.tile->count;
    for (int64_t position = 0; position < b.positions; position++) {
        char *target = b.target + position * b.target_step;
        const char *source = b.source + position * b.source_step;
#pragma GCC unroll 4
        for (int64_t i = 0; i < count; i++) {
            if (m.unit == 0) {
                __builtin_prefetch(source +
                                   b.tile->offsets[smaller(i + PREFETCH_DISTANCE, count - 1)]);
            }
            move_bytes(m, target + i * m.size, source + b.tile->offsets[i]);
        }
    }
}

static void copy_strided_blocks(const gather_job *g, const batch *b)
{
    const int64_t size = g->element_size;
    const int64_t rows = lattice_count(&g->block.loops);
    const int64_t columns = g->block.length;
    for (int64_t position = 0; position < b->positions; position++) {
        char *target = b->target + position * b->target_step;
        for (int64_t i = 0; i < b->tile->count; i++) {
            char *source = b->source + position * b->source_step + b->tile->offsets[i];
            for (int64_t row = 0; row < rows; row++, target += columns * size) {
                copy_matrix((size_t)size, 1, columns, (matrix){target, columns, 1},
                            (matrix){source + lattice_offset(&g->block.loops, row) * size, 0,
                                     g->block.stride});
            }
        }
    }
}

static void gather_items(void *argument, int64_t first, int64_t end, int worker)
{
    (void)worker;
    gather_job *g = argument;
    const int64_t tiles = g->lookups.tile_count;
    const int64_t pieces = divide_up(g->outer.length, g->item_length);
    lookup_tile tile;
    batch b = {.tile = &tile,
               .target_step = g->lookups.count * g->block_size,
               .source_step = g->outer.stride * g->element_size};
    for (int64_t index = first; index < end; index++) {
        if ((index == first || tiles > 1) && !lookups_locate(&g->lookups, index % tiles, &tile)) {
            return;
        }
        const int64_t position = index / tiles % pieces * g->item_length;
        const int64_t line = index / tiles / pieces;
        b.positions = smaller(g->item_length, g->outer.length - position);
        b.target = g->result + (line * g->outer.length + position) * b.target_step +
                   tile.first * g->block_size;
        b.source = (char *)g->lookups.indexed->data + tile.base + position * b.source_step +
                   lattice_offset(&g->outer.loops, line) * g->element_size;
        if (g->block.loops.rank == 0 && g->block.stride == 1) {
            run_moves(move_blocks, g->block_size, &b);
        } else {
            copy_strided_blocks(g, &b);
        }
    }
}

static other_axes innermost_as_line(lattice loops)
{
    if (loops.rank == 0) {
        return (other_axes){loops, 1, 1};
    }
    const int last = --loops.rank;
    return (other_axes){loops, loops.sizes[last], loops.strides[last]};
}

static void find_other_axes(gather_job *g, const kernel_call *call)
{
    const axis_order *order = &((const gather *)call->parameters)->order;
    const view *source = &call->views[1];
    const int first = (int)call->node->is.integers[0];
    const int end = first + call->views[FIRST_INDICES].rank;
    const int first_place = first < end ? place_in_order(order, first) : first;
    lattice sides[2] = {0};
    for (int place = 0; place < call->views->rank; place++) {
        const int axis = order->axes[place];
        const int own = axis < first ? axis : axis + source->rank - call->views->rank;
        if (axis < first || axis >= end) {
            lattice_append(&sides[place >= first_place], source->shape[own], source->strides[own]);
        }
    }
    g->outer = innermost_as_line(sides[0]);
    g->block = innermost_as_line(sides[1]);
}

static onr_status run_gather(const kernel_call *call)
{
    gather_job g;
    g.result = call->views->data;
    g.element_size = (int64_t)onr_type_size(call->views->type);
    find_other_axes(&g, call);
    const int64_t block = lattice_count(&g.block.loops) * g.block.length;
    g.block_size = block * g.element_size;
    lookups_open(&g.lookups, ((const gather *)call->parameters)->isa, call, &call->views[1],
                 FIRST_INDICES, block);
    const int64_t tile_lookups = g.lookups.tile_rows * g.lookups.tile_columns;
    g.item_length = smaller(g.outer.length, divide_up(ITEM_ELEMENTS, tile_lookups * block));
    run_ranges(call->workers,
               lattice_count(&g.outer.loops) * divide_up(g.outer.length, g.item_length) *
                   g.lookups.tile_count,
               g.item_length * tile_lookups * (cost_of_moving(g.block_size) + 4), gather_items, &g);
    return lookups_status(&g.lookups);
}

static const kernel gather_kernel = {"gather", 0, NULL, .run = run_gather};

/* A vector of indices takes the place of its axis, so the result can keep the source's layout. */
void lower_gather(const simd *isa, lowering *l, const group *fused)
{
    value x = fused->result;
    placement placements[FIRST_INDICES + MAX_RANK];
    placements[1] = lower_operand_unaligned(l, operand(x, 0));
    for (int i = 1; i < x->is.operand_count; i++) {
        placements[1 + i] = lower_operand(l, operand(x, i));
    }
    const bool keeps_axes = x->is.operand_count == 2 && operand(x, 1)->shape.rank == 1;
    const gather g = {isa, keeps_axes ? placement_order(&placements[1]) : order_row_major()};
    placements[0] = lower_result(l, x, &g.order);
    lower_emit(l, &gather_kernel, x, &g, sizeof g, placements, 1 + x->is.operand_count);
}

/* ---- Indices of 32 bits ---- */

static int first_index_operand(value x)
{
    return x->is.op == OP_GATHER ? 1 : 2;
}

static bool is_cast_of_int32(value x)
{
    return x->is.op == OP_CAST && operand(x, 0)->type == ONR_TYPE_INT32;
}

bool has_widened_indices(value x)
{
    for (int i = first_index_operand(x); i < x->is.operand_count; i++) {
        if (is_cast_of_int32(operand(x, i))) {
            return true;
        }
    }
    return false;
}

value read_narrow_indices(value x)
{
    value operands[2 + MAX_RANK];
    for (int i = 0; i < x->is.operand_count; i++) {
        const bool is_widened = i >= first_index_operand(x) && is_cast_of_int32(operand(x, i));
        operands[i] = is_widened ? operand(operand(x, i), 0) : operand(x, i);
    }
    return graph_rebuild(x->graph, x, operands);
}
