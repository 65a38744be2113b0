/* api/ implements include/onnxrun.h, a file for each section. Its functions check their arguments,
 * read and set the fields of handles, and call the floors below for all else. */
#ifndef API_ARGUMENTS_H
#define API_ARGUMENTS_H

#include "base/error.h"

#define fail_for_null_argument() fail(ONR_ERROR_ARGUMENT, "%s: an argument is NULL", __func__)

/* Whether no pointer among them is NULL, but for that of an empty string. */
static inline bool are_strings(const onr_string *strings, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (!strings || (!strings[i].bytes && strings[i].size > 0)) {
            return false;
        }
    }
    return true;
}

#endif
