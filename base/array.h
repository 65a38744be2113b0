/* Growable arrays of any type. A zeroed array is empty and ready; growing moves the items.
 * The macros evaluate `array` more than once. */
#ifndef BASE_ARRAY_H
#define BASE_ARRAY_H

#include <stdbool.h>
#include <stddef.h>

#include "base/memory.h"

#define ARRAY(type)      \
    struct {             \
        type *items;     \
        size_t count;    \
        size_t capacity; \
    }

/* Makes room for `total` items; those past the old capacity are zero. False if memory runs out. */
#define array_reserve(array, total)                               \
    array_make_room(&(array)->items, &(array)->capacity, (total), \
                    sizeof(__typeof__(*(array)->items)))

/* False if memory runs out. */
#define array_push(array, ...)                     \
    (array_reserve((array), (array)->count + 1) && \
     ((array)->items[(array)->count] = (__VA_ARGS__), (array)->count++, true))

#define array_free(array)                                        \
    (memory_free((void *)(array)->items), (array)->items = NULL, \
     (array)->count = (array)->capacity = 0)

/* `total` is past the capacity. */
bool array_grow(void *items_address, size_t *capacity, size_t total, size_t item_size);

static inline bool array_make_room(void *items_address, size_t *capacity, size_t total,
                                   size_t item_size)
{
    return total <= *capacity || array_grow(items_address, capacity, total, item_size);
}

#endif
