/* Reads the tensors that arguments name: a file, or FILE.npz:NAME for one array of an archive. */
#ifndef CLI_TENSOR_FILES_H
#define CLI_TENSOR_FILES_H

#include "onnxrun.h"

/* Whether the argument is a file that exists, or an array of one. */
bool names_tensor_file(const char *argument);

/* Whether it is a whole archive, going by its extension. */
bool names_archive(const char *argument);

bool tensor_file_read(const char *argument, onr_tensor **tensor);

/* Leaves *tensor NULL, and succeeds, if the archive is sound but has no such array. */
bool archive_find(const char *path, const char *name, onr_tensor **tensor);

#endif
