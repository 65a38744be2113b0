/* The memory planner's best-fit allocator: it hands out offsets in an arena that does not exist
 * yet. */
#ifndef RUNTIME_EXECUTE_ARENA_PLANNER_H
#define RUNTIME_EXECUTE_ARENA_PLANNER_H

#include <stddef.h>

/* Past this many gaps the smallest are forgotten, so that placing a block takes bounded time. */
enum {
    MOST_GAPS = 256
};

typedef struct gap {
    size_t offset;
    size_t size;
} gap;

/* Start with only `gaps` set, to the caller's array with room for as many as there are blocks. */
typedef struct arena_planner {
    gap *gaps; /* In order of offset, and never adjacent. */
    size_t gap_count;
    size_t size; /* Of the arena that is needed so far. */
} arena_planner;

/* Takes the smallest gap that fits, or else extends the arena. */
size_t arena_planner_allocate(arena_planner *a, size_t size);
void arena_planner_release(arena_planner *a, size_t offset, size_t size);

#endif
