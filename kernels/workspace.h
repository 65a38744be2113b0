/* The division of a step's scratch memory into arrays that each worker has to itself. */
#ifndef KERNELS_WORKSPACE_H
#define KERNELS_WORKSPACE_H

#include "base/arithmetic.h"
#include "base/memory.h"
#include "runtime/kernel.h"

/* Adds an array to a workspace of `*bytes` so far, and returns its offset. */
static inline int64_t workspace_add(int64_t *bytes, int64_t count, size_t element_size)
{
    const int64_t offset = *bytes;
    *bytes += round_up(count * (int64_t)element_size, MEMORY_ALIGNMENT);
    return offset;
}

/* The bytes of all the workers' workspaces. */
static inline size_t workspace_total(const kernel_call *call, int64_t bytes)
{
    return (size_t)bytes * (size_t)pool_size(call->workers);
}

/* The address of an element, for a kernel whose type is not known when it is compiled. */
static inline void *address_of(const void *data, onr_type type, int64_t index)
{
    return (char *)data + index * (int64_t)onr_type_size(type);
}

#endif
