#include "tests/formats/samples.h"

#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define ZLIB_CONST
#include <zlib.h>

#include "tests/harness.h"

storage *sample_storage(const void *bytes, size_t size)
{
    storage *copy = NULL;
    REQUIRE_OK(storage_create(size, &copy));
    memcpy(copy->bytes, bytes, size);
    return copy;
}

storage *sample_gzip(const void *block, size_t size, int count)
{
    z_stream stream = {0};
    REQUIRE(deflateInit2(&stream, 1, Z_DEFLATED, MAX_WBITS + 16, 8, Z_DEFAULT_STRATEGY) == Z_OK);
    storage *packed = NULL;
    REQUIRE_OK(storage_create(deflateBound(&stream, size * count), &packed));
    stream.next_out = packed->bytes;
    stream.avail_out = (unsigned)packed->size;
    for (int repeat = 1; repeat <= count; repeat++) {
        stream.next_in = block;
        stream.avail_in = (unsigned)size;
        CHECK(deflate(&stream, repeat == count ? Z_FINISH : Z_NO_FLUSH) >= 0);
    }
    packed->size = stream.total_out;
    CHECK_EQUAL(deflateEnd(&stream), Z_OK);
    return packed;
}

sample_path sample_folder(void)
{
    sample_path folder;
    const char *parent = getenv("TMPDIR");
    snprintf(folder.string, sizeof folder.string, "%s/onnxrun-XXXXXX", parent ? parent : "/tmp");
    REQUIRE(mkdtemp(folder.string));
    return folder;
}

sample_path sample_file(const sample_path *folder, const char *name)
{
    sample_path file;
    REQUIRE(snprintf(file.string, sizeof file.string, "%s/%s", folder->string, name) < PATH_MAX);
    return file;
}

int sample_folder_remove(const sample_path *folder)
{
    DIR *entries = opendir(folder->string);
    REQUIRE(entries);
    int count = 0;
    for (struct dirent *entry = readdir(entries); entry; entry = readdir(entries)) {
        count += unlinkat(dirfd(entries), entry->d_name, 0) == 0;
    }
    closedir(entries);
    CHECK(rmdir(folder->string) == 0);
    return count;
}
