/* Libraries that few commands need. Linking them would slow every start by milliseconds, so they
 * are loaded on first use:
 *
 *     #define NETTLE_FUNCTIONS(X) X(nettle_sha256_init) X(nettle_sha256_update)
 *     LATE_LIBRARY(nettle, NETTLE_FUNCTIONS)
 *
 * Once load_nettle(file, need) has succeeded, nettle.nettle_sha256_init() can be called. */
#ifndef CLI_LATE_LIBRARY_H
#define CLI_LATE_LIBRARY_H

#include <dlfcn.h>

#include "cli/messages.h"

/* NOLINTBEGIN(bugprone-macro-parentheses): these name members. */
#define LATE_POINTER(function) __typeof__(function) *function;
#define LATE_LOOKUP(function) &&(found->function = (__typeof__(function) *)dlsym(handle, #function))
#define LATE_LIBRARY(name, FUNCTIONS)                                                          \
    static struct {                                                                            \
        FUNCTIONS(LATE_POINTER)                                                                \
    }(name);                                                                                   \
    static bool load_##name(const char *file, const char *need)                                \
    {                                                                                          \
        __typeof__(name) *found = &(name);                                                     \
        void *handle = dlopen(file, RTLD_LAZY);                                                \
        return (handle FUNCTIONS(LATE_LOOKUP)) ||                                              \
               (failure_set(ONR_ERROR_UNSUPPORTED, "%s, but %s cannot be loaded", need, file), \
                false);                                                                        \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

#endif
