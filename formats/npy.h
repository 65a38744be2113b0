/* NumPy's .npy files, versions 1 to 3. */
#ifndef FORMATS_NPY_H
#define FORMATS_NPY_H

#include "base/tensor.h"

bool npy_matches(const storage *bytes);

/* The tensor is aligned, row-major and in this machine's byte order. Where the file already is all
 * that, the tensor keeps a reference to `bytes` instead of a copy. */
onr_status npy_read(storage *bytes, onr_tensor **tensor);

onr_status npy_write(const onr_tensor *tensor, const char *path);

#endif
