#include "cuda/driver/search.h"

#include <stdlib.h>

#include "base/error.h"
#include "base/os/shared_library.h"

/* Below a Python environment's prefix. */
#define PIP_FOLDERS "/lib*/python3*/*-packages/nvidia/*/lib"

static void *handle_or_error(const library_search *search, const char *places)
{
    if (!search->handle && search->refusal[0]) {
        error_set("%s cannot be loaded (%s)", search->file, search->refusal);
    } else if (!search->handle) {
        error_set("%s was not found%s", search->file, places);
    }
    return search->handle;
}

void *search_driver(void)
{
    library_search search = {.file = "libcuda.so.1"};
    library_search_folders(&search, secure_getenv(SEARCH_VARIABLE), "");
    library_search_system(&search);
    return handle_or_error(&search, "");
}

void *search_toolkit(const char *file)
{
    library_search search = {.file = file};
    const char *chosen = secure_getenv(SEARCH_VARIABLE);
    if (chosen && *chosen) {
        library_search_folders(&search, chosen, "");
        library_search_folders(&search, chosen, "/*/lib"); /* It may be pip's nvidia folder. */
        return handle_or_error(&search, " in the folders of " SEARCH_VARIABLE);
    }
    /* An environment that has been activated says what the user wants. */
    library_search_folders(&search, secure_getenv("VIRTUAL_ENV"), PIP_FOLDERS);
    library_search_folders(&search, secure_getenv("CONDA_PREFIX"), PIP_FOLDERS);
    library_search_folders(&search, secure_getenv("CONDA_PREFIX"), "/lib");
    library_search_system(&search);
    library_search_folders(&search, secure_getenv("CUDA_HOME"), "/lib64");
    library_search_folders(&search, "/usr/local/cuda", "/lib64");
    library_search_folders(&search, "/usr/local",
                           "/cuda-*/lib64"); /* That is a link to only one of these. */
    library_search_folders(&search, secure_getenv("PATH"), "/.." PIP_FOLDERS);
    library_search_folders(&search, secure_getenv("HOME"), "/.local" PIP_FOLDERS);
    return handle_or_error(&search, " on the system or among pip's packages");
}
