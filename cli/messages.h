/* Failures and notes. A function that fails records why and returns false, its callers add where,
 * and main() prints the result. Strings are scratch. */
#ifndef CLI_MESSAGES_H
#define CLI_MESSAGES_H

#include "cli/scratch.h"
#include "onnxrun.h"

typedef enum exit_status {
    EXIT_DONE = 0,
    EXIT_CHECK_FAILED = 1,
    EXIT_REFUSED = 2 /* Bad usage, bad input or a missing device. */
} exit_status;

/* `status` is the library's nearest status for the kind of failure. */
void failure_set(onr_status status, const char *format, ...) PRINTF_LIKE(2, 3);
onr_status failure_status(void);
const char *failure_message(void);

/* These give false, as in `return refuse(...)`. They are macros so that analysers see it. */
#define refuse(...) (failure_set(ONR_ERROR_INPUT, __VA_ARGS__), false)
#define refuse_within(place) \
    (failure_set(failure_status(), "%s: %s", (place), failure_message()), false)

/* Wraps a call to the library, and records its message if it failed. */
bool succeeded(onr_status status);

/* Prints the recorded failure to standard error. */
void failure_print(void);

/* Tells the user, on standard error, of something that was assumed or done. */
void note(const char *format, ...) PRINTF_LIKE(1, 2);
void notes_silence(void);

/* Failures too, for when another process prints them. */
void messages_silence(void);

/* `; did you mean "NAME"?` if one of the names is close to what was typed, and otherwise "". */
const char *suggest(const char *typed, const text_list *names);

#endif
