#include "base/tensor/container.h"

#include <inttypes.h>

#include "base/error.h"
#include "base/memory.h"
#include "base/tensor/types.h"

bool onr_type_is_container(onr_type type)
{
    return type == ONR_TYPE_SEQUENCE || type == ONR_TYPE_MAP || type == ONR_TYPE_OPTIONAL;
}

static onr_status check_sequence(onr_tensor *const *items, size_t count)
{
    for (size_t i = 1; i < count; i++) {
        if (items[i]->type != items[0]->type) {
            return fail(ONR_ERROR_ARGUMENT, "a sequence cannot hold both %s and %s",
                        onr_type_name(items[0]->type), onr_type_name(items[i]->type));
        }
    }
    return ONR_OK;
}

static onr_status check_map(onr_tensor *const *items, size_t count)
{
    if (count != MAP_ITEM_COUNT || items[MAP_KEYS]->rank != 1 || items[MAP_VALUES]->rank != 1) {
        return fail(ONR_ERROR_ARGUMENT, "a map's items are two vectors: its keys and its values");
    }
    const onr_tensor *keys = items[MAP_KEYS];
    if (!type_is_integer(keys->type) && keys->type != ONR_TYPE_STRING) {
        return fail(ONR_ERROR_ARGUMENT, "a map's keys are integers or strings, not %s",
                    onr_type_name(keys->type));
    }
    if (keys->count != items[MAP_VALUES]->count) {
        return fail(ONR_ERROR_ARGUMENT, "a map has %" PRId64 " keys but %" PRId64 " values",
                    keys->count, items[MAP_VALUES]->count);
    }
    return ONR_OK;
}

static onr_status check_items(onr_type kind, onr_tensor *const *items, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (!items[i]) {
            return fail(ONR_ERROR_ARGUMENT, "item %zu is NULL", i);
        }
        if (items[i]->depth == MAX_CONTAINER_DEPTH) {
            return fail(ONR_ERROR_UNSUPPORTED, "containers are nested past the limit of %d levels",
                        MAX_CONTAINER_DEPTH);
        }
    }
    switch (kind) {
    case ONR_TYPE_SEQUENCE:
        return check_sequence(items, count);
    case ONR_TYPE_MAP:
        return check_map(items, count);
    case ONR_TYPE_OPTIONAL:
        return count <= 1 ? ONR_OK
                          : fail(ONR_ERROR_ARGUMENT, "an optional cannot hold %zu items", count);
    default:
        return fail(ONR_ERROR_ARGUMENT, "%s is not a kind of container", onr_type_name(kind));
    }
}

onr_status container_adopt(onr_status status, onr_type kind, onr_tensor **items, size_t count,
                           onr_tensor **container)
{
    *container = NULL;
    status = status == ONR_OK && !items ? fail_memory() : status;
    status = status == ONR_OK ? check_items(kind, items, count) : status;
    onr_tensor *created = status == ONR_OK ? memory_allocate(1, sizeof *created) : NULL;
    if (!created) {
        for (size_t i = 0; items && i < count; i++) {
            onr_tensor_release(items[i]);
        }
        memory_free((void *)items);
        return status == ONR_OK ? fail_memory() : status;
    }
    atomic_init(&created->references, 1);
    created->type = kind;
    created->items = items;
    created->item_count = count;
    created->depth = 1;
    for (size_t i = 0; i < count; i++) {
        created->depth = items[i]->depth < created->depth ? created->depth : items[i]->depth + 1;
    }
    *container = created;
    return ONR_OK;
}

onr_status onr_container_create(onr_type kind, const onr_tensor *const *items, size_t count,
                                onr_tensor **container)
{
    if (container) {
        *container = NULL;
    }
    if (!container || (!items && count > 0)) {
        return fail(ONR_ERROR_ARGUMENT, "the items, or the place for their container, are NULL");
    }
    onr_tensor **held = memory_allocate(count, sizeof(onr_tensor *));
    for (size_t i = 0; held && i < count; i++) {
        held[i] = onr_tensor_retain(items[i]);
    }
    return container_adopt(ONR_OK, kind, held, count, container);
}

size_t onr_container_count(const onr_tensor *container)
{
    return container ? container->item_count : 0;
}

const onr_tensor *onr_container_item(const onr_tensor *container, size_t index)
{
    return index < onr_container_count(container) ? container->items[index] : NULL;
}
