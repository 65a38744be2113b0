#include "cuda/driver/search.h"

#include <dlfcn.h>
#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"

/* Below a Python environment's prefix. */
#define PIP_FOLDERS "/lib*/python3*/*-packages/nvidia/*/lib"

typedef struct hunt {
    const char *file;
    void *library;
    char refusal[512]; /* Why the first file that was there could not be loaded. */
} hunt;

static void open_file(hunt *h, const char *path)
{
    h->library = dlopen(path, RTLD_LAZY | RTLD_LOCAL);
    const char *reason = h->library ? NULL : dlerror();
    const bool is_absent = reason && strncmp(reason, path, strlen(path)) == 0 &&
                           strstr(reason, "cannot open shared object file");
    if (reason && !is_absent && !h->refusal[0]) {
        (void)snprintf(h->refusal, sizeof h->refusal, "%s", reason);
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

/* `folders` is a list with colons, or NULL. */
static void look_below(hunt *h, const char *folders, const char *pattern)
{
    while (folders && *folders && !h->library) {
        const size_t length = strcspn(folders, ":");
        glob_t found;
        if (length > 0 && list_matches(folders, length, pattern, h->file, &found)) {
            for (size_t i = 0; i < found.gl_pathc && !h->library; i++) {
                open_file(h, found.gl_pathv[i]);
            }
            globfree(&found);
        }
        folders += length + (folders[length] == ':');
    }
}

static void ask_the_loader(hunt *h)
{
    if (!h->library) {
        open_file(h, h->file);
    }
}

static void *conclude(const hunt *h, const char *places)
{
    if (!h->library && h->refusal[0]) {
        error_set("%s cannot be loaded (%s)", h->file, h->refusal);
    } else if (!h->library) {
        error_set("%s was not found%s", h->file, places);
    }
    return h->library;
}

void *search_driver(void)
{
    hunt h = {.file = "libcuda.so.1"};
    look_below(&h, secure_getenv(SEARCH_VARIABLE), "");
    ask_the_loader(&h);
    return conclude(&h, "");
}

void *search_toolkit(const char *file)
{
    hunt h = {.file = file};
    const char *chosen = secure_getenv(SEARCH_VARIABLE);
    if (chosen && *chosen) {
        look_below(&h, chosen, "");
        look_below(&h, chosen, "/*/lib"); /* It may be pip's nvidia folder. */
        return conclude(&h, " in the folders of " SEARCH_VARIABLE);
    }
    /* An environment that has been activated says what the user wants. */
    look_below(&h, secure_getenv("VIRTUAL_ENV"), PIP_FOLDERS);
    look_below(&h, secure_getenv("CONDA_PREFIX"), PIP_FOLDERS);
    look_below(&h, secure_getenv("CONDA_PREFIX"), "/lib");
    ask_the_loader(&h);
    look_below(&h, secure_getenv("CUDA_HOME"), "/lib64");
    look_below(&h, "/usr/local/cuda", "/lib64");
    look_below(&h, "/usr/local", "/cuda-*/lib64"); /* That is a link to only one of these. */
    look_below(&h, secure_getenv("PATH"), "/.." PIP_FOLDERS);
    look_below(&h, secure_getenv("HOME"), "/.local" PIP_FOLDERS);
    return conclude(&h, " on the system or among pip's packages");
}

void search_open_beside(void *symbol, const char *pattern)
{
    Dl_info owner;
    const char *end = dladdr(symbol, &owner) ? strrchr(owner.dli_fname, '/') : NULL;
    glob_t found;
    if (end &&
        list_matches(owner.dli_fname, (size_t)(end - owner.dli_fname), "", pattern, &found)) {
        for (size_t i = 0; i < found.gl_pathc; i++) {
            (void)dlopen(found.gl_pathv[i], RTLD_LAZY | RTLD_LOCAL);
        }
        globfree(&found);
    }
}
