/* The storage that comes from files. base/tensor/storage.h describes its kinds. */
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/os/snapshot.h"
#include "base/tensor/storage.h"
#include "base/text.h"

enum {
    /* Files up to these sizes are read onto the heap. */
    LARGEST_READ_BYTES = 64 << 20,
    LARGEST_UNDEFERRED_BYTES = 1 << 20
};

/* A reader that forgets storage_read() still gets the right bytes while the file is unchanged, so
 * no test would notice it. Under the sanitizers it faults. */
#ifdef HAVE_SANITIZER
#define DEFERRED_ACCESS PROT_NONE
#else
#define DEFERRED_ACCESS PROT_READ
#endif

static onr_status read_to_end(int descriptor, const char *path, text *contents)
{
    /* The largest protobuf. It stops an endless stream such as /dev/zero. */
    const size_t limit = (size_t)2 << 30;
    char block[16384];
    for (;;) {
        ssize_t length = read(descriptor, block, sizeof block);
        if (length == 0) {
            return ONR_OK;
        }
        if (length < 0 && errno != EINTR) {
            return fail_to_read(path);
        }
        text_append(contents, block, length < 0 ? 0 : (size_t)length);
        if (contents->has_failed) {
            return fail_memory();
        }
        if (contents->bytes.count > limit) {
            return fail(ONR_ERROR_UNSUPPORTED, "%s is a stream of more than 2 GiB", path);
        }
    }
}

static onr_status read_stream(int descriptor, const char *path, storage **opened)
{
    text contents = {0};
    onr_status status = read_to_end(descriptor, path, &contents);
    if (status == ONR_OK) {
        status = storage_copy(text_string(&contents), contents.bytes.count, opened);
    }
    text_free(&contents);
    return status;
}

static onr_status read_whole(watched_file *file, storage **opened)
{
    const size_t size = (size_t)file->opened.st_size;
    onr_status status = storage_create(size, opened);
    return status == ONR_OK ? watched_file_read(file, 0, size, (*opened)->bytes) : status;
}

/* A model may have a file for each weight, and the program needs descriptors too. */
static bool can_stay_open(const watched_file *file)
{
    struct rlimit limit;
    return getrlimit(RLIMIT_NOFILE, &limit) == 0 && (rlim_t)file->descriptor < limit.rlim_cur / 2;
}

/* Takes over `file`. After a failure *opened must still be released. */
static onr_status open_regular(watched_file *file, bool may_defer, storage **opened)
{
    const size_t size = (size_t)file->opened.st_size;
    const bool defers = may_defer && size > LARGEST_UNDEFERRED_BYTES && can_stay_open(file);
    void *bytes = defers || size > LARGEST_READ_BYTES
                      ? mmap(NULL, size, DEFERRED_ACCESS, MAP_PRIVATE, file->descriptor, 0)
                      : MAP_FAILED;
    onr_status status = ONR_OK;
    if (bytes == MAP_FAILED) {
        status = read_whole(file, opened);
    } else if (!(*opened = storage_wrap(bytes, size, true))) {
        (void)munmap(bytes, size);
        status = fail_memory();
    } else if (defers) {
        atomic_init(&(*opened)->is_deferred, true);
        (*opened)->file = file;
        return ONR_OK;
    } else {
        status = snapshot_map(file, bytes);
    }
    watched_file_close(file);
    return status;
}

static onr_status open_descriptor(int descriptor, const char *path, bool may_defer,
                                  storage **opened)
{
    *opened = NULL;
    struct stat facts;
    if (fstat(descriptor, &facts) != 0) {
        return fail_to_read(path);
    }
    if (!S_ISREG(facts.st_mode) || facts.st_size == 0) {
        return read_stream(descriptor, path, opened);
    }
    watched_file *file = NULL;
    onr_status status = watched_file_open(descriptor, path, &file);
    status = status == ONR_OK ? open_regular(file, may_defer, opened) : status;
    if (status != ONR_OK) {
        storage_release(*opened);
        *opened = NULL;
    }
    return status;
}

static onr_status open_path(const char *path, bool may_defer, storage **opened)
{
    *opened = NULL;
    int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0) {
        return fail_to_read(path);
    }
    onr_status status = open_descriptor(descriptor, path, may_defer, opened);
    (void)close(descriptor);
    return status;
}

onr_status storage_open(const char *path, storage **opened)
{
    return open_path(path, false, opened);
}

onr_status storage_open_deferred(const char *path, storage **opened)
{
    return open_path(path, true, opened);
}

onr_status storage_open_descriptor(int descriptor, const char *path, storage **opened)
{
    return open_descriptor(descriptor, path, true, opened);
}

onr_status storage_read(const storage *bytes, const void *start, size_t size, void *target)
{
    if (storage_is_deferred(bytes)) {
        const size_t offset = (size_t)((const unsigned char *)start - bytes->bytes);
        return watched_file_read(bytes->file, offset, size, target);
    }
    memcpy(target, start, size);
    return ONR_OK;
}

onr_status storage_detach(storage *bytes)
{
    if (!storage_is_deferred(bytes)) {
        return ONR_OK;
    }
    /* Threads that do this at once each map a snapshot of the same bytes, which is harmless. */
    const onr_status status = snapshot_map(bytes->file, bytes->bytes);
    if (status == ONR_OK) {
        atomic_store(&bytes->is_deferred, false);
    }
    return status;
}
