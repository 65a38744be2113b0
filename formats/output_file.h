/* Writes whole files, so that a reader sees the old contents or the new and never a part. */
#ifndef FORMATS_OUTPUT_FILE_H
#define FORMATS_OUTPUT_FILE_H

#include "onnxrun.h"

typedef struct file_part {
    const void *bytes;
    size_t size;
} file_part;

/* Writes the parts, in order, to a temporary file beside `path`, and then renames that. An existing
 * file keeps its mode, a link to one stays a link, and a failure leaves it as it was. Devices,
 * pipes and /dev/stdout are written directly. Errors name the path. */
onr_status file_write(const char *path, const file_part *parts, size_t count);

/* The same, for files that are written again and again by a process that may be killed. The
 * temporary file is always PATH.partial, so that none pile up, and the result is on the disk at the
 * return. */
onr_status file_write_durably(const char *path, const file_part *parts, size_t count);

typedef onr_status file_writer(const char *path, const file_part *parts, size_t count);

#endif
