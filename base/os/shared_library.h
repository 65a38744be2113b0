/* The one loader of shared libraries. A library is loaded when it is first needed, so a process
 * that never needs it neither waits for it nor requires it to be installed. What is opened stays
 * open.
 *
 *     #define WEBP_FUNCTIONS(X) X(WebPGetInfo) X(WebPDecodeRGBAInto)
 *     SHARED_LIBRARY(webp, WEBP_FUNCTIONS, "libwebp.so.7");
 *
 * Once library_require(&webp_library, ...) has succeeded, webp.WebPGetInfo() can be called.
 *
 * A wheel has its own copy of the library, under a name that clashes with no other. It is reached
 * through libonnxrun-webp.so, an empty library that depends on it: see python/Makefile.inc. */
#ifndef BASE_OS_SHARED_LIBRARY_H
#define BASE_OS_SHARED_LIBRARY_H

#include <stdatomic.h>

#include "onnxrun.h"

typedef struct shared_library {
    const char *forwarder;    /* Tried first. Only a wheel has it. */
    const char *const *files; /* Tried in turn. Both lists end with NULL. */
    const char *const *function_names;
    void *functions; /* A pointer for each name. */
    atomic_bool is_loaded;
} shared_library;

/* NOLINTNEXTLINE(bugprone-macro-parentheses): the second use declares a member. */
#define LIBRARY_POINTER(function) __typeof__(function) *function;
#define LIBRARY_NAME(function) #function,
#define SHARED_LIBRARY(name, FUNCTIONS, ...) \
    static struct {                          \
        FUNCTIONS(LIBRARY_POINTER)           \
    }(name);                                 \
    SHARED_LIBRARY_FOR(name, FUNCTIONS, __VA_ARGS__)
/* The same where the structure of pointers is already defined, so that files can share it. */
#define SHARED_LIBRARY_FOR(name, FUNCTIONS, ...)                               \
    static shared_library name##_library = {                                   \
        .forwarder = "libonnxrun-" #name ".so",                                \
        .files = (const char *const[]){__VA_ARGS__, NULL},                     \
        .function_names = (const char *const[]){FUNCTIONS(LIBRARY_NAME) NULL}, \
        .functions = &(name)}

/* `need` opens the message if it cannot be loaded: "WebP images need libwebp". */
onr_status library_require(shared_library *library, const char *need);

/* ---- The same in steps, for a library that may lie outside the system's path ---- */

/* Set `file`, and try one place after another. Each does nothing once there is a handle. */
typedef struct library_search {
    const char *file;
    void *handle;
    char refusal[512]; /* Why the first file that was found could not be loaded. */
} library_search;

void library_search_system(library_search *search);

/* Tries FOLDER/PATTERN/file for each of `folders`, a list with colons or NULL. Only the pattern has
 * wildcards, and it is empty or starts with a slash. */
void library_search_folders(library_search *search, const char *folders, const char *pattern);

/* Stores the address of each name, up to a NULL. Returns the first one that is missing, or NULL. */
const char *library_bind(void *handle, const char *const *names, void *functions);

/* Opens the files that match the pattern, in the folder that the handle's `symbol` came from. */
void library_open_siblings(void *handle, const char *symbol, const char *pattern);

#endif
