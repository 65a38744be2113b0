/* Colour, only on a terminal, and not if NO_COLOR is set or TERM is "dumb". */
#ifndef CLI_OUTPUT_COLOUR_H
#define CLI_OUTPUT_COLOUR_H

#include <stdbool.h>
#include <stdio.h>

/* Numbered as terminals do. */
typedef enum colour {
    COLOUR_BOLD = 1,
    COLOUR_RED = 31,
    COLOUR_GREEN = 32,
    COLOUR_YELLOW = 33
} colour;

/* Whether the stream is a terminal that obeys escapes. */
bool is_terminal(FILE *stream);

/* Scratch, or the text itself. It must be printable already. */
const char *painted(FILE *stream, colour chosen, const char *text);

#endif
