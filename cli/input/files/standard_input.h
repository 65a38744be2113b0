/* Data on standard input. It has no name and can be read only once, so it is kept as a file in
 * memory, and its contents say what kind it is. */
#ifndef CLI_INPUT_FILES_STANDARD_INPUT_H
#define CLI_INPUT_FILES_STANDARD_INPUT_H

#include "cli/settings.h"

typedef enum content_kind {
    CONTENT_OTHER,
    CONTENT_BUNDLE,
    CONTENT_IMAGE,
    CONTENT_TEXT
} content_kind;

/* Gives each argument for data that is [NAME=]-[:PART] a path that can be opened many times. Lists
 * are replaced, so `asked` may be a shallow copy. */
bool standard_input_take(settings *asked);

/* CONTENT_OTHER for any other path. */
content_kind standard_input_kind(const char *path);

#endif
