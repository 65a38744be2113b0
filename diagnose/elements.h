/* Reads the elements of a host tensor whose type is known only at run time. */
#ifndef DIAGNOSE_ELEMENTS_H
#define DIAGNOSE_ELEMENTS_H

#include "base/tensor/tensor.h"
#include "base/tensor/types.h"

static inline bool holds_complex(const onr_tensor *tensor)
{
    return tensor->type == ONR_TYPE_COMPLEX64 || tensor->type == ONR_TYPE_COMPLEX128;
}

static inline const void *element_address(const onr_tensor *tensor, int64_t index)
{
    return (const char *)tensor->data + (size_t)index * onr_type_size(tensor->type);
}

/* Sets the real and the imaginary part. */
static inline void read_complex(const onr_tensor *tensor, int64_t index, double parts[2])
{
    const onr_type part = tensor->type == ONR_TYPE_COMPLEX64 ? ONR_TYPE_FLOAT32 : ONR_TYPE_FLOAT64;
    load_doubles(part, element_address(tensor, index), 1, 2, parts);
}

static inline onr_string read_string(const onr_tensor *tensor, int64_t index)
{
    return ((const onr_string *)tensor->data)[index];
}

#endif
