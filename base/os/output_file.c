#include "base/os/output_file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"

/* The static functions here return false with errno set. */

enum {
    MOST_LINKS = 40,
    /* Temporary names in one folder, and how many of them each writer looks after. */
    MOST_SLOTS = 10000,
    SWEPT_SLOTS = 16,
    NAME_SIZE = 40
};

static bool write_bytes(int descriptor, const char *bytes, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t length = write(descriptor, bytes + done, size - done);
        if (length < 0 && errno != EINTR) {
            return false;
        }
        done += length < 0 ? 0 : (size_t)length;
    }
    return true;
}

static bool write_parts(int descriptor, const file_part *parts, size_t count)
{
    for (size_t index = 0; index < count; index++) {
        const file_part *part = &parts[index];
        for (size_t done = 0, size = part->size; done < part->size; done += size) {
            const void *bytes =
                part->source ? part->source->read(part->source, done, &size) : part->bytes;
            if (!write_bytes(descriptor, bytes, size)) {
                return false;
            }
        }
    }
    return true;
}

/* Keeps the first error: some file systems report a full disk only on closing. */
static bool close_after(int descriptor, bool has_succeeded)
{
    int cause = errno;
    bool is_closed = close(descriptor) == 0;
    if (!has_succeeded) {
        errno = cause;
    }
    return has_succeeded && is_closed;
}

static bool write_directly(const char *path, const file_part *parts, size_t count)
{
    int descriptor = open(path, O_WRONLY | O_APPEND | O_CLOEXEC | O_NOCTTY);
    return descriptor >= 0 && close_after(descriptor, write_parts(descriptor, parts, count));
}

/* Makes the path of `name` in the folder of `path`. */
static bool name_sibling(const char *path, const char *name, char sibling[PATH_MAX])
{
    const char *slash = name[0] == '/' ? NULL : strrchr(path, '/');
    size_t folder_length = slash ? (size_t)(slash - path) + 1 : 0;
    size_t name_size = strlen(name) + 1;
    if (folder_length + name_size > PATH_MAX) {
        errno = ENAMETOOLONG;
        return false;
    }
    memmove(sibling, path, folder_length);
    memcpy(sibling + folder_length, name, name_size);
    return true;
}

/* These stand for a file that is open already, which a rename would take from its writer. */
static bool names_descriptor(const char *path)
{
    return strncmp(path, "/dev/fd/", strlen("/dev/fd/")) == 0 ||
           strncmp(path, "/proc/", strlen("/proc/")) == 0;
}

/* Unlike realpath(), this accepts a link to a file that doesn't exist yet. */
static bool follow_links(const char *path, char target[PATH_MAX])
{
    if (!name_sibling("", path, target)) {
        return false;
    }
    for (int depth = 0; depth < MOST_LINKS; depth++) {
        char link[PATH_MAX];
        ssize_t length = readlink(target, link, sizeof link - 1);
        if (length < 0 || names_descriptor(target)) {
            return true;
        }
        link[length] = '\0';
        if (!name_sibling(target, link, target)) {
            return false;
        }
    }
    errno = ELOOP;
    return false;
}

static bool is_stream(const char *target)
{
    struct stat facts;
    return stat(target, &facts) == 0 && (!S_ISREG(facts.st_mode) || names_descriptor(target));
}

/* ---- Temporary names ---- */

static atomic_bool refuses_unnamed;

void file_refuse_unnamed(bool refuses)
{
    atomic_store(&refuses_unnamed, refuses);
}

static bool name_slot(const char *target, int slot, char temporary[PATH_MAX])
{
    char name[NAME_SIZE];
    snprintf(name, sizeof name, ".onnxrun-partial-%d", slot);
    return name_sibling(target, name, temporary);
}

static bool is_called(int descriptor, const char *path)
{
    struct stat held;
    struct stat named;
    if (fstat(descriptor, &held) != 0 || lstat(path, &named) != 0) {
        return false;
    }
    errno = ENOENT;
    return held.st_dev == named.st_dev && held.st_ino == named.st_ino;
}

/* A writer's lock ends with it, however it ends. */
static void remove_abandoned(const char *target)
{
    char path[PATH_MAX];
    bool exists = true;
    for (int slot = 0; (exists || slot < SWEPT_SLOTS) && name_slot(target, slot, path); slot++) {
        /* NFS gives this lock only to a descriptor that can write. */
        const int descriptor = open(path, O_WRONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
        exists = descriptor >= 0;
        if (exists && flock(descriptor, LOCK_EX | LOCK_NB) == 0 && is_called(descriptor, path)) {
            (void)unlink(path);
        }
        if (exists) {
            (void)close(descriptor);
        }
    }
}

static bool link_unnamed(const staged_file *file, const char *path)
{
    char self[NAME_SIZE];
    snprintf(self, sizeof self, "/proc/self/fd/%d", file->descriptor);
    return linkat(AT_FDCWD, self, AT_FDCWD, path, AT_SYMLINK_FOLLOW) == 0;
}

/* Until it is locked, another writer may take it for abandoned. Where there are no locks, none
 * does. */
static bool create_locked(staged_file *file, mode_t mode)
{
    const int descriptor = open(file->temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    if (descriptor < 0) {
        return false;
    }
    if ((flock(descriptor, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) ||
        !is_called(descriptor, file->temporary)) {
        errno = EEXIST;
        return close_after(descriptor, false);
    }
    file->descriptor = descriptor;
    return true;
}

/* Creates the file with `mode`, unless it is open already. */
static bool take_temporary_name(staged_file *file, mode_t mode)
{
    for (int slot = 0; slot < MOST_SLOTS && name_slot(file->target, slot, file->temporary);
         slot++) {
        if (file->descriptor < 0 ? create_locked(file, mode)
                                 : link_unnamed(file, file->temporary)) {
            return true;
        }
        if (errno != EEXIST) {
            break;
        }
    }
    file->temporary[0] = '\0';
    return false;
}

/* ---- Stages ---- */

static bool create(staged_file *file, mode_t mode)
{
    remove_abandoned(file->target);
    /* An unnamed file can be given a name only through /proc. */
    char folder[PATH_MAX];
    if (!atomic_load(&refuses_unnamed) && access("/proc/self/fd", X_OK) == 0 &&
        name_sibling(file->target, ".", folder)) {
        file->descriptor = open(folder, O_TMPFILE | O_WRONLY | O_CLOEXEC, mode);
    }
    if (file->descriptor < 0) {
        return take_temporary_name(file, mode);
    }
    (void)flock(file->descriptor, LOCK_EX | LOCK_NB);
    return true;
}

static bool stage(staged_file *file, const file_part *parts, size_t count, bool is_durable)
{
    struct stat old;
    const bool exists = stat(file->target, &old) == 0;
    /* A rename asks only the folder's permission, and would replace a read-only file. */
    if ((exists && access(file->target, W_OK) != 0) || !create(file, exists ? 0600 : 0666)) {
        return false;
    }
    if (exists) {
        /* File systems without modes refuse this, and lose nothing by it. */
        (void)fchmod(file->descriptor, old.st_mode & 0777);
    }
    if (!write_parts(file->descriptor, parts, count)) {
        return false;
    }
    /* Flushing is slow, so it is kept for when a crash could cost the old contents. */
    if (exists || is_durable) {
        return fsync(file->descriptor) == 0;
    }
    /* Closing a duplicate shows late errors, and keeps the lock. */
    const int duplicate = fcntl(file->descriptor, F_DUPFD_CLOEXEC, 0);
    return duplicate >= 0 && close_after(duplicate, true);
}

/* Where locks do not reach across machines, the name may have gone to another writer's file. */
static bool rename_temporary(staged_file *file, const char *path)
{
    if (!is_called(file->descriptor, file->temporary) || rename(file->temporary, path) != 0) {
        return false;
    }
    file->temporary[0] = '\0';
    return true;
}

/* A link cannot replace a file, so that takes a temporary name for an instant. */
static bool commit(staged_file *file)
{
    if (!file->temporary[0] && link_unnamed(file, file->target)) {
        return true;
    }
    return (file->temporary[0] || take_temporary_name(file, 0)) &&
           rename_temporary(file, file->target);
}

/* Some file systems have neither links nor a rename that refuses to replace, so an empty file holds
 * the name first. */
static bool commit_as_new(staged_file *file, const char *path)
{
    if (!file->temporary[0]) {
        return link_unnamed(file, path);
    }
    const int holder = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (holder < 0) {
        return false;
    }
    (void)close(holder);
    if (rename_temporary(file, path)) {
        return true;
    }
    const int cause = errno;
    (void)unlink(path);
    errno = cause;
    return false;
}

/* Makes a new name last. Some file systems refuse, and the file is whole either way. */
static void flush_folder(const char *target)
{
    char folder[PATH_MAX];
    const int descriptor =
        name_sibling(target, ".", folder) ? open(folder, O_RDONLY | O_CLOEXEC) : -1;
    if (descriptor >= 0) {
        (void)fsync(descriptor);
        (void)close(descriptor);
    }
}

/* ---- The interface ---- */

static onr_status judge(bool is_written, const char *path)
{
    return is_written ? ONR_OK : fail(ONR_ERROR_FILE, "cannot write %s: %s", path, strerror(errno));
}

static bool aim(staged_file *file, const char *path, bool follows_links)
{
    file->path = path;
    file->temporary[0] = '\0';
    file->descriptor = -1;
    return follows_links ? follow_links(path, file->target) : name_sibling("", path, file->target);
}

onr_status file_stage(staged_file *file, const char *path, bool follows_links,
                      const file_part *parts, size_t count)
{
    if (!aim(file, path, follows_links)) {
        return judge(false, path);
    }
    return is_stream(file->target)
               ? fail(ONR_ERROR_FILE, "cannot write %s: it is not a regular file", path)
               : judge(stage(file, parts, count, false), path);
}

onr_status file_commit(staged_file *file)
{
    const onr_status status = judge(commit(file), file->path);
    flush_folder(file->target);
    return status;
}

onr_status file_commit_as_new(staged_file *file, const char *path, bool *is_taken)
{
    const bool is_done = commit_as_new(file, path);
    *is_taken = !is_done && errno == EEXIST;
    return judge(is_done || *is_taken, path);
}

void file_close(staged_file *file)
{
    if (file->temporary[0] && is_called(file->descriptor, file->temporary)) {
        (void)unlink(file->temporary);
    }
    if (file->descriptor >= 0) {
        (void)close(file->descriptor);
    }
}

static onr_status write_whole(const char *path, const file_part *parts, size_t count,
                              bool is_durable)
{
    staged_file file;
    if (!aim(&file, path, true)) {
        return judge(false, path);
    }
    if (is_stream(file.target)) {
        return judge(write_directly(file.target, parts, count), path);
    }
    onr_status status = judge(stage(&file, parts, count, is_durable), path);
    if (status == ONR_OK) {
        status = is_durable ? file_commit(&file) : judge(commit(&file), path);
    }
    file_close(&file);
    return status;
}

onr_status file_write(const char *path, const file_part *parts, size_t count)
{
    return write_whole(path, parts, count, false);
}

onr_status file_write_durably(const char *path, const file_part *parts, size_t count)
{
    return write_whole(path, parts, count, true);
}
