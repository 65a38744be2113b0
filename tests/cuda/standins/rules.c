/* The lock, violations, the log, settings and handles. */
#include "tests/cuda/standins/standins.h"

#include <pthread.h>
#include <stdarg.h>

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static const char *blamed = "host";
static handle *newest_handle;

int lock(const char *function)
{
    pthread_mutex_lock(&mutex);
    blamed = function;
    return 0;
}

void unlock(const int *unused)
{
    (void)unused;
    blamed = "host";
    pthread_mutex_unlock(&mutex);
}

const char *blame(const char *function)
{
    const char *before = blamed;
    blamed = function;
    return before;
}

const char *culprit(void)
{
    return blamed;
}

void violation(const char *format, ...)
{
    char cause[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    fprintf(stderr, "stand-in: %s: %s\n", blamed, cause);
    abort();
}

void log_event(const char *format, ...)
{
    const char *path = text_setting("STANDIN_LOG");
    if (!path) {
        return;
    }
    /* Opened each time, so that a test may empty or replace the file between two runs. */
    FILE *file = fopen(path, "ae");
    REQUIRE(file, "cannot append to %s", path);
    va_list arguments;
    va_start(arguments, format);
    vfprintf(file, format, arguments);
    va_end(arguments);
    fputc('\n', file);
    fclose(file);
}

const char *text_setting(const char *name)
{
    const char *text = getenv(name);
    return text && *text ? text : NULL;
}

int64_t setting(const char *name, int64_t fallback)
{
    const char *text = text_setting(name);
    if (!text) {
        return fallback;
    }
    char *end = NULL;
    int64_t number = strtoll(text, &end, 10);
    REQUIRE(*end == '\0' && number >= 0, "%s is \"%s\", not a whole number", name, text);
    return number;
}

bool is_counting(void)
{
    return setting("STANDIN_COUNT_ONLY", 0) != 0;
}

void *zeroed(size_t size)
{
    void *bytes = calloc(1, size ? size : 1);
    REQUIRE(bytes, "the host has no room for %zu bytes", size);
    return bytes;
}

char *formatted(const char *format, ...)
{
    char *text = NULL;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    REQUIRE(length >= 0, "the host is out of memory");
    return text;
}

/* FNV-1a. */
uint64_t hash_bytes(uint64_t seed, const void *bytes, size_t size)
{
    uint64_t hash = seed ^ 0xCBF29CE484222325U;
    for (size_t i = 0; i < size; i++) {
        hash = (hash ^ ((const unsigned char *)bytes)[i]) * 0x100000001B3U;
    }
    return hash;
}

void *new_handle(const char *kind, size_t size)
{
    int device = current_device();
    handle *object = zeroed(size);
    *object = (handle){.kind = kind, .device = device, .older = newest_handle};
    newest_handle = object;
    return object;
}

void check_handle(const void *object, const char *kind)
{
    const handle *header = object;
    int device = current_device();
    REQUIRE(header && header->kind == kind, "%p is not a %s", object, kind);
    REQUIRE(!header->destroyed, "the %s was destroyed", kind);
    REQUIRE(header->device == device, "the %s belongs to device %d, but device %d is current", kind,
            header->device, device);
}
