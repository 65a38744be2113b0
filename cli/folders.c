#include "cli/folders.h"

#include <dirent.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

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
