#include "formats/output_file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"

/* The static functions here return false with errno set. */

enum {
    MOST_LINKS = 40,
    MOST_ATTEMPTS = 1000
};

static bool write_parts(int descriptor, const file_part *parts, size_t count)
{
    for (size_t index = 0; index < count; index++) {
        const char *bytes = parts[index].bytes;
        for (size_t done = 0; done < parts[index].size;) {
            ssize_t length = write(descriptor, bytes + done, parts[index].size - done);
            if (length < 0 && errno != EINTR) {
                return false;
            }
            done += length < 0 ? 0 : (size_t)length;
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

/* mkstemp() would ignore the umask, which cannot be read without changing it for all threads. */
static int create_beside(const char *target, mode_t mode, char temporary[PATH_MAX])
{
    static atomic_uint serial;
    for (int attempt = 0; attempt < MOST_ATTEMPTS; attempt++) {
        char name[64];
        snprintf(name, sizeof name, ".onnxrun-%ld-%u", (long)getpid(),
                 atomic_fetch_add(&serial, 1));
        if (!name_sibling(target, name, temporary)) {
            return -1;
        }
        int descriptor = open(temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
        if (descriptor >= 0 || errno != EEXIST) {
            return descriptor;
        }
    }
    return -1;
}

static int create_partial(const char *target, mode_t mode, char temporary[PATH_MAX])
{
    if (snprintf(temporary, PATH_MAX, "%s.partial", target) >= PATH_MAX) {
        errno = ENAMETOOLONG;
        return -1;
    }
    (void)unlink(temporary);
    return open(temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
}

/* Makes a rename last. Some file systems refuse, and the file is whole either way. */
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

/* `old` is NULL if there is no file yet. */
static bool replace(const char *target, const struct stat *old, const file_part *parts,
                    size_t count, bool is_durable)
{
    /* A rename asks only the folder's permission, and would replace a read-only file. */
    if (old && access(target, W_OK) != 0) {
        return false;
    }
    char temporary[PATH_MAX];
    int descriptor =
        (is_durable ? create_partial : create_beside)(target, old ? 0600 : 0666, temporary);
    if (descriptor < 0) {
        return false;
    }
    if (old) {
        /* File systems without modes refuse this, and lose nothing by it. */
        (void)fchmod(descriptor, old->st_mode & 0777);
    }
    /* Flushing is slow, so it is kept for when a crash could cost the old contents. */
    const bool flushes = old || is_durable;
    bool is_written = write_parts(descriptor, parts, count) && (!flushes || fsync(descriptor) == 0);
    if (close_after(descriptor, is_written) && rename(temporary, target) == 0) {
        if (is_durable) {
            flush_folder(target);
        }
        return true;
    }
    int cause = errno;
    (void)unlink(temporary);
    errno = cause;
    return false;
}

static bool write_or_replace(const char *path, const file_part *parts, size_t count,
                             bool is_durable)
{
    char target[PATH_MAX];
    if (!follow_links(path, target)) {
        return false;
    }
    struct stat old;
    bool exists = stat(target, &old) == 0;
    if (exists && (!S_ISREG(old.st_mode) || names_descriptor(target))) {
        return write_directly(target, parts, count);
    }
    return replace(target, exists ? &old : NULL, parts, count, is_durable);
}

static onr_status judge(bool is_written, const char *path)
{
    return is_written ? ONR_OK : fail(ONR_ERROR_FILE, "cannot write %s: %s", path, strerror(errno));
}

onr_status file_write(const char *path, const file_part *parts, size_t count)
{
    return judge(write_or_replace(path, parts, count, false), path);
}

onr_status file_write_durably(const char *path, const file_part *parts, size_t count)
{
    return judge(write_or_replace(path, parts, count, true), path);
}
