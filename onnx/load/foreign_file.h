/* Recognises what people pass by mistake in place of an ONNX file. */
#ifndef ONNX_LOAD_FOREIGN_FILE_H
#define ONNX_LOAD_FOREIGN_FILE_H

#include "base/tensor/storage.h"

enum {
    /* No more of a file than this is looked at. */
    FOREIGN_FILE_SAMPLE_BYTES = 512
};

/* For a file that failed to decode with `status`. If the file is of a known kind, the message is
 * replaced by one that names it, and says that it is not `wanted`. Returns the status to report. */
onr_status foreign_file_explain(onr_status status, const storage *file, const char *wanted);

#endif
