/* A copy between views as loops in the order of the target's memory. Two of them are cut into
 * tiles, and a work item is one matrix of those. */
#include "kernels/data/copy.h"

#include <stdlib.h>

#include "base/arithmetic.h"
#include "kernels/data/moves.h"
#include "kernels/loop_nest.h"

enum {
    ITEM_BYTES = 16384,
    LONGEST_RUN = 1 << 16, /* In bytes. */
    /* The width of a tile of a transpose, so that both sides use whole cache lines. */
    TRANSPOSED_BYTES = 128,
    /* A tile has whole rows if the source's cache lines for them all stay in the L1 cache. */
    MOST_STREAMS = 96,
    ALIASING_BYTES = 1024, /* Lines a multiple of this apart compete for a few of its sets. */
    LONG_RUN = 512,        /* In bytes. */
    SMALL_MATRIX = 32
};

/* Steps are in bytes. */
typedef struct loop {
    int64_t count;
    int64_t target_step;
    int64_t source_step;
    int64_t tile;
} loop;

typedef struct copy_job {
    char *target;
    char *source;
    int64_t size; /* Of an element, or of a short run of them. */
    int rank;
    loop loops[MAX_RANK + 2]; /* The outermost first. The last runs along a matrix's rows. */
    int row_loop;
} copy_job;

static void copy_items(void *argument, int64_t first, int64_t end, int worker)
{
    (void)worker;
    const copy_job *c = argument;
    const int last = c->rank - 1;
    const loop *rows = &c->loops[c->row_loop];
    const loop *columns = &c->loops[last];
    int64_t position[MAX_RANK + 2] = {0};
    for (int64_t i = last, rest = first; rest > 0; i--) {
        const int64_t tiles = divide_up(c->loops[i].count, c->loops[i].tile);
        position[i] = rest % tiles * c->loops[i].tile;
        rest /= tiles;
    }
    /* Small matrices follow each other along this loop, and are copied in one call. */
    const bool is_small = last >= 2 && c->row_loop == last - 1 && rows->tile == rows->count &&
                          columns->tile == columns->count;
    const int next = is_small ? last - 2 : last;
    for (int64_t index = first; index < end;) {
        matrix target = {c->target, rows->target_step, columns->target_step};
        matrix source = {c->source, rows->source_step, columns->source_step};
        for (int i = 0; i <= last; i++) {
            target.data += position[i] * c->loops[i].target_step;
            source.data += position[i] * c->loops[i].source_step;
        }
        const loop *along = &c->loops[next];
        const int64_t count = is_small ? smaller(end - index, along->count - position[next]) : 1;
        copy_bytes(c->size, smaller(rows->tile, rows->count - position[c->row_loop]),
                   smaller(columns->tile, columns->count - position[last]), target, source,
                   &(matrix_batch){count, along->target_step, along->source_step});
        index += count;
        position[next] += count - 1;
        for (int i = next; i >= 0 && (position[i] += c->loops[i].tile) >= c->loops[i].count; i--) {
            position[i] = 0;
        }
    }
}

axis_order order_in_memory(const view *v)
{
    axis_order order = order_row_major();
    for (int axis = 1; axis < v->rank; axis++) {
        int place = axis;
        for (; place > 0 && llabs(v->strides[order.axes[place - 1]]) < llabs(v->strides[axis]);
             place--) {
            order.axes[place] = order.axes[place - 1];
        }
        order.axes[place] = axis;
    }
    return order;
}

/* Adds a loop inside the others, going up in the target. */
static void add_loop(copy_job *c, loop next)
{
    if (next.target_step < 0) {
        c->target += (next.count - 1) * next.target_step;
        c->source += (next.count - 1) * next.source_step;
        next = (loop){next.count, -next.target_step, -next.source_step, 1};
    }
    const loop *outer = &c->loops[c->rank - 1];
    if (outer->target_step == next.count * next.target_step &&
        outer->source_step == next.count * next.source_step) {
        next.count *= c->loops[--c->rank].count;
    }
    c->loops[c->rank++] = next;
}

/* Two loops of one step come first, so that there is always a matrix. */
static void find_loops(copy_job *c, const view *target, const view *source)
{
    const axis_order order = order_in_memory(target);
    c->loops[0] = c->loops[1] = (loop){1, -1, -1, 1};
    c->rank = 2;
    for (int place = 0; place < target->rank; place++) {
        const int axis = order.axes[place];
        if (target->shape[axis] > 1) {
            add_loop(c, (loop){target->shape[axis], target->strides[axis] * c->size,
                               source->strides[axis] * c->size, 1});
        }
    }
    const loop *run = &c->loops[c->rank - 1];
    if (run->target_step == c->size && run->source_step == c->size &&
        run->count * c->size <= LONGEST_SHORT_MOVE) {
        c->size *= run->count;
        c->rank--;
    }
}

/* The rows follow the source in a transpose. Otherwise they are the next loop, or the longest if
 * that would make a tiny matrix, or a small one of runs so long that their order does not matter.
 */
static void choose_tiles(copy_job *c)
{
    loop *columns = &c->loops[c->rank - 1];
    const bool jumps = llabs(columns->source_step) > c->size;
    int longest = c->row_loop = c->rank - 2;
    for (int i = c->rank - 2; i >= 0; i--) {
        c->row_loop = jumps && c->loops[i].source_step == c->size ? i : c->row_loop;
        longest = c->loops[i].count > c->loops[longest].count ? i : longest;
    }
    const int64_t row_bytes = c->size * columns->count;
    const int64_t matrix_size = c->loops[c->row_loop].count * columns->count;
    const bool has_long_runs = !jumps && row_bytes >= LONG_RUN;
    if (has_long_runs ? matrix_size * c->size < ITEM_BYTES
                      : matrix_size < SMALL_MATRIX && row_bytes <= LONGEST_SHORT_MOVE) {
        c->row_loop = longest;
    }
    loop *rows = &c->loops[c->row_loop];
    const int64_t elements = (has_long_runs ? LONGEST_RUN : ITEM_BYTES) / c->size;
    columns->tile = LONGEST_RUN / c->size;
    const bool has_few_streams =
        columns->count <= MOST_STREAMS && columns->source_step % ALIASING_BYTES != 0;
    if (jumps && rows->source_step == c->size && !has_few_streams) {
        columns->tile = round_up(larger(TRANSPOSED_BYTES / c->size, elements / rows->count), 16);
    }
    columns->tile = smaller(columns->tile, columns->count);
    rows->tile = divide_up(elements, columns->tile);
    rows->tile = smaller(jumps ? round_up(rows->tile, 16) : rows->tile, rows->count);
}

/* Rows with gaps between them are a part of a larger tensor, which is less likely to be in this
 * core's cache. */
static int64_t cost_of_item(const copy_job *c, int64_t bytes)
{
    const loop *columns = &c->loops[c->rank - 1];
    if (llabs(columns->source_step) > c->size || columns->tile * c->size <= LONGEST_SHORT_MOVE) {
        return divide_up(bytes, smaller(c->size, sizeof(float)));
    }
    const bool has_gaps = llabs(c->loops[c->row_loop].source_step) > columns->count * c->size;
    return cost_of_moving(bytes) * (has_gaps ? 2 : 1);
}

void copy_view(const view *target, const view *source, pool *workers)
{
    if (view_count(target) == 0) {
        return;
    }
    copy_job c;
    c.target = target->data;
    c.source = source->data;
    c.size = (int64_t)onr_type_size(target->type);
    find_loops(&c, target, source);
    choose_tiles(&c);
    int64_t count = 1;
    int64_t bytes = c.size;
    for (int i = 0; i < c.rank; i++) {
        count *= divide_up(c.loops[i].count, c.loops[i].tile);
        bytes *= c.loops[i].count;
    }
    run_ranges(workers, count, cost_of_item(&c, bytes / count), copy_items, &c);
}

view view_slice(const view *whole, int axis, int64_t start, int64_t count)
{
    view part = *whole;
    part.data = (char *)part.data + start * part.strides[axis] * (int64_t)onr_type_size(part.type);
    part.shape[axis] = count;
    return part;
}

static onr_status run_copy(const kernel_call *call)
{
    copy_view(&call->views[0], &call->views[1], call->workers);
    return ONR_OK;
}

const kernel copy_kernel = {"copy", 0, NULL, .run = run_copy};
