/* Parses flags and prints their help, both from the one table in table.c. */
#ifndef CLI_FLAGS_FLAGS_H
#define CLI_FLAGS_FLAGS_H

#include "cli/commands/commands.h"

settings default_settings(void);

/* Reads the flag at **cursor, and moves the cursor to the last argument that it used. The arguments
 * end with NULL. `chosen` is NULL before the command's name, where only common flags may be. */
bool parse_flag(char ***cursor, const command *chosen, settings *asked);

/* Reads the whole of `text` as a decimal number of zero or more. */
bool parse_count(const char *text, int64_t *count);

void print_flags(unsigned groups);

typedef enum file_role {
    FILE_NONE,
    FILE_READ,
    FILE_WRITTEN
} file_role;

typedef struct file_argument {
    const char *flag;
    const char *path; /* As typed, so with any NAME= and :PART. */
} file_argument;

typedef struct file_list {
    file_argument *items; /* Scratch. */
    size_t count;
} file_list;

/* The values that were given to the command's flags for files of that role. */
file_list flag_files(const command *chosen, const settings *asked, file_role role);

#endif
