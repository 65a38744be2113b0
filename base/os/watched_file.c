#include "base/os/watched_file.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

onr_status fail_to_read(const char *path)
{
    return fail(ONR_ERROR_FILE, "cannot read %s: %s", path, strerror(errno));
}

static bool is_same_time(struct timespec a, struct timespec b)
{
    return a.tv_sec == b.tv_sec && a.tv_nsec == b.tv_nsec;
}

/* Many systems stamp files by a clock that ticks every few milliseconds, where a write in the same
 * tick as the last one would not show. */
static void outlast_tick(struct timespec stamp)
{
    struct timespec now;
    struct timespec tick;
    if (clock_gettime(CLOCK_REALTIME_COARSE, &now) == 0 && is_same_time(now, stamp) &&
        clock_getres(CLOCK_REALTIME_COARSE, &tick) == 0) {
        (void)nanosleep(&tick, NULL);
    }
}

onr_status watched_file_open(int descriptor, const char *path, watched_file **opened)
{
    *opened = NULL;
    watched_file *file = memory_allocate(1, sizeof *file);
    char *name = memory_copy_string(path);
    if (!file || !name) {
        memory_free(file);
        memory_free(name);
        return fail_memory();
    }
    file->path = name;
    pthread_mutex_init(&file->lock, NULL);
    file->descriptor = fcntl(descriptor, F_DUPFD_CLOEXEC, 0);
    if (file->descriptor < 0 || fstat(file->descriptor, &file->opened) != 0) {
        const onr_status status = fail_to_read(path);
        watched_file_close(file);
        return status;
    }
    file->latest = file->opened;
    outlast_tick(file->opened.st_ctim);
    *opened = file;
    return ONR_OK;
}

void watched_file_close(watched_file *file)
{
    if (!file) {
        return;
    }
    if (file->descriptor >= 0) {
        (void)close(file->descriptor);
    }
    pthread_mutex_destroy(&file->lock);
    memory_free(file->path);
    memory_free(file);
}

static bool is_same_inode(const struct stat *a, const struct stat *b)
{
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

/* A writer can put the modification time back, as `cp -p` does between files of one age. It cannot
 * put back the time of the last change of status, so that must have some other cause. */
static bool is_status_explained(const watched_file *file, const struct stat *now)
{
    const struct stat *before = &file->latest;
    struct stat named;
    return is_same_time(now->st_ctim, before->st_ctim) || now->st_nlink != before->st_nlink ||
           now->st_mode != before->st_mode || now->st_uid != before->st_uid ||
           now->st_gid != before->st_gid || stat(file->path, &named) != 0 ||
           !is_same_inode(&named, now);
}

/* The status is read under the lock, so that `latest` never goes back in time. */
static onr_status compare_status(watched_file *file)
{
    struct stat now;
    if (fstat(file->descriptor, &now) != 0) {
        return fail_to_read(file->path);
    }
    if (is_same_inode(&now, &file->opened) && now.st_size == file->opened.st_size &&
        is_same_time(now.st_mtim, file->opened.st_mtim) && is_status_explained(file, &now)) {
        file->latest = now;
    } else {
        atomic_store(&file->has_changed, true);
    }
    return ONR_OK;
}

onr_status watched_file_check(watched_file *file)
{
    pthread_mutex_lock(&file->lock);
    const onr_status status = compare_status(file);
    pthread_mutex_unlock(&file->lock);
    if (atomic_load(&file->has_changed)) {
        return fail(ONR_ERROR_FILE,
                    "the file %s changed after it was opened; load it again, and replace a file "
                    "that is in use by renaming another over it",
                    file->path);
    }
    return status;
}

onr_status watched_file_read(watched_file *file, size_t offset, size_t size, void *target)
{
    for (size_t done = 0; done < size;) {
        const ssize_t length =
            pread(file->descriptor, (char *)target + done, size - done, (off_t)(offset + done));
        if (length < 0 && errno != EINTR) {
            return fail_to_read(file->path);
        }
        if (length == 0) {
            atomic_store(&file->has_changed, true);
            break;
        }
        done += length < 0 ? 0 : (size_t)length;
    }
    /* A write moves the times before it moves any byte. */
    return watched_file_check(file);
}
