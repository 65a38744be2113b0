/* Class names, one a line. Lists are scratch. */
#ifndef CLI_INPUT_LABELS_H
#define CLI_INPUT_LABELS_H

#include "cli/scratch.h"
#include "onnxrun.h"

/* Reads UTF-8, or UTF-16 or UTF-32 that has a byte order mark, with any line endings. Blank lines
 * count as classes, except at the end. */
bool labels_read(const char *path, text_list *labels);

/* From the metadata key "labels". The list is empty if there is none. */
text_list labels_of_model(const onr_model *model);

#endif
