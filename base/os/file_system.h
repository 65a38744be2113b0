/* Paths and folders, and opening a file that a stranger named. Failures leave their cause in errno.
 */
#ifndef BASE_OS_FILE_SYSTEM_H
#define BASE_OS_FILE_SYSTEM_H

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>

typedef struct file_identity {
    bool exists;
    bool is_regular;
    uint64_t device;
    uint64_t inode;
} file_identity;

file_identity file_identify(const char *path, bool follows_links);

static inline bool is_same_identity(file_identity a, file_identity b)
{
    return a.exists && b.exists && a.device == b.device && a.inode == b.inode;
}

/* Gives the absolute path, with no links in it. */
bool path_resolve(const char *path, char resolved[PATH_MAX]);

enum {
    FILE_NOT_OPENED = -1,
    FILE_NOT_REGULAR = -2
};

/* Returns a descriptor for reading, or one of the above. It never blocks, nor opens a device. */
int file_open_regular(const char *path, bool follows_links);
void file_close_descriptor(int descriptor);

/* -1 if there is none. */
int file_first_byte(int descriptor);

void file_remove(const char *path);

bool is_existing_folder(const char *path);

/* Creates it unless it exists. Its parent must. */
bool folder_create(const char *path);

/* Creates the missing folders above `path`, for their owner alone. It restores the path. */
void create_private_parents(char *path);

/* Whether the folder could be listed, and `test` held for each name in it. */
bool folder_has_only(const char *folder, bool (*test)(const char *name, void *argument),
                     void *argument);

#endif
