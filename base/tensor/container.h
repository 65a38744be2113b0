/* Sequences, maps and optionals. Each is an onr_tensor with no elements, which holds a reference to
 * each of its items and never changes. */
#ifndef BASE_TENSOR_CONTAINER_H
#define BASE_TENSOR_CONTAINER_H

#include "base/tensor/tensor.h"

enum {
    /* Everything that handles a container recurses this deep. */
    MAX_CONTAINER_DEPTH = 16
};

enum {
    MAP_KEYS,
    MAP_VALUES,
    MAP_ITEM_COUNT
};

/* Takes over the caller's references to the items, whether or not it succeeds, and frees the array,
 * which is from memory_allocate(). If `status` is a failure, it does only that and returns it. */
onr_status container_adopt(onr_status status, onr_type kind, onr_tensor **items, size_t count,
                           onr_tensor **container);

#endif
