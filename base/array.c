#include "base/array.h"

#include <string.h>

bool array_grow(void *items_address, size_t *capacity, size_t total, size_t item_size)
{
    size_t doubled = *capacity * 2 + 8;
    size_t wanted = doubled > total ? doubled : total;
    /* The pointer is copied as bytes because its real type is the caller's. */
    char *items = NULL;
    memcpy(&items, items_address, sizeof items);
    items = memory_resize(items, wanted, item_size);
    if (!items) {
        return false;
    }
    memset(items + *capacity * item_size, 0, (wanted - *capacity) * item_size);
    memcpy(items_address, &items, sizeof items);
    *capacity = wanted;
    return true;
}
