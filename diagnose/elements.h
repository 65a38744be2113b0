/* Reads the complex numbers of a host tensor, of either precision. */
#ifndef DIAGNOSE_ELEMENTS_H
#define DIAGNOSE_ELEMENTS_H

#include "base/tensor/tensor.h"
#include "base/tensor/types.h"

static inline bool holds_complex(const onr_tensor *tensor)
{
    return tensor->type == ONR_TYPE_COMPLEX64 || tensor->type == ONR_TYPE_COMPLEX128;
}

/* Sets the real and the imaginary part. */
static inline void read_complex(const onr_tensor *tensor, int64_t index, double parts[2])
{
    const onr_type part = tensor->type == ONR_TYPE_COMPLEX64 ? ONR_TYPE_FLOAT32 : ONR_TYPE_FLOAT64;
    load_doubles(part, element_address(tensor, index), 1, 2, parts);
}

#endif
