#include "cli/folders.h"

#include <dirent.h>
#include <errno.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/messages.h"
#include "cli/output/files/standard_output.h"

bool is_folder(const char *path)
{
    struct stat facts;
    return stat(path, &facts) == 0 && S_ISDIR(facts.st_mode);
}

bool is_regular_file(const char *path)
{
    struct stat facts;
    return stat(path, &facts) == 0 && S_ISREG(facts.st_mode);
}

bool path_is_taken(const char *path)
{
    struct stat facts;
    return lstat(path, &facts) == 0;
}

const char *folder_of(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? text_format("%.*s", (int)(slash - path) + (slash == path), path) : ".";
}

const char *link_target(const char *path)
{
    char link[PATH_MAX];
    const ssize_t length = readlink(path, link, sizeof link);
    if (length <= 0) {
        return NULL;
    }
    const char *slash = link[0] == '/' ? NULL : strrchr(path, '/');
    return text_format("%.*s%.*s", slash ? (int)(slash - path) + 1 : 0, path, (int)length, link);
}

bool is_same_file(const char *one, const char *other)
{
    struct stat first;
    struct stat second;
    return one && other &&
           (strcmp(one, other) == 0 ||
            (stat(one, &first) == 0 && stat(other, &second) == 0 && S_ISREG(first.st_mode) &&
             first.st_dev == second.st_dev && first.st_ino == second.st_ino));
}

bool has_extension(const char *path, const char *extension)
{
    const size_t length = strlen(path);
    return length >= strlen(extension) &&
           strcasecmp(path + length - strlen(extension), extension) == 0;
}

bool has_any_extension(const char *path, const char *const *extensions, size_t count)
{
    bool has_one = false;
    for (size_t index = 0; index < count; index++) {
        has_one |= has_extension(path, extensions[index]);
    }
    return has_one;
}

bool file_has_bytes(const char *path, long offset, const char *bytes)
{
    FILE *file = is_regular_file(path) ? fopen(path, "rb") : NULL;
    if (!file) {
        return false;
    }
    bool is_same = fseek(file, offset, SEEK_SET) == 0;
    for (; is_same && *bytes; bytes++) {
        is_same = fgetc(file) == (unsigned char)*bytes;
    }
    (void)fclose(file);
    return is_same;
}

bool is_lfs_pointer(const char *path)
{
    return file_has_bytes(path, 0, "version https://git-lfs");
}

static int is_visible(const struct dirent *entry)
{
    return entry->d_name[0] != '.';
}

bool list_folder(const char *folder, text_list *names)
{
    struct dirent **entries = NULL;
    int count = scandir(folder, &entries, is_visible, versionsort);
    if (count < 0) {
        return refuse("cannot read the folder %s: %s", folder, strerror(errno));
    }
    for (int index = 0; index < count; index++) {
        text_list_add(names, text_format("%s", entries[index]->d_name));
        free(entries[index]);
    }
    free((void *)entries);
    return true;
}

bool is_link_cycle(folder_trail *trail)
{
    if (stat(trail->folder, &trail->identity) != 0) {
        return false;
    }
    for (const folder_trail *outer = trail->outer; outer; outer = outer->outer) {
        if (outer->identity.st_dev == trail->identity.st_dev &&
            outer->identity.st_ino == trail->identity.st_ino) {
            return true;
        }
    }
    return false;
}

static bool list_within(folder_trail trail, bool (*is_wanted)(const char *path), text_list *paths)
{
    text_list names = {0};
    bool is_valid = is_link_cycle(&trail) || list_folder(trail.folder, &names);
    for (size_t index = 0; is_valid && index < names.count; index++) {
        const char *path = path_join(trail.folder, names.items[index]);
        if (is_folder(path)) {
            is_valid =
                list_within((folder_trail){.folder = path, .outer = &trail}, is_wanted, paths);
        } else if (is_wanted(path)) {
            text_list_add(paths, path);
        }
    }
    return is_valid;
}

bool list_files_below(const char *folder, bool (*is_wanted)(const char *path), text_list *paths)
{
    return list_within((folder_trail){.folder = folder}, is_wanted, paths);
}

bool is_numbered(const char *name, const char *prefix, const char *suffix)
{
    if (strncmp(name, prefix, strlen(prefix)) != 0) {
        return false;
    }
    const char *number = name + strlen(prefix);
    size_t digits = strspn(number, "0123456789");
    return digits > 0 && strcmp(number + digits, suffix) == 0;
}

bool make_folder(const char *path)
{
    for (size_t length = 0; path[length];) {
        length += strspn(path + length, "/");
        length += strcspn(path + length, "/");
        const char *part = text_format("%.*s", (int)length, path);
        int cause = mkdir(part, 0777) == 0 ? 0 : errno;
        if (cause != 0 && !is_folder(part)) {
            return refuse("cannot make the folder %s: %s", part, strerror(cause));
        }
    }
    return true;
}

/* Permissions alone would not show a full disk, a quota, or a folder such as /sys. */
static bool can_create_beside(const char *path)
{
    const char *slash = strrchr(path, '/');
    char *probe = text_format("%.*s.onnxrun-XXXXXX", slash ? (int)(slash - path) + 1 : 0, path);
    int descriptor = mkstemp(probe);
    if (descriptor < 0) {
        return false;
    }
    bool takes_bytes = write(descriptor, "", 1) == 1;
    int cause = errno;
    (void)close(descriptor);
    (void)unlink(probe);
    errno = cause;
    return takes_bytes;
}

/* Where the links lead, even if that file doesn't exist yet. The caller has ruled out a loop. */
static const char *follow_links(const char *path)
{
    for (const char *next = path; next; next = link_target(next)) {
        path = next;
    }
    return path;
}

const char *resolve_path(const char *path)
{
    char resolved[PATH_MAX];
    if (realpath(path, resolved)) {
        return text_format("%s", resolved);
    }
    if (errno != ENOENT || strcmp(path, ".") == 0) {
        return path;
    }
    const char *copy = follow_links(path);
    const char *slash = strrchr(copy, '/');
    const char *name = slash ? slash + 1 : copy;
    const char *folder = resolve_path(folder_of(copy));
    if (strcmp(name, "..") == 0) {
        return dirname(text_format("%s", folder));
    }
    if (!name[0] || strcmp(name, ".") == 0) {
        return folder;
    }
    /* A ".." may have led back to where there are links. */
    const char *joined = path_join(folder, name);
    return realpath(joined, resolved) ? text_format("%s", resolved) : joined;
}

static bool can_write(const char *path)
{
    struct stat facts;
    if (stat(path, &facts) != 0) {
        return errno == ENOENT && can_create_beside(follow_links(path));
    }
    if (S_ISDIR(facts.st_mode)) {
        errno = EISDIR;
        return false;
    }
    /* Devices and pipes are written directly. */
    return access(path, W_OK) == 0 &&
           (!S_ISREG(facts.st_mode) || can_create_beside(follow_links(path)));
}

bool check_writable(const char *path)
{
    return names_standard_output(path) || can_write(path) ||
           refuse("cannot write %s: %s", path, strerror(errno));
}
