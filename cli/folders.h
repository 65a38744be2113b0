/* Listing and making folders, and asking what may be written in them. Lists and paths are scratch.
 */
#ifndef CLI_FOLDERS_H
#define CLI_FOLDERS_H

#include <stdbool.h>

#include "cli/scratch.h"

bool is_folder(const char *path);

/* The names that don't begin with a dot, with numbers in order: 9 comes before 10. */
bool list_folder(const char *folder, text_list *names);

/* Whether `name` is the prefix, some digits and the suffix. */
bool is_numbered(const char *name, const char *prefix, const char *suffix);

/* The paths of the entries that are so named, in the order of their numbers. */
bool list_numbered(const char *folder, const char *prefix, const char *suffix, text_list *paths);

/* Makes its parents too, and accepts one that exists. */
bool make_folder(const char *path);

/* Whether a file could now be written at the path, by way of a temporary one beside it. It changes
 * nothing there. */
bool check_writable(const char *path);

#endif
