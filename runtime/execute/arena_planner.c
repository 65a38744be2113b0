#include "runtime/execute/arena_planner.h"

#include <string.h>

static void remove_gap(arena_planner *a, gap *removed)
{
    a->gap_count--;
    memmove(removed, removed + 1, (size_t)(a->gaps + a->gap_count - removed) * sizeof(gap));
}

static size_t extend(arena_planner *a, size_t size)
{
    size_t offset = a->size;
    gap *last = a->gap_count > 0 ? &a->gaps[a->gap_count - 1] : NULL;
    if (last && last->offset + last->size == a->size) {
        offset = last->offset;
        remove_gap(a, last);
    }
    a->size = offset + size;
    return offset;
}

size_t arena_planner_allocate(arena_planner *a, size_t size)
{
    if (size == 0) {
        return 0;
    }
    gap *best = NULL;
    for (gap *next = a->gaps; next < a->gaps + a->gap_count; next++) {
        if (next->size >= size && (!best || next->size < best->size)) {
            best = next;
        }
    }
    if (!best) {
        return extend(a, size);
    }
    size_t offset = best->offset;
    *best = (gap){offset + size, best->size - size};
    if (best->size == 0) {
        remove_gap(a, best);
    }
    return offset;
}

static void forget_smallest_gap(arena_planner *a)
{
    gap *smallest = a->gaps;
    for (gap *next = a->gaps; next < a->gaps + a->gap_count; next++) {
        smallest = next->size < smallest->size ? next : smallest;
    }
    remove_gap(a, smallest);
}

void arena_planner_release(arena_planner *a, size_t offset, size_t size)
{
    if (size == 0) {
        return;
    }
    gap *place = a->gaps + a->gap_count;
    while (place > a->gaps && place[-1].offset > offset) {
        place--;
    }
    memmove(place + 1, place, (size_t)(a->gaps + a->gap_count++ - place) * sizeof(gap));
    *place = (gap){offset, size};
    if (place + 1 < a->gaps + a->gap_count && offset + size == place[1].offset) {
        place->size += place[1].size;
        remove_gap(a, place + 1);
    }
    if (place > a->gaps && place[-1].offset + place[-1].size == offset) {
        place[-1].size += place->size;
        remove_gap(a, place);
    }
    if (a->gap_count > MOST_GAPS) {
        forget_smallest_gap(a);
    }
}
