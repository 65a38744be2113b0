#include "base/error.h"
#include "base/table.h"
#include "tests/harness.h"

static bool is_itself(const void *item, const void *key)
{
    return item == key;
}

TEST(table, removing_items_leaves_those_that_collided_with_them)
{
    static const char *const names[] = {"a", "b", "c", "d", "e", "f", "g"};
    /* They wrap round the end of the slots. */
    static const uint64_t hashes[] = {14, 15, 14, 0, 15, 3, 14};
    for (size_t removed = 0; removed < COUNT_OF(names); removed++) {
        table items = {0};
        for (size_t i = 0; i < COUNT_OF(names); i++) {
            REQUIRE(table_insert(&items, hashes[i], (void *)&names[i]));
        }
        table_remove(&items, hashes[removed], (const void *)&names[removed]);
        for (size_t i = 0; i < COUNT_OF(names); i++) {
            const void *found = table_find(&items, hashes[i], is_itself, (const void *)&names[i]);
            CHECK((found == NULL) == (i == removed));
        }
        table_free(&items);
    }
}
