/* Archives as NumPy writes them are read in tests/cli. These are for damage, under sanitizers. */
#include "formats/npz.h"
#include "tests/formats/samples.h"
#include "tests/harness.h"

#ifdef HAVE_MINIZIP

#include <zip.h>

#include "formats/npy.h"

static const int16_t values[] = {3, -1, 4, -1, 5};

static storage *open_file(const sample_path *path)
{
    storage *file = NULL;
    REQUIRE_OK(storage_open(path->string, &file));
    return file;
}

/* It holds the values twice, as "stored" and as "deflated". */
static storage *sample_archive(void)
{
    sample_path folder = sample_folder();
    sample_path array_path = sample_file(&folder, "array.npy");
    sample_path archive_path = sample_file(&folder, "archive.npz");
    onr_tensor *tensor = NULL;
    REQUIRE_OK(onr_tensor_borrow(ONR_TYPE_INT16, 1, (const int64_t[]){5}, values, &tensor));
    REQUIRE_OK(npy_write(tensor, array_path.string));
    onr_tensor_release(tensor);
    storage *array = open_file(&array_path);
    zipFile archive = zipOpen64(archive_path.string, APPEND_STATUS_CREATE);
    for (int level = 0; level < 2; level++) {
        CHECK_EQUAL(zipOpenNewFileInZip64(archive, level ? "deflated.npy" : "stored.npy", NULL,
                                          NULL, 0, NULL, 0, NULL, level ? Z_DEFLATED : 0, level, 1),
                    ZIP_OK);
        CHECK_EQUAL(zipWriteInFileInZip(archive, array->bytes, (unsigned)array->size), ZIP_OK);
    }
    CHECK_EQUAL(zipClose(archive, NULL), ZIP_OK);
    storage_release(array);
    storage *file = open_file(&archive_path);
    CHECK_EQUAL(sample_folder_remove(&folder), 2);
    return file;
}

/* Counts the arrays that can be read, each of which must be right. */
static int count_readable(storage *archive)
{
    int count = 0;
    for (int index = 0; index < 2; index++) {
        const char *name = index ? "deflated" : "stored";
        onr_tensor *tensor = NULL;
        if (npz_read(archive, name, &tensor) != ONR_OK) {
            CHECK(!tensor);
            continue;
        }
        count++;
        CHECK_STRING(onr_tensor_name(tensor), name);
        REQUIRE(tensor->count == 5);
        for (int element = 0; element < 5; element++) {
            CHECK_EQUAL(tensor_integer(tensor, element), values[element]);
        }
        onr_tensor_release(tensor);
    }
    return count;
}

TEST(npz, arrays_are_found_by_name_or_else_listed)
{
    storage *archive = sample_archive();
    onr_tensor *tensor = NULL;
    CHECK_EQUAL(count_readable(archive), 2);
    CHECK_FAILS(npz_read(archive, "x", &tensor), "no array \"x\"; it has \"stored\", \"deflated\"");
    CHECK_FAILS(npz_read(archive, NULL, &tensor), "holds 2 arrays");
    storage_release(archive);
}

TEST(npz, no_changed_byte_or_lost_end_gives_wrong_values)
{
    storage *archive = sample_archive();
    size_t refusals = 0;
    for (size_t offset = 0; offset < archive->size; offset++) {
        storage *changed = sample_storage(archive->bytes, archive->size);
        for (int bit = 0; bit < 8; bit++) {
            changed->bytes[offset] = archive->bytes[offset] ^ (1U << bit);
            refusals += count_readable(changed) < 2;
        }
        storage_release(changed);
        storage *cut = sample_storage(archive->bytes, offset);
        (void)count_readable(cut);
        storage_release(cut);
    }
    CHECK(refusals > 4 * archive->size);
    storage_release(archive);
}

#else

TEST(npz, a_build_without_minizip_says_so)
{
    storage *archive = sample_storage("PK\3\4", 4);
    onr_tensor *tensor = NULL;
    CHECK_FAILS(npz_read(archive, NULL, &tensor), "without minizip");
    storage_release(archive);
}

#endif
