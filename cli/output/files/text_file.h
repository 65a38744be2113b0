/* A text file that is written in memory, and then saved all at once or not at all. */
#ifndef CLI_OUTPUT_FILES_TEXT_FILE_H
#define CLI_OUTPUT_FILES_TEXT_FILE_H

#include <stdbool.h>
#include <stdio.h>

typedef struct text_file {
    FILE *stream;
    char *text;
    size_t size;
} text_file;

/* `file` must not move until it is saved. */
FILE *text_file_begin(text_file *file);

/* Closes it either way. The path may name standard output. */
bool text_file_save(text_file *file, const char *path);

#endif
