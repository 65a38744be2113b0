/* Copies a model, with its external data, into a folder as model.onnx. No file is replaced. */
#ifndef CLI_OUTPUT_FILES_MODEL_COPY_H
#define CLI_OUTPUT_FILES_MODEL_COPY_H

#include "cli/job.h"

/* Whether the model at `path` has the same bytes as the job's, and so has its external data. */
bool model_is_same(const job *work, const char *path);

/* Whether the model's files can be read again, and no others are in their way. */
bool model_check_copy(const job *work, const char *folder);

bool model_copy(const job *work, const char *folder);

#endif
