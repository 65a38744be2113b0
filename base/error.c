#include "base/error.h"

#include <stdio.h>
#include <string.h>

static _Thread_local char latest[ERROR_MESSAGE_SIZE];

const char *onr_last_error(void)
{
    return latest;
}

onr_status onr_set_error(onr_status status, const char *message)
{
    const size_t length = message ? strnlen(message, sizeof latest - 1) : 0;
    if (length > 0) {
        memmove(latest, message, length);
    }
    latest[length] = '\0';
    return status;
}

void error_set_list(const char *format, va_list arguments)
{
    char formatted[ERROR_MESSAGE_SIZE];
    (void)vsnprintf(formatted, sizeof formatted, format, arguments);
    memcpy(latest, formatted, strlen(formatted) + 1);
}

void error_set(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    error_set_list(format, arguments);
    va_end(arguments);
}

void error_prefix(const char *format, ...)
{
    /* Short enough that a huge name from a file cannot push the cause out of the message. */
    char place[ERROR_MESSAGE_SIZE / 4];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(place, sizeof place, format, arguments);
    va_end(arguments);
    error_set("%s: %s", place, latest);
}
