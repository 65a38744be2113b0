#include "base/os/file_system.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

file_identity file_identify(const char *path, bool follows_links)
{
    struct stat status;
    if (fstatat(AT_FDCWD, path, &status, follows_links ? 0 : AT_SYMLINK_NOFOLLOW) != 0) {
        return (file_identity){0};
    }
    return (file_identity){true, S_ISREG(status.st_mode), status.st_dev, status.st_ino};
}

bool path_resolve(const char *path, char resolved[PATH_MAX])
{
    return realpath(path, resolved) != NULL;
}

int file_open_regular(const char *path, bool follows_links)
{
    /* Merely opening a device can have effects, so look first, and again once it is open. */
    const file_identity found = file_identify(path, follows_links);
    if (!found.is_regular) {
        return found.exists ? FILE_NOT_REGULAR : FILE_NOT_OPENED;
    }
    const int descriptor =
        open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY | (follows_links ? 0 : O_NOFOLLOW));
    struct stat status;
    if (descriptor >= 0 && (fstat(descriptor, &status) != 0 || !S_ISREG(status.st_mode))) {
        (void)close(descriptor);
        return FILE_NOT_REGULAR;
    }
    return descriptor;
}

void file_close_descriptor(int descriptor)
{
    (void)close(descriptor);
}

int file_first_byte(int descriptor)
{
    unsigned char first = 0;
    return pread(descriptor, &first, 1, 0) == 1 ? first : -1;
}

void file_remove(const char *path)
{
    (void)unlink(path);
}

void create_private_parents(char *path)
{
    for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        (void)mkdir(path, S_IRWXU);
        *slash = '/';
    }
}

bool folder_has_only(const char *folder, bool (*test)(const char *name, void *argument),
                     void *argument)
{
    DIR *listing = opendir(folder);
    if (!listing) {
        return false;
    }
    const struct dirent *entry = NULL;
    do {
        errno = 0;
        entry = readdir(listing);
    } while (entry && test(entry->d_name, argument));
    const bool has_only = !entry && errno == 0;
    (void)closedir(listing);
    return has_only;
}

bool is_existing_folder(const char *path)
{
    struct stat facts;
    return stat(path, &facts) == 0 && S_ISDIR(facts.st_mode);
}

bool folder_create(const char *path)
{
    return is_existing_folder(path) || mkdir(path, S_IRWXU | S_IRWXG | S_IRWXO) == 0;
}
