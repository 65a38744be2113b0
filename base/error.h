/* The per-thread message behind onr_last_error(). The function that finds a fault states it, and
 * its callers pass the status up, adding where it happened if they know. */
#ifndef BASE_ERROR_H
#define BASE_ERROR_H

#include <stdarg.h>

#include "base/memory.h"
#include "onnxrun.h"

#define PRINTF_LIKE(format_index, first_argument) \
    __attribute__((format(printf, format_index, first_argument)))

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

enum {
    ERROR_MESSAGE_SIZE = 4096
};

/* The arguments may include onr_last_error() itself. */
void error_set(const char *format, ...) PRINTF_LIKE(1, 2);
void error_set_list(const char *format, va_list arguments) PRINTF_LIKE(1, 0);

/* Puts "place: " before the present message. */
void error_prefix(const char *format, ...) PRINTF_LIKE(1, 2);

/* Each gives back its status, as in `return fail(...)`. They are macros so that analysers see it.
 */
#define fail(status, ...) (error_set(__VA_ARGS__), (status))
#define fail_within(status, ...) (error_prefix(__VA_ARGS__), (status))
#define fail_memory() fail(ONR_ERROR_MEMORY, "%s", memory_shortage())

#endif
