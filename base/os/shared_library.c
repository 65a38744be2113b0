#include "base/os/shared_library.h"

#include <dlfcn.h>
#include <glob.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

#include "base/error.h"

static void open_file(library_search *search, const char *path)
{
    if (search->handle) {
        return;
    }
    search->handle = dlopen(path, RTLD_LAZY | RTLD_LOCAL);
    const char *reason = search->handle ? NULL : dlerror();
    const bool is_absent = reason && strncmp(reason, path, strlen(path)) == 0 &&
                           strstr(reason, "cannot open shared object file");
    if (reason && !is_absent && !search->refusal[0]) {
        (void)snprintf(search->refusal, sizeof search->refusal, "%s", reason);
    }
}

/* The folder is taken as it is, and only `pattern` has wildcards. False if nothing matches. */
static bool list_matches(const char *folder, size_t length, const char *pattern, const char *file,
                         glob_t *found)
{
    char whole[2 * PATH_MAX];
    size_t used = 0;
    for (size_t i = 0; i < length && used < PATH_MAX; i++) {
        if (strchr("*?[\\", folder[i])) {
            whole[used++] = '\\';
        }
        whole[used++] = folder[i];
    }
    (void)snprintf(whole + used, sizeof whole - used, "%s/%s", pattern, file);
    return glob(whole, 0, NULL, found) == 0;
}

void library_search_system(library_search *search)
{
    open_file(search, search->file);
}

void library_search_folders(library_search *search, const char *folders, const char *pattern)
{
    while (folders && *folders && !search->handle) {
        const size_t length = strcspn(folders, ":");
        glob_t found;
        if (length > 0 && list_matches(folders, length, pattern, search->file, &found)) {
            for (size_t i = 0; i < found.gl_pathc; i++) {
                open_file(search, found.gl_pathv[i]);
            }
            globfree(&found);
        }
        folders += length + (folders[length] == ':');
    }
}

const char *library_bind(void *handle, const char *const *names, void *functions)
{
    for (size_t i = 0; names[i]; i++) {
        void *address = dlsym(handle, names[i]);
        if (!address) {
            return names[i];
        }
        memcpy((char *)functions + i * sizeof address, (const void *)&address, sizeof address);
    }
    return NULL;
}

void library_open_siblings(void *handle, const char *symbol, const char *pattern)
{
    Dl_info owner;
    const char *end = dladdr(dlsym(handle, symbol), &owner) ? strrchr(owner.dli_fname, '/') : NULL;
    glob_t found;
    if (end &&
        list_matches(owner.dli_fname, (size_t)(end - owner.dli_fname), "", pattern, &found)) {
        for (size_t i = 0; i < found.gl_pathc; i++) {
            open_file(&(library_search){0}, found.gl_pathv[i]);
        }
        globfree(&found);
    }
}

static bool load(const shared_library *library)
{
    library_search search = {0};
    open_file(&search, library->forwarder);
    for (const char *const *file = library->files; *file; file++) {
        open_file(&search, *file);
    }
    return search.handle &&
           !library_bind(search.handle, library->function_names, library->functions);
}

onr_status library_require(shared_library *library, const char *need)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    if (!library->is_loaded) {
        (void)pthread_mutex_lock(&lock);
        library->is_loaded = library->is_loaded || load(library);
        (void)pthread_mutex_unlock(&lock);
    }
    return library->is_loaded ? ONR_OK
                              : fail(ONR_ERROR_UNSUPPORTED, "%s, but %s cannot be loaded", need,
                                     library->files[0]);
}
