/* Dense tensors. Each holds a reference to the storage that its elements lie in. */
#ifndef BASE_TENSOR_TENSOR_H
#define BASE_TENSOR_TENSOR_H

#include "base/tensor/storage.h"

enum {
    MAX_RANK = ONR_MAX_RANK
};

/* Far beyond any memory, and small enough that byte counts and sums of them cannot overflow. */
#define MAX_ELEMENTS ((int64_t)1 << 48)

struct onr_tensor {
    atomic_int references;
    onr_type type;
    int rank;
    int64_t shape[MAX_RANK];
    int64_t count;
    void *data;       /* In a model's file it may be unaligned, or deferred: see storage.h. */
    storage *storage; /* NULL if the elements are the caller's. */
    const device *device;
    bool is_writable;
    char *name; /* From memory_allocate(), or NULL. */

    /* Of a container, whose rank and count are zero. */
    onr_tensor **items;
    size_t item_count;
    int depth; /* One more than that of its deepest item. */

    /* NULL, or the tensor in whose storage this structure lies. References to this one are then
     * counted there, and that holds all that this one points to. */
    onr_tensor *holder;
};

/* Checks a shape that may come from a file, and counts its elements. */
onr_status tensor_count_elements(int rank, const int64_t *shape, int64_t *count);

/* As onr_tensor_create(), but numbers are not zeroed. */
onr_status tensor_allocate(onr_type type, int rank, const int64_t *shape, onr_tensor **tensor);

/* A read-only tensor over `data`, which lies in `owner`. The caller checks that it fits there. */
onr_status tensor_within(storage *owner, const void *data, onr_type type, int rank,
                         const int64_t *shape, onr_tensor **tensor);

/* Whether anyone else holds it, or a tensor within it. */
static inline bool tensor_is_shared(const onr_tensor *tensor)
{
    return tensor->holder || atomic_load(&tensor->references) > 1 ||
           (tensor->storage && atomic_load(&tensor->storage->references) > 1);
}

/* Makes *tensor, which may be NULL, a writable tensor of this type and shape that nobody else
 * holds. It is the same one, with no allocation, if that is possible. The elements are undefined.
 */
onr_status tensor_recycle(onr_type type, int rank, const int64_t *shape, onr_tensor **tensor);
onr_status tensor_recycle_on(const device *place, onr_type type, int rank, const int64_t *shape,
                             onr_tensor **tensor);

/* As onr_tensor_create(). */
onr_status tensor_create_on(const device *place, onr_type type, int rank, const int64_t *shape,
                            onr_tensor **tensor);

/* Creates a copy in this place, from any other or from deferred storage. */
onr_status tensor_copy_to(const device *place, const onr_tensor *source, onr_tensor **copy);

/* A reference to the tensor if it can be read in this place or is NULL, and otherwise a copy there.
 */
onr_status tensor_share_on(const device *place, const onr_tensor *tensor, onr_tensor **shared);

/* In type and shape. */
bool tensors_are_alike(const onr_tensor *a, const onr_tensor *b);

/* For functions that read a caller's tensor. */
onr_status tensor_require_host(const onr_tensor *tensor);

size_t tensor_bytes(const onr_tensor *tensor);
bool tensor_is_aligned(const onr_tensor *tensor);

/* One element by its row-major index. */
static inline void *element_address(const onr_tensor *tensor, int64_t index)
{
    return (char *)tensor->data + (size_t)index * onr_type_size(tensor->type);
}

double tensor_double(const onr_tensor *tensor, int64_t index);
int64_t tensor_integer(const onr_tensor *tensor, int64_t index);

/* Makes *place hold a reference to `tensor`, which may be NULL, in place of the one it had. */
void tensor_replace(onr_tensor **place, const onr_tensor *tensor);

#endif
