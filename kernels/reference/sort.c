/* Argsort and top-k along an axis. A heap holds the best elements so far, so choosing k of n takes
 * O(n log k) time and O(k) memory. */
#include <math.h>

#include "kernels/reference/kernels.h"

typedef struct entry {
    number key;
    int64_t index;
} entry;

/* The root is the entry that comes last. */
typedef struct heap {
    entry *entries;
    int64_t count;
    onr_type type;
    bool descends;
} heap;

static bool is_below(onr_type type, number a, number b)
{
    return isnan(b.real) ? !isnan(a.real) : number_is_less(type, a, b);
}

static bool precedes(const heap *best, const entry *a, const entry *b)
{
    if (is_below(best->type, a->key, b->key)) {
        return !best->descends;
    }
    return is_below(best->type, b->key, a->key) ? best->descends : a->index < b->index;
}

/* Puts an entry at `hole`, and sifts it down to where it belongs. */
static void sift_down(const heap *best, int64_t hole, entry moved)
{
    entry *entries = best->entries;
    for (int64_t child = 2 * hole + 1; child < best->count; child = 2 * hole + 1) {
        child += child + 1 < best->count && precedes(best, &entries[child], &entries[child + 1]);
        if (!precedes(best, &moved, &entries[child])) {
            break;
        }
        entries[hole] = entries[child];
        hole = child;
    }
    entries[hole] = moved;
}

static entry entry_at(const view *x, int64_t *position, int axis, int64_t index)
{
    position[axis] = index;
    return (entry){number_load(x, x->rank, position), index};
}

static void order_row(const kernel_call *call, int64_t *position, int axis)
{
    const view *result = &call->views[0];
    const view *x = &call->views[1];
    heap best = {call->scratch, result->shape[axis], x->type, call->node->is.integers[1]};
    for (int64_t i = best.count - 1; i >= 0; i--) {
        sift_down(&best, i, entry_at(x, position, axis, i));
    }
    for (int64_t i = best.count; i < x->shape[axis]; i++) {
        const entry next = entry_at(x, position, axis, i);
        if (precedes(&best, &next, best.entries)) {
            sift_down(&best, 0, next);
        }
    }
    while (best.count > 0) {
        best.count--;
        position[axis] = best.count;
        number_store(result, position, number_from(best.entries->index));
        sift_down(&best, 0, best.entries[best.count]);
    }
}

static size_t bind_sorted_order(const kernel_call *call)
{
    return (size_t)call->sizes[0] * sizeof(entry);
}

static onr_status run_sorted_order(const kernel_call *call)
{
    const view *result = &call->views[0];
    int axis = (int)call->node->is.integers[0];
    axis_set others = axes_between(0, result->rank) & ~axis_bit(axis);
    int64_t position[MAX_RANK] = {0};
    do {
        order_row(call, position, axis);
    } while (position_advance(position, result->shape, result->rank, others));
    return ONR_OK;
}

const kernel reference_sorted_order = {
    .name = "reference_sorted_order", .bind = bind_sorted_order, .run = run_sorted_order};
