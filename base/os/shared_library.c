#include "base/os/shared_library.h"

#include <dlfcn.h>
#include <pthread.h>
#include <string.h>

#include "base/error.h"

static bool load(const loaded_library *library)
{
    void *handle = NULL;
    for (const char *const *file = library->files; !handle && *file; file++) {
        handle = dlopen(*file, RTLD_LAZY);
    }
    for (size_t i = 0; handle && library->function_names[i]; i++) {
        void *address = dlsym(handle, library->function_names[i]);
        if (!address) {
            (void)dlclose(handle);
            return false;
        }
        memcpy((char *)library->functions + i * sizeof address, (const void *)&address,
               sizeof address);
    }
    return handle != NULL;
}

onr_status library_require(loaded_library *library, const char *need)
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
