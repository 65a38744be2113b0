/* The text of string tensors.
 *
 * An element only points at its text, so kernels move strings as they move numbers. Whoever keeps
 * such a result for longer than its sources live has it take a copy. The copy belongs to the
 * tensor's storage. onr_tensor_set_string() is here too. */
#ifndef BASE_TENSOR_STRING_TENSOR_H
#define BASE_TENSOR_STRING_TENSOR_H

#include <string.h>

#include "base/pool.h"
#include "base/tensor/tensor.h"

/* Copies the text that the elements point at, which may be its own old text, into a writable
 * tensor. It allocates only if that text is its own or has grown. On failure the tensor is as it
 * was. It does nothing for another type, or on a device. */
onr_status tensor_own_strings(onr_tensor *tensor);

/* The same on these threads, which may be NULL. A kernel must not pass them, since a stop would
 * leave the copy unfinished. */
onr_status tensor_own_strings_on(onr_tensor *tensor, pool *workers);

static inline const onr_string *tensor_strings(const onr_tensor *tensor)
{
    return tensor->data;
}

static inline bool strings_equal(onr_string a, onr_string b)
{
    return a.size == b.size && (a.size == 0 || memcmp(a.bytes, b.bytes, a.size) == 0);
}

/* As memcmp(). A string comes before the longer ones that begin with it. */
static inline int strings_compare(onr_string a, onr_string b)
{
    const size_t shared = a.size < b.size ? a.size : b.size;
    const int order = shared > 0 ? memcmp(a.bytes, b.bytes, shared) : 0;
    return order != 0 ? order : (a.size > b.size) - (a.size < b.size);
}

#endif
