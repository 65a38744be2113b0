/* ArgMin, ArgMax and the sorted order, of a dense [outer, count, inner] along its middle axis.
 * Elements become keys a block at a time, and whatever the type and the direction, the least keys
 * are the wanted ones. */
#include <stdalign.h>
#include <string.h>

#include "base/arithmetic.h"
#include "kernels/data/copy.h"
#include "kernels/data/lowerings.h"
#include "kernels/data/sort.h"
#include "kernels/loop_nest.h"
#include "kernels/pointwise/loops.h"
#include "kernels/workspace.h"

enum {
    BLOCK_KEYS = 2048,
    BAND_COLUMNS = 512,
    /* Fewer are better transposed. */
    FEWEST_COLUMNS = 16,
    LONGEST_TRANSPOSED = 12,
    /* The columns whose minima bound a line's least keys are a multiple of the first. There are up
     * to the second even for few keys, if the line is long. */
    GROUP_MULTIPLE = 16,
    USUAL_GROUPS = 64,
    WIDEST_VECTOR = 16,
    /* So few keys of so short a line are found one by one, faster than they would be sorted. */
    MOST_SELECTED = 8,
    LONGEST_SELECTED_VECTORS = 16
};

typedef struct ordering {
    const simd *isa;
    int axis; /* As the views are arranged. */
} ordering;

typedef struct bound_ordering {
    const simd *isa;
    const key_loops *loops;
    const combine_loops *minimum;
    onr_type type; /* To which the stored elements are converted first. */
    int64_t key_size;
    key_order order;
    bool last_wins;
    int64_t outer;
    int64_t count;
    int64_t inner;
    int64_t lines; /* Of a work item, if they are contiguous. */

    /* For more than one of each line. */
    int64_t wanted;
    bool selects;
    int64_t groups; /* Or 0, if all are sorted. */
    int64_t most_entries;
    size_t worker_bytes;
} bound_ordering;

static void load_keys(const kernel_call *call, void *keys, int64_t first, int64_t count)
{
    const bound_ordering *o = call->state;
    const view *stored = &call->views[1];
    const void *elements = address_of(stored->data, stored->type, first);
    if (stored->type != o->type) {
        o->isa->elements->convert(stored->type, elements, 1, o->type, keys, 1, count);
        elements = keys;
    }
    o->loops->make(keys, elements, count, o->order);
}

/* ---- The least of each ---- */

/* A line that is longer than a block is alone in its item. */
static void find_in_lines(void *argument, int64_t first, int64_t end, int worker)
{
    (void)worker;
    const kernel_call *call = argument;
    const bound_ordering *o = call->state;
    alignas(64) char keys[BLOCK_KEYS * sizeof(int64_t)];
    alignas(64) char least[BAND_COLUMNS * sizeof(int64_t)];
    for (int64_t line = first * o->lines; line < end * o->lines; line += o->lines) {
        winner_job job = {keys, least, (int64_t *)call->views->data + line,
                          .rows = smaller(o->lines, o->outer - line), .last_wins = o->last_wins};
        for (int64_t best = 0; job.first < o->count; job.first += BLOCK_KEYS) {
            job.columns = smaller(BLOCK_KEYS, o->count - job.first);
            load_keys(call, keys, line * o->count + job.first, job.rows * job.columns);
            o->minimum->lines(least, keys, job.rows, job.columns);
            const int64_t key = key_at(o->key_size, least, 0);
            if (job.first == 0 || key < best || (key == best && o->last_wins)) {
                best = key;
                o->loops->find_in_lines(&job);
            }
        }
    }
}

/* Short lines are transposed, so that each has a lane and not a vector to itself. */
static void find_in_short_lines(void *argument, int64_t first, int64_t end, int worker)
{
    (void)worker;
    const kernel_call *call = argument;
    const bound_ordering *o = call->state;
    alignas(64) char keys[BLOCK_KEYS * sizeof(int64_t)];
    alignas(64) char transposed[BLOCK_KEYS * sizeof(int64_t)];
    for (int64_t line = first * o->lines; line < end * o->lines; line += o->lines) {
        const int64_t lines = smaller(o->lines, o->outer - line);
        int64_t *winners = (int64_t *)call->views->data + line;
        load_keys(call, keys, line * o->count, lines * o->count);
        copy_matrix((size_t)o->key_size, o->count, lines, (matrix){transposed, lines, 1},
                    (matrix){keys, 1, o->count});
        memset(winners, 0, (size_t)lines * sizeof *winners);
        o->loops->find_in_columns(&(winner_job){transposed + lines * o->key_size, transposed,
                                                winners, o->count - 1, lines, 1, o->last_wins});
    }
}

static void find_in_columns(void *argument, int64_t first, int64_t end, int worker)
{
    (void)worker;
    const kernel_call *call = argument;
    const bound_ordering *o = call->state;
    const int64_t bands = divide_up(o->inner, BAND_COLUMNS);
    alignas(64) char keys[BLOCK_KEYS * sizeof(int64_t)];
    alignas(64) char least[BAND_COLUMNS * sizeof(int64_t)];
    for (int64_t index = first; index < end; index++) {
        const int64_t column = index % bands * BAND_COLUMNS;
        const int64_t start = index / bands * o->count * o->inner + column;
        winner_job job = {
            keys, least, (int64_t *)call->views->data + index / bands * o->inner + column,
            .columns = smaller(BAND_COLUMNS, o->inner - column), .last_wins = o->last_wins};
        load_keys(call, least, start, job.columns);
        memset(job.winners, 0, (size_t)job.columns * sizeof *job.winners);
        const int64_t rows = bands == 1 ? BLOCK_KEYS / job.columns : 1;
        for (job.first = 1; job.first < o->count; job.first += rows) {
            job.rows = smaller(rows, o->count - job.first);
            load_keys(call, keys, start + job.first * o->inner, job.rows * job.columns);
            o->loops->find_in_columns(&job);
        }
    }
}

/* ---- Several of each ---- */

static int64_t highest_key(const bound_ordering *o)
{
    return o->key_size == 4 ? INT32_MAX : INT64_MAX;
}

/* Appends the winner to a line's positions, and makes its key the highest. If it is that already,
 * then so are all the others, and the first that has not been taken is next. */
static void take_winner(const bound_ordering *o, void *keys, int64_t winner, int64_t *positions,
                        int64_t rank)
{
    if (key_at(o->key_size, keys, winner) == highest_key(o)) {
        for (int64_t i = 0; i < rank;) {
            const bool is_taken = positions[i] == winner;
            winner += is_taken;
            i = is_taken ? 0 : i + 1;
        }
    }
    positions[rank] = winner;
    if (o->key_size == 4) {
        ((int32_t *)keys)[winner] = INT32_MAX;
    } else {
        ((int64_t *)keys)[winner] = INT64_MAX;
    }
}

/* A selection sort, of a block of lines at a time. */
static void select_in_lines(void *argument, int64_t first, int64_t end, int worker)
{
    (void)worker;
    const kernel_call *call = argument;
    const bound_ordering o = *(const bound_ordering *)call->state;
    alignas(64) char keys[BLOCK_KEYS * sizeof(int64_t)];
    alignas(64) char least[BAND_COLUMNS * sizeof(int64_t)];
    int64_t winners[BAND_COLUMNS];
    for (int64_t line = first * o.lines; line < end * o.lines; line += o.lines) {
        const winner_job job = {keys, least, winners, smaller(o.lines, o.outer - line),
                                .columns = o.count};
        int64_t *positions = (int64_t *)call->views->data + line * o.wanted;
        load_keys(call, keys, line * o.count, job.rows * o.count);
        for (int64_t rank = 0; rank < o.wanted; rank++) {
            o.minimum->lines(least, keys, job.rows, o.count);
            o.loops->find_in_lines(&job);
            for (int64_t i = 0; i < job.rows; i++) {
                take_winner(&o, keys + i * o.count * o.key_size, winners[i],
                            positions + i * o.wanted, rank);
            }
        }
    }
}

/* A worker's scratch memory. */
typedef struct sorter {
    entry *entries;
    entry *sorted;
    char *minima;
    char *keys;
} sorter;

static size_t sorter_bytes(const bound_ordering *o)
{
    return memory_align(2 * (size_t)o->most_entries * sizeof(entry)) +
           memory_align((size_t)((o->groups + o->lines * o->count) * o->key_size));
}

static sorter sorter_for(const kernel_call *call, int worker)
{
    const bound_ordering *o = call->state;
    char *start = (char *)call->scratch + (size_t)worker * o->worker_bytes;
    char *minima = start + memory_align(2 * (size_t)o->most_entries * sizeof(entry));
    return (sorter){(entry *)start, (entry *)start + o->most_entries, minima,
                    minima + o->groups * o->key_size};
}

static void sort_up_to(const bound_ordering *o, const sorter *s, const char *keys, int64_t count,
                       int64_t bound)
{
    const int64_t listed = o->loops->list(s->entries, keys, count, bound, o->wanted);
    sort_entries(o->isa->data, s->sorted, s->entries, listed, o->wanted);
}

/* See the line as a matrix. The kth least of its columns' minima is no less than its kth least key,
 * and few others are below it. So only those are sorted. */
static void sort_line(const bound_ordering *o, const sorter *s, const char *keys)
{
    int64_t bound = highest_key(o);
    if (o->groups > 0) {
        o->minimum->columns(
            &(strip){s->minima, keys, o->count / o->groups, o->groups, o->groups, false});
        sort_up_to(o, s, s->minima, o->groups, bound);
        bound = s->sorted[o->wanted - 1].key;
    }
    sort_up_to(o, s, keys, o->count, bound);
}

static void sort_lines(void *argument, int64_t first, int64_t end, int worker)
{
    const kernel_call *call = argument;
    const bound_ordering *o = call->state;
    const sorter s = sorter_for(call, worker);
    for (int64_t line = first * o->lines; line < end * o->lines; line += o->lines) {
        const int64_t lines = smaller(o->lines, o->outer - line);
        int64_t *positions = (int64_t *)call->views->data + line * o->wanted;
        load_keys(call, s.keys, line * o->count, lines * o->count);
        for (int64_t i = 0; i < lines; i++) {
            sort_line(o, &s, s.keys + i * o->count * o->key_size);
            for (int64_t rank = 0; rank < o->wanted; rank++) {
                *positions++ = s.sorted[rank].position;
            }
        }
    }
}

/* The positions of one value come first, and then those of the other. */
static void sort_bools(void *argument, int64_t first, int64_t end, int worker)
{
    (void)worker;
    const kernel_call *call = argument;
    const bound_ordering *o = call->state;
    for (int64_t line = first; line < end; line++) {
        int64_t *positions = (int64_t *)call->views[0].data + line * o->wanted;
        const char *bools = (const char *)call->views[1].data + line * o->count;
        const int64_t listed =
            o->isa->data->list_bools(positions, o->wanted, bools, o->count, o->order.descends);
        o->isa->data->list_bools(positions + listed, o->wanted - listed, bools, o->count,
                                 !o->order.descends);
    }
}

/* ---- The kernel ---- */

static void choose_groups(bound_ordering *o)
{
    /* On a short line, sorting fewer minima gains more than whole vectors do. */
    const int64_t multiple = o->count >= 8 * GROUP_MULTIPLE ? GROUP_MULTIPLE : GROUP_MULTIPLE / 4;
    const int64_t groups =
        round_up(larger(2 * o->wanted, smaller(USUAL_GROUPS, o->count / USUAL_GROUPS)), multiple);
    o->most_entries = o->count;
    if (o->count >= 3 * groups) {
        /* Keys below the bound lie in fewer columns than are wanted, or past the last whole row. */
        const int64_t below = (o->wanted - 1) * (o->count / groups) + groups;
        o->groups = groups;
        o->most_entries = below + o->wanted + WIDEST_VECTOR;
    }
}

static size_t bind_ordering(const kernel_call *call)
{
    const ordering *given = call->parameters;
    const recipe *is = &call->node->is;
    const view *stored = &call->views[1];
    const onr_type type = is->operands[0]->type;
    const bool is_wide = onr_type_size(type) == sizeof(int64_t);
    const bool sorts = is->op == OP_SORTED_ORDER;
    const bool descends = sorts ? is->integers[1] : is->op == OP_ARG_MAXIMUM;
    const data_loops *loops = given->isa->data;
    bound_ordering *o = call->state;
    *o = (bound_ordering){
        given->isa,
        &loops->keys[is_wide],
        loops->combine[is_wide ? ONR_TYPE_INT64 : ONR_TYPE_INT32][COMBINE_MINIMUM],
        type,
        .key_size = (int64_t)onr_type_size(type),
        .order = {onr_type_is_floating(type), type_is_unsigned(type), descends, descends || !sorts},
        .last_wins = !sorts && is->integers[1],
        .outer = product_of(stored->shape, given->axis),
        .count = stored->shape[given->axis],
        .inner = product_of(stored->shape + given->axis + 1, stored->rank - given->axis - 1),
        .wanted = call->views->shape[given->axis]};
    o->lines = smaller(smaller(o->outer, BAND_COLUMNS), larger(1, BLOCK_KEYS / o->count));
    o->selects = o->wanted <= smaller(MOST_SELECTED, o->count / 2) &&
                 o->count <= LONGEST_SELECTED_VECTORS * given->isa->lanes;
    if (o->wanted == 1 || type == ONR_TYPE_BOOL || o->selects) {
        return 0;
    }
    choose_groups(o);
    o->worker_bytes = sorter_bytes(o);
    return o->worker_bytes * (o->outer > o->lines ? (size_t)pool_size(call->workers) : 1);
}

static onr_status run_ordering(const kernel_call *call)
{
    const bound_ordering *o = call->state;
    const int64_t items = divide_up(o->outer, o->lines);
    void *argument = (void *)call;
    if (o->type == ONR_TYPE_BOOL) {
        run_ranges(call->workers, o->outer, o->count, sort_bools, argument);
    } else if (o->wanted > 1) {
        run_ranges(call->workers, items, o->lines * (2 * o->count + 64 * o->wanted),
                   o->selects ? select_in_lines : sort_lines, argument);
    } else if (o->inner == 1) {
        run_ranges(call->workers, items, o->lines * (o->count + 16),
                   o->count <= LONGEST_TRANSPOSED ? find_in_short_lines : find_in_lines, argument);
    } else {
        run_ranges(call->workers, o->outer * divide_up(o->inner, BAND_COLUMNS),
                   o->count * smaller(o->inner, BAND_COLUMNS), find_in_columns, argument);
    }
    return ONR_OK;
}

static const kernel arg_reduce_kernel = {"arg_reduce", sizeof(bound_ordering), bind_ordering,
                                         .run = run_ordering};
static const kernel sorted_order_kernel = {"sorted_order", sizeof(bound_ordering), bind_ordering,
                                           .run = run_ordering};

bool sorts_bools(value x)
{
    return operand(x, 0)->type == ONR_TYPE_BOOL;
}

/* The present sizes only guide a choice among correct layouts, so this records no guard. */
static bool suits_columns(value x, const axis_order *order, int axis)
{
    int64_t columns = 1;
    for (int place = place_in_order(order, axis) + 1; place < x->shape.rank; place++) {
        columns *= x->shape.sizes[order->axes[place]]->present;
    }
    return columns >= FEWEST_COLUMNS && dim_is_always(x->shape.sizes[axis], 1) && !sorts_bools(x);
}

void lower_ordering(const simd *isa, lowering *l, const group *fused)
{
    value x = fused->result;
    const int axis = (int)x->is.integers[0];
    const placement home = lower_operand_unaligned(l, stored_operand(fused));
    axis_order order = placement_order(&home);
    if (!suits_columns(x, &order, axis)) {
        order = order_ending_with(&order, x->shape.rank, axis_bit(axis));
    }
    const placement input = lower_operand_in(l, stored_operand(fused), &order);
    const placement output = lower_result(l, x, &order);
    const placement placements[] = {placement_arranged(&output, &order),
                                    placement_arranged(&input, &order)};
    const ordering o = {isa, place_in_order(&order, axis)};
    lower_emit(l, x->is.op == OP_SORTED_ORDER ? &sorted_order_kernel : &arg_reduce_kernel, x, &o,
               sizeof o, placements, 2);
}
