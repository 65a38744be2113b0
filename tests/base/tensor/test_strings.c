#include "base/error.h"
#include "base/tensor/string_tensor.h"
#include "tests/harness.h"

static onr_tensor *empty_strings(int64_t count)
{
    onr_tensor *tensor = NULL;
    REQUIRE_OK(onr_tensor_create(ONR_TYPE_STRING, 1, &count, &tensor));
    return tensor;
}

TEST(strings, setting_one_copies_it_with_its_nuls)
{
    onr_tensor *tensor = empty_strings(2);
    char given[] = "a\0bc";
    REQUIRE_OK(onr_tensor_set_string(tensor, 1, given, 3));
    given[0] = 'x';
    CHECK_EQUAL(tensor_strings(tensor)[0].size, 0);
    CHECK_EQUAL(tensor_strings(tensor)[1].size, 3);
    CHECK(memcmp(tensor_strings(tensor)[1].bytes, "a\0b", 4) == 0);
    CHECK_FAILS(onr_tensor_set_string(tensor, 2, "a", 1), "no element 2");
    CHECK_FAILS(onr_tensor_set_string(tensor, 0, NULL, 1), "NULL");
    CHECK_FAILS(onr_tensor_set_string(NULL, 0, "a", 1), "writable tensor of strings");
    onr_tensor_release(tensor);
}

TEST(strings, setting_them_again_and_again_takes_bounded_memory)
{
    onr_tensor *tensor = empty_strings(2);
    REQUIRE_OK(onr_tensor_set_string(tensor, 0, "first", 5));
    for (int i = 0; i < 1000; i++) {
        const onr_string own = tensor_strings(tensor)[0];
        REQUIRE_OK(onr_tensor_set_string(tensor, 1, own.bytes + 1, own.size - 1));
    }
    CHECK_STRING(tensor_strings(tensor)[0].bytes, "first");
    CHECK_STRING(tensor_strings(tensor)[1].bytes, "irst");
    CHECK(tensor->storage->text.capacity < 100);
    onr_tensor_release(tensor);
}

TEST(strings, taking_text_reuses_its_memory_unless_it_is_read_from_there)
{
    onr_tensor *tensor = empty_strings(2);
    onr_string *strings = tensor->data;
    strings[0] = (onr_string){"longer", 6};
    REQUIRE_OK(tensor_own_strings(tensor));

    const uint64_t allocations = onr_allocation_count();
    strings[0] = (onr_string){"ab", 2};
    strings[1] = (onr_string){"cd", 2};
    REQUIRE_OK(tensor_own_strings(tensor));
    CHECK_EQUAL(onr_allocation_count(), allocations);

    const onr_string first = strings[0];
    strings[0] = strings[1];
    strings[1] = first;
    REQUIRE_OK(tensor_own_strings(tensor));
    CHECK_STRING(strings[0].bytes, "cd");
    CHECK_STRING(strings[1].bytes, "ab");
    onr_tensor_release(tensor);
}

TEST(strings, borrowed_ones_need_no_terminator_and_a_copy_has_its_own_text)
{
    char characters[] = "12.5";
    const onr_string strings[] = {{characters, 2}, {characters + 1, 3}};
    onr_tensor *borrowed = NULL;
    onr_tensor *copy = NULL;
    onr_tensor *numbers = NULL;
    REQUIRE_OK(onr_tensor_borrow(ONR_TYPE_STRING, 1, &(int64_t){2}, strings, &borrowed));
    CHECK_FAILS(onr_tensor_set_string(borrowed, 0, "a", 1), "writable");
    REQUIRE_OK(onr_tensor_convert(borrowed, ONR_TYPE_STRING, &copy));
    REQUIRE_OK(onr_tensor_convert(borrowed, ONR_TYPE_FLOAT32, &numbers));
    characters[1] = '?';
    CHECK_STRING(tensor_strings(copy)[0].bytes, "12");
    CHECK_NEAR(tensor_double(numbers, 0), 12, 0);
    CHECK_NEAR(tensor_double(numbers, 1), 2.5, 0);
    onr_tensor_release(numbers);
    CHECK_FAILS(onr_tensor_convert(borrowed, ONR_TYPE_INT32, &numbers), "\"1?\" is not a number");
    CHECK_FAILS(onr_tensor_convert(borrowed, ONR_TYPE_COMPLEX64, &numbers), "cannot be converted");
    onr_tensor_release(copy);
    onr_tensor_release(borrowed);
}

TEST(strings, pieces_of_one_text_each_get_a_terminator)
{
    const char *line = "ab,c,,def;g";
    const onr_string pieces[] = {{line, 2}, {line + 3, 1},  {NULL, 0},      {line + 6, 3},
                                 {NULL, 0}, {line + 10, 1}, {line + 10, 1}, {line, 1}};
    static const char *const expected[] = {"ab", "c", "", "def", "", "g", "g", "a"};
    onr_tensor *tensor = empty_strings(COUNT_OF(pieces));
    memcpy(tensor->data, pieces, sizeof pieces);
    REQUIRE_OK(tensor_own_strings(tensor));
    for (size_t i = 0; i < COUNT_OF(pieces); i++) {
        CHECK_STRING(tensor_strings(tensor)[i].bytes, expected[i]);
        CHECK_EQUAL(tensor_strings(tensor)[i].size, strlen(expected[i]));
    }
    CHECK_EQUAL(tensor->storage->text.used, tensor->storage->text.capacity);
    onr_tensor_release(tensor);
}

TEST(strings, threads_take_the_text_of_many)
{
    enum {
        COUNT = 70001
    };
    static const char words[] = "one two three";
    static const onr_string cycle[] = {
        {words, 3}, {words + 4, 3}, {NULL, 0}, {words + 8, 5}, {words + 1, 1}};
    onr_tensor *tensor = empty_strings(COUNT);
    onr_string *strings = tensor->data;
    pool *workers = NULL;
    REQUIRE_OK(pool_create(3, &workers));
    for (size_t i = 0; i < COUNT; i++) {
        strings[i] = cycle[i % COUNT_OF(cycle)];
    }
    /* The second time, it reads its own text. */
    for (int round = 0; round < 2; round++) {
        REQUIRE_OK(tensor_own_strings_on(tensor, workers));
        const char *next = tensor->storage->text.bytes;
        bool is_right = true;
        for (size_t i = 0; i < COUNT; i++) {
            is_right &= strings_equal(strings[i], cycle[i % COUNT_OF(cycle)]) &&
                        strings[i].bytes[strings[i].size] == '\0' &&
                        (strings[i].size == 0 || strings[i].bytes == next);
            next += strings[i].size > 0 ? strings[i].size + 1 : 0;
        }
        CHECK(is_right);
    }
    pool_release(workers);
    onr_tensor_release(tensor);
}
