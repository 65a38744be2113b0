/* What the tests of formats/ share. A failure ends the test. */
#ifndef TESTS_FORMATS_SAMPLES_H
#define TESTS_FORMATS_SAMPLES_H

#include <limits.h>

#include "base/tensor/storage.h"

/* A copy, which is the caller's. */
storage *sample_storage(const void *bytes, size_t size);

/* Compresses `count` repeats of a block as one gzip member. */
storage *sample_gzip(const void *block, size_t size, int count);

typedef struct sample_path {
    char string[PATH_MAX];
} sample_path;

/* A new empty folder. */
sample_path sample_folder(void);
sample_path sample_file(const sample_path *folder, const char *name);

/* Removes the folder and its files, and says how many files there were. */
int sample_folder_remove(const sample_path *folder);

#endif
