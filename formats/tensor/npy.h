/* NumPy's .npy files, versions 1 to 3. */
#ifndef FORMATS_TENSOR_NPY_H
#define FORMATS_TENSOR_NPY_H

#include "base/os/output_file.h"
#include "base/tensor/tensor.h"
#include "base/text.h"

bool npy_matches(const storage *bytes);

/* The tensor is aligned, row-major and in this machine's byte order. Where the file already is all
 * that, the tensor keeps a reference to `bytes` instead of a copy. */
onr_status npy_read(storage *bytes, onr_tensor **tensor);

/* The two parts of a file. `data` is the tensor's own, or for strings is `cells`. */
typedef struct npy_bytes {
    text header;
    file_part data;
    void *cells;
} npy_bytes;

/* Free the result even after a failure. */
onr_status npy_encode(const onr_tensor *tensor, npy_bytes *encoded);
void npy_bytes_free(npy_bytes *encoded);

onr_status npy_write(const onr_tensor *tensor, const char *path);

#endif
