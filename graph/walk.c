#include "graph/walk.h"

#include <stdlib.h>

void value_list_append(value_list *list, value x)
{
    if (!array_push(list, x)) {
        graph_fail_memory(x->graph);
    }
}

void value_list_extend(value_list *list, const value *values, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        value_list_append(list, values[i]);
    }
}

static bool is_same_node(const void *item, const void *key)
{
    return item == key;
}

/* A table and not a mark on each node, so that the cost is that of the part walked. */
static bool visit(value_list *found, table *seen, value x)
{
    uint64_t hash = hash_word(0, (uint64_t)x->id);
    return table_find(seen, hash, is_same_node, x) ||
           (table_insert(seen, hash, (void *)x) && array_push(found, x));
}

static int compare_ids(const void *a, const void *b)
{
    return (*(const value *)a)->id - (*(const value *)b)->id;
}

bool is_built_before(void *argument, value x)
{
    return x->id < *(const int *)argument;
}

void value_list_sort(value_list *values)
{
    if (values->count > 1) {
        qsort((void *)values->items, values->count, sizeof(value), compare_ids);
    }
}

bool walk_from(const value *outputs, size_t count, walk_boundary *is_boundary, void *argument,
               value_list *found)
{
    table seen = {0};
    bool has_memory = true;
    for (size_t i = 0; has_memory && i < count; i++) {
        has_memory = visit(found, &seen, outputs[i]);
    }
    for (size_t next = 0; has_memory && next < found->count; next++) {
        value x = found->items[next];
        int operand_count = is_boundary && is_boundary(argument, x) ? 0 : x->is.operand_count;
        for (int i = 0; has_memory && i < operand_count; i++) {
            has_memory = visit(found, &seen, operand(x, i));
        }
    }
    table_free(&seen);
    value_list_sort(found);
    return has_memory;
}

value_list walk(graph *g, const value *outputs, size_t count, walk_boundary *is_boundary,
                void *argument)
{
    value_list found = {0};
    if (!graph_has_failed(g) && !walk_from(outputs, count, is_boundary, argument, &found)) {
        graph_fail_memory(g);
        array_free(&found);
    }
    return found;
}

size_t walk_position(const value_list *order, value x)
{
    if (order->count == 0) {
        return 0;
    }
    const value *found = bsearch(&x, order->items, order->count, sizeof(value), compare_ids);
    return found ? (size_t)(found - order->items) : order->count;
}

void *allocate_per_node(graph *g, size_t item_size)
{
    void *items = memory_allocate(g->nodes.count, item_size);
    if (!items) {
        graph_fail_memory(g);
    }
    return items;
}
