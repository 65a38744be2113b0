/* The memory planner's allocator. */
#include "base/table.h"
#include "runtime/execute/arena_planner.h"
#include "tests/harness.h"

enum {
    BLOCKS = 40
};

TEST(arena_planner, live_blocks_never_overlap_and_freed_space_joins_up)
{
    gap gaps[BLOCKS];
    gap live[BLOCKS] = {{0}};
    arena_planner space = {.gaps = gaps};
    uint64_t state = 7;
    int overlaps = 0;
    for (int turn = 0; turn < 5000; turn++) {
        state = hash_word(state, 1);
        gap *block = &live[state % BLOCKS];
        arena_planner_release(&space, block->offset, block->size);
        block->size = (state >> 32) % 100;
        block->offset = arena_planner_allocate(&space, block->size);
        for (const gap *other = live; other < live + BLOCKS; other++) {
            overlaps += other != block && block->size > 0 && other->size > 0 &&
                        other->offset < block->offset + block->size &&
                        block->offset < other->offset + other->size;
        }
    }
    CHECK_EQUAL(overlaps, 0);
    CHECK(space.size < 100 * BLOCKS);
    for (int i = 0; i < BLOCKS; i++) {
        arena_planner_release(&space, live[i].offset, live[i].size);
    }
    CHECK_EQUAL(space.gap_count, 1);
    CHECK_EQUAL(gaps[0].size, space.size);
}

TEST(arena_planner, of_too_many_gaps_the_smallest_are_forgotten)
{
    gap gaps[2 * MOST_GAPS];
    size_t offsets[2 * MOST_GAPS];
    arena_planner space = {.gaps = gaps};
    for (size_t i = 0; i < 2 * MOST_GAPS; i++) {
        offsets[i] = arena_planner_allocate(&space, i + 1);
        (void)arena_planner_allocate(&space, 1);
    }
    for (size_t i = 0; i < 2 * MOST_GAPS; i++) {
        arena_planner_release(&space, offsets[i], i + 1);
    }
    CHECK_EQUAL(space.gap_count, MOST_GAPS);
    CHECK_EQUAL(arena_planner_allocate(&space, 1), offsets[MOST_GAPS]);
}
