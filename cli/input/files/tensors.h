/* Reads the tensors that arguments name: a file, or FILE:NAME for one array of a bundle. */
#ifndef CLI_INPUT_FILES_TENSORS_H
#define CLI_INPUT_FILES_TENSORS_H

#include "onnxrun.h"

/* Returns the FILE of FILE:NAME, as scratch. *name is NULL for a whole file. */
const char *split_part_name(const char *argument, const char **name);

/* Whether the argument is a file that exists, or a part of one. */
bool names_tensor_file(const char *argument);

/* These two go by the extension, or by what standard input holds, and are false for a part. */
bool names_bundle(const char *argument);
bool names_csv(const char *argument);

bool tensor_file_read(const char *argument, onr_tensor **tensor);

#endif
