#include "formats/gzip.h"
#include "formats/tensor/idx.h"
#include "tests/formats/samples.h"
#include "tests/harness.h"

/* A string literal, without its terminator. */
#define FILE_OF(literal) sample_storage(literal, sizeof(literal) - 1)

static onr_status read_and_release(storage *file, onr_tensor **tensor)
{
    onr_status status = idx_read(file, tensor);
    storage_release(file);
    return status;
}

TEST(idx, each_type_is_read_from_big_endian)
{
    const struct {
        storage *file;
        onr_type type;
        double second;
    } cases[] = {
        {FILE_OF("\0\0\x08\1\0\0\0\2\0\xfe"), ONR_TYPE_UINT8, 254},
        {FILE_OF("\0\0\x09\1\0\0\0\2\0\xfe"), ONR_TYPE_INT8, -2},
        {FILE_OF("\0\0\x0b\1\0\0\0\2\0\0\xff\x01"), ONR_TYPE_INT16, -255},
        {FILE_OF("\0\0\x0c\1\0\0\0\2\0\0\0\0\0\1\2\3"), ONR_TYPE_INT32, 0x010203},
        {FILE_OF("\0\0\x0d\1\0\0\0\2\0\0\0\0\x3f\xc0\0\0"), ONR_TYPE_FLOAT32, 1.5},
        {FILE_OF("\0\0\x0e\1\0\0\0\2\0\0\0\0\0\0\0\0\xc0\4\0\0\0\0\0\0"), ONR_TYPE_FLOAT64, -2.5},
    };
    for (size_t index = 0; index < sizeof cases / sizeof *cases; index++) {
        onr_tensor *tensor = NULL;
        REQUIRE_OK(read_and_release(cases[index].file, &tensor));
        CHECK_EQUAL(tensor->type, cases[index].type);
        CHECK_EQUAL(tensor->count, 2);
        CHECK_NEAR(tensor_double(tensor, 1), cases[index].second, 0);
        onr_tensor_release(tensor);
    }
}

TEST(idx, bytes_stay_where_they_are)
{
    storage *file = FILE_OF("\0\0\x08\2\0\0\0\2\0\0\0\3uvwxyz");
    const unsigned char *elements = file->bytes + 12;
    onr_tensor *tensor = NULL;
    REQUIRE_OK(read_and_release(file, &tensor));
    CHECK(tensor->data == elements);
    CHECK(tensor->rank == 2 && tensor->shape[0] == 2 && tensor->shape[1] == 3);
    CHECK_EQUAL(tensor_integer(tensor, 5), 'z');
    onr_tensor_release(tensor);
}

TEST(idx, damage_is_named)
{
    const struct {
        storage *file;
        const char *cause;
    } cases[] = {
        {FILE_OF("\0\0\x0a\1\0\0\0\0"), "not an IDX file"},
        {FILE_OF("\0\0\x08"), "not an IDX file"},
        {FILE_OF("\0\0\x08\2\0\0\0\2\0\0\0"), "truncated within its header"},
        {FILE_OF("\0\0\x08\1\0\0\0\3xy"), "truncated: its shape needs 3 bytes"},
        {FILE_OF("\0\0\x08\1\0\0\0\1xy"), "damaged: its shape needs 1 bytes"},
        {FILE_OF("\0\0\x0e\1\xff\xff\xff\xff"), "truncated"},
        {FILE_OF("\0\0\x08\3\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff"), "too large"},
        {FILE_OF("\0\0\x08\xff"), "rank of 255"},
    };
    for (size_t index = 0; index < sizeof cases / sizeof *cases; index++) {
        onr_tensor *tensor = NULL;
        CHECK_FAILS(read_and_release(cases[index].file, &tensor), cases[index].cause);
        CHECK(!tensor);
    }
}

TEST(idx, images_as_many_as_mnists_fit_the_gzip_limit_at_any_ratio)
{
    CHECK(gzip_size_limit(1) >= 16 + (size_t)60000 * 28 * 28);
}
