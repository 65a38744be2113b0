#include "base/os/snapshot.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <linux/fs.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/sendfile.h>
#include <sys/statvfs.h>
#include <unistd.h>

enum {
    /* The unit of st_blocks. */
    BLOCK_BYTES = 512
};

static size_t size_of(const watched_file *file)
{
    return (size_t)file->opened.st_size;
}

/* ---- On a disk ---- */

/* Passing this limit raises a signal. */
static bool is_within_size_limit(const watched_file *file)
{
    struct rlimit limit;
    return getrlimit(RLIMIT_FSIZE, &limit) == 0 && size_of(file) <= limit.rlim_cur;
}

/* As much again is left free, for the results that the caller has yet to save. */
static bool has_room(int copy, const watched_file *file)
{
    struct statvfs disk;
    return fstatvfs(copy, &disk) == 0 &&
           (uint64_t)disk.f_bavail * disk.f_frsize / 2 / BLOCK_BYTES >=
               (uint64_t)file->opened.st_blocks;
}

static bool copy_extent(int copy, int original, off_t start, off_t end)
{
    bool goes_on = lseek(copy, start, SEEK_SET) == start;
    while (goes_on && start < end) {
        const ssize_t length = sendfile(copy, original, &start, (size_t)(end - start));
        goes_on = length > 0 || (length < 0 && errno == EINTR);
    }
    return goes_on;
}

/* Holes stay holes. */
static bool copy_bytes(int copy, const watched_file *file)
{
    for (off_t end = 0; end < file->opened.st_size;) {
        const off_t start = lseek(file->descriptor, end, SEEK_DATA);
        if (start < 0) {
            return errno == ENXIO;
        }
        end = lseek(file->descriptor, start, SEEK_HOLE);
        if (end <= start || !copy_extent(copy, file->descriptor, start, end)) {
            return false;
        }
    }
    return true;
}

/* Returns a descriptor, or -1. */
static int copy_into(const char *folder, const watched_file *file, bool only_shares_blocks)
{
    const int copy = open(folder, O_TMPFILE | O_RDWR | O_EXCL | O_CLOEXEC, 0600);
    if (copy < 0) {
        return -1;
    }
    const bool is_copied = ioctl(copy, FICLONE, file->descriptor) == 0 ||
                           (!only_shares_blocks && has_room(copy, file) && copy_bytes(copy, file));
    if (is_copied && ftruncate(copy, file->opened.st_size) == 0) {
        return copy;
    }
    (void)close(copy);
    return -1;
}

static int copy_to_disk(const watched_file *file, const char *own_folder)
{
    const char *chosen = secure_getenv("TMPDIR");
    int copy = copy_into(own_folder, file, true);
    copy = copy < 0 ? copy_into(chosen && chosen[0] ? chosen : "/var/tmp", file, false) : copy;
    return copy < 0 ? copy_into(own_folder, file, false) : copy;
}

static onr_status map_copy(watched_file *file, int copy, void *mapping)
{
    onr_status status = watched_file_check(file);
    if (status == ONR_OK &&
        mmap(mapping, size_of(file), PROT_READ, MAP_PRIVATE | MAP_FIXED, copy, 0) == MAP_FAILED) {
        status = fail_to_read(file->path);
    }
    (void)close(copy);
    return status;
}

/* ---- Without a disk ---- */

static bool fits_in_memory(const watched_file *file)
{
    return size_of(file) / (size_t)sysconf(_SC_PAGESIZE) <= (size_t)sysconf(_SC_PHYS_PAGES) / 2;
}

/* Unlike private memory, shared memory keeps its contents when its pages are dropped. */
static onr_status map_memory(watched_file *file, void *mapping)
{
    const size_t size = size_of(file);
    void *copy = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (copy == MAP_FAILED) {
        return fail_memory();
    }
    onr_status status = watched_file_read(file, 0, size, copy);
    if (status == ONR_OK &&
        (mprotect(copy, size, PROT_READ) != 0 ||
         mremap(copy, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, mapping) == MAP_FAILED)) {
        status = fail_memory();
    }
    if (status != ONR_OK) {
        (void)munmap(copy, size);
    }
    return status;
}

static bool is_write_protected(const watched_file *file)
{
    struct statvfs disk;
    return (file->opened.st_mode & (S_IWUSR | S_IWGRP | S_IWOTH)) == 0 ||
           (fstatvfs(file->descriptor, &disk) == 0 && (disk.f_flag & ST_RDONLY));
}

onr_status snapshot_map(watched_file *file, void *mapping)
{
    char *path = memory_copy_string(file->path);
    if (!path) {
        return fail_memory();
    }
    int copy = is_within_size_limit(file) ? copy_to_disk(file, dirname(path)) : -1;
    memory_free(path);
    if (copy < 0 && fits_in_memory(file)) {
        return map_memory(file, mapping);
    }
    /* A file that nobody may write is its own snapshot. */
    if (copy < 0 && is_write_protected(file)) {
        copy = fcntl(file->descriptor, F_DUPFD_CLOEXEC, 0);
    }
    if (copy < 0) {
        return fail(ONR_ERROR_FILE,
                    "cannot read %s: it could change while in use, and there is no room for a "
                    "copy; make it read-only, or set TMPDIR to a folder with twice its size free",
                    file->path);
    }
    return map_copy(file, copy, mapping);
}
