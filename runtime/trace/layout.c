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

/* ---- Items within a tensor. While one is held, the next run leaves that tensor alone. ---- */

static onr_status part_of(const onr_tensor *whole, int64_t start, int rank, const int64_t *sizes,
                          onr_tensor **part)
{
    void *data = start > 0 ? element_address(whole, start) : whole->data;
    onr_status status = tensor_within(whole->storage, data, whole->type, rank, sizes, part);
    if (status == ONR_OK) {
        (*part)->device = whole->device;
        (*part)->is_writable = true;
    }
    return status;
}

static onr_status row_of(const onr_tensor *rows, int64_t index, onr_tensor **row)
{
    return part_of(rows, index * (rows->count / rows->shape[0]), rows->rank - 1, rows->shape + 1,
                   row);
}

static bool has_one_holder(const onr_tensor *x)
{
    return atomic_load(&x->references) == 1;
}

void layout_recycle(onr_tensor *result, spare_maps *spares)
{
    for (size_t i = 0; has_one_holder(result) && i < result->item_count; i++) {
        onr_tensor *map = result->items[i];
        if (map->type == ONR_TYPE_MAP && has_one_holder(map) &&
            has_one_holder(map->items[MAP_VALUES]) && array_push(spares, map)) {
            storage_release(map->items[MAP_VALUES]->storage);
            map->items[MAP_VALUES]->storage = NULL;
            onr_tensor_release(map->items[MAP_KEYS]);
            map->items[MAP_KEYS] = result->items[i] = NULL;
        }
    }
    onr_tensor_release(result);
}

static onr_tensor *refill(onr_tensor *map, const onr_tensor *keys, const onr_tensor *matrix,
                          int64_t index)
{
    onr_tensor *row = map->items[MAP_VALUES];
    row->type = matrix->type;
    row->count = row->shape[0] = keys->count;
    row->data = row->count > 0 ? element_address(matrix, index * row->count) : matrix->data;
    row->storage = storage_retain(matrix->storage);
    map->items[MAP_KEYS] = onr_tensor_retain(keys);
    return map;
}

static onr_status map_of_row(spare_maps *spares, const onr_tensor *keys, const onr_tensor *matrix,
                             int64_t index, onr_tensor **map)
{
    if (spares->count > 0) {
        *map = refill(spares->items[--spares->count], keys, matrix, index);
        return ONR_OK;
    }
    onr_tensor **items = memory_allocate(MAP_ITEM_COUNT, sizeof(onr_tensor *));
    onr_status status = items ? row_of(matrix, index, &items[MAP_VALUES]) : fail_memory();
    if (status == ONR_OK) {
        items[MAP_KEYS] = onr_tensor_retain(keys);
    }
    return container_adopt(status, ONR_TYPE_MAP, items, MAP_ITEM_COUNT, map);
}

static onr_status ragged_item(const onr_tensor *elements, const onr_tensor *entries, int64_t index,
                              onr_tensor **item)
{
    const int64_t *entry = element_address(entries, index * ITEM_COLUMN_COUNT);
    return part_of(elements, entry[ITEM_START], (int)entry[ITEM_RANK], entry + ITEM_SIZES, item);
}

/* The last of the operands has a row for each item. */
static onr_status read_compact(spare_maps *spares, container_form form, const onr_tensor *first,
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
    onr_tensor **items = memory_allocate((size_t)count, sizeof(onr_tensor *));
    for (int64_t i = 0; items && status == ONR_OK && i < count; i++) {
        status = form == FORM_ROWS     ? row_of(rows, i, &items[i])
                 : form == FORM_RAGGED ? ragged_item(first, rows, i, &items[i])
                                       : map_of_row(spares, first, rows, i, &items[i]);
    }
    onr_tensor_release(rows);
    return container_adopt(status, ONR_TYPE_SEQUENCE, items, (size_t)count, result);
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
        return read_compact(reader->spares, form, reader->tensors[-count], reader->tensors[-1],
                            result);
    }
    onr_tensor **items = memory_allocate((size_t)count, sizeof(onr_tensor *));
    onr_status status = ONR_OK;
    for (int i = 0; items && status == ONR_OK && i < count; i++) {
        status = layout_read(reader, &items[i]);
    }
    return container_adopt(status, kind, items, (size_t)count, result);
}
