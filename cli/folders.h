/* Looking at files and folders on the disk, and making folders. Lists and paths are scratch. */
#ifndef CLI_FOLDERS_H
#define CLI_FOLDERS_H

#include <stdbool.h>
#include <sys/stat.h>

#include "cli/scratch.h"

bool is_folder(const char *path);
bool is_regular_file(const char *path);

/* By anything, even a link that leads nowhere. */
bool path_is_taken(const char *path);

/* The path without its last name, or ".". */
const char *folder_of(const char *path);

/* What a symbolic link names, which may be another link. NULL for anything else. */
const char *link_target(const char *path);

/* By spelling, or by being one regular file. False if either is NULL. */
bool is_same_file(const char *one, const char *other);

/* In either case. An extension includes its dot. */
bool has_extension(const char *path, const char *extension);
bool has_any_extension(const char *path, const char *const *extensions, size_t count);

/* False for anything but a regular file, so that a pipe is never read. */
bool file_has_bytes(const char *path, long offset, const char *bytes);
bool is_lfs_pointer(const char *path);

/* The names that don't begin with a dot, with numbers in order: 9 comes before 10. */
bool list_folder(const char *folder, text_list *names);

/* A folder that is being searched, and those around it. */
typedef struct folder_trail {
    const char *folder;
    const struct folder_trail *outer;
    struct stat identity;
} folder_trail;

/* Sets the identity, and says whether a link has led to one of the outer folders. */
bool is_link_cycle(folder_trail *trail);

/* The paths of files in and below a folder, in the order of list_folder(). */
bool list_files_below(const char *folder, bool (*is_wanted)(const char *path), text_list *paths);

/* Whether `name` is the prefix, some digits and the suffix. */
bool is_numbered(const char *name, const char *prefix, const char *suffix);

/* Makes its parents too, and accepts one that exists. */
bool make_folder(const char *path);

/* The absolute path, free of links and dots, that a file would have once it and its folders had
 * been made. A path that can lead nowhere is returned as it is. */
const char *resolve_path(const char *path);

/* Whether a file could now be written at the path, by way of a temporary one beside it. It changes
 * nothing there. Standard output always passes. */
bool check_writable(const char *path);

#endif
