/* The checks and steps that the functions which read a file, or its bytes in memory, share. */
#ifndef API_FILE_SOURCE_H
#define API_FILE_SOURCE_H

#include "base/tensor/storage.h"

/* A path, or else bytes. */
typedef struct file_source {
    const char *path;
    const void *bytes;
    size_t size;
} file_source;

/* Fails if either is NULL. `result` is the address of a pointer of any type, which it clears. */
onr_status check_source_and_result(const void *given, void *result);

/* Checks the arguments as above, opens the source, and decompresses it if it is gzipped. */
onr_status file_source_open(file_source from, void *result, storage **file);

/* Releases the file, and names it in the error if reading its contents failed. */
onr_status file_source_close(onr_status status, const char *path, storage *file);

bool path_has_extension(const char *path, const char *extension);

#endif
