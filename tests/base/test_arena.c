#include <string.h>

#include "base/arena.h"
#include "tests/harness.h"

static void take_blocks(arena *memory, size_t count, size_t size)
{
    for (size_t i = 0; i < count; i++) {
        unsigned char *block = arena_allocate(memory, size, 1);
        REQUIRE(block);
        CHECK_EQUAL(block[0] + block[size - 1], 0);
        memset(block, 0xff, size);
    }
}

TEST(arena, gives_zeroed_blocks_again_after_a_rewind_without_allocating)
{
    arena memory = {0};
    const char *kept = arena_copy_string(&memory, "kept", 4);
    const arena_mark mark = memory.next;
    take_blocks(&memory, 5000, 1000);
    const uint64_t before = onr_allocation_count();
    arena_rewind(&memory, mark);
    take_blocks(&memory, 5000, 1000);
    CHECK_EQUAL(onr_allocation_count(), before);
    CHECK_STRING(kept, "kept");
    arena_free(&memory);
}

TEST(arena, stays_in_proportion_when_each_round_asks_for_more)
{
    arena memory = {0};
    size_t size = 300000;
    for (; size < 600000; size += 1000) {
        arena_rewind(&memory, (arena_mark){0});
        take_blocks(&memory, 1, size);
    }
    CHECK(memory.bytes < 4 * size);
    arena_free(&memory);
}

TEST(arena, can_stay_outside_the_memory_limit)
{
    arena counted = {0};
    arena uncounted = {.is_uncounted = true};
    onr_set_memory_limit(1);
    CHECK(!arena_allocate(&counted, 1, 1));
    CHECK(arena_allocate(&uncounted, 1, 1));
    onr_set_memory_limit(0);
    arena_free(&uncounted);
}
