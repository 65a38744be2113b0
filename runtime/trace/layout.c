#include "runtime/trace/layout.h"

#include <inttypes.h>

#include "graph/ops/sequence.h"

void layout_append(index_list *layout, value_list *tensors, value x)
{
    if (!array_push(layout, is_container(x) ? (int)x->type : ONR_TYPE_UNDEFINED)) {
        graph_fail_memory(x->graph);
    }
    if (!is_container(x)) {
        value_list_append(tensors, x);
        return;
    }
    if (!array_push(layout, (int)form_of(x)) || !array_push(layout, x->is.operand_count)) {
        graph_fail_memory(x->graph);
    }
    for (int i = 0; i < x->is.operand_count; i++) {
        layout_append(layout, tensors, operand(x, i));
    }
}

onr_type layout_find(const index_list *layout, size_t result, size_t *tensor)
{
    if (layout->count == 0) {
        *tensor = result;
        return ONR_TYPE_UNDEFINED;
    }
    *tensor = 0;
    const int *next = layout->items;
    for (size_t to_skip = result; to_skip > 0; to_skip--) {
        if (*next++ == ONR_TYPE_UNDEFINED) {
            ++*tensor;
        } else {
            to_skip += (size_t)next[1];
            next += 2;
        }
    }
    return (onr_type)*next;
}

/* ---- Blocks. Each is a holder whose own items are the tensors that its rows lie in. ---- */

enum {
    FIRST_SOURCE,
    LAST_SOURCE,
    SOURCE_COUNT
};

void layout_recycle(item_blocks *blocks)
{
    for (; blocks->count > 0; blocks->count--) {
        onr_tensor **block = &blocks->items[blocks->count - 1];
        if (tensor_is_shared(*block)) {
            tensor_replace(block, NULL);
            continue;
        }
        tensor_replace(&(*block)->items[FIRST_SOURCE], NULL);
        tensor_replace(&(*block)->items[LAST_SOURCE], NULL);
    }
}

void layout_free(item_blocks *blocks)
{
    for (size_t i = 0; i < blocks->capacity; i++) {
        onr_tensor_release(blocks->items[i]);
    }
    array_free(blocks);
}

/* Sets the next block, which has `size` bytes of storage and holds the two tensors. */
static onr_status take_block(item_blocks *blocks, size_t size, const onr_tensor *first,
                             const onr_tensor *last, onr_tensor **taken)
{
    if (!array_reserve(blocks, blocks->count + 1)) {
        return fail_memory();
    }
    onr_tensor **block = &blocks->items[blocks->count];
    const onr_status status = tensor_recycle(ONR_TYPE_UINT8, 1, &(int64_t){(int64_t)size}, block);
    if (status != ONR_OK) {
        return status;
    }
    *taken = *block;
    if (!(*block)->items) {
        (*block)->items = memory_allocate(SOURCE_COUNT, sizeof(onr_tensor *));
    }
    if (!(*block)->items) {
        return fail_memory();
    }
    (*block)->item_count = SOURCE_COUNT;
    (*block)->items[FIRST_SOURCE] = onr_tensor_retain(first);
    (*block)->items[LAST_SOURCE] = onr_tensor_retain(last);
    blocks->count++;
    return ONR_OK;
}

/* ---- Items within a tensor. While one is held, the next run leaves that tensor alone. ---- */

typedef struct map_item {
    onr_tensor map;
    onr_tensor values;
    onr_tensor *items[MAP_ITEM_COUNT];
} map_item;

/* The plan has made sure that it lies inside the whole. */
static void set_part(onr_tensor *part, onr_tensor *block, const onr_tensor *whole, int64_t start,
                     int rank, const int64_t *sizes)
{
    static const onr_tensor blank = {.count = 1, .is_writable = true};
    *part = blank;
    part->holder = block;
    part->type = whole->type;
    part->data = start > 0 ? element_address(whole, start) : whole->data;
    part->storage = whole->storage;
    part->device = whole->device;
    part->rank = rank;
    for (int axis = 0; axis < rank; axis++) {
        part->shape[axis] = sizes[axis];
        part->count *= sizes[axis];
    }
}

static void set_container(onr_tensor *container, onr_tensor *block, onr_type kind,
                          onr_tensor **items, size_t count)
{
    static const onr_tensor blank;
    *container = blank;
    container->holder = block;
    container->type = kind;
    container->items = items;
    container->item_count = count;
    container->depth = 1 + (count > 0 ? items[0]->depth : 0);
}

/* `place` has room for a map_item, or for a tensor, as the form needs. */
static onr_tensor *set_item(void *place, onr_tensor *block, container_form form, int64_t index)
{
    onr_tensor *first = block->items[FIRST_SOURCE];
    const onr_tensor *rows = block->items[LAST_SOURCE];
    if (form == FORM_RAGGED) {
        const int64_t *entry = element_address(rows, index * ITEM_COLUMN_COUNT);
        set_part(place, block, first, entry[ITEM_START], (int)entry[ITEM_RANK], entry + ITEM_SIZES);
    } else if (form == FORM_ROWS) {
        const int64_t start = index * (rows->count / rows->shape[0]);
        set_part(place, block, rows, start, rows->rank - 1, rows->shape + 1);
    } else {
        map_item *item = place;
        set_part(&item->values, block, rows, index * first->count, 1, &first->count);
        item->items[MAP_KEYS] = first;
        item->items[MAP_VALUES] = &item->values;
        set_container(&item->map, block, ONR_TYPE_MAP, item->items, MAP_ITEM_COUNT);
    }
    return place;
}

/* The block has the sequence, the list of its items, and then those. */
static onr_status expand(item_blocks *blocks, container_form form, const onr_tensor *first,
                         const onr_tensor *rows, onr_tensor **result)
{
    const size_t count = (size_t)rows->shape[0];
    const size_t item_size = form == FORM_MAPS_OF_ROWS ? sizeof(map_item) : sizeof(onr_tensor);
    const size_t size = sizeof(onr_tensor) + count * (sizeof(onr_tensor *) + item_size);
    onr_tensor *block = NULL;
    const onr_status status = take_block(blocks, size, first, rows, &block);
    if (status != ONR_OK) {
        return status;
    }
    onr_tensor *sequence = block->data;
    onr_tensor **items = (onr_tensor **)(sequence + 1);
    char *places = (char *)(items + count);
    for (size_t i = 0; i < count; i++) {
        items[i] = set_item(places + i * item_size, block, form, (int64_t)i);
    }
    set_container(sequence, block, ONR_TYPE_SEQUENCE, items, count);
    *result = onr_tensor_retain(sequence);
    return ONR_OK;
}

/* The last of the operands has a row for each item. */
static onr_status read_compact(item_blocks *blocks, container_form form, const onr_tensor *first,
                               const onr_tensor *last, onr_tensor **result)
{
    const int64_t count = last->shape[0];
    if (form == FORM_MAPS_OF_ROWS && last->device) {
        return fail(ONR_ERROR_UNSUPPORTED, "the maps of a ZipMap cannot be kept on a device");
    }
    if (form != FORM_MAPS_OF_ROWS && count > MOST_EXPANDED_ITEMS) {
        return fail(ONR_ERROR_UNSUPPORTED, "%" PRId64 " items are past the limit of %d", count,
                    MOST_EXPANDED_ITEMS);
    }
    onr_tensor *rows = NULL;
    onr_status status = tensor_share_on(form == FORM_RAGGED ? NULL : last->device, last, &rows);
    status = status == ONR_OK ? expand(blocks, form, first, rows, result) : status;
    onr_tensor_release(rows);
    return status;
}

onr_status layout_read(layout_reader *reader, onr_tensor **result)
{
    const onr_type kind = (onr_type)*reader->layout++;
    if (kind == ONR_TYPE_UNDEFINED) {
        *result = onr_tensor_retain(*reader->tensors++);
        return ONR_OK;
    }
    const container_form form = (container_form)*reader->layout++;
    const int count = *reader->layout++;
    if (form != FORM_ITEMS) {
        reader->layout += count;
        reader->tensors += count;
        return read_compact(reader->blocks, form, reader->tensors[-count], reader->tensors[-1],
                            result);
    }
    onr_tensor **items = memory_allocate((size_t)count, sizeof(onr_tensor *));
    onr_status status = ONR_OK;
    for (int i = 0; items && status == ONR_OK && i < count; i++) {
        status = layout_read(reader, &items[i]);
    }
    return container_adopt(status, kind, items, (size_t)count, result);
}
