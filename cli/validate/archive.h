/* Reads a tar or zip archive into memory. Nothing is written to the disk, and no link or name can
 * lead outside the archive. */
#ifndef CLI_VALIDATE_ARCHIVE_H
#define CLI_VALIDATE_ARCHIVE_H

#include <stdbool.h>
#include <stddef.h>

typedef struct member {
    const char *name; /* Scratch. Relative, with no "." or "..". */
    char *bytes;
    size_t size;
    const char *link; /* The member that owns the bytes, if this one does not. */
} member;

/* Files alone, each name once, in the order of strcmp(). */
typedef struct member_list {
    member *items;
    size_t count;
} member_list;

/* The length of the extension that makes this an archive's name, or 0. */
size_t archive_extension_length(const char *name);

/* Release the list even after a failure. */
bool archive_read(const char *path, member_list *members);
void members_release(member_list *members);

/* The first member whose name does not come before this one, which may be the list's end. */
const member *members_seek(const member_list *members, const char *name);

/* NULL if there is none. The name may have steps of "." and "..". */
const member *members_find(const member_list *members, const char *name);

#endif
