/* Libraries that are loaded when they are first needed, so that a process that never needs one
 * neither waits for it to start nor requires it to be installed.
 *
 *     #define WEBP_FUNCTIONS(X) X(WebPGetInfo) X(WebPDecodeRGBAInto)
 *     LOADED_LIBRARY(webp, WEBP_FUNCTIONS, "libwebp.so.7");
 *
 * Once library_require(&webp_library, ...) has succeeded, webp.WebPGetInfo() can be called. */
#ifndef BASE_OS_SHARED_LIBRARY_H
#define BASE_OS_SHARED_LIBRARY_H

#include <stdatomic.h>

#include "onnxrun.h"

typedef struct loaded_library {
    const char *const *files; /* Tried in turn. Both lists end with NULL. */
    const char *const *function_names;
    void *functions; /* A pointer for each name. */
    atomic_bool is_loaded;
} loaded_library;

/* NOLINTNEXTLINE(bugprone-macro-parentheses): the second use declares a member. */
#define LIBRARY_POINTER(function) __typeof__(function) *function;
#define LIBRARY_NAME(function) #function,
#define LOADED_LIBRARY(name, FUNCTIONS, ...)                                   \
    static struct {                                                            \
        FUNCTIONS(LIBRARY_POINTER)                                             \
    }(name);                                                                   \
    static loaded_library name##_library = {                                   \
        .files = (const char *const[]){__VA_ARGS__, NULL},                     \
        .function_names = (const char *const[]){FUNCTIONS(LIBRARY_NAME) NULL}, \
        .functions = &(name)}

/* `need` opens the message if it cannot be loaded: "WebP images need libwebp". */
onr_status library_require(loaded_library *library, const char *need);

#endif
