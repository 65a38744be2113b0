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

/* The nodes that a walk has reached, as a bit for each id from the newest output's down. It grows
 * only as far as the walk goes. */
typedef struct reach {
    int newest;
    ARRAY(uint64_t) words;
} reach;

static bool visit(reach *seen, value x)
{
    const size_t age = (size_t)(seen->newest - x->id);
    if (!array_reserve(&seen->words, age / 64 + 1)) {
        return false;
    }
    /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): it takes the count for zero. */
    seen->words.items[age / 64] |= (uint64_t)1 << age % 64;
    return true;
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

static void reverse(value_list *values)
{
    for (size_t i = 0; i < values->count / 2; i++) {
        value early = values->items[i];
        values->items[i] = values->items[values->count - 1 - i];
        values->items[values->count - 1 - i] = early;
    }
}

/* Prefetches, since a large graph does not fit the cache and a sweep reads one field of each
 * node. */
static void fetch_older(const graph *g, value x)
{
    const int distance = 12;
    if (x->id >= distance) {
        __builtin_prefetch(g->nodes.items[x->id - distance]);
        __builtin_prefetch(&g->nodes.items[x->id - distance]->id);
        __builtin_prefetch(g->nodes.items[x->id - distance / 2]->is.operands);
    }
}

/* Operands are older than their users, so one sweep from the newest finds all, in order. */
bool walk_from(const value *outputs, size_t count, walk_boundary *is_boundary, void *argument,
               value_list *found)
{
    reach seen = {0};
    for (size_t i = 0; i < count; i++) {
        seen.newest = outputs[i]->id > seen.newest ? outputs[i]->id : seen.newest;
    }
    bool has_memory = true;
    for (size_t i = 0; has_memory && i < count; i++) {
        has_memory = visit(&seen, outputs[i]);
    }
    for (size_t word = 0; has_memory && word < seen.words.capacity; word++) {
        while (has_memory && seen.words.items[word] != 0) {
            const int age = (int)word * 64 + __builtin_ctzll(seen.words.items[word]);
            seen.words.items[word] &= seen.words.items[word] - 1;
            const graph *g = outputs[0]->graph;
            value x = age > seen.newest ? &g->invalid : g->nodes.items[seen.newest - age];
            fetch_older(g, x);
            int operand_count = is_boundary && is_boundary(argument, x) ? 0 : x->is.operand_count;
            has_memory = array_push(found, x);
            for (int i = 0; has_memory && i < operand_count; i++) {
                has_memory = visit(&seen, operand(x, i));
            }
        }
    }
    array_free(&seen.words);
    reverse(found);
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
    /* A walk often includes every node, so try the direct position first. */
    const size_t guess = (size_t)(x->id - order->items[0]->id);
    if (guess < order->count && order->items[guess] == x) {
        return guess;
    }
    const value *found = bsearch(&x, order->items, order->count, sizeof(value), compare_ids);
    return found ? (size_t)(found - order->items) : order->count;
}

size_t walk_position_before(const value_list *order, size_t end, value x)
{
    if (end == 0) {
        return 0;
    }
    size_t span = 1;
    while (span < end && order->items[end - span]->id > x->id) {
        span *= 2;
    }
    const size_t first = span < end ? end - span : 0;
    const value_list near = {order->items + first, end - first, 0};
    return first + walk_position(&near, x);
}

void *allocate_per_node(graph *g, size_t item_size)
{
    /* The invalid value has no index in such an array. */
    void *items = graph_has_failed(g) ? NULL : memory_allocate(g->nodes.count, item_size);
    if (!items) {
        graph_fail_memory(g);
    }
    return items;
}
