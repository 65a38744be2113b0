/* An output file whose name is "-". It has standard output to itself: what the command would have
 * printed there goes to standard error. */
#ifndef CLI_OUTPUT_FILES_STANDARD_OUTPUT_H
#define CLI_OUTPUT_FILES_STANDARD_OUTPUT_H

#include <stdbool.h>
#include <stddef.h>

/* "-" or "/dev/stdout". False for NULL. */
bool names_standard_output(const char *path);

/* Call it once, before any of those below. */
bool standard_output_reserve(void);

bool standard_output_write(const void *bytes, size_t size);

/* Fails if it is a terminal. `what` names the bytes that are meant for it. */
bool standard_output_check_binary(const char *what);

/* For the library, which writes to a path and goes by its extension: has `save` write a temporary
 * file that ends in `extension`, and copies that. */
typedef bool file_saver(const void *contents, const char *path);
bool standard_output_save(file_saver *save, const void *contents, const char *extension);

#endif
