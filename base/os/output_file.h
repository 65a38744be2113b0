/* Writes whole files, so that a reader sees the old contents or the new and never a part.
 *
 * A file has no name until it is complete, so a writer that is killed leaves nothing behind. Where
 * the file system cannot do that, it is called .onnxrun-partial-N and is locked meanwhile, and the
 * next writer in that folder removes those that nobody has locked. */
#ifndef BASE_OS_OUTPUT_FILE_H
#define BASE_OS_OUTPUT_FILE_H

#include <limits.h>

#include "onnxrun.h"

/* Makes bytes while they are written, so that they never all exist at once. */
typedef struct byte_source {
    /* Returns those from `offset` on, and sets how many: one or more. They last until the next
     * call. An offset is zero, or where the last call ended. It cannot fail. */
    const void *(*read)(const struct byte_source *self, size_t offset, size_t *size);
} byte_source;

typedef struct file_part {
    const void *bytes;
    size_t size;
    const byte_source *source; /* In place of the bytes, unless it is NULL. */
} file_part;

/* Writes the parts, in order, and then puts them at `path`. An existing file keeps its mode, a link
 * to one stays a link, and a failure leaves it as it was. Devices, pipes and /dev/stdout are
 * written directly. Errors name the path. */
onr_status file_write(const char *path, const file_part *parts, size_t count);

/* The same, and the result is on the disk at the return. */
onr_status file_write_durably(const char *path, const file_part *parts, size_t count);

typedef onr_status file_writer(const char *path, const file_part *parts, size_t count);

/* ---- The same in stages, for files that must appear together ---- */

typedef struct staged_file {
    const char *path; /* Borrowed, for messages. */
    char target[PATH_MAX];
    char temporary[PATH_MAX]; /* Empty while it has no name. */
    int descriptor;
} staged_file;

/* Writes what is to replace the regular file at `path`, if there is one, and takes its mode. With
 * `follows_links` it lies in the folder that the path leads to, and otherwise in the path's own. It
 * must be closed, even after a failure. */
onr_status file_stage(staged_file *file, const char *path, bool follows_links,
                      const file_part *parts, size_t count);

/* Puts it at its path, durably. */
onr_status file_commit(staged_file *file);

/* Puts it at another path in its folder instead, unless that is taken. */
onr_status file_commit_as_new(staged_file *file, const char *path, bool *is_taken);

/* Discards it if it has not been committed. */
void file_close(staged_file *file);

/* For tests: acts as on a file system that has no unnamed files. */
void file_refuse_unnamed(bool refuses);

#endif
