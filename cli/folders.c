#include "cli/folders.h"

#include <dirent.h>
#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/messages.h"

bool is_folder(const char *path)
{
    struct stat facts;
    return stat(path, &facts) == 0 && S_ISDIR(facts.st_mode);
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

bool is_numbered(const char *name, const char *prefix, const char *suffix)
{
    if (strncmp(name, prefix, strlen(prefix)) != 0) {
        return false;
    }
    const char *number = name + strlen(prefix);
    size_t digits = strspn(number, "0123456789");
    return digits > 0 && strcmp(number + digits, suffix) == 0;
}

bool list_numbered(const char *folder, const char *prefix, const char *suffix, text_list *paths)
{
    text_list names = {0};
    if (!list_folder(folder, &names)) {
        return false;
    }
    for (size_t index = 0; index < names.count; index++) {
        if (is_numbered(names.items[index], prefix, suffix)) {
            text_list_add(paths, path_join(folder, names.items[index]));
        }
    }
    return true;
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
    char link[PATH_MAX];
    for (ssize_t length = 0; (length = readlink(path, link, sizeof link)) > 0;) {
        const char *slash = link[0] == '/' ? NULL : strrchr(path, '/');
        path =
            text_format("%.*s%.*s", slash ? (int)(slash - path) + 1 : 0, path, (int)length, link);
    }
    return path;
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
    return can_write(path) || refuse("cannot write %s: %s", path, strerror(errno));
}
