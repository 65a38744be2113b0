/* The table of flags, which drives both parsing and help. */
#ifndef CLI_FLAGS_H
#define CLI_FLAGS_H

#include "cli/commands.h"

settings default_settings(void);

/* Reads the flag at **cursor, and moves the cursor to the last argument that it used. The arguments
 * end with NULL. `chosen` is NULL before the command's name, where only common flags may be. */
bool parse_flag(char ***cursor, const command *chosen, settings *asked);

/* Reads the whole of `text` as a decimal number of zero or more. */
bool parse_count(const char *text, int64_t *count);

void print_flags(unsigned groups);

#endif
