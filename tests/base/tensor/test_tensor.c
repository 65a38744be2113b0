#include "base/tensor/tensor.h"
#include "tests/harness.h"

TEST(tensor, impossible_shapes_are_refused_with_the_reason)
{
    onr_tensor *tensor = NULL;
    const int64_t negative[] = {2, -3};
    const int64_t huge[] = {0, 1LL << 40, 1LL << 40};
    CHECK_FAILS(onr_tensor_create(ONR_TYPE_FLOAT32, 2, negative, &tensor), "negative size -3");
    CHECK_FAILS(onr_tensor_create(ONR_TYPE_FLOAT32, 3, huge, &tensor), "overflows");
    CHECK_FAILS(onr_tensor_create(ONR_TYPE_FLOAT32, 13, huge, &tensor), "limit of 12");
    CHECK_FAILS(onr_tensor_create((onr_type)99, 0, NULL, &tensor), "unknown");
    CHECK(tensor == NULL);
}

TEST(tensor, borrowed_data_is_neither_copied_nor_writable)
{
    const float data[3] = {1, 2, 3};
    onr_tensor *tensor = NULL;
    REQUIRE_OK(onr_tensor_borrow(ONR_TYPE_FLOAT32, 1, &(int64_t){3}, data, &tensor));
    CHECK(onr_tensor_data(tensor) == data);
    CHECK(onr_tensor_mutable_data(tensor) == NULL);
    onr_tensor_release(tensor);
    CHECK_FAILS(onr_tensor_borrow(ONR_TYPE_FLOAT32, 0, NULL, (const char *)data + 1, &tensor),
                "not aligned");
}

TEST(tensor, recycling_reuses_only_what_nobody_else_holds)
{
    onr_tensor *tensor = NULL;
    REQUIRE_OK(tensor_recycle(ONR_TYPE_FLOAT32, 1, &(int64_t){8}, &tensor));
    void *data = tensor->data;
    REQUIRE_OK(tensor_recycle(ONR_TYPE_INT64, 1, &(int64_t){4}, &tensor));
    CHECK(tensor->data == data);

    onr_tensor *held = onr_tensor_retain(tensor);
    REQUIRE_OK(tensor_recycle(ONR_TYPE_INT64, 1, &(int64_t){2}, &tensor));
    CHECK(tensor->data != data);
    CHECK_EQUAL(held->count, 4);
    onr_tensor_release(held);
    onr_tensor_release(tensor);
}
