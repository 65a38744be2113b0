/* IDX, the format of MNIST and its kin: a type, a shape, and big-endian elements. */
#ifndef FORMATS_TENSOR_IDX_H
#define FORMATS_TENSOR_IDX_H

#include "base/tensor/tensor.h"

bool idx_matches(const storage *bytes);

/* A tensor of bytes keeps a reference to `bytes` instead of a copy. */
onr_status idx_read(storage *bytes, onr_tensor **tensor);

#endif
