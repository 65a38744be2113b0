/* NumPy's .npz files: zip archives of .npy files, stored or deflated. */
#ifndef FORMATS_NPZ_H
#define FORMATS_NPZ_H

#include "base/tensor.h"

bool npz_matches(const storage *bytes);

/* Reads the array called `name`, or with NULL the only one. If there is no such array the status is
 * ONR_ERROR_ARGUMENT, and the message lists those that there are. The tensor has the array's name.
 * A deflated array is held to gzip_size_limit(). */
onr_status npz_read(const storage *bytes, const char *name, onr_tensor **tensor);

#endif
