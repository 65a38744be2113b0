#include "runtime/trace/layout.h"

#include "graph/ops/container.h"

/* In place of a count: the keys and the matrix of ir_maps_of_rows() follow. */
enum {
    MAPS_OF_ROWS = -1
};

void layout_append(index_list *layout, value_list *tensors, value x)
{
    x = ir_expand_sequence(x);
    if (!array_push(layout, is_container(x) ? (int)x->type : ONR_TYPE_UNDEFINED)) {
        graph_fail_memory(x->graph);
    }
    if (!is_container(x)) {
        value_list_append(tensors, x);
        return;
    }
    if (!array_push(layout, is_maps_of_rows(x) ? MAPS_OF_ROWS : x->is.operand_count)) {
        graph_fail_memory(x->graph);
    }
    for (int i = 0; i < x->is.operand_count; i++) {
        layout_append(layout, tensors, operand(x, i));
    }
}

/* The row is a copy, because the next run may write over the matrix. */
static onr_status map_of_row(const onr_tensor *keys, const onr_tensor *matrix, int64_t index,
                             onr_tensor **map)
{
    onr_tensor row = {
        .type = matrix->type, .rank = 1, .shape = {keys->count}, .count = keys->count};
    row.data = (char *)matrix->data + (size_t)index * tensor_bytes(&row);
    onr_tensor **items = memory_allocate(MAP_ITEM_COUNT, sizeof(onr_tensor *));
    onr_status status = items ? tensor_copy_to(NULL, &row, &items[MAP_VALUES]) : fail_memory();
    if (status == ONR_OK) {
        items[MAP_KEYS] = onr_tensor_retain(keys);
    }
    return container_adopt(status, ONR_TYPE_MAP, items, MAP_ITEM_COUNT, map);
}

static onr_status read_maps_of_rows(layout_reader *reader, onr_tensor **result)
{
    const onr_tensor *keys = reader->tensors[MAP_KEYS];
    const onr_tensor *matrix = reader->tensors[MAP_VALUES];
    reader->layout += MAP_ITEM_COUNT;
    reader->tensors += MAP_ITEM_COUNT;
    if (matrix->device) {
        return fail(ONR_ERROR_UNSUPPORTED, "the maps of a ZipMap cannot be kept on a device");
    }
    const size_t count = (size_t)matrix->shape[0];
    onr_tensor **maps = memory_allocate(count, sizeof(onr_tensor *));
    onr_status status = ONR_OK;
    for (size_t i = 0; maps && status == ONR_OK && i < count; i++) {
        status = map_of_row(keys, matrix, (int64_t)i, &maps[i]);
    }
    return container_adopt(status, ONR_TYPE_SEQUENCE, maps, count, result);
}

onr_status layout_read(layout_reader *reader, onr_tensor **result)
{
    const onr_type kind = (onr_type)*reader->layout++;
    if (kind == ONR_TYPE_UNDEFINED) {
        *result = onr_tensor_retain(*reader->tensors++);
        return ONR_OK;
    }
    const int count = *reader->layout++;
    if (count == MAPS_OF_ROWS) {
        return read_maps_of_rows(reader, result);
    }
    onr_tensor **items = memory_allocate((size_t)count, sizeof(onr_tensor *));
    onr_status status = ONR_OK;
    for (int i = 0; items && status == ONR_OK && i < count; i++) {
        status = layout_read(reader, &items[i]);
    }
    return container_adopt(status, kind, items, (size_t)count, result);
}
