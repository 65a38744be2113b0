#include "base/tensor/container.h"
#include "tests/harness.h"

static onr_tensor *vector_of(onr_type type, int64_t count)
{
    onr_tensor *tensor = NULL;
    REQUIRE_OK(onr_tensor_create(type, 1, &count, &tensor));
    return tensor;
}

TEST(container, it_keeps_its_items_and_has_no_elements)
{
    onr_tensor *item = vector_of(ONR_TYPE_INT32, 3);
    onr_tensor *sequence = NULL;
    onr_tensor *copy = NULL;
    REQUIRE_OK(
        onr_container_create(ONR_TYPE_SEQUENCE, (const onr_tensor *[]){item, item}, 2, &sequence));
    onr_tensor_release(item);
    CHECK_EQUAL(onr_container_count(sequence), 2);
    CHECK_EQUAL(onr_tensor_count(onr_container_item(sequence, 1)), 3);
    CHECK(onr_container_item(sequence, 2) == NULL);
    CHECK_EQUAL(onr_tensor_count(sequence), 0);
    CHECK_FAILS(onr_tensor_create(ONR_TYPE_SEQUENCE, 0, NULL, &copy), "is a container");
    CHECK(onr_tensor_convert(sequence, ONR_TYPE_FLOAT32, &copy) != ONR_OK);
    onr_tensor_release(sequence);
}

TEST(container, items_that_do_not_suit_its_kind_are_refused)
{
    onr_tensor *keys = vector_of(ONR_TYPE_INT64, 2);
    onr_tensor *values = vector_of(ONR_TYPE_FLOAT32, 3);
    const onr_tensor *items[] = {keys, values, keys, NULL};
    onr_tensor *made = NULL;
    CHECK_FAILS(onr_container_create(ONR_TYPE_MAP, items, 2, &made), "2 keys but 3 values");
    CHECK_FAILS(onr_container_create(ONR_TYPE_MAP, items + 1, 2, &made), "not float32");
    CHECK_FAILS(onr_container_create(ONR_TYPE_MAP, items, 1, &made), "two vectors");
    CHECK_FAILS(onr_container_create(ONR_TYPE_SEQUENCE, items, 2, &made), "cannot hold both");
    CHECK_FAILS(onr_container_create(ONR_TYPE_SEQUENCE, items + 2, 2, &made), "item 1 is NULL");
    CHECK_FAILS(onr_container_create(ONR_TYPE_OPTIONAL, items, 2, &made), "cannot hold 2 items");
    CHECK_FAILS(onr_container_create(ONR_TYPE_BOOL, items, 0, &made), "not a kind of container");
    onr_tensor_release(keys);
    onr_tensor_release(values);
}

TEST(container, nesting_has_a_limit)
{
    onr_tensor *inner = vector_of(ONR_TYPE_INT64, 0);
    onr_tensor *outer = NULL;
    for (int depth = 0; depth < MAX_CONTAINER_DEPTH; depth++) {
        REQUIRE_OK(
            onr_container_create(ONR_TYPE_OPTIONAL, &(const onr_tensor *){inner}, 1, &outer));
        onr_tensor_release(inner);
        inner = outer;
    }
    CHECK_FAILS(onr_container_create(ONR_TYPE_OPTIONAL, &(const onr_tensor *){inner}, 1, &outer),
                "past the limit");
    onr_tensor_release(inner);
}
