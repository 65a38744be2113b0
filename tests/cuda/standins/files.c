/* Whole files, read and written. */
#include "tests/cuda/standins/standins.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

char *read_file(const char *path, size_t *size)
{
    FILE *file = fopen(path, "rbe");
    if (!file) {
        return NULL;
    }
    struct stat status;
    REQUIRE(fstat(fileno(file), &status) == 0, "cannot measure %s", path);
    size_t length = status.st_size;
    char *bytes = zeroed(length + 1);
    REQUIRE(fread(bytes, 1, length, file) == length, "cannot read %s", path);
    fclose(file);
    if (size) {
        *size = length;
    }
    return bytes;
}

char *read_beside_library(const char *name)
{
    static const char anchor = 0;
    Dl_info library;
    REQUIRE(dladdr(&anchor, &library), "cannot find the stand-ins' own file");
    char *resolved = realpath(library.dli_fname, NULL);
    REQUIRE(resolved, "cannot resolve %s", library.dli_fname);
    char *path = formatted("%.*s/%s", (int)(strrchr(resolved, '/') - resolved), resolved, name);
    char *text = read_file(path, NULL);
    REQUIRE(text, "%s is missing; run `make standins`", path);
    free(path);
    free(resolved);
    return text;
}

char *write_temporary(const char *folder, const void *bytes, size_t size)
{
    if (!folder) {
        folder = text_setting("TMPDIR");
    }
    char *path = formatted("%s/.standin-XXXXXX", folder ? folder : "/tmp");
    int descriptor = mkostemp(path, O_CLOEXEC);
    REQUIRE(descriptor >= 0, "cannot create %s: %s", path, strerror(errno));
    REQUIRE(write(descriptor, bytes, size) == (ssize_t)size, "cannot write %s", path);
    close(descriptor);
    return path;
}

void write_atomically(const char *folder, const char *name, const void *bytes, size_t size)
{
    REQUIRE(mkdir(folder, 0777) == 0 || errno == EEXIST, "cannot create %s", folder);
    char *temporary = write_temporary(folder, bytes, size);
    char *path = formatted("%s/%s", folder, name);
    REQUIRE(rename(temporary, path) == 0, "cannot create %s", path);
    free(path);
    free(temporary);
}
