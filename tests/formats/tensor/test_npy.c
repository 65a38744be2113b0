/* Hand-made headers. tests/cli checks what NumPy itself writes and reads. */
#include "formats/tensor/npy.h"

#include <string.h>

#include "base/text.h"
#include "tests/formats/samples.h"
#include "tests/harness.h"

/* The data starts `misalignment` bytes past a multiple of 16. */
static storage *make_file(const char *header, int misalignment, const void *data, size_t size)
{
    size_t length = (10 + strlen(header) + 16) / 16 * 16 - 10 + misalignment;
    text file = {0};
    text_append(&file, (const unsigned char[]){0x93, 'N', 'U', 'M', 'P', 'Y', 1, 0, length, 0}, 10);
    text_print(&file, "%-*s\n", (int)length - 1, header);
    text_append(&file, data, size);
    storage *bytes = sample_storage(text_string(&file), file.bytes.count);
    text_free(&file);
    return bytes;
}

static onr_tensor *read_file(storage *file)
{
    onr_tensor *tensor = NULL;
    onr_status status = npy_read(file, &tensor);
    storage_release(file);
    REQUIRE_OK(status);
    return tensor;
}

static const char pair_header[] = "{'descr': '<f4', 'fortran_order': False, 'shape': (2,), }";
static const float pair[] = {1.5F, -2};

TEST(npy, elements_are_copied_only_if_misaligned)
{
    for (int misalignment = 0; misalignment < 5; misalignment++) {
        storage *file = make_file(pair_header, misalignment, pair, sizeof pair);
        onr_tensor *tensor = read_file(storage_retain(file));
        CHECK_EQUAL(tensor->storage == file, misalignment % 4 == 0);
        CHECK(tensor_is_aligned(tensor));
        CHECK_NEAR(tensor_double(tensor, 1), -2, 0);
        onr_tensor_release(tensor);
        storage_release(file);
    }
}

TEST(npy, other_writers_spellings_are_read)
{
    static const char *const headers[] = {
        "{'shape':(1,2),'descr':'<f4','fortran_order':False}",
        "{\"descr\": \"=f4\", \"fortran_order\": False, \"shape\": ( 1 , 2 , )}",
        "{'descr': 'f4', 'fortran_order': False, 'shape': (1L, 2L), }",
    };
    for (size_t index = 0; index < COUNT_OF(headers); index++) {
        onr_tensor *tensor = read_file(make_file(headers[index], 0, pair, sizeof pair));
        CHECK(tensor->rank == 2 && tensor->shape[0] == 1 && tensor->shape[1] == 2);
        CHECK_NEAR(tensor_double(tensor, 0), 1.5, 0);
        onr_tensor_release(tensor);
    }
}

TEST(npy, big_endian_columns_become_native_rows)
{
    static const unsigned char columns[] = {1, 0, 1, 3, 1, 1, 1, 4, 1, 2, 1, 5};
    onr_tensor *tensor = read_file(make_file(
        "{'descr': '>i2', 'fortran_order': True, 'shape': (2, 3), }", 0, columns, sizeof columns));
    for (int index = 0; index < 6; index++) {
        CHECK_EQUAL(tensor_integer(tensor, index), 256 + index);
    }
    onr_tensor_release(tensor);
}

TEST(npy, bools_become_zero_or_one)
{
    onr_tensor *tensor = read_file(
        make_file("{'descr': '|b1', 'fortran_order': False, 'shape': (3,), }", 0, "\0\1\xff", 3));
    CHECK(memcmp(tensor->data, "\0\1\1", 3) == 0);
    onr_tensor_release(tensor);
}

static void check_refused(storage *file, const char *cause)
{
    onr_tensor *tensor = NULL;
    CHECK_FAILS(npy_read(file, &tensor), cause);
    CHECK(!tensor);
    storage_release(file);
}

TEST(npy, bad_headers_name_their_fault)
{
    static const char *const cases[][2] = {
        {"", "keys"},
        {"{'descr': '<f4', 'shape': (2,)}", "keys"},
        {"{'descr': '<f4' 'fortran_order': False, 'shape': (2,)}", "keys"},
        {"{'colour': 'red'}", "keys"},
        {"{'descr': ''}", "type"},
        {"{'descr': '<'}", "not supported"},
        {"{'descr': '<f16'}", "\"f16\" are not supported"},
        {"{'descr': '|O'}", "pickled"},
        {"{'descr': '<U0'}", "\"U0\" are not supported"},
        {"{'descr': '<U2000000000', 'fortran_order': False, 'shape': (99999999999,)}", "truncated"},
        {"{'descr': '<U1', 'fortran_order': False, 'shape': (2,)}", "no character"},
        {"{'descr': [('a', '<f4')]}", "structured"},
        {"{'fortran_order': 1}", "order"},
        {"{'shape': (-2,)}", "shape"},
        {"{'shape': (1 2)}", "shape"},
        {"{'shape': (99999999999999999999,)}", "shape"},
        {"{'shape': (1,1,1,1,1,1,1,1,1,1,1,1,1)}", "limit of 12"},
        {"{'descr': '<f4', 'fortran_order': False, 'shape': (4294967296, 4294967296)}",
         "overflows"},
        {"{'descr': '<f4', 'fortran_order': False, 'shape': (3,)}", "needs 12 bytes"},
    };
    for (size_t index = 0; index < COUNT_OF(cases); index++) {
        check_refused(make_file(cases[index][0], 0, pair, sizeof pair), cases[index][1]);
    }
}

TEST(npy, every_truncation_and_a_future_version_are_named)
{
    storage *whole = make_file(pair_header, 0, pair, sizeof pair);
    for (size_t size = 0; size < whole->size; size++) {
        check_refused(sample_storage(whole->bytes, size), size < 6 ? "not a .npy" : "truncated");
    }
    whole->bytes[6] = 4;
    check_refused(whole, "version 4");
}

static void check_round_trip(const onr_tensor *tensor, const char *path)
{
    storage *file = NULL;
    REQUIRE_OK(npy_write(tensor, path));
    REQUIRE_OK(storage_open(path, &file));
    CHECK_EQUAL((file->size - tensor_bytes(tensor)) % 64, 0);
    onr_tensor *copy = read_file(file);
    REQUIRE(copy->type == tensor->type && copy->rank == tensor->rank);
    CHECK(memcmp(copy->shape, tensor->shape, sizeof copy->shape) == 0);
    CHECK(memcmp(copy->data, tensor->data, tensor_bytes(tensor)) == 0);
    onr_tensor_release(copy);
}

TEST(npy, every_number_that_numpy_has_comes_back_as_written)
{
    sample_path folder = sample_folder();
    sample_path file = sample_file(&folder, "tensor.npy");
    for (onr_type type = 0; type <= ONR_TYPE_BFLOAT16; type++) {
        for (int rank = 0; rank <= 3 && onr_type_size(type) && type != ONR_TYPE_STRING; rank++) {
            onr_tensor *tensor = NULL;
            REQUIRE_OK(onr_tensor_create(type, rank, (const int64_t[]){3, 2, 0}, &tensor));
            memset(tensor->data, 1, tensor_bytes(tensor) / 2);
            if (type == ONR_TYPE_BFLOAT16) {
                CHECK_FAILS(npy_write(tensor, file.string), "no bfloat16");
            } else {
                check_round_trip(tensor, file.string);
            }
            onr_tensor_release(tensor);
        }
    }
    CHECK_EQUAL(sample_folder_remove(&folder), 1);
}
