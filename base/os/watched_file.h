/* An open file that is read long after it was opened. Each read gives the bytes that the file had
 * then, or fails and says that it has changed.
 *
 * A change is seen in the file's size and times. Renaming, deleting or linking it, and changing its
 * mode or owner, are not changes. Threads may share one, and so may the child of a fork. */
#ifndef BASE_OS_WATCHED_FILE_H
#define BASE_OS_WATCHED_FILE_H

#include <pthread.h>
#include <stdatomic.h>
#include <sys/stat.h>

#include "base/error.h"

typedef struct watched_file {
    int descriptor;
    char *path;
    struct stat opened;
    atomic_bool has_changed;
    pthread_mutex_t lock; /* For what follows. */
    struct stat latest;   /* As it was after the last change that left its bytes alone. */
} watched_file;

/* Takes a descriptor of its own for a regular file. `path` is where it was found. */
onr_status watched_file_open(int descriptor, const char *path, watched_file **opened);
void watched_file_close(watched_file *file);

/* After a failure the target's bytes are undefined. */
onr_status watched_file_read(watched_file *file, size_t offset, size_t size, void *target);

/* Vouches for all that was read from the descriptor before the call. */
onr_status watched_file_check(watched_file *file);

/* Names the cause in errno. */
onr_status fail_to_read(const char *path);

#endif
