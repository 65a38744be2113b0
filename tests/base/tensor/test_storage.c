#include "base/tensor/storage.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

#include "tests/formats/samples.h"
#include "tests/harness.h"

enum {
    /* A file of each size takes another way into memory. */
    SMALL = 100,
    MEDIUM = 2 << 20,
    LARGE = 65 << 20
};

/* It begins and ends with `mark`, and has a hole between. */
static void write_marked(const sample_path *file, off_t size, char mark)
{
    const int descriptor = open(file->string, O_WRONLY | O_CREAT, 0600);
    REQUIRE(pwrite(descriptor, &mark, 1, 0) == 1 && pwrite(descriptor, &mark, 1, size - 1) == 1);
    close(descriptor);
}

static void check_outlasts_its_file(storage *bytes, const sample_path *file)
{
    write_marked(file, (off_t)bytes->size, 'b');
    CHECK_EQUAL(bytes->bytes[0], 'a');
    CHECK(truncate(file->string, 0) == 0);
    storage_drop_pages(bytes, bytes->bytes, bytes->size);
    CHECK_EQUAL(bytes->bytes[0], 'a');
    CHECK_EQUAL(bytes->bytes[bytes->size / 2], 0);
    CHECK_EQUAL(bytes->bytes[bytes->size - 1], 'a');
    storage_release(bytes);
}

TEST(storage, an_opened_file_keeps_its_bytes)
{
    const off_t sizes[] = {SMALL, MEDIUM, LARGE};
    const sample_path folder = sample_folder();
    const sample_path file = sample_file(&folder, "file");
    for (size_t i = 0; i < sizeof sizes / sizeof *sizes; i++) {
        write_marked(&file, sizes[i], 'a');
        storage *bytes = NULL;
        REQUIRE_OK(storage_open(file.string, &bytes));
        check_outlasts_its_file(bytes, &file);
    }
    CHECK_EQUAL(sample_folder_remove(&folder), 1);
}

static void check_detaching(rlim_t largest_file)
{
    const sample_path folder = sample_folder();
    const sample_path file = sample_file(&folder, "file");
    write_marked(&file, MEDIUM, 'a');
    storage *bytes = NULL;
    REQUIRE_OK(storage_open_deferred(file.string, &bytes));
    CHECK(storage_is_deferred(bytes));
    struct rlimit usual;
    REQUIRE(getrlimit(RLIMIT_FSIZE, &usual) == 0);
    REQUIRE(setrlimit(RLIMIT_FSIZE, &(struct rlimit){largest_file, usual.rlim_max}) == 0);
    const onr_status status = storage_detach(bytes);
    REQUIRE(setrlimit(RLIMIT_FSIZE, &usual) == 0);
    REQUIRE_OK(status);
    check_outlasts_its_file(bytes, &file);
    CHECK_EQUAL(sample_folder_remove(&folder), 1);
}

TEST(storage, a_detached_file_keeps_its_bytes)
{
    check_detaching(MEDIUM);
}

TEST(storage, a_detached_file_keeps_its_bytes_where_no_copy_can_be_written)
{
    check_detaching(SMALL);
}

TEST(storage, a_deferred_file_that_has_changed_is_neither_read_nor_detached)
{
    const sample_path folder = sample_folder();
    const sample_path file = sample_file(&folder, "file");
    write_marked(&file, MEDIUM, 'a');
    storage *bytes = NULL;
    REQUIRE_OK(storage_open_deferred(file.string, &bytes));
    char last = 0;
    CHECK_OK(storage_read(bytes, bytes->bytes + MEDIUM - 1, 1, &last));
    CHECK_EQUAL(last, 'a');
    write_marked(&file, MEDIUM, 'b');
    CHECK_FAILS(storage_read(bytes, bytes->bytes, 1, &last), "changed after it was opened");
    CHECK_FAILS(storage_detach(bytes), "changed after it was opened");
    storage_release(bytes);
    CHECK_EQUAL(sample_folder_remove(&folder), 1);
}
