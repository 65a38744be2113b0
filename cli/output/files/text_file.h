/* A text file that is written in memory, and then saved all at once or not at all. */
#ifndef CLI_OUTPUT_FILES_TEXT_FILE_H
#define CLI_OUTPUT_FILES_TEXT_FILE_H

#include <stdbool.h>
#include <stdio.h>

typedef struct draft {
    FILE *stream;
    char *text;
    size_t size;
} draft;

/* The draft must not move until it is saved. */
FILE *draft_begin(draft *file);

/* Closes it either way. The path may name standard output. */
bool draft_save(draft *file, const char *path);

#endif
